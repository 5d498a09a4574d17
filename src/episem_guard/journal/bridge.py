"""Claims and memos on top of `try_hold`, while its users move over."""

import threading
from datetime import UTC, datetime
from typing import Any

from episem_guard.journal.base import Claim, Entry, Hold, Journal, Memo, OldHold, digest
from episem_guard.journal.receipt import Failure, Outcome


class Bridge(Hold):
    def __init__(self, journal: Journal, old: OldHold, claim: Claim) -> None:
        self._journal, self._old, self._released = journal, old, False
        self.history_problem = self.bookmark = None
        try:
            self.recorded = None if claim.run_key is None else journal.recall(claim.run_key)
            self.changes = {
                s: old.changes(s, p, claim.within + 60) for s, p in claim.watched.items()
            }
            self.call_ids = {pair: old.call_ids(*pair) for pair in claim.call_ids_of}
            tools, since = claim.commit.history_read, claim.commit.history_start(self.now())
            self.history = {tool: [] for tool in tools}
            for ran in old.history(claim.own, tools, since):
                self.history[ran.tool].append({"args": ran.args, "at": ran.at})
        except BaseException:
            self.release()
            raise

    def now(self) -> datetime:
        return datetime.now(UTC)

    def begin(self, entry: Entry) -> None:
        self._old.begin(entry)

    def finish(
        self, outcome: Outcome, reply: dict[str, Any] | None, error: Failure | None = None
    ) -> None:
        try:
            self._old.finish(outcome, reply)
        finally:
            self.release()

    def withhold(self, entry: Entry) -> None:
        try:
            self._journal.note(entry)
        finally:
            self.release()

    def release(self) -> None:
        if not self._released:
            self._released = True
            self._old.release()


class Memos:
    def __init__(self) -> None:
        self._lock, self._position = threading.Lock(), 0
        self._threads: dict[str, dict[tuple[str, str], Memo]] = {}

    def remember(self, thread: str, kind: str, key: str, body: Any, replace: bool) -> Memo:
        with self._lock:
            memos = self._threads.setdefault(thread, {})
            if replace:
                memos.pop((kind, key), None)
            self._position += 1
            memo = Memo(self._position, kind, digest(key), body, datetime.now(UTC))
            return memos.setdefault((kind, key), memo)

    def after(self, thread: str, position: int) -> list[Memo]:
        with self._lock:
            return [m for m in self._threads.get(thread, {}).values() if m.position > position]


def memos_of(journal: Journal) -> Memos:
    memos: Memos = vars(journal).setdefault("_memos", Memos())
    return memos
