"""Every private part of the SDK that the guard relies on. Each fails loudly if it has moved."""

import inspect
from collections.abc import Callable, Iterator
from copy import copy
from types import CellType, FunctionType
from typing import Any

from agents import Agent, FunctionTool, Handoff, RunContextWrapper, RunState
from agents.function_schema import FuncSchema
from agents.run_internal.guardrails import _input_guardrail_tool_gate
from agents.tool import (
    _DEFAULT_FAILURE_HANDLED_ATTR,
    _FailureHandlingFunctionToolInvoker,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext
from agents.usage import _span_usage_scopes
from agents.util._approvals import evaluate_function_tool_approval

Invoke = Callable[[ToolContext[Any], str], Any]


def _handler(tool: FunctionTool) -> _FailureHandlingFunctionToolInvoker | None:
    """The part of a tool that turns its exceptions into text."""
    invoker = getattr(tool.on_invoke_tool, "_invoke", tool.on_invoke_tool)
    return invoker if isinstance(invoker, _FailureHandlingFunctionToolInvoker) else None


def raising(tool: FunctionTool) -> Invoke:
    """The tool's own invoker, but one from which a crash comes as an exception."""
    return set_function_tool_failure_error_function(copy(tool), None).on_invoke_tool


def with_invoker(tool: FunctionTool, invoke: Invoke) -> FunctionTool:
    """A copy that calls `invoke`, and treats its exceptions as it treated the tool's."""
    handler, changed = _handler(tool), copy(tool)
    changed.on_invoke_tool = invoke
    if handler is not None:
        changed.on_invoke_tool = _FailureHandlingFunctionToolInvoker(
            invoke, handler._on_handled_error, function_tool=changed
        )
    return changed


def validator_of(tool: FunctionTool) -> tuple[Callable[[str, str], Any], FuncSchema] | None:
    """For `@function_tool`: what validates its arguments, and its signature."""
    handler = _handler(tool)
    if handler is None or (prepared := handler.prepare_arguments("{}", tool.name)) is None:
        return None
    prepare: Any = prepared.owner
    return prepare, inspect.getclosurevars(prepare).nonlocals["schema"]


def give_arguments(ctx: ToolContext[Any], prepared: Any) -> None:
    """Have the tool take these validated arguments, and not validate its own."""
    ctx._function_tool_arguments = prepared


def mark_as_error(ctx: ToolContext[Any]) -> None:
    """The guard's words need not meet the tool's output schema."""
    setattr(ctx, _DEFAULT_FAILURE_HANDLED_ATTR, True)


async def needs_own_approval(
    tool: FunctionTool, context: RunContextWrapper[Any], arguments: str, call_id: str
) -> bool:
    approval = await evaluate_function_tool_approval(tool, context, arguments, call_id)
    return approval.outcome != "invoke"


def is_approved_by_id(context: RunContextWrapper[Any], call_id: str) -> bool:
    """False where only `always_approve` covers the call: nobody has seen that one."""
    return any(call_id in record.approved for record in context._approvals.values())


def rejections(context: RunContextWrapper[Any]) -> Iterator[tuple[str, str | None]]:
    for record in context._approvals.values():
        for call_id in record.rejected:
            yield call_id, record.rejection_messages.get(call_id)


def resumed_state(context: RunContextWrapper[Any]) -> RunState[Any] | None:
    """The saved run that is being resumed with this context. None while one is only loaded."""
    gate = _input_guardrail_tool_gate.get()
    state = gate.run_state if gate else None
    return state if state is not None and state._context is context else None


def is_in_another_run() -> bool:
    """Whether this run was started by a tool or a hook of another. Each run adds a scope."""
    return len(_span_usage_scopes.get()) > 1


def server_of(tool: FunctionTool) -> tuple[Any, Any, Callable[[str], str]] | None:
    """For an MCP tool: its server, its definition, and what the SDK does to its arguments."""
    source: Any = tool._mcp_server_ref
    return None if source is None else (*source.resolve(), source.normalize_arguments)


def agent_of(holder: Any) -> Agent[Any] | None:
    """The agent behind a tool or a handoff, if the SDK knows it."""
    if isinstance(holder, Handoff):
        holder = holder._agent_ref and holder._agent_ref()
    elif isinstance(holder, FunctionTool):
        holder = holder._agent_instance
    return holder if isinstance(holder, Agent) else None


def set_target(handoff: Handoff[Any, Any], reference: Any) -> None:
    handoff._agent_ref = reference


def running(tool: FunctionTool, agent: Agent[Any]) -> FunctionTool | None:
    """A copy of what `as_tool` gave, with all its options, that runs another agent."""
    handler = _handler(tool)
    run: Any = handler and handler._invoke_tool_impl
    if not isinstance(run, FunctionType) or "self" not in run.__code__.co_freevars:
        return None
    cells = zip(run.__code__.co_freevars, run.__closure__ or (), strict=True)
    closure = tuple(CellType(agent) if name == "self" else cell for name, cell in cells)
    changed = with_invoker(tool, FunctionType(run.__code__, run.__globals__, closure=closure))
    changed._agent_instance = agent
    return changed
