"""One call as something to judge: its arguments, its surroundings, its decision and its receipt."""

import logging
from concurrent.futures import Future
from contextlib import suppress
from datetime import UTC, datetime
from secrets import token_hex
from typing import Any

from pydantic import ValidationError

from episem_guard.data.values import UnreadableError, is_usable, plain
from episem_guard.evidence.decision import ARGUMENTS_RULE, Judgement, changes_of, judge, refusal
from episem_guard.evidence.records import Decision, Verdict
from episem_guard.evidence.replies import Moment
from episem_guard.evidence.secrets import Redactor, Storable
from episem_guard.expression.unknown import Unknown
from episem_guard.guard.approval import Review
from episem_guard.guard.arguments import ArgumentsError
from episem_guard.guard.effects import Steps
from episem_guard.guard.host import Host, Invocation
from episem_guard.guard.lease import Lease
from episem_guard.guard.memory import remembers
from episem_guard.guard.recovery import Recovery
from episem_guard.guard.telemetry import Span
from episem_guard.journal.base import Entry
from episem_guard.journal.receipt import Approval, Inputs, Outcome, PolicyStamp, Receipt
from episem_guard.policy.model import Commit

_logger = logging.getLogger("episem_guard")


def refused(rule: str, verdict: Verdict, cause: str) -> Judgement:
    """The rules cannot be evaluated, and no query or approval can change that."""
    return Judgement(refusal(rule, verdict, cause), {}, {})


def is_refused(judgement: Judgement) -> bool:
    return not judgement.frame


def without_journal(tool: str, error: Exception) -> Judgement:
    _logger.error("the journal cannot be used for %r: %s", tool, error)
    return refused("journal", "unknown", "the guard's journal is unavailable; try later")


def argument_problem(error: Exception) -> str:
    if isinstance(error, UnreadableError):
        return f"the arguments cannot be read: {error}"
    cause = str(error) if isinstance(error, ArgumentsError) else type(error).__name__
    if isinstance(error, ValidationError):
        cause = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
    return f"the tool does not accept these arguments ({cause})"


class Attempt:
    """At a commit, or at a read that has rules."""

    def __init__(self, host: Host, invocation: Invocation, rules: Commit, review: Review) -> None:
        shared = host.shared
        self.host, self.invocation, self.rules, self.review = host, invocation, rules, review
        self.shared, self.options, self.thread = shared, shared.options, host.thread
        self.tool, self.receipt_id = rules.name, token_hex(16)
        self.run_key = host.run_key if rules.kind == "commit" else ""
        self.lease = Lease(shared.journal, shared.queues)
        self.recovery = Recovery(host, rules, after_pause=review.approval is not None)
        self.span = Span(
            shared.telemetry, f"episem.{rules.kind}", rules.name, invocation.id, host.thread.id
        )
        self.began = Moment.now()
        """With `max_age: 0s`, only later reads count."""
        self.history: dict[str, list[dict[str, Any]]] | Unknown | None = {}
        self.args, self.bad_arguments = _read_arguments(invocation)
        self.said: str | None = None
        """The key of the user's latest message when the call was judged."""
        self.is_cancelled = False
        self.has_receipt = False
        self.acting: Future[None] = Future()
        """Once it is running, the call's end is left to the stage that runs the tool."""

    def now(self) -> datetime:
        """By the journal's clock while scopes are held, since workers' clocks differ."""
        hold = self.lease.hold
        return datetime.now(UTC) if hold is None else hold.now()

    def recall(self) -> Steps[None]:
        """Learn what the conversation has remembered on any worker."""
        return self.thread.memos.refresh(self.shared.journal, self.now)

    def judge(self) -> Judgement:
        evidence = self.thread.evidence
        try:
            with evidence.lock:
                evidence.attempt_began = self.began
                evidence.absorb()
                self._lend_memory()
                return judge(
                    self.shared.rulebook,
                    self.rules,
                    self.args,
                    evidence.find,
                    self.now(),
                    evidence.context,
                    self.history,
                )
        except Exception as error:
            _logger.exception("the rules of %r could not be evaluated", self.tool)
            return refused("evaluation", "unknown", f"the guard failed with {type(error).__name__}")

    def _lend_memory(self) -> None:
        host, thread, rulebook = self.host, self.thread, self.shared.rulebook
        if not remembers(rulebook):
            return
        latest = thread.memos.latest_said() if rulebook.hears else None
        self.said = latest.key if latest else None
        said = (latest and latest.body) or {}
        is_latest = not said or host.is_latest(said["id"], said["text"])
        first = thread.memos.first_kept() if rulebook.kept_tools else None
        is_whole = first is None or host.is_first(first)
        view = host.turn if rulebook.shown_tools else None, host.hears, is_latest, is_whole
        if thread.memory_view != (key := (thread.memos.position, view)):
            thread.memory_view = key
            thread.evidence.remember(thread.memos.memory(thread.context.data, *view))

    def redactor(self, decision: Decision) -> Redactor:
        return Redactor(self.shared.rulebook, self.tool, self.args, decision.facts, self.rules.kind)

    def storable(self, evidence: Any = None) -> Storable:
        approval = self.review.approval
        earlier = (approval.args, approval.edited_args) if approval else ()
        given = None
        with suppress(UnreadableError):
            given = plain(self.invocation.given)
        versions = self.args, given, *earlier
        return Storable(self.shared.rulebook, self.tool, *versions, evidence=evidence)

    def inputs(self, judgement: Judgement) -> Inputs:
        context, fields = self.thread.context.data, self.rules.context_read
        if fields is not None and isinstance(context, dict):
            context = {name: context[name] for name in sorted(fields & context.keys())}
        return Inputs.of(
            now=judgement.frame.get("now") or self.now(),
            context=context,
            history=self.history if isinstance(self.history, dict) else None,
            evaluated=not is_refused(judgement),
        )

    def entry(self, judgement: Judgement, outcome: Outcome, run_key: str | None = None) -> Entry:
        rulebook, changes = self.shared.rulebook, None
        if outcome == "in_doubt" and not is_refused(judgement):
            with self.thread.evidence.lock:
                changes = changes_of(rulebook, self.rules, judgement.frame)
        receipt = self.receipt(judgement.decision, outcome, self.inputs(judgement))
        return Entry(receipt, rulebook.text, run_key, changes)

    def receipt(self, decision: Decision, outcome: Outcome, inputs: Inputs) -> Receipt:
        rulebook, approval = self.shared.rulebook, self.review.approval
        storable = self.storable([inputs.context, *(fact.value for fact in decision.facts)])
        decision = storable.decision(decision)
        # A rejection holds what the person was shown.
        args = approval.args if approval and self.review.rejected_on else self.args
        return Receipt(
            id=self.receipt_id,
            kind=self.rules.kind,
            thread_id=self.thread.id,
            call_id=self.invocation.id,
            at=self.now() if self.review.is_rejected else inputs.now,
            tool=self.tool,
            args=storable.args(args),
            policy=PolicyStamp(name=rulebook.name, digest=rulebook.digest),
            verdict=decision.verdict,
            outcome=outcome,
            mode="enforce" if self.options.enforce else "shadow",
            approval=approval and _storable_approval(approval, storable),
            rules=decision.rules,
            facts=decision.facts,
            missing=decision.missing,
            inputs=inputs.model_copy(
                update={"context": storable.evidence(inputs.context), "said": decision.said}
            ),
        )


def _storable_approval(approval: Approval, storable: Storable) -> Approval:
    edited, message = approval.edited_args, approval.message
    return approval.model_copy(
        update={
            "args": storable.args(approval.args),
            "edited_args": edited and storable.args(edited),
            "description": storable.text(approval.description),
            "message": message and storable.text(message),
        }
    )


def _read_arguments(invocation: Invocation) -> tuple[dict[str, Any], Judgement | None]:
    try:
        args = invocation.args()
    except Exception as error:
        problem = refused(ARGUMENTS_RULE, "deny", argument_problem(error))
        try:
            return plain(invocation.given), problem
        except UnreadableError:
            return {}, problem
    if is_usable(args):
        return args, None
    return args, refused(
        ARGUMENTS_RULE, "deny", "an argument is NaN, infinite, or has no JSON form"
    )
