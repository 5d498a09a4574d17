"""Telling the user's messages from the other `HumanMessage`s in an agent's state."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any
from uuid import uuid4

from langchain_core.messages import HumanMessage, convert_to_messages
from langgraph.config import get_config
from langgraph.runtime import Runtime
from langgraph.types import Command

from episem_guard.guard.effects import Steps
from episem_guard.guard.settings import Shared
from episem_guard.hosts.langchain import threads, transcript


def hear_input(shared: Shared, state: Any, runtime: Runtime[Any]) -> Steps[None]:
    """As a top-level agent starts, the messages at the end of its state are the user's input."""
    if not threads.is_top_level(runtime):
        return
    memos = threads.thread_of(shared.threads, runtime, get_config()).memos
    messages = transcript.messages_of(state)
    ending = takewhile(lambda message: isinstance(message, HumanMessage), reversed(messages))
    given = _users(list(ending)[::-1])
    yield from memos.refresh(shared.journal)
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


def _users(messages: Sequence[Any]) -> list[HumanMessage]:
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
