"""One attempt at a commit: what comes before the state machine, and what follows it."""

import logging
from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from langchain_core.messages import ToolMessage
from langgraph.errors import GraphBubbleUp

from episem_guard.guard import machine, messages
from episem_guard.guard.effects import Steps
from episem_guard.guard.lease import Lease, enclosing_leases
from episem_guard.guard.scopes import ScopeError
from episem_guard.guard.telemetry import Span
from episem_guard.hosts.langchain.approval import Interview
from episem_guard.hosts.langchain.case import Case
from episem_guard.hosts.langchain.durability import await_checkpoint
from episem_guard.hosts.langchain.execution import repeated
from episem_guard.hosts.langchain.invocation import Invocation
from episem_guard.hosts.langchain.site import Site
from episem_guard.hosts.langchain.stages import Stages
from episem_guard.journal.base import Recorded

_logger = logging.getLogger("episem_guard")


class Attempt:
    def __init__(self, site: Site, invocation: Invocation) -> None:
        shared = site.shared
        self._site, self._options = site, shared.options
        self._case = Case(site, invocation)
        self._tool = self._case.commit.name
        self._lease = Lease(shared.journal, shared.queues)
        self._span = Span(shared.telemetry, "episem.commit", self._tool, invocation.call["id"])
        self._interview: Interview | None = None
        self._was_edited = False

    def run(self) -> Steps[Any]:
        try:
            end = yield from self._conduct()
            if isinstance(end, Recorded):
                self._span.mark(end.receipt.verdict, "repeated", end.receipt.id)
                return repeated(end, self._case)
            if end.raised is not None:
                raise end.raised
            if end.question is not None and self._interview is not None:
                self._span.mark(self._case.decision.verdict, "paused")
                yield from self._interview.ask(end.question)
            return self._with_edit_notice(end.output)
        except BaseException as error:
            if not isinstance(error, GraphBubbleUp):
                self._span.fail(type(error).__name__)
            raise
        finally:
            self._span.end()

    def _conduct(self) -> Steps[Recorded | Stages]:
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
            stages = Stages(self._site, case, self._lease, self._span, self._interview)
            yield machine.traverse(stages, context, self._options.max_queries)
            return stages
        finally:
            yield from self._lease.release()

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

    def _with_edit_notice(self, output: Any) -> Any:
        if not self._was_edited or not isinstance(output, ToolMessage):
            return output
        notice, content = messages.edited(self._case.redactor()), output.content
        parts = [{"type": "text", "text": notice}, *content]
        return output.model_copy(
            update={"content": notice + content if isinstance(content, str) else parts}
        )
