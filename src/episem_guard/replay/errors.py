class BrokenRecordError(ValueError):
    """A record cannot be judged. The message gives the cause."""
