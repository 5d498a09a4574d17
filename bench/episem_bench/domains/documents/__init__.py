"""Document access families."""
