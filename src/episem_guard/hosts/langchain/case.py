"""One call to a commit as something to judge: its arguments, history, decision and receipt."""

import logging
from collections import Counter
from datetime import UTC, datetime
from secrets import token_hex
from typing import Any

from pydantic import ValidationError

from episem_guard.data.values import UnreadableError, is_usable, plain
from episem_guard.evidence.decision import (
    ARGUMENTS_RULE,
    History,
    Judgement,
    changes_of,
    judge,
    refusal,
)
from episem_guard.evidence.records import Decision, Verdict
from episem_guard.evidence.redaction import Redactor
from episem_guard.evidence.replies import Moment
from episem_guard.guard.scopes import Scopes, scopes_of
from episem_guard.hosts.langchain import transcript
from episem_guard.hosts.langchain.invocation import Invocation
from episem_guard.hosts.langchain.site import Site
from episem_guard.journal.base import Entry, Hold
from episem_guard.journal.receipt import Approval, Inputs, Outcome, PolicyStamp, Receipt

_logger = logging.getLogger("episem_guard")


class Case:
    def __init__(self, site: Site, invocation: Invocation) -> None:
        self._site, self._rulebook = site, site.shared.rulebook
        self.invocation = invocation
        self.commit = self._rulebook.commits[invocation.tool.name]
        self.receipt_id = token_hex(16)
        self.now = datetime.now(UTC)
        self.args: dict[str, Any] = {}
        self.approval: Approval | None = None
        self.is_refused = False
        """Its rules cannot be evaluated, and no query or approval can change that."""
        self.judgement: Judgement
        self._history: History | None = {}

    @property
    def decision(self) -> Decision:
        return self.judgement.decision

    def refuse(self, rule: str, verdict: Verdict, cause: str) -> None:
        if not self.is_refused:
            self.judgement = Judgement(refusal(rule, verdict, cause), {}, {})
            self.is_refused = True

    def read_arguments(self) -> None:
        try:
            self.args = self.invocation.args()
        except Exception as error:
            self.refuse(ARGUMENTS_RULE, "deny", _argument_problem(error))
            try:
                self.args = plain(self.invocation.given)
            except UnreadableError:
                self.args = {}
        if not is_usable(self.args):
            self.refuse(ARGUMENTS_RULE, "deny", "an argument is NaN, infinite, or has no JSON form")

    def scopes(self) -> Scopes:
        thread = self._site.thread
        frame = {"args": self.args, "context": thread.context.data, "now": self.now}
        return scopes_of(self._rulebook, self.commit, thread.scope, frame)

    def catch_up(self, hold: Hold, scopes: Scopes) -> None:
        """Learn from the journal what has been done so far."""
        thread = self._site.thread
        thread.evidence.attempt_began = moment = Moment.now()
        began = moment.at
        for scope in scopes.watched:
            after = thread.positions.get(scope, 0)
            changes = hold.changes(scope, after, self._rulebook.longest_max_age)
            with thread.evidence.lock:
                thread.apply(scope, changes)
        if not self.commit.history_read:
            return
        messages = transcript.messages_of(self._site.request.state)
        unexplained = transcript.successful_calls(messages, self._rulebook.commits)
        for tool, ids in unexplained.items():
            for scope in dict.fromkeys((thread.scope, scopes.own)):
                if ids and (scope == thread.scope or thread.id is None):
                    ids -= Counter(hold.call_ids(scope, tool))
        history: dict[str, list[dict[str, Any]]] = {name: [] for name in self.commit.history_read}
        for ran in hold.history(scopes.own, history.keys(), self.commit.history_start(began)):
            history[ran.tool].append({"args": ran.args, "at": ran.at})
        self._history = None if any(unexplained.values()) else history

    def judge(self) -> None:
        if self.is_refused:
            return
        evidence, self.now = self._site.thread.evidence, datetime.now(UTC)
        try:
            with evidence.lock:
                evidence.absorb()
                self.judgement = judge(
                    self._rulebook,
                    self.commit,
                    self.args,
                    evidence.find,
                    self.now,
                    evidence.context,
                    self._history,
                )
        except Exception as error:
            _logger.exception("the rules of %r could not be evaluated", self.commit.name)
            self.refuse("evaluation", "unknown", f"the guard failed with {type(error).__name__}")

    def redactor(self) -> Redactor:
        return Redactor(self._rulebook, self.commit.name, self.args, self.decision.facts)

    def entry(self, outcome: Outcome, run_key: str | None) -> Entry:
        rulebook, decision = self._rulebook, self.decision
        context, fields = self._site.thread.context.data, self.commit.context_read
        if fields is not None and isinstance(context, dict):
            context = {name: context[name] for name in sorted(fields & context.keys())}
        inputs = {
            "now": self.now,
            "context": context,
            "history": self._history,
            "evaluated": not self.is_refused,
        }
        receipt = Receipt(
            id=self.receipt_id,
            thread_id=self._site.thread.id,
            call_id=self.invocation.call["id"],
            at=self.now,
            tool=self.commit.name,
            args=self.args,
            policy=PolicyStamp(name=rulebook.name, digest=rulebook.digest),
            verdict=decision.verdict,
            outcome=outcome,
            mode="enforce" if self._site.shared.options.enforce else "shadow",
            approval=self.approval,
            rules=decision.rules,
            facts=decision.facts,
            missing=decision.missing,
            inputs=Inputs.model_validate(inputs),
        )
        changes = None
        if outcome != "withheld" and not self.is_refused:
            with self._site.thread.evidence.lock:
                changes = changes_of(rulebook, self.commit, self.judgement.frame)
        return Entry(receipt, rulebook.text, run_key, changes)


def _argument_problem(error: Exception) -> str:
    if isinstance(error, ValidationError):
        problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        return f"the tool does not accept these arguments ({'; '.join(problems)})"
    if isinstance(error, UnreadableError):
        return f"the arguments cannot be read: {error}"
    return f"the tool does not accept these arguments ({type(error).__name__})"
