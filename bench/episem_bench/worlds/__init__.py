"""Executable worlds: episodes, their tools and their state."""
