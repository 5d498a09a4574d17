"""One call as something to judge: its arguments, its surroundings, its decision and its receipt."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from pydantic import ValidationError

from episem_guard.data.values import NOT_STORED, UnreadableError, is_usable, plain
from episem_guard.evidence.decision import (
    ARGUMENTS_RULE,
    History,
    Judgement,
    changes_of,
    refusal,
    without_caller,
)
from episem_guard.evidence.events import key_of
from episem_guard.evidence.records import Decision, Verdict
from episem_guard.evidence.replies import Moment, Reply, tick
from episem_guard.evidence.secrets import Redactor, Storable, hidden_in
from episem_guard.expression.unknown import Unknown
from episem_guard.guard import messages
from episem_guard.guard.arguments import ArgumentsError
from episem_guard.guard.effects import Steps
from episem_guard.guard.host import Host
from episem_guard.guard.invocation import Invocation
from episem_guard.guard.lease import Lease
from episem_guard.guard.queries import make_queries
from episem_guard.guard.recovery import Advice, Recovery
from episem_guard.guard.telemetry import Span
from episem_guard.journal.base import Entry
from episem_guard.journal.receipt import (
    Approval,
    Inputs,
    PastCommit,
    PolicyStamp,
    Receipt,
    ReceiptOutcome,
)
from episem_guard.policy.model import Commit

_MAX_REFUSALS = 100
_logger = logging.getLogger("episem_guard")


def refused(rule: str, verdict: Verdict, cause: str) -> Judgement:
    """The judgement on a call whose rules cannot be evaluated. No query or approval changes it."""
    return Judgement.of(refusal(rule, verdict, cause))


def is_refused(judgement: Judgement) -> bool:
    return not judgement.frame


def without_journal(host: Host, tool: str, error: Exception) -> Judgement:
    _logger.error("the journal cannot be used for %r: %s", tool, error)
    host.shared.telemetry.journal_failed()
    return refused("journal", "unknown", "the guard's journal is unavailable; try later")


def argument_problem(error: Exception) -> str:
    if isinstance(error, UnreadableError):
        return f"the arguments cannot be read: {error}"
    cause = str(error) if isinstance(error, ArgumentsError) else type(error).__name__
    if isinstance(error, ValidationError):
        cause = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
    return f"the tool does not accept these arguments ({cause})"


class Attempt(NamedTuple):
    """A commit, or a read that has rules. A stage that learns something makes a new one."""

    host: Host
    rules: Commit
    invocation: Invocation
    args: dict[str, Any]
    """As rules read them."""
    sent: Invocation
    """The call as it came, before any edit."""
    caller: str | None
    refusal: Judgement | None
    """Why its rules cannot be evaluated."""
    lease: Lease
    recovery: Recovery
    span: Span
    began: Moment
    """With `max_age: 0s`, only later reads count."""
    run_key: str | None = None
    history: History | Unknown | None = {}  # noqa: RUF012
    log_position: int = 0
    """How far the thread's log was known when the scopes were taken."""

    @classmethod
    def at(cls, host: Host, invocation: Invocation, rules: Commit) -> "Attempt":
        shared, caller, began = host.shared, host.caller, Moment.now()
        args, problem = _read_arguments(host, invocation)
        if caller is None and (nobody := without_caller(shared.rulebook, host.thread.context.data)):
            problem = Judgement.of(nobody)
        recovery = Recovery(
            host.thread,
            rules,
            shared.options,
            host.parameters_of_source,
            shared.sources,
            partial(make_queries, host),
            began,
        )
        return cls(
            host,
            rules,
            invocation,
            args,
            invocation,
            caller,
            problem,
            Lease(shared.journal, shared.queues),
            recovery,
            Span(
                shared.telemetry, f"episem.{rules.kind}", rules.name, invocation.id, host.thread.id
            ),
            began,
        )

    def edited(self, invocation: Invocation) -> "Attempt":
        args, problem = _read_arguments(self.host, invocation)
        return self._replace(invocation=invocation, args=args, refusal=problem)

    def refusing(self, judgement: Judgement) -> "Attempt":
        return self._replace(refusal=self.refusal or judgement)

    @property
    def tool(self) -> str:
        return self.rules.name

    @property
    def receipt_id(self) -> str:
        return self.lease.receipt_id

    def now(self) -> datetime:
        """By the journal's clock while scopes are held, since workers' clocks differ."""
        hold, options = self.lease.hold, self.host.shared.options
        return options.now() if hold is None or options.clock else hold.now()

    def judge(self, own: Reply | None = None, rules: Commit | None = None) -> Judgement:
        """Give the verdict on the evidence at hand. `own` is a guarded read's own reply."""
        if self.refusal is not None and rules is None:
            return self.refusal
        thread = self.host.thread
        try:
            with thread.evidence.lock:
                thread.evidence.attempt_began = self.began
                view = self.host.viewpoint(own)
                return thread.judge(
                    rules or self.rules, self.args, self.now(), self.history, view, own
                )
        except Exception as error:
            _logger.exception("the rules of %r could not be evaluated", self.tool)
            return refused("evaluation", "unknown", f"the guard failed with {type(error).__name__}")

    def redactor(self, decision: Decision) -> Redactor:
        rulebook = self.host.shared.rulebook
        versions = self._as_given()
        marked = [args.get(name) for args in versions for name in self.rules.spec.sensitive]
        secrets = [marked, *(hidden_in(self.args, args) for args in versions)]
        return Redactor(rulebook, self.tool, self.args, decision.facts, self.rules.kind, secrets)

    def storable(self, *more: dict[str, Any] | None, evidence: Any = None) -> Storable:
        versions = [self.args, *more, *self._as_given()]
        return Storable(self.host.shared.rulebook, self.tool, *versions, evidence=evidence)

    def _as_given(self) -> list[dict[str, Any]]:
        """The arguments before validation, with and without a reviewer's edit."""
        try:
            return [plain(each.given) for each in {self.invocation, self.sent}]
        except UnreadableError:
            return []

    def inputs(self, judgement: Judgement) -> Inputs:
        context, fields = self.host.thread.context.data, self.rules.context_read
        if fields is not None and isinstance(context, dict):
            context = {name: context[name] for name in sorted(fields & context.keys())}
        frame = judgement.frame
        inputs = Inputs.of(
            now=frame.get("now") or self._now_for_receipt(),
            context=context,
            history=self.history if isinstance(self.history, dict) else None,
            evaluated=not is_refused(judgement),
        )
        more = {}
        if frame and self.rules.reads_counted:
            counted = {tool: frame["history"][tool] for tool in sorted(self.rules.reads_counted)}
            more["reads"] = {
                tool: None if isinstance(calls, Unknown) else list(map(PastCommit.of, calls))
                for tool, calls in counted.items()
            }
        if judgement.result is not None:
            more["result"] = judgement.result
        return inputs.model_copy(update=more) if more else inputs

    def _now_for_receipt(self) -> datetime:
        """A `clock` that fails has withheld the call, which still needs a receipt."""
        try:
            return self.now()
        except Exception:
            return datetime.now(UTC)

    def entry(
        self, judgement: Judgement, outcome: ReceiptOutcome, approvals: Sequence[Approval] = ()
    ) -> Entry:
        """What the journal is to hold of the call. Only an intent takes the call's key."""
        rulebook, changes = self.host.shared.rulebook, None
        if outcome == "in_doubt" and not is_refused(judgement):
            with self.host.thread.evidence.lock:
                changes = changes_of(rulebook, self.rules, judgement.frame)
        receipt = self.receipt(judgement.decision, outcome, self.inputs(judgement), approvals)
        return Entry(
            receipt, rulebook.text, self.run_key if outcome == "in_doubt" else None, changes
        )

    def receipt(
        self,
        decision: Decision,
        outcome: ReceiptOutcome,
        inputs: Inputs,
        approvals: Sequence[Approval],
        args: dict[str, Any] | None = None,
    ) -> Receipt:
        """`approvals` has the user's first. Give `args` if the decision was about other ones."""
        shared = self.host.shared
        shown = (args for each in approvals for args in (each.args, each.edited_args))
        evidence = [inputs.context, inputs.result, *(fact.value for fact in decision.facts)]
        storable = self.storable(*shown, evidence=evidence)
        decision = storable.decision(decision)
        answers = [_storable_approval(each, storable) for each in approvals]
        read = {name: storable.evidence(getattr(inputs, name)) for name in ("context", "result")}
        is_rejected = bool(approvals) and approvals[-1].decision == "reject"
        return Receipt(
            id=self.receipt_id,
            kind=self.rules.kind,
            thread_id=self.host.thread.id,
            call_id=self.invocation.id,
            caller=self.caller,
            at=self.now() if is_rejected else inputs.now,
            tool=self.tool,
            args=storable.args(self.args if args is None else args),
            policy=PolicyStamp(name=shared.rulebook.name, digest=shared.rulebook.digest),
            verdict=decision.verdict,
            outcome=outcome,
            mode="enforce" if shared.options.enforce else "shadow",
            approval=answers[-1] if answers else None,
            consent=answers[0] if len(answers) > 1 else None,
            rules=decision.rules,
            facts=decision.facts,
            missing=decision.missing,
            inputs=inputs.model_copy(update=read | {"said": decision.said}),
        )

    def record(self, entry: Entry) -> Steps[Receipt]:
        """Leave the receipt of a call that has no intent in the journal, and free its scopes."""
        self.span.conclude(entry.receipt)
        try:
            yield from self.lease.withhold(entry)
        except Exception as error:
            without_journal(self.host, self.tool, error)
        return entry.receipt

    def explain(self, judgement: Judgement, advice: Advice) -> str:
        """Tell the model why the call was withheld, and whether that has happened before."""
        decision, thread = judgement.decision, self.host.thread
        redactor = self.redactor(decision)
        if decision.verdict == "deny":
            text = messages.denied(self.rules, decision, redactor)
        else:
            text = messages.undecided(thread.rulebook, self.rules, decision, redactor, advice)
        said, wanted = thread.log.latest_said(), judgement.wanted.values()
        # Whether a value has changed is left out: that would say something of a withheld reply.
        grounds = key_of(
            [[rule.name, rule.verdict, rule.message] for rule in decision.rules],
            [[fact.name, fact.subject, fact.reason, fact.fields] for fact in decision.missing],
            [lead.reply is None for finding in wanted for lead in finding.leads],
            said and said.key,
        )
        may_pass = is_refused(judgement) and decision.verdict == "unknown"
        if thread.refusals.get(call := key_of(self.tool, self.args)) == grounds and not may_pass:
            text += messages.NOTHING_CHANGED
        if len(thread.refusals) >= _MAX_REFUSALS:
            thread.refusals.clear()
        thread.refusals[call], thread.evidence.last_refusal = grounds, tick()
        return text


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


def _read_arguments(host: Host, invocation: Invocation) -> tuple[dict[str, Any], Judgement | None]:
    try:
        args = invocation.args()
    except Exception as error:
        problem = refused(ARGUMENTS_RULE, "deny", argument_problem(error))
        try:
            given, taken = invocation.unvalidated(), invocation.parameters.taken
        except UnreadableError:
            return {}, problem
        if taken is not None and host.shared.rulebook.marked_arguments(invocation.tool):
            # It may be a secret under a mistaken name.
            given |= dict.fromkeys(given.keys() - taken, NOT_STORED)
        return given, problem
    if is_usable(args):
        return args, None
    cause = "an argument is NaN, infinite, or has no JSON form"
    return args, refused(ARGUMENTS_RULE, "deny", cause)
