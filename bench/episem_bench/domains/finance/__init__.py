"""Finance families."""
