"""Running agents on the tasks, and the log that a run leaves."""
