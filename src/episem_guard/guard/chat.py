"""The user's side of a conversation: hearing them, putting a question, and knowing a plain yes."""

import inspect
import logging
import re
import unicodedata
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from secrets import token_hex
from typing import Any, NamedTuple

from episem_guard.data.values import frozen
from episem_guard.evidence import events
from episem_guard.evidence.events import Event
from episem_guard.evidence.memory import Log
from episem_guard.guard import messages
from episem_guard.guard.effects import Steps, in_a_thread, on_a_loop
from episem_guard.guard.questions import Question, Ruling, question_in
from episem_guard.guard.settings import Shared
from episem_guard.guard.threads import LiveThread

_ASSENT = (
    "yes|yeah|yep|yup|y|ok|okay|sure|certainly|absolutely|definitely|of course|alright|all right"
    "|go ahead|go for it|proceed|do it|do that|do so|please do|let's do it|confirm|confirmed"
    "|i confirm|i agree|agreed|approve|approved|i approve|correct|that's correct|that is correct"
    "|that's right|that is right|that's fine|that works|sounds good|looks good"
    "|i'm sure|i am sure|sure thing|continue|i do"
)
_COURTESY = (
    "please|kindly|thanks|thank you|many thanks|thx|cheers|very much|so much|a lot|great|perfect"
    "|and|you can|you may|both|to both|to all|with that|with it|for your help|pls|plz"
    # These may ask the agent for something, so they are no assent on their own.
    "|please confirm|kindly confirm|confirm please|please approve|approve please"
)
_A_CORRECTION = re.compile("(please|pls|plz|kindly|can|may|and) correct|correct (please|pls|plz)")
_CALL = re.compile(r"^(?:\d+\. )?(\S+)", re.MULTILINE)
_BETWEEN = re.compile(r"[\s,.!;:\u2013\u2014\u3002\U0001f44d\U0001f64f\U0001f642\U0001f60a-]+")
_LONGEST_YES = 200

_logger = logging.getLogger("episem_guard")


def is_plain_yes(question: str, reply: str) -> bool:
    """Whether a whole English message is assent, with or without courtesy."""
    if len(reply) > _LONGEST_YES:
        return False
    text = unicodedata.normalize("NFKC", reply).casefold().replace("\u2019", "'")
    words = f"{_BETWEEN.sub(' ', text.replace(':)', ' ')).strip()} "
    known = sorted([*f"{_ASSENT}|{_COURTESY}".split("|"), *_echoes(question)], key=len)[::-1]
    phrases = re.findall("|".join(re.escape(f"{phrase} ") for phrase in known), words)
    # A message that trails off may have more to come.
    is_whole = "".join(phrases) == words and ".." not in text and not words.endswith(" and ")
    is_assent = any(phrase.strip() in _ASSENT.split("|") for phrase in phrases)
    return is_whole and is_assent and not _A_CORRECTION.search(words)


def _echoes(question: str) -> list[str]:
    """The question's own verb, as in "Yes, cancel it", where that can only mean all of it."""
    verbs = _CALL.findall(question.casefold().rpartition("\n")[0])
    if len(set(verbs)) != 1:
        return []
    things = ["it"] if len(verbs) == 1 else ["them", "them all", "both"]
    return [f"{verbs[0]} {thing}" for thing in things] + [f"with the {verbs[0]}"] * (
        len(verbs) == 1
    )


class Put(NamedTuple):
    """A question that the user has been given."""

    id: str
    text: str


def hear(
    shared: Shared,
    thread: LiveThread,
    text: str | None,
    message_id: str | None = None,
    *,
    caller: str | None = None,
    may_answer: bool = True,
    is_missed: bool = False,
) -> Steps[None]:
    """Log a message, once for each id. None is one that is not known to be the user's.

    `may_answer` is false if the host knows that it does not directly follow the open question.
    `is_missed` stands for a message that may be the user's, and that the host did not hear.
    """
    rulebook, marks = shared.rulebook, dict[str, Any]()
    if rulebook.asks_user:
        yield from thread.refresh()
        put, _ = _standing(thread.log)
        if put and text is not None and may_answer and (yield from _is_yes(shared, put, text)):
            now, caller = shared.options.now(), shared.caller_in(thread.context) or caller
            marks = {"yes_to": put["id"], "caller": caller, "at": now.isoformat()}
    if is_missed or (not rulebook.hears and not marks):
        # Its words are not needed, but a later policy must know that something was said.
        text, marks = None, {"missed": True, "is_gap": is_missed}
    yield from thread.write([events.said(text, message_id or token_hex(16), **marks)])
    if rulebook.asks_user or rulebook.keeps_words:
        yield from thread.refresh()
        yield from _forget_secrets(thread)
        yield from _keep_words(thread)


def _is_yes(shared: Shared, put: dict[str, Any], text: str) -> Steps[bool]:
    if shared.options.is_yes is None:
        return is_plain_yes(put["text"], text)
    try:
        verdict = yield in_a_thread(partial(shared.options.is_yes, put["text"], text))
        return (
            (yield on_a_loop(lambda: verdict)) is True
            if inspect.isawaitable(verdict)
            else verdict is True
        )
    except Exception as error:
        _logger.error("is_yes raised %s, so the reply is no yes", type(error).__name__)
        return False


def _keep_words(thread: LiveThread) -> Steps[None]:
    """Keep the message that has set a kept fact, which pruning would otherwise take."""
    with thread.evidence.lock:
        thread.fold()
        firsts = thread.evidence.first_words()
    for fact, message in firsts.items():
        yield from thread.write([("kept", fact, events.body_of(message) | {"facts": [fact]})])


def _forget_secrets(thread: LiveThread) -> Steps[None]:
    """Drop the secrets of the calls that can no longer be asked about, or run."""
    put, _ = _standing(thread.log)
    alive = {question.id for question in (*_pending(thread.log), *(q for q, _ in agreed(thread)))}
    alive.update(put["calls"] if put else ())
    bodies = filter(None, (event.body for event in thread.log.of("proposed")))
    ended = [body["id"] for body in bodies if body["has_secrets"] and body["id"] not in alive]
    yield from thread.write([("proposed", name, {}) for name in ended], replace=True)


def put(shared: Shared, thread: LiveThread, *, caller: str | None = None) -> Steps[Put | None]:
    """Word one question for the calls that wait for the user. Only this can be answered."""
    if not shared.rulebook.asks_user:
        return None
    yield from thread.refresh()
    position, caller = thread.log.position, shared.caller_in(thread.context) or caller
    waiting = (question for question in _pending(thread.log) if question.caller == caller)
    # A model may make a call twice while it waits.
    calls = list({frozen([q.tool, q.given]): q for q in waiting}.values())
    if not calls:
        standing, _ = _standing(thread.log)
        is_theirs = standing is not None and standing["caller"] == caller
        return Put(standing["id"], standing["text"]) if standing and is_theirs else None
    text = messages.numbered([call.description for call in calls], shared.options.ask_for_yes)
    body = {
        "id": token_hex(8),
        "text": text,
        "calls": [call.id for call in calls],
        "caller": caller,
        "position": position,
        "at": shared.options.now().isoformat(),
        "process": events.this_process(),
    }
    asked = [("put", str(body["id"]), body)]
    try:
        yield from thread.write(asked)
    except Exception:
        # It may have been written. Unless the user is shown it, a stray yes would answer it.
        yield from thread.write(asked)
    return Put(str(body["id"]), text)


def interrupt(thread: LiveThread) -> Steps[None]:
    """End the open question, if there is one: a call has come between it and the reply."""
    yield from thread.refresh()
    if standing := _standing(thread.log)[0]:
        yield from thread.write([("ended", standing["id"], {})])
        yield from thread.refresh()
        yield from _forget_secrets(thread)


def open_put(thread: LiveThread) -> Put | None:
    """The question that the user's next message would answer, as far as the log has been read."""
    standing, _ = _standing(thread.log)
    return Put(standing["id"], standing["text"]) if standing else None


def agreed(thread: LiveThread, *, or_late: bool = False) -> Iterator[tuple[Question, Ruling]]:
    """The calls that the user's latest message permits, and that have not run.

    `or_late` adds those that it came too late for, and which are to be asked about again.
    """
    _, answered = _standing(thread.log)
    if answered is None:
        return
    (put, yes), spent = answered, spent_answers(thread.log)
    shown = {"description": put["text"], "asked_at": datetime.fromisoformat(put["at"])}
    ruling = Ruling(decision="approve", at=yes["at"], reviewer=yes["caller"], message=yes["text"])
    for name in put["calls"]:
        question = question_in(thread.get("proposed", name))
        if question and name not in spent and question.caller == yes["caller"]:
            question = question.model_copy(update=shown)
            if or_late or not question.is_expired(ruling.at):
                yield question, ruling


def spent_answers(log: Log) -> set[str]:
    return {name for event in log.of("spent") for name in (event.body or {}).get("questions", ())}


EventBody = dict[str, Any]


def _standing(log: Log) -> tuple[EventBody | None, tuple[EventBody, EventBody] | None]:
    """The open question; and the one that the latest message said yes to, with that message."""
    put, answered = None, None
    for event in log.of("put", "ended", "said"):
        if event.kind == "said":
            is_yes = put and event.body and event.body.get("yes_to") == put["id"]
            answered = (put, event.body) if put and event.body and is_yes else None
        put = event.body if event.kind == "put" else None
    return put, answered


def _pending(log: Log) -> list[Question]:
    """The calls that have paused since the user last spoke or was asked."""
    waiting: list[Event] = []
    for event in log.of("proposed", "put", "said"):
        if event.kind == "proposed":
            waiting.append(event)
        elif event.kind == "put" and event.body:
            position, caller = event.body["position"], event.body["caller"]
            waiting = [
                each
                for each in waiting
                if each.body and (each.position > position or each.body["caller"] != caller)
            ]
        elif not (event.body or {}).get("is_gap"):
            # A gap is logged when it is noticed, which may be after the calls that followed it.
            waiting = []
    return list(filter(None, map(question_in, waiting)))
