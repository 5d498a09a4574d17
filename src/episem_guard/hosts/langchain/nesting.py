"""What runs inside a tool: sub-agents, which the user did not address and may lack the guard."""

import logging
import warnings
from collections.abc import Container, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler

_logger = logging.getLogger("episem_guard")
running_tool: ContextVar[str | None] = ContextVar("episem_running_tool", default=None)
"""The innermost tool that a guard has let run."""


@contextmanager
def inside(tool: str) -> Iterator[None]:
    token = running_tool.set(tool)
    try:
        yield
    finally:
        running_tool.reset(token)


class Busy:
    """The threads in which a tool is running."""

    def __init__(self) -> None:
        self._calls: dict[object, str | None] = {}

    def __contains__(self, thread_id: object) -> bool:
        return thread_id in list(self._calls.values())

    @contextmanager
    def during(self, thread_id: str | None) -> Iterator[None]:
        self._calls[call := object()] = thread_id
        try:
            yield
        finally:
            del self._calls[call]


class Lookout(BaseCallbackHandler):
    """Warns when a commit starts below an unguarded tool without having passed a guard."""

    run_inline = True
    # Where warnings are errors, the commit does not run.
    raise_error = True

    def __init__(self, outer: str, commits: Container[str]) -> None:
        self._outer, self._commits = outer, commits

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **details: Any) -> None:
        name = serialized.get("name", "")
        if name in self._commits and running_tool.get() != name:
            message = (
                f"the commit '{name}' is running UNGUARDED inside the tool '{self._outer}'."
                " Sub-agents do not inherit middleware: give each one middleware=[guard]."
                " In deepagents, replace the built-in one too, with"
                ' subagents=[{**GENERAL_PURPOSE_SUBAGENT, "middleware": [guard]}]'
            )
            _logger.error(message)
            warnings.warn(message, RuntimeWarning, stacklevel=1)
