"""From recorded conversations to decisions."""
