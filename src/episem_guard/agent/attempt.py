"""One attempt at a commit: what comes before the state machine, its stages, and what follows."""

import logging
from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from langchain_core.messages import ToolMessage
from langgraph.errors import GraphBubbleUp

from episem_guard.agent import machine, messages
from episem_guard.agent.approval import Interview, Question, covers, question_about
from episem_guard.agent.case import Case
from episem_guard.agent.durability import await_checkpoint
from episem_guard.agent.effects import Steps
from episem_guard.agent.execution import Execution, error_message, repeated
from episem_guard.agent.idempotency import current_key
from episem_guard.agent.lease import Lease, enclosing_leases
from episem_guard.agent.machine import Stage
from episem_guard.agent.recovery import Recovery
from episem_guard.agent.scopes import ScopeError
from episem_guard.agent.site import Site
from episem_guard.agent.telemetry import Span
from episem_guard.agent.tools import Invocation
from episem_guard.evidence.replies import Call, tick
from episem_guard.journal.base import Recorded

_logger = logging.getLogger("episem_guard")


class Attempt:
    def __init__(self, site: Site, invocation: Invocation) -> None:
        shared = site.shared
        self._site, self._options, self._rulebook = site, shared.options, shared.rulebook
        self._case = Case(site, invocation)
        self._tool = self._case.commit.name
        self._lease = Lease(shared.journal, shared.queues)
        self._recovery = Recovery(site)
        self._span = Span(shared.telemetry, "episem.commit", self._tool, invocation.call["id"])
        self._interview: Interview | None = None
        self._was_edited = False
        # What one stage leaves for the next, or for the end.
        self._queries: list[Call] = []
        self._excuse: str | None = None
        self._question: Question | None = None
        self._output: Any = None
        self._raised: BaseException | None = None

    def run(self) -> Steps[Any]:
        try:
            recorded = yield from self._conduct()
            if recorded is not None:
                self._span.mark(recorded.receipt.verdict, "repeated", recorded.receipt.id)
                return repeated(recorded, self._case)
            if self._raised is not None:
                raise self._raised
            if self._question is not None and self._interview is not None:
                self._span.mark(self._case.decision.verdict, "paused")
                yield from self._interview.ask(self._question)
            return self._with_edit_notice(self._output)
        except BaseException as error:
            if not isinstance(error, GraphBubbleUp):
                self._span.fail(type(error).__name__)
            raise
        finally:
            self._span.end()

    def _conduct(self) -> Steps[Recorded | None]:
        """Take the call through the machine, unless the journal has already seen it."""
        saver, case = self._site.checkpointer, self._case
        may_ask = case.commit.spec.confirm or self._options.on_unknown == "ask"
        recorded = None
        if self._options.enforce and may_ask and saver and not self._site.shares_its_task:
            recorded = yield from self._on_journal(self._recall)
            if recorded is None:
                self._interview = Interview(self._site, self._tool, saver)
                yield from self._hear_answers(self._interview)
        case.read_arguments()
        try:
            # A call in doubt may only be running, and then its scope is held until it ends.
            if recorded is None or recorded.receipt.outcome == "in_doubt":
                recorded = (yield from self._on_journal(self._enter_scopes)) or recorded
            if recorded is not None:
                return recorded
            if self._lease.hold is None and not self._options.enforce:
                yield from self._on_journal(self._stand_alone)
            context = copy_context()
            context.run(self._enclose)
            yield machine.traverse(self, context, self._options.max_queries)
        finally:
            yield from self._lease.release()
        return None

    def _on_journal(self, work: Callable[[], Steps[Recorded | None]]) -> Steps[Recorded | None]:
        try:
            return (yield from work())
        except ScopeError as error:
            self._case.refuse("scope", "unknown", str(error))
        except Exception as error:
            _logger.error("the journal cannot be used for %r: %s", self._tool, error)
            self._case.refuse("journal", "unknown", "the guard's journal is unavailable; try later")
        return None

    def _recall(self) -> Steps[Recorded | None]:
        key = self._site.run_key
        return self._lease.use(lambda: self._lease.journal.recall(key))

    def _enter_scopes(self) -> Steps[Recorded | None]:
        scopes = self._case.scopes()
        # The in-memory journal would not outlive a crash either.
        if self._options.enforce and self._lease.journal.is_durable:
            yield from await_checkpoint(self._site, self._options.lock_timeout)
        try:
            yield from self._lease.acquire(scopes.held, self._options.lock_timeout)
        except ScopeError:
            # The holder may be this very call, of which "did not run" would be untrue.
            if self._options.enforce and (recorded := (yield from self._recall())):
                return recorded
            raise
        hold = self._lease.hold
        assert hold is not None
        if self._options.enforce and (recorded := (yield from self._recall())):
            return recorded
        yield from self._lease.use(lambda: self._case.catch_up(hold, scopes))
        if self._case.approval is not None:
            with self._site.thread.evidence.lock:
                self._site.thread.evidence.read_again()
        return None

    def _stand_alone(self) -> Steps[None]:
        """Shadow mode runs a call that did not get its scopes, and still owes it a receipt."""
        yield from self._lease.release()
        yield from self._lease.acquire([f"call:{self._case.receipt_id}"], 0)

    def _hear_answers(self, interview: Interview) -> Steps[None]:
        for approval in (yield from interview.answers()):
            self._case.approval = approval
            if approval.decision == "reject":
                return
            if approval.edited_args is not None:
                self._case.invocation = self._case.invocation.edited(approval.edited_args)
                self._was_edited = True
            else:
                self._case.invocation = self._case.invocation.as_shown(approval.args)

    def _enclose(self) -> None:
        self._span.make_current()
        enclosing_leases.set((*enclosing_leases.get(), self._lease))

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
            # The model is not sent for what is sensitive, nor for the check after a pause.
            guard_reads = options.recovery == "auto" or approval is not None
            secret, wanted = case.commit.secret_subjects, case.judgement.wanted.items()
            ours = [finding for need, finding in wanted if guard_reads or need.fact in secret]
            self._queries = self._recovery.plan(ours)
            if self._queries:
                return "query"
            theirs = [finding for need, finding in wanted if need.fact not in secret]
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
            self._output = yield from execution.run()
        except Exception as error:
            # Raised again outside the machine, which would take an interrupt for its own.
            self._raised = error
        finally:
            self._span.conclude(entry.receipt.model_copy(update={"outcome": execution.outcome}))
        return None

    def _ask(self) -> Stage | None:
        case = self._case
        if self._interview is None:
            self._excuse = messages.needs_own_turn(self._tool)
            if self._site.checkpointer is None:
                self._raised = RuntimeError(
                    f"'{self._tool}' needs a person's approval, but the agent cannot pause without"
                    " a checkpointer. Give create_agent a checkpointer, and invoke a thread_id."
                )
            return "withhold"
        description = messages.question(self._rulebook, case.commit, case.decision)
        if self._interview.was_garbled:
            description += messages.NOT_UNDERSTOOD
        self._question = question_about(case.args, case.decision, description)
        return None

    def _withhold(self) -> Steps[None]:
        case = self._case
        is_rejected = case.approval is not None and case.approval.decision == "reject"
        # A rejection takes the call's key, so that no later resume can run it.
        entry = case.entry("withheld", self._site.run_key if is_rejected else None)
        self._site.thread.last_refusal = tick()
        self._output = error_message(case.invocation.call, self._tool, self._explanation())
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

    def _with_edit_notice(self, output: Any) -> Any:
        if not self._was_edited or not isinstance(output, ToolMessage):
            return output
        notice, content = messages.edited(self._case.redactor()), output.content
        parts = [{"type": "text", "text": notice}, *content]
        return output.model_copy(
            update={"content": notice + content if isinstance(content, str) else parts}
        )
