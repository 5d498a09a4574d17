"""An agent's chat with the user: hearing them, asking for their yes, and acting on it."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any
from uuid import uuid4

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    SystemMessage,
    ToolCall,
    ToolMessage,
    convert_to_messages,
)
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from episem_guard.data.values import plain
from episem_guard.evidence.returned import words_in
from episem_guard.guard.chat import Put, agreed, hear, open_put, put
from episem_guard.guard.effects import Steps
from episem_guard.guard.questions import Question
from episem_guard.guard.settings import Shared
from episem_guard.hosts.langchain import internals, transcript
from episem_guard.hosts.langchain.host import LangChainHost, Place
from episem_guard.hosts.langchain.runs import run_of

_logger = logging.getLogger("episem_guard")
_DELEGATED = "delegated"
"""The kind of event which says that a call that waits for the user is a sub-agent's."""


def begin(place: Place) -> Steps[None]:
    """Tell the thread if this run starts its conversation, since its id may have been used."""
    if place.has("begun") or place.is_in_a_tool or not place.given:
        return
    humans = [at for at, message in enumerate(place.messages) if transcript.is_human(message)]
    earlier = [*place.messages[: max(humans, default=0)], *place.given]
    is_summarized = any(transcript.is_summary(place.messages[at]) for at in humans)
    if not (is_summarized or transcript.has_a_models_turn(earlier) or place.is_busy):
        yield from place.thread.begin()
    place.note("begun")


def has_more_to_hear(shared: Shared, config: RunnableConfig) -> bool:
    """Whether `listen` may have anything left to do in this run."""
    is_listening = shared.rulebook.hears or shared.rulebook.asks_user
    if not (is_listening or shared.marks_restarts):
        return False
    run = run_of(internals.task_of(config))
    return run is None or (shared.journal, "listened" if is_listening else "begun") not in run.done


def listen(place: Place) -> Steps[None]:
    """Hear the input of a top-level agent, once in each run."""
    shared, thread = place.shared, place.thread
    if thread.id is None or not shared.rulebook.remembers:
        return
    if place.is_in_a_tool or place.has("listened"):
        return
    if shared.marks_restarts:
        yield from begin(place)
    if not (shared.rulebook.hears or shared.rulebook.asks_user):
        return
    yield from thread.refresh()
    if place.is_top_level:
        if given := [each for each in place.given if not isinstance(each, SystemMessage)]:
            yield from _hear_input(place, given)
        elif _has_unheard(place, place.messages):
            # The run that brought it may have stopped before the guard heard its input.
            yield from hear(shared, thread, None, is_missed=True)
        place.note("listened")
    elif thread.log.latest_said() is None:
        _logger.warning(
            "this agent is a node of another graph, or was given a callback manager and not a"
            " list, so the guard cannot tell which messages are the user's; pass each to"
            " guard.hear(thread_id, text)"
        )


def _hear_input(place: Place, given: list[BaseMessage]) -> Steps[None]:
    shared, thread = place.shared, place.thread
    if place.is_busy:
        return (yield from hear(shared, thread, None, is_missed=True))
    latest = thread.log.latest_said()
    trailing = list(takewhile(transcript.is_human, reversed(given)))[::-1]
    # The first input may be a whole conversation, as it always is without a checkpointer.
    users = list(filter(transcript.may_be_users, given if latest is None else trailing))
    if not users:
        if any(map(transcript.may_be_users, given)):
            yield from hear(shared, thread, None)
        return None
    heard, before = _located(users, place.messages)
    said = (latest and latest.body) or {}
    # A client or a server may send the same input again.
    if heard != [(said.get("id"), said.get("text"))]:
        if _has_unheard(place, before):
            yield from hear(shared, thread, None, is_missed=True)
        spoken = next((m for m in reversed(before) if isinstance(m, AIMessage)), None)
        question = open_put(thread)
        may_answer = spoken is None or (question is not None and _puts(spoken, question))
        for message_id, text in heard:
            yield from hear(shared, thread, text, message_id, may_answer=may_answer)
        yield from thread.refresh()
        latest = thread.log.latest_said()
        is_latest = latest is not None and (latest.body or {}).get("id") == heard[-1][0]
        if not is_latest or not any(map(transcript.may_be_users, trailing)):
            # An old message has come again, and whatever followed it has been undone.
            yield from hear(shared, thread, None)
    return place.note("heard")


def _has_unheard(place: Place, messages: Sequence[Any]) -> bool:
    """Whether the user may have spoken in a run that the guard did not hear, since its last."""
    policy = place.shared.rulebook
    said = [event.body or {} for event in place.thread.log.of("said")]
    if not said:
        return any(map(transcript.may_hold_words, messages))

    def is_heard(message: Any) -> bool:
        if isinstance(message, AIMessage):
            return bool(message.response_metadata.get(transcript.HEARD) == policy.name)
        return "id" in said[-1] and getattr(message, "id", None) == said[-1]["id"]

    since = transcript.after_last(messages, is_heard)
    last_turn = transcript.after_last(since, lambda message: isinstance(message, AIMessage))
    if any(map(transcript.may_be_users, last_turn)):
        return True
    if not policy.hears or any(not each or "missed" in each for each in said):
        # An earlier turn answers no question, and one gap says all that a second would.
        return False
    # A client that keeps the conversation itself may drop ids and marks.
    words = [words_in(each.content) for each in since if transcript.may_hold_words(each)]
    if len(since) == len(messages):
        words = list(transcript.after_last(words, lambda text: bool(text == said[-1]["text"])))
    return not {each["text"] for each in said}.issuperset(words)


def mark_heard(shared: Shared, config: RunnableConfig, messages: Sequence[Any]) -> None:
    """Say on the answers of a run that its input was heard. Nothing before them was missed."""
    run = run_of(internals.task_of(config))
    if run is not None and (shared.journal, "listened") in run.done:
        for message in messages:
            if isinstance(message, AIMessage):
                message.response_metadata[transcript.HEARD] = shared.rulebook.name


def _located(
    users: list[BaseMessage], state: Sequence[Any]
) -> tuple[list[tuple[str, str | None]], Sequence[Any]]:
    """The id and words of each message of an input, and what the state holds before them.

    The state has given each an id, and earlier middleware may have added messages of its own.
    """
    heard: list[tuple[str, str | None]] = []
    end = len(state)
    for message in reversed(users):
        found = next((at for at in reversed(range(end)) if _is_same(message, state[at])), None)
        if found is None:
            # Middleware has rewritten it.
            found = next(
                (at for at in reversed(range(end)) if transcript.is_human(state[at])), None
            )
        end = end if found is None else found
        message_id = message.id if found is None else state[found].id
        heard.insert(0, (message_id or uuid4().hex, words_in(message.content)))
    return heard, state[:end]


def _is_same(given: BaseMessage, kept: Any) -> bool:
    if not transcript.is_human(kept):
        return False
    return bool(kept.id == given.id if given.id else kept.content == given.content)


def note_delegation(host: LangChainHost, question_id: str) -> Steps[None]:
    if not host.is_top_level or host.is_busy:
        yield from host.thread.write([(_DELEGATED, question_id, {})])


def question(place: Place) -> Steps[AIMessage | None]:
    """The message with which the run must end, if calls wait for the user's yes."""
    if not _speaks_to_the_user(place) or not (
        waiting := (yield from put(place.shared, place.thread))
    ):
        return None
    spoken = [message for message in place.messages if isinstance(message, AIMessage)]
    message = AIMessage(waiting.text, id=f"episem_{waiting.id}")
    mark_heard(place.shared, place.config, [message])
    is_put = any(each.id == message.id for each in spoken) or (
        spoken and _puts(spoken[-1], waiting)
    )
    return None if is_put else message


def _puts(message: AIMessage, question: Put) -> bool:
    """By its words too, since a client that keeps the conversation itself may drop ids."""
    is_same = (words_in(message.content) or "").split() == question.text.split()
    return message.id == f"episem_{question.id}" or (is_same and not message.tool_calls)


def agreed_calls(place: Place) -> AIMessage | None:
    """The message that makes the agent's own calls, to which the user has just said yes.

    They are as the model made them. A reviewer's edit, which may hold a secret, is applied later.
    """
    calls = [
        ToolCall(name=each.tool, args=plain(each.sent), id=f"call_{each.id}")
        for each in _newly_agreed(place, "acted")
        if not place.thread.get(_DELEGATED, each.id)
    ]
    return AIMessage("", tool_calls=calls, id=uuid4().hex) if calls else None


def instruction(place: Place) -> str | None:
    """What the model must be told, if the user has just said yes to the calls of sub-agents."""
    calls = [q for q in _newly_agreed(place, "told") if place.thread.get(_DELEGATED, q.id)]
    if not calls:
        return None
    return (
        f"The user has agreed to this:\n{calls[0].description}\n\nThese calls were a sub-agent's,"
        f" and have not run: {', '.join(each.tool for each in calls)}. Hand the task over again,"
        " and have each call made again with exactly those arguments."
    )


def _newly_agreed(place: Place, deed: str) -> list[Question]:
    """Once in a run, and only until the model has spoken. A late yes is asked for again."""
    if place.has(deed) or not _speaks_to_the_user(place):
        return []
    place.note(deed)
    since = takewhile(lambda message: not transcript.is_human(message), reversed(place.messages))
    if not place.has("heard") and any(isinstance(m, AIMessage | ToolMessage) for m in since):
        return []
    caller = place.shared.caller_in(place.thread.context)
    return [each for each, _ in agreed(place.thread, or_late=True) if each.caller == caller]


def _speaks_to_the_user(place: Place) -> bool:
    is_asking = place.shared.rulebook.asks_user and place.thread.id is not None
    return is_asking and place.is_top_level and not place.is_busy


def marked(output: Any) -> Any:
    """A tool's output, in which no message can later pass for the user's."""
    if isinstance(output, list):
        return list(map(marked, output))
    if not isinstance(output, Command) or not isinstance(output.update, dict):
        return output
    added = output.update.get("messages")
    if not isinstance(added, list):
        return output
    mark = {internals.SOURCE: "tool"}
    messages = [
        m.model_copy(update={"additional_kwargs": m.additional_kwargs | mark})
        if transcript.may_be_users(m)
        else m
        for m in convert_to_messages(added)
    ]
    return replace(output, update={**output.update, "messages": messages})
