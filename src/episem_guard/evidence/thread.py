"""One conversation under one context: how a call is judged in it, and what the call leaves."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from secrets import token_hex
from typing import Any

from episem_guard.evidence.decision import NOT_READ, History, Judgement, judge, own_result
from episem_guard.evidence.events import Event, NewEvent, body_of, key_of, this_process
from episem_guard.evidence.knowledge import Evidence
from episem_guard.evidence.memory import Changes, Kept, Log, Viewpoint
from episem_guard.evidence.replies import Reply
from episem_guard.evidence.returned import NO_REPLY
from episem_guard.evidence.secrets import Storable, storable_reply
from episem_guard.expression.unknown import Unknown
from episem_guard.policy.model import Commit

_PLAIN_VIEW = Viewpoint()


class Thread:
    """The live guard and a recording both judge here. They differ in where the log is stored."""

    def __init__(self, evidence: Evidence) -> None:
        self.rulebook, self.evidence, self.log = evidence.rulebook, evidence, Log()
        self._folded: Hashable = None

    @cached_property
    def audience(self) -> str:
        return key_of(self.evidence.context)

    @property
    def beside(self) -> dict[str, Any]:
        """For a read's event: the tools that a later policy cannot have renamed it to."""
        return {"beside": sorted(self.rulebook.reads)}

    def judge(
        self,
        rules: Commit,
        args: dict[str, Any],
        now: datetime,
        history: History | Unknown | None,
        view: Viewpoint = _PLAIN_VIEW,
        own: Reply | None = None,
    ) -> Judgement:
        """Give the verdict on a call. A guarded read is judged as if its `own` reply were kept."""
        rulebook, evidence = self.rulebook, self.evidence
        with evidence.lock:
            evidence.absorb()
            self.fold(view)
            if own is not None and own.tool in rulebook.kept_tools:
                kept = [*evidence.memory.kept, Kept(own, ())]
                evidence.remember(replace(evidence.memory, kept=kept))
                self._folded = None
            reads = None
            if rules.reads_counted:
                since = rules.history_start(now)
                unseen = view.turn if rules.kind == "commit" else None
                reads = {
                    tool: evidence.memory.history_of(tool, since, unseen)
                    for tool in rules.reads_counted
                }
            result = NOT_READ if own is None else own_result(rulebook, rules, own.returned)
            return judge(
                rulebook,
                rules,
                args,
                evidence.find,
                now,
                evidence.context,
                history,
                reads=reads,
                result=result,
            )

    def fold(self, view: Viewpoint = _PLAIN_VIEW) -> None:
        """Give the evidence what the log now holds. Hold the evidence's lock."""
        if self.rulebook.remembers and self._folded != (folded := (self.log.position, view)):
            self._folded = folded
            self.evidence.remember(self.log.fold(self.rulebook, self.audience, view))

    def get(self, kind: str, key: str) -> Event | None:
        return self.log.get(kind, key)

    def note(self, events: Sequence[NewEvent], at: datetime, *, replace: bool = False) -> None:
        """Append to a log that no journal holds."""
        for kind, key, body in events:
            if replace or self.log.get(kind, key) is None:
                self.log.add([Event(self.log.position + 1, kind, key, body, at)], at)

    def keeping(self, reply: Reply) -> list[NewEvent]:
        """The event by which a reply may set a kept fact. The first of its key stands."""
        if reply.tool not in self.rulebook.kept_tools or reply.returned is NO_REPLY:
            return []
        stored = self._storable(reply)
        body = body_of(stored)
        key = key_of(stored.tool, stored.args, body["returned"], reply.recovered)
        if not reply.is_commit and (standing := self.get("kept", key)) and standing.body:
            return []
        with self.evidence.lock:
            return [("kept", key, body | {"facts": self.evidence.kept_facts_in(stored)})]

    def showing(self, reply: Reply, turn: str | None, now: datetime) -> list[NewEvent]:
        """The events which say that the model got this reply. Each replaces one of its key."""
        rulebook, events = self.rulebook, []
        if reply.tool in rulebook.shown_tools:
            stored = self._storable(reply)
            body = body_of(stored) | {"context": self.audience, "turn": turn}
            events.append(("shown", self._slot(stored, turn), body))
        if reply.tool in rulebook.counted_reads and not reply.is_commit:
            args = Storable(rulebook, reply.tool, reply.args).args(reply.args)
            body = {"args": args, "at": now.isoformat(), "turn": turn, "process": this_process()}
            events.append((f"read:{reply.tool}", token_hex(16), body | self.beside))
        return events

    def _slot(self, reply: Reply, turn: str | None) -> str:
        """A call has two, so that an earlier turn's reply outlasts one that is not seen yet."""
        keys = [key_of(reply.tool, reply.args, self.audience, slot) for slot in (0, 1)]

        def rank(key: str) -> tuple[bool, int]:
            event = self.get("shown", key)
            is_this_turns = event is not None and (event.body or {}).get("turn") == turn
            return not is_this_turns, event.position if event else 0

        return keys[0] if turn is None else min(keys, key=rank)

    def committing(self, reply: Reply, receipt_id: str) -> NewEvent:
        """The event from which another worker learns what a commit replied."""
        body = body_of(self._storable(reply)) | {"context": self.audience}
        return "committed", receipt_id, body

    def spending(self, key: str, changes: Changes, questions: Sequence[str] = ()) -> NewEvent:
        """The event by which a commit uses up the user's latest message, and these answers."""
        listed = None if changes is None else [[f, s if s is None else [*s]] for f, s in changes]
        body = {"changes": listed, "policy": self.rulebook.digest, "questions": list(questions)}
        return "spent", key, body

    def _storable(self, reply: Reply) -> Reply:
        defaults = self.evidence.store.defaults.get(reply.tool, {})
        return storable_reply(self.rulebook, reply, defaults, self.evidence.context)
