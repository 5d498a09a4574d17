"""Commerce families."""
