"""The one error that commands show without a traceback."""


class RunError(Exception):
    """A run cannot start, go on or be read. The message names the cause and the fix."""
