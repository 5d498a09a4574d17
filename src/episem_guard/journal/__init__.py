"""The truth about commits: receipts, history, run-once and locks."""
