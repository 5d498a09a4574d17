"""Communications families."""
