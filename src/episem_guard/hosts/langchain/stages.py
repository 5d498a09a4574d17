"""What each stage of the state machine does with a call, and which stage follows."""

import logging
from typing import Any

from episem_guard.evidence.replies import Call, tick
from episem_guard.guard import messages
from episem_guard.guard.effects import Steps
from episem_guard.guard.idempotency import current_key
from episem_guard.guard.lease import Lease
from episem_guard.guard.machine import Stage
from episem_guard.guard.telemetry import Span
from episem_guard.hosts.langchain.approval import Interview, Question, covers, question_about
from episem_guard.hosts.langchain.case import Case
from episem_guard.hosts.langchain.execution import Execution, error_message
from episem_guard.hosts.langchain.recovery import Recovery
from episem_guard.hosts.langchain.site import Site

_logger = logging.getLogger("episem_guard")


class Stages:
    """The machine ends with an `output`, an exception to raise, or a `question` to ask."""

    def __init__(
        self, site: Site, case: Case, lease: Lease, span: Span, interview: Interview | None
    ) -> None:
        self._site, self._case, self._lease, self._span = site, case, lease, span
        self._options, self._rulebook = site.shared.options, site.shared.rulebook
        self._tool, self._interview = case.commit.name, interview
        self._recovery = Recovery(site)
        self._queries: list[Call] = []
        self._excuse: str | None = None
        self.output: Any = None
        self.raised: Exception | None = None
        self.question: Question | None = None

    def enter(self, stage: Stage) -> Steps[Stage | None]:
        match stage:
            case "evaluate":
                return self._evaluate()
            case "query":
                yield from self._recovery.query(self._queries)
                return "evaluate"
            case "act":
                return (yield from self._act())
            case "ask":
                return self._ask()
            case "withhold":
                yield from self._withhold()
                return None

    def _evaluate(self) -> Stage:
        case, options = self._case, self._options
        case.judge()
        verdict, approval = case.decision.verdict, case.approval
        if approval is not None and approval.decision == "reject":
            return "withhold"
        if verdict == "unknown":
            # The model is not sent for the check after a pause, for what is sensitive, nor for
            # what would be stale by the time it called again.
            guard_reads = options.recovery == "auto" or approval is not None
            kept = case.commit.secret_subjects | self._rulebook.read_afresh
            wanted = case.judgement.wanted.items()
            ours = [finding for need, finding in wanted if guard_reads or need.fact in kept]
            self._queries = self._recovery.plan(ours)
            if self._queries:
                return "query"
            theirs = [finding for need, finding in wanted if need.fact not in kept]
            self._queries = [] if guard_reads else self._recovery.advice(theirs)
        if not options.enforce:
            return "act"
        if verdict == "deny" or case.is_refused:
            return "withhold"
        if verdict == "unknown" and (self._queries or options.on_unknown == "withhold"):
            return "withhold"
        if self._interview is not None and self._interview.was_garbled:
            return "ask"
        if approval is not None:
            return "act" if covers(approval, case.args, case.decision) else "ask"
        return "act" if verdict == "allow" and not case.commit.spec.confirm else "ask"

    def _act(self) -> Steps[Stage | None]:
        site, enforce = self._site, self._options.enforce
        entry = self._case.entry("in_doubt", site.run_key if enforce else None)
        execution = Execution(self._case, site.thread, self._lease, entry)
        if not (yield from execution.declare()) and enforce:
            self._excuse = messages.unrecorded(self._tool)
            return "withhold"
        current_key.set(site.run_key)
        try:
            self.output = yield from execution.run()
        except Exception as error:
            # Raised again outside the machine, which would take an interrupt for its own.
            self.raised = error
        finally:
            self._span.conclude(entry.receipt.model_copy(update={"outcome": execution.outcome}))
        return None

    def _ask(self) -> Stage | None:
        case = self._case
        if self._interview is None:
            self._excuse = messages.needs_own_turn(self._tool)
            if self._site.checkpointer is None:
                self.raised = RuntimeError(
                    f"'{self._tool}' needs a person's approval, but the agent cannot pause without"
                    " a checkpointer. Give create_agent a checkpointer, and invoke a thread_id."
                )
            return "withhold"
        description = messages.question(self._rulebook, case.commit, case.decision)
        if self._interview.was_garbled:
            description += messages.NOT_UNDERSTOOD
        self.question = question_about(case.args, case.decision, description)
        return None

    def _withhold(self) -> Steps[None]:
        case = self._case
        is_rejected = case.approval is not None and case.approval.decision == "reject"
        # A rejection takes the call's key, so that no later resume can run it.
        entry = case.entry("withheld", self._site.run_key if is_rejected else None)
        self._site.thread.last_refusal = tick()
        self.output = error_message(case.invocation.call, self._tool, self._explanation())
        self._span.conclude(entry.receipt)
        try:
            yield from self._lease.use(lambda: self._lease.journal.note(entry))
        except Exception as error:
            _logger.error("a withheld call to %r was not recorded: %s", self._tool, error)

    def _explanation(self) -> str:
        case = self._case
        if case.approval is not None and case.approval.decision == "reject":
            return messages.rejected(self._tool, case.approval)
        if self._excuse is not None:
            return self._excuse
        if case.decision.verdict == "deny":
            return messages.denied(case.commit, case.decision, case.redactor())
        redactor = case.redactor()
        return messages.undecided(
            self._rulebook, case.commit, case.decision, redactor, self._queries
        )
