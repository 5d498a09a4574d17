"""Policy tests as data."""
