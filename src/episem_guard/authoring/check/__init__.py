"""Finds mistakes in a policy without running it."""
