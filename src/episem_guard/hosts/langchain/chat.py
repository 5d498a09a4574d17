"""The chat with the user: telling their messages from the other `HumanMessage`s in a state."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, convert_to_messages
from langgraph.types import Command

from episem_guard.evidence.returned import words_in
from episem_guard.guard.chat import hear
from episem_guard.guard.effects import Steps
from episem_guard.hosts.langchain import internals, runs, transcript
from episem_guard.hosts.langchain.host import Place

_logger = logging.getLogger("episem_guard")


def listen(place: Place) -> Steps[None]:
    """Hear the input of a top-level agent, once in each run."""
    shared, thread, run = place.shared, place.thread, place.run
    if thread.id is None or runs.is_in_a_tool(place.config):
        return
    if run is not None and shared.journal in run.heard:
        return
    log = thread.log
    yield from thread.refresh()
    if run is None or internals.is_nested(place.config):
        if log.latest_said() is None:
            _logger.warning(
                "this agent is a node of another graph, or was given a callback manager and not a"
                " list, so the guard cannot tell which messages are the user's; pass each to"
                " guard.hear(thread_id, text)"
            )
        return
    given = [m for m in transcript.input_of(run.given) if not isinstance(m, SystemMessage)]
    if given and runs.is_busy(shared, thread.id):
        # It is the user cutting in, or a sub-agent that the tool started in a bare thread.
        heard: list[tuple[str, str | None]] = [(uuid4().hex, None)]
    else:
        heard = _heard(given, place.messages, is_first=log.latest_said() is None)
    for message_id, text in heard:
        yield from hear(shared, thread, text, message_id)
    if heard:
        yield from thread.refresh()
        latest = log.latest_said()
        if latest is None or (latest.body or {}).get("id") != message_id:
            # An old message has come again, and whatever followed it has been undone.
            yield from hear(shared, thread, None)
    run.heard[shared.journal] = bool(heard)


def _heard(
    given: list[BaseMessage], state: Sequence[Any], *, is_first: bool
) -> list[tuple[str, str | None]]:
    """The id and words of each new message. None stands for what is not known to be the user's."""
    trailing = list(takewhile(transcript.is_human, reversed(given)))[::-1]
    # The first input may be a whole conversation, as it always is without a checkpointer.
    users = list(filter(transcript.may_be_users, given if is_first else trailing))
    heard: list[tuple[str, str | None]] = []
    end = len(state)
    for message in reversed(users):
        # The state has given it an id, and earlier middleware may have added messages of its own.
        found = next((i for i in reversed(range(end)) if _is_same(message, state[i])), None)
        end = end if found is None else found
        message_id = message.id if found is None else state[found].id
        heard.insert(0, (message_id or uuid4().hex, words_in(message.content)))
    before = reversed(state[:end])
    unheard = before if is_first else takewhile(lambda m: not isinstance(m, AIMessage), before)
    if heard and (missed := next(filter(transcript.may_be_users, unheard), None)):
        heard.insert(0, (f"before {heard[0][0]} {missed.id}", None))
    if any(map(transcript.may_be_users, given)) and not any(map(transcript.may_be_users, trailing)):
        heard.append((uuid4().hex, None))
    return heard


def _is_same(given: BaseMessage, kept: Any) -> bool:
    if not transcript.is_human(kept):
        return False
    return bool(kept.id == given.id if given.id else kept.content == given.content)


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
