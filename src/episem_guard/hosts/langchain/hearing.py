"""Telling the user's messages from the other `HumanMessage`s in an agent's state."""

import logging
from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any
from uuid import uuid4

from langchain_core.messages import BaseMessage, SystemMessage, convert_to_messages
from langgraph.config import get_config
from langgraph.runtime import Runtime
from langgraph.types import Command

from episem_guard.guard.effects import Steps
from episem_guard.guard.settings import Shared
from episem_guard.hosts.langchain import threads, transcript
from episem_guard.hosts.langchain.nesting import running_tool

_logger = logging.getLogger("episem_guard")


def hear_input(
    shared: Shared, state: Any, runtime: Runtime[Any], busy: Container[str | None]
) -> Steps[None]:
    """As a top-level agent starts, the messages at the end of its state are the user's input.

    `busy` holds the threads in which a tool is running.
    """
    config = get_config()
    thread = threads.thread_of(shared.threads, runtime, config)
    memos, inherited = thread.memos, config.get("metadata", {})
    if running_tool.get() is not None or "lc_tool_call_id" in inherited:
        return
    yield from memos.refresh(shared.journal)
    if threads.is_nested(runtime) or inherited.get("checkpoint_ns"):
        if memos.latest_said() is None:
            _logger.warning(
                "this agent is a node of another graph, so the guard cannot tell which messages"
                " are the user's; pass each to guard.hear(thread_id, text)"
            )
        return
    if thread.id is not None and thread.id in busy:
        # It is the user cutting in, or a sub-agent that the tool started in a bare thread.
        yield from memos.hear(shared.journal, None, uuid4().hex)
        return
    messages = [m for m in transcript.messages_of(state) if not isinstance(m, SystemMessage)]
    given = _users(list(takewhile(transcript.is_human, reversed(messages)))[::-1])
    # The first input may be a whole conversation, as it always is without a checkpointer.
    heard = _users(messages) if memos.latest_said() is None else given
    for message in heard:
        memo = yield from memos.hear(shared.journal, message.text, message.id or uuid4().hex)
    if heard:
        yield from memos.refresh(shared.journal)
        latest = memos.latest_said()
        if not given or latest is None or latest.key != memo.key:
            # An old message has come again, and whatever followed it has been undone.
            yield from memos.hear(shared.journal, None, uuid4().hex)


def _users(messages: Sequence[Any]) -> list[BaseMessage]:
    return list(filter(transcript.may_be_users, messages))


def marked(output: Any) -> Any:
    """A tool's output, in which no message can later pass for the user's."""
    if isinstance(output, list):
        return list(map(marked, output))
    if not isinstance(output, Command) or not isinstance(output.update, dict):
        return output
    added = output.update.get("messages")
    if not isinstance(added, list):
        return output
    messages = [
        m.model_copy(update={"additional_kwargs": {**m.additional_kwargs, "lc_source": "tool"}})
        if transcript.may_be_users(m)
        else m
        for m in convert_to_messages(added)
    ]
    return replace(output, update={**output.update, "messages": messages})
