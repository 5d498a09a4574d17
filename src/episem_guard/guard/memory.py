"""What a conversation remembers on every worker, as memos in the journal.

| Kind | One for | Serves |
| --- | --- | --- |
| `said` | each message of the user's | `user` sources |
| `spent` | each commit that used up the latest one | `user: last` |
| `kept` | each different reply | `keep: first` |
| `shown` | each call whose reply the model got | `read_by: agent` |
"""

import os
import threading
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from secrets import token_hex
from typing import Any

from episem_guard.evidence.memory import ERASED_REPLY, NOT_THE_USER, Changes, Memory
from episem_guard.evidence.replies import Moment, Reply, tick
from episem_guard.evidence.returned import NO_REPLY, Returned, capture
from episem_guard.guard.effects import Steps
from episem_guard.guard.idempotency import key_of
from episem_guard.guard.lease import using
from episem_guard.journal.base import Event, Journal
from episem_guard.journal.memory import MemoryJournal
from episem_guard.policy.model import Rulebook

_IMPORT = token_hex(8)


def remembers(rulebook: Rulebook) -> bool:
    return bool(rulebook.hears or rulebook.kept_tools or rulebook.shown_tools)


class Memos:
    """This process's copy of one thread's memos."""

    def __init__(self, thread_id: str | None) -> None:
        self._thread_id = thread_id or ""
        # With no id, no other worker could ask for them, and they end with the conversation.
        self._own: Journal | None = None
        self._lock = threading.Lock()
        self._memos: dict[tuple[str, str], tuple[Event, Reply | None]] = {}
        self.position = 0
        self.size = 0

    def home(self, journal: Journal) -> tuple[Journal, str]:
        if self._thread_id:
            return journal, self._thread_id
        with self._lock:
            self._own = self._own or MemoryJournal()
        return self._own, ""

    def write(
        self, journal: Journal, kind: str, key: str, body: dict[str, Any], *, replace: bool = False
    ) -> Steps[Event]:
        home, thread = self.home(journal)
        return using(home, lambda: home.append(thread, kind, key, body, replace=replace))

    def hear(self, journal: Journal, text: str | None, message_id: str) -> Steps[Event]:
        """None stands for a message that is not known to be the user's."""
        body = {"text": text, "id": message_id}
        return self.write(journal, "said", key_of(message_id, text), body)

    def keep(self, journal: Journal, reply: Reply) -> Steps[Event]:
        body = _body(reply)
        key = key_of(reply.tool, reply.args, body["returned"], reply.recovered)
        return self.write(journal, "kept", key, body)

    def show(self, journal: Journal, reply: Reply, context: Any, turn: str | None) -> Steps[Event]:
        body = _body(reply) | {"context": key_of(context), "turn": turn}
        return self.write(journal, "shown", key_of(reply.tool, reply.args), body, replace=True)

    def spend(self, journal: Journal, by: str, said: str | None, changes: Changes) -> Steps[Event]:
        """`said` is the key of the message. None takes back what that commit had spent."""
        listed = None if changes is None else [[f, s if s is None else [*s]] for f, s in changes]
        return self.write(journal, "spent", by, {"said": said, "changes": listed}, replace=True)

    def refresh(
        self, journal: Journal, now: Callable[[], datetime] = lambda: datetime.now(UTC)
    ) -> Steps[None]:
        """`now` is the journal's clock, or the nearest thing to it."""
        home, thread = self.home(journal)
        news = yield from using(home, lambda: home.events(thread, self.position))
        with self._lock:
            for memo in news:
                if memo.position > self.position:
                    self._memos.pop((memo.kind, memo.key), None)
                    self._memos[memo.kind, memo.key] = memo, _reply(memo, now())
                    self.position = memo.position
            self.size = sum(reply.returned.size for _, reply in self._memos.values() if reply)

    def latest_said(self) -> Event | None:
        return next((memo for memo, _ in reversed(self._of("said"))), None)

    def first_kept(self) -> Reply | None:
        return next((reply for _, reply in self._of("kept")), None)

    def memory(
        self, context: Any, turn: str | None, hears: bool, is_latest: bool, is_whole: bool
    ) -> Memory:
        """A model has not seen the replies to the other calls of its own `turn`."""
        said, latest = [reply for _, reply in self._of("said") if reply], self.latest_said()
        if not is_latest:
            said.append(Reply("user", {}, NOT_THE_USER, Moment.now()))
        audience = key_of(context)
        return Memory(
            kept=[reply or ERASED_REPLY for _, reply in self._of("kept")]
            if is_whole
            else [ERASED_REPLY],
            shown=[
                reply
                for memo, reply in self._of("shown")
                if reply and memo.body and memo.body["context"] == audience
                if turn is None or memo.body["turn"] != turn
            ],
            said=said if hears else None,
            spent=[
                _changes(memo.body["changes"])
                for memo, _ in self._of("spent")
                if memo.body and latest and memo.body["said"] == latest.key
            ],
        )

    def _of(self, kind: str) -> list[tuple[Event, Reply | None]]:
        with self._lock:
            return [pair for pair in self._memos.values() if pair[0].kind == kind]


def _process() -> str:
    return f"{_IMPORT}:{os.getpid()}"


def _changes(listed: Any) -> Changes:
    if listed is None:
        return None
    return [(fact, None if subject is None else tuple(subject)) for fact, subject in listed]


def _body(reply: Reply) -> dict[str, Any]:
    return {
        "tool": reply.tool,
        "args": reply.args,
        "asked": reply.asked,
        "returned": reply.returned.to_json(),
        "call_id": reply.call_id,
        "recovered": reply.recovered,
        "is_commit": reply.is_commit,
        "at": reply.began.at.isoformat(),
        "process": _process(),
        "tick": reply.began.tick,
        "took": (tick() - reply.began.tick) / 1e9,
    }


def _reply(memo: Event, now: datetime) -> Reply | None:
    body = memo.body
    if memo.kind == "said":
        at = Moment(memo.at, tick())
        if body is None:
            return Reply("user", {}, NO_REPLY, at)
        returned = NOT_THE_USER if body["text"] is None else capture(body["text"])
        return Reply("user", {}, returned, at, body["id"])
    if body is None or memo.kind not in ("kept", "shown"):
        return None
    fields: dict[str, Any] = {k: body[k] for k in ("call_id", "recovered", "asked", "is_commit")}
    returned = Returned.from_json(body["returned"])
    return Reply(body["tool"], body["args"], returned, _began(memo, body, now), **fields)


def _began(memo: Event, body: dict[str, Any], now: datetime) -> Moment:
    """On this process's clocks. Another worker's read is as old as either clock makes it."""
    at, here = datetime.fromisoformat(body["at"]), Moment.now()
    if body["process"] == _process():
        return Moment(at, body["tick"])
    age = max(here.at - at, now - memo.at + timedelta(seconds=body["took"]))
    return Moment(here.at - age, here.tick - int(age.total_seconds() * 1e9))
