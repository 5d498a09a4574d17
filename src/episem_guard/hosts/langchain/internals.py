"""Every private part of LangChain and LangGraph that the guard uses, each with its reason."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langchain_core.tools.base import FILTERED_ARGS
from langgraph.checkpoint.base import BaseCheckpointSaver

from episem_guard.guard.effects import Effect

# Middleware sees arguments before validation. Rules need them as the function gets them.
_VALIDATE = "_to_args_and_kwargs"
# Nothing public says which arguments LangGraph put in, and not the model.
_NOT_INJECTED = "_filter_injected_args"
_CONSTANTS = {
    # With `durability="exit"` no checkpoint comes, so none may be waited for.
    "CONFIG_KEY_DURABILITY": (_DURABILITY := "__pregel_durability"),
    # The address of the checkpoint that a call belongs to.
    "CONFIG_KEY_CHECKPOINT_MAP": (_CHECKPOINTS := "checkpoint_map"),
    # Answers are matched to questions by position, so calls that share a task cannot be asked.
    "CONFIG_KEY_READ": (_READ := "__pregel_read"),
    "TASKS": (_TASKS := "__pregel_tasks"),
    "PUSH": (_PUSH := "__pregel_push"),
    # Where the last answer is kept, which `invoke(None)` would give to the next question too.
    "RESUME": (_RESUME := "__resume__"),
    "NULL_TASK_ID": (_NO_TASK := "00000000-0000-0000-0000-000000000000"),
}

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def check_installation() -> None:
    if missing := _missing():
        raise RuntimeError(
            f"EvidenceGuard cannot run on this LangChain or LangGraph, which lacks {missing}."
            " Upgrade episem-guard, or go back to a version of them that it supports"
        )


def _missing() -> str:
    try:
        from langgraph._internal import _constants
    except ImportError:
        return "langgraph._internal._constants"
    methods = (_VALIDATE, _NOT_INJECTED, "_run", "_arun")
    return ", ".join(
        [f"BaseTool.{name}" for name in methods if not hasattr(BaseTool, name)]
        + [name for name, value in _CONSTANTS.items() if getattr(_constants, name, None) != value]
    )


def with_methods(tool: BaseTool, /, **methods: Any) -> BaseTool:
    """A copy of a tool of any class, with some of its methods replaced."""
    # Not `model_copy`, which would part the copy from the tool's private state.
    changed = object.__new__(type(tool))
    object.__setattr__(changed, "__dict__", tool.__dict__ | methods)
    for slot in ("__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__"):
        object.__setattr__(changed, slot, getattr(tool, slot))
    return changed


def validate(tool: BaseTool, given: Any, call_id: str | None) -> Arguments:
    validated: Arguments = getattr(tool, _VALIDATE)(given, call_id)
    return validated


def injected(tool: BaseTool, names: set[str]) -> frozenset[str]:
    """LangChain would also count an argument that is merely named `callbacks`."""
    chosen = getattr(tool, _NOT_INJECTED)(dict.fromkeys(names))
    return frozenset(names - chosen.keys() - set(FILTERED_ARGS))


def functions_of(tool: BaseTool) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """What a tool runs, blocking and async. What they return has not been turned into text yet."""
    return tool._run, tool._arun


def with_hooks(
    tool: BaseTool,
    given: dict[str, Any],
    validated: Callable[[Any, Any], Arguments],
    run: Callable[..., Any],
    arun: Callable[..., Any],
) -> BaseTool:
    hooks = {_VALIDATE: validated, _NOT_INJECTED: lambda _: given, "_run": run, "_arun": arun}
    return with_methods(tool, **hooks)


@cache
def has_async_form(kind: type[BaseTool]) -> bool:
    return any(getattr(kind, n) is not getattr(BaseTool, n) for n in ("ainvoke", "arun", "_arun"))


def saves_in_background(configurable: Mapping[str, Any]) -> bool:
    return bool(configurable.get(_DURABILITY, "async") == "async")


def checkpoints(configurable: Mapping[str, Any]) -> Mapping[str, str]:
    """The id of the current checkpoint of each enclosing graph, by namespace."""
    ids: Mapping[str, str] = configurable[_CHECKPOINTS]
    return ids


def is_sent_alone(config: RunnableConfig) -> bool:
    """Whether this task was sent one call, and not a whole message of them."""
    match config.get("metadata", {}).get("langgraph_path"):
        case (kind, int(position), *_) if kind == _PUSH:
            match config["configurable"][_READ](_TASKS)[position].arg:
                case [{"type": "tool_call"}] | {"type": "tool_call"} | {"tool_call": _}:
                    return True
    return False


def forget_last_answer(saver: BaseCheckpointSaver[Any], root: RunnableConfig) -> Effect:
    arguments = root, [(_RESUME, None)], _NO_TASK
    return Effect(partial(saver.put_writes, *arguments), partial(saver.aput_writes, *arguments))
