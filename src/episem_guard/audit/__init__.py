"""Checking a journal after the fact, and showing it to an auditor."""
