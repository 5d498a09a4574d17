"""Metrics and reports, computed from the log of a run alone."""
