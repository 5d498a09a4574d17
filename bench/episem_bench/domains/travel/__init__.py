"""Travel families."""
