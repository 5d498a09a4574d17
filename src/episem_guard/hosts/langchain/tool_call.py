"""The way of one tool call: through the later middleware to the gate, and back to the model."""

import logging
from functools import partial
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt.tool_node import ToolCallRequest

from episem_guard.guard import messages
from episem_guard.guard.asking import objection
from episem_guard.guard.calls import admit, unclassified
from episem_guard.guard.effects import Steps
from episem_guard.guard.host import Outcome, withheld
from episem_guard.guard.invocation import Invocation
from episem_guard.hosts.langchain import chat, internals, runs
from episem_guard.hosts.langchain.host import LangChainHost
from episem_guard.hosts.langchain.invocation import (
    Answered,
    ToolInvocation,
    tool_message,
    unwatched,
)
from episem_guard.hosts.langchain.runs import UnguardedError
from episem_guard.policy.fit import declares_writes

_logger = logging.getLogger("episem_guard")


def receive(host: LangChainHost, request: ToolCallRequest) -> Steps[Any]:
    """Give the answer that the model is to get."""
    shared, rulebook, call = host.shared, host.shared.rulebook, request.tool_call
    name = call["name"]
    if name in shared.sources:
        return _error(call, name, messages.guard_only(name))
    if shared.options.enforce:
        if rulebook.role(name) == "unclassified":
            return _error(call, name, unclassified(shared, name))
        if request.tool is None and (name in rulebook.commits or name in rulebook.reads):
            return _error(call, name, messages.unregistered(name))
    if shared.marks_restarts:
        # A graph of the user's own has no other hook.
        yield from chat.begin(host)
    passes: list[str | None] = []
    runs.under_way.add(host)
    try:
        output = yield host.forward(partial(_at_the_gate, host, passes))
    except (GraphBubbleUp, UnguardedError):
        raise
    except Exception as error:
        if request.tool and not passes and host.is_commit_call(name, call["args"]):
            yield from _answered_elsewhere(host, request.tool, call, error)
        raise
    finally:
        runs.under_way.remove(host)
    if request.tool and _went_around(host, call, passes, output):
        output = yield from _answered_elsewhere(host, request.tool, call, output)
    return chat.marked(output) if rulebook.hears or rulebook.asks_user else output


def _at_the_gate(
    host: LangChainHost,
    passes: list[str | None],
    tool: BaseTool,
    call: ToolCall,
    config: RunnableConfig | None,
) -> Steps[Any]:
    """The last step before a tool, after every other middleware has had its say.

    It notes in `passes` that it was reached, and with what words it kept the tool from running.
    """
    shared = host.shared
    passes.append("")
    role = shared.rulebook.role(tool.name, writes=declares_writes(tool.metadata))
    try:
        is_resumed = host.is_resumed
        if role == "unguarded" and tool.name not in shared.sources and not is_resumed:
            passes.append(None)
            return (yield unwatched(tool, call, config, host))
        invocation = ToolInvocation(tool, call, config, host)
        outcome = yield from (_readmit if is_resumed else admit)(host, invocation)
    except Exception as error:
        passes.append(None)
        if isinstance(error, UnguardedError):
            return _error(call, tool.name, f"{tool.name} did not finish. {error}")
        raise
    passes.append(outcome._instead)
    if outcome.status == "ran":
        if invocation.held is not None:
            yield invocation.announce(outcome.result)
    elif outcome.by == "user":
        yield from chat.note_delegation(host, str(outcome.question_id))
    elif outcome.status == "paused":
        yield from host.pause(tool.name, outcome)
    elif outcome._could_not_ask and host.lacks_a_checkpointer:
        raise RuntimeError(
            f"'{tool.name}' needs a person's approval, but the agent cannot pause without"
            " a checkpointer. Give create_agent a checkpointer, and invoke a thread_id."
        )
    return _rendered(outcome, call, tool.name)


def _readmit(host: LangChainHost, invocation: Invocation) -> Steps[Outcome]:
    """A reviewer's refusal or edit binds, even if a deploy has since made the tool no commit."""
    if host.shared.options.enforce and not host.is_commit(invocation):
        ruling = yield from objection(host, invocation)
        if ruling is not None and ruling.edited_args is None:
            return withheld(messages.rejected(invocation.tool, ruling.message))
        if ruling is not None:
            invocation = invocation.edited(ruling.edited_args or {})
    return (yield from admit(host, invocation))


def _went_around(
    host: LangChainHost, call: ToolCall, passes: list[str | None], output: Any
) -> bool:
    """Whether later middleware has answered a commit or a guarded read in the tool's place."""
    if None in passes:
        return False
    name, answer = call["name"], tool_message(output, call["id"])
    if answer and any(text and text in answer.text for text in passes):
        return False
    if answer and internals.is_refusal(name, answer):
        return False
    if host.is_commit_call(name, call["args"]):
        # It may have reworded the guard's refusal, or given up waiting for the tool.
        return not passes or (any(passes) and not (answer and answer.status == "error"))
    return name in host.shared.rulebook.reads


def _answered_elsewhere(
    host: LangChainHost, tool: BaseTool, call: ToolCall, output: Any
) -> Steps[Any]:
    if host.is_commit_call(tool.name, call["args"]):
        _logger.error(
            "a middleware answered the commit %r in the tool's place, so it was not judged."
            " List EvidenceGuard after that middleware if it refuses calls; if it runs them"
            " elsewhere, do that in the tool's own function",
            tool.name,
        )
    outcome = yield from admit(host, Answered(tool, call, output))
    return _rendered(outcome, call, tool.name)


def _error(call: ToolCall, tool: str, text: str) -> ToolMessage:
    return ToolMessage(text, tool_call_id=call["id"] or "", name=tool, status="error")


def _rendered(outcome: Outcome, call: ToolCall, tool: str) -> Any:
    output, notice = outcome.result, outcome._notice
    if outcome._instead is not None:
        return _error(call, tool, outcome._instead)
    if not notice or not isinstance(output, ToolMessage):
        return output
    content = output.content
    parts = (
        notice + content
        if isinstance(content, str)
        else [{"type": "text", "text": notice}, *content]
    )
    return output.model_copy(update={"content": parts})
