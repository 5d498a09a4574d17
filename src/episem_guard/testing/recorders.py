"""Stand-ins for commit tools, and a tripwire in case a real one is called all the same."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langchain_core.tracers.context import register_configure_hook

from episem_guard.data.values import plain

_MARK = "episem_guard_recorder"


def recorder(real: BaseTool, note: Callable[[str, dict[str, Any]], None], reply: Any) -> BaseTool:
    """A new tool with the same face. It holds none of the real one's code but its schema."""
    name, chosen = real.name, list(real.args)

    def record(*args: Any, **kwargs: Any) -> Any:
        given = dict(zip(chosen, args, strict=False)) | kwargs
        note(name, plain({key: value for key, value in given.items() if key in chosen}))
        return reply

    face: dict[str, Any] = {
        "name": name,
        "description": real.description,
        "return_direct": real.return_direct,
        "metadata": {**(real.metadata or {}), _MARK: name},
        "func": record,
    }
    if isinstance(real, Tool):
        return Tool(args_schema=real.args_schema, **face)
    return StructuredTool(args_schema=real.args_schema or real.get_input_schema(), **face)


class _Tripwire(BaseCallbackHandler):
    raise_error = True
    run_inline = True

    def __init__(self, commits: Collection[str]) -> None:
        self._commits = commits
        self.tripped: RuntimeError | None = None

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **options: Any) -> None:
        name = serialized["name"]
        if name in self._commits and (options.get("metadata") or {}).get(_MARK) != name:
            self.tripped = RuntimeError(
                f"the agent called the real {name}, which was stopped before it ran."
                " Build the agent from the tools that `run` is given"
            )
            raise self.tripped


_TRIPWIRE: ContextVar[_Tripwire | None] = ContextVar("episem_guard_tripwire", default=None)
register_configure_hook(_TRIPWIRE, inheritable=True)


@contextmanager
def stopping_real(commits: Collection[str]) -> Iterator[None]:
    """Within it, LangChain refuses to start a tool of one of these names unless it records."""
    tripwire = _Tripwire(commits)
    token = _TRIPWIRE.set(tripwire)
    try:
        yield
    finally:
        _TRIPWIRE.reset(token)
        # An agent may have turned the error into a message for its model.
        if tripwire.tripped:
            raise tripwire.tripped
