"""Every private part of LangChain and LangGraph that the guard uses, each with its reason."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from inspect import isfunction
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.tools.base import FILTERED_ARGS
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import interrupt

from episem_guard.guard.effects import Effect

# Middleware sees arguments before validation. Rules need them as the function gets them.
_VALIDATE = "_to_args_and_kwargs"
# Nothing public says whether a tool validates in a way of its own.
_PARSE = "_parse_input"
_VALIDATORS = getattr(BaseTool, _VALIDATE, None), getattr(BaseTool, _PARSE, None)
# Nothing public says which arguments LangGraph put in, and not the model.
_NOT_INJECTED = "_filter_injected_args"
# These call the tool's function, with no more than the callbacks and config that it asks for.
_CALLS: dict[Any, str] = {StructuredTool._run: "func", StructuredTool._arun: "coroutine"}
_CONSTANTS = {
    # Nothing public says whether a graph can pause, or whether a call has been saved.
    "CONFIG_KEY_CHECKPOINTER": (_SAVER := "__pregel_checkpointer"),
    # `interrupt` cannot look for an answer without pausing.
    "CONFIG_KEY_SCRATCHPAD": (_SCRATCHPAD := "__pregel_scratchpad"),
    # Nothing public says whether a client gets what a tool writes to the `custom` stream.
    "CONFIG_KEY_RUNTIME": (_RUNTIME := "__pregel_runtime"),
    # A task's name holds those of the tasks around it.
    "NS_SEP": (_SEPARATOR := "|"),
    # With `durability="exit"` no checkpoint comes, so none may be waited for.
    "CONFIG_KEY_DURABILITY": (_DURABILITY := "__pregel_durability"),
    # A sub-agent with `checkpointer=False` is lent its parent's saver. Only its loop knows better.
    "CONFIG_KEY_CALL": (_CALL := "__pregel_call"),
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
# Nothing public says that a `HumanMessage` is middleware's, such as a summary, and not the user's.
SOURCE, SUMMARY = "lc_source", "summarization"
# Nothing public tells an MCP server's request for input from a tool's own interrupt.
ELICITATION = "mcp_elicitation"
# LangChain's and deepagents' middleware marks these refusals by nothing but their words.
_REFUSALS = (
    "Tool call limit exceeded.",
    "Execution stopped before this tool call could run",
    "User rejected the tool call for `{}`",
    "The tool call `{}` was blocked",
    "Error: {} is not available.",
    "Error: {} is not a valid tool",
)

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
    methods = (_VALIDATE, _PARSE, _NOT_INJECTED, "_run", "_arun")
    return ", ".join(
        [f"BaseTool.{name}" for name in methods if not hasattr(BaseTool, name)]
        + [name for name, value in _CONSTANTS.items() if getattr(_constants, name, None) != value]
    )


def with_methods(tool: BaseTool, methods: dict[str, Any]) -> BaseTool:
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


def validates_as_usual(tool: BaseTool) -> bool:
    """Whether it leaves its arguments to `BaseTool`, which holds them to `args_schema`."""
    validate, parse = getattr(tool, _VALIDATE), getattr(tool, _PARSE)
    return (getattr(validate, "__func__", None), getattr(parse, "__func__", None)) == _VALIDATORS


def injected(tool: BaseTool, names: set[str]) -> frozenset[str]:
    """LangChain would also count an argument that is merely named `callbacks`."""
    chosen = getattr(tool, _NOT_INJECTED)(dict.fromkeys(names))
    return frozenset(names - chosen.keys() - set(FILTERED_ARGS))


def functions_of(tool: BaseTool) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """What a tool runs, blocking and async. What they return has not been turned into text yet."""
    return tool._run, tool._arun


def function_behind(method: Any) -> Any:
    """The user's function, if one of those is a `StructuredTool`'s own."""
    field = _CALLS.get(getattr(method, "__func__", None))
    return field and getattr(method.__self__, field)


def with_hooks(
    tool: BaseTool,
    given: dict[str, Any],
    validated: Callable[[Any, Any], Arguments],
    run: Callable[..., Any],
    arun: Callable[..., Any],
) -> BaseTool:
    hooks = {_VALIDATE: validated, _NOT_INJECTED: lambda _: given, "_run": run, "_arun": arun}
    return with_methods(tool, hooks)


@cache
def has_async_form(kind: type[BaseTool]) -> bool:
    return any(getattr(kind, n) is not getattr(BaseTool, n) for n in ("ainvoke", "arun", "_arun"))


def jumps_of(hook: Callable[..., Any]) -> list[Any]:
    """Nothing public reads what `hook_config` has declared."""
    return getattr(hook, "__can_jump_to__", [])


def is_refusal(tool: str, message: ToolMessage) -> bool:
    """Whether stock middleware wrote this answer, for a call that it did not let run."""
    return message.text.startswith(tuple(each.format(tool) for each in _REFUSALS))


def is_streaming(handler: Any) -> bool:
    """Whether a callback handler sends what it sees to the client, as `astream_events` does."""
    return hasattr(handler, "tap_output_aiter")


def may_stream_writes(config: RunnableConfig) -> bool:
    """False if LangGraph's stream writer is the one with an empty body, as under `invoke`."""
    writer = getattr(config.get("configurable", {}).get(_RUNTIME), "stream_writer", None)
    return not (isfunction(writer) and writer.__code__.co_code == _discard.__code__.co_code)


def _discard(chunk: Any) -> None:
    pass


def is_a_node(tags: list[str] | None) -> bool:
    """By the tags of a chain that starts. Its parent is then the run of its graph."""
    return any(tag.startswith("graph:step:") for tag in tags or ())


def task_of(config: Mapping[str, Any] | None) -> str:
    """Names one step of one node in one run. It is empty outside a graph."""
    metadata = (config or var_child_runnable_config.get() or {}).get("metadata") or {}
    return str(metadata.get("langgraph_checkpoint_ns", ""))


def root_task(task: str) -> str:
    return task.partition(_SEPARATOR)[0]


def graph_of(task: str) -> str:
    """Names the run of the graph that has this task. It is empty for the outermost."""
    return task.rpartition(_SEPARATOR)[0]


def is_below(task: str, other: str) -> bool:
    return task.startswith(other + _SEPARATOR)


def is_nested(config: RunnableConfig) -> bool:
    """Whether this node's graph was started by another, even under a thread id of its own."""
    task = task_of(config)
    started_by = config.get("metadata", {}).get("checkpoint_ns") or task
    return not task or _SEPARATOR in task or started_by != task


def is_below_a_tool(config: RunnableConfig) -> bool:
    return "lc_tool_call_id" in config.get("metadata", {})


def saver_of(config: RunnableConfig) -> BaseCheckpointSaver[Any] | None:
    saver = config.get("configurable", {}).get(_SAVER)
    return saver if isinstance(saver, BaseCheckpointSaver) else None


def look_for_checkpoint(config: RunnableConfig, checkpoint_id: str) -> Effect | None:
    """Gives None until the checkpoint is saved. There is no effect if it cannot be awaited."""
    saver, configurable = saver_of(config), config["configurable"]
    if saver is None or configurable.get(_DURABILITY, "async") != "async":
        return None
    schedule = getattr(configurable.get(_CALL), "keywords", {}).get("schedule_task")
    if getattr(getattr(schedule, "__self__", None), "checkpointer", saver) is None:
        return None
    namespaces = {each: name for name, each in configurable[_CHECKPOINTS].items()}
    at = _address(config, namespaces[checkpoint_id])
    return Effect(partial(saver.get_tuple, at), partial(saver.aget_tuple, at))


def _address(config: RunnableConfig, namespace: str) -> RunnableConfig:
    configurable = config["configurable"]
    place = {"checkpoint_ns": namespace, "checkpoint_id": configurable[_CHECKPOINTS][namespace]}
    return {"configurable": place | {"thread_id": configurable.get("thread_id")}}


def is_sent_alone(config: RunnableConfig) -> bool:
    """Whether this task was sent one call, and not a whole message of them."""
    match config.get("metadata", {}).get("langgraph_path"):
        case (kind, int(position), *_) if kind == _PUSH:
            match config["configurable"][_READ](_TASKS)[position].arg:
                case [{"type": "tool_call"}] | {"type": "tool_call"} | {"tool_call": _}:
                    return True
    return False


def resume_values(config: RunnableConfig) -> list[Any]:
    """What this task was resumed with, oldest first, less what went to earlier middleware."""
    if (pad := config.get("configurable", {}).get(_SCRATCHPAD)) is None:
        return []
    # Only taking the newest value shows whether an `interrupt` has already had it.
    if (newest := pad.get_null_resume(True)) is not None:
        pad.resume.append(newest)
    return pad.resume[_counter(pad).start :] if pad.resume else []


def pass_over(config: RunnableConfig, number: int) -> None:
    """Use up the first of those values, so that no later `interrupt` gets one of them."""
    if number:
        counter = _counter(config["configurable"][_SCRATCHPAD])
        while counter.position < counter.start + number:
            interrupt(None)


class _Counter:
    """Counts a task's interrupts in place of LangGraph's counter, which cannot be read."""

    def __init__(self, start: int) -> None:
        self.start = self.position = start

    def __call__(self) -> int:
        self.position += 1
        return self.position - 1


def _counter(pad: Any) -> _Counter:
    if not isinstance(counter := pad.interrupt_counter, _Counter):
        object.__setattr__(pad, "interrupt_counter", counter := _Counter(counter()))
    return counter


def forget_last_answer(config: RunnableConfig) -> Effect:
    saver = saver_of(config)
    assert saver is not None
    arguments = _address(config, ""), [(_RESUME, None)], _NO_TASK
    return Effect(partial(saver.put_writes, *arguments), partial(saver.aput_writes, *arguments))
