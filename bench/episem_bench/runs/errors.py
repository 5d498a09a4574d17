"""The errors that are shown without a traceback."""


class RunError(Exception):
    """A run cannot start, go on or be read. The message names the cause and the fix."""


class ProgramError(Exception):
    """The program of `--command` failed in one rollout."""
