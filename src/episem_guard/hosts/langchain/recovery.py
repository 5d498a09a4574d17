"""Choosing and making the reads that an unknown verdict still needs."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any
from uuid import uuid4

from langchain_core.messages import ToolCall
from langgraph.constants import TAG_NOSTREAM

from episem_guard.data.values import plain
from episem_guard.evidence.findings import Finding
from episem_guard.evidence.replies import Call, Moment, Reply
from episem_guard.evidence.returned import NO_REPLY
from episem_guard.evidence.survey import Lead
from episem_guard.guard.effects import Steps, abandonable, sleep, together
from episem_guard.guard.telemetry import Span
from episem_guard.hosts.langchain.invocation import Invocation
from episem_guard.hosts.langchain.reads import observe
from episem_guard.hosts.langchain.site import Site
from episem_guard.hosts.langchain.tools import default_arguments, is_sync_only

MAX_CONCURRENT = 16
_FIRST_RETRY_PAUSE, _LONGEST_RETRY_PAUSE = 0.05, 2.0
_logger = logging.getLogger("episem_guard")


class Recovery:
    """The queries of one attempt at a commit, bounded in count and time."""

    def __init__(self, site: Site) -> None:
        self._site, self._options = site, site.shared.options
        self._tries: Counter[Hashable] = Counter()
        self._deadline: float | None = None
        for name in site.shared.rulebook.readers.keys() & site.tools.keys():
            site.thread.evidence.store.defaults[name] = default_arguments(site.tools[name])

    def plan(self, wanted: Iterable[Finding]) -> list[Call]:
        """The guard's next queries. They do not depend on each other."""
        if self._deadline is not None and time.monotonic() >= self._deadline:
            return []
        room = min(MAX_CONCURRENT, self._options.max_queries - self._tries.total())
        return self._choose(wanted, self._is_promising, self._is_last_resort)[:room]

    def advice(self, wanted: Iterable[Finding]) -> list[Call]:
        """The calls that the model should make next."""
        return self._choose(wanted, _is_worth_advising)

    def query(self, calls: list[Call]) -> Steps[None]:
        if self._deadline is None:
            self._deadline = time.monotonic() + self._options.recovery_timeout
        if repeats := max(self._tries[call.key] for call in calls):
            yield sleep(min(_FIRST_RETRY_PAUSE * 2 ** (repeats - 1), _LONGEST_RETRY_PAUSE))
        self._tries.update(call.key for call in calls)
        seconds = min(self._options.query_timeout, max(0.0, self._deadline - time.monotonic()))
        queries = [_Query(self._site, call) for call in calls]
        try:
            yield together([query.run() for query in queries], seconds)
        finally:
            for query in queries:
                query.conclude()

    def _choose(self, wanted: Iterable[Finding], *tests: Callable[[Lead], bool]) -> list[Call]:
        calls: dict[Hashable, Call] = {}
        for finding in wanted:
            leads = [lead for lead in finding.leads if lead.call.tool in self._site.tools]
            if finding.leads and not leads:
                absent = ", ".join(sorted({lead.call.tool for lead in finding.leads}))
                _logger.warning(
                    "a fact can be read only from tools that the agent lacks: %s", absent
                )
            open_leads = next(filter(None, (list(filter(test, leads)) for test in tests)), [])
            for lead in [lead for lead in open_leads if lead.required] or open_leads[:1]:
                calls.setdefault(lead.call.key, lead.call)
        return list(calls.values())

    def _is_promising(self, lead: Lead) -> bool:
        tries, retries = self._tries[lead.call.key], lead.source.spec.retries
        if retries and (lead.unusable or lead.required):
            return tries <= retries
        return not tries and (lead.reply is None or lead.reason in ("stale", "failed", "conflict"))

    def _is_last_resort(self, lead: Lead) -> bool:
        """A reply that already failed an earlier attempt: its service may have been put right."""
        return (
            not self._tries[lead.call.key]
            and lead.reply is not None
            and lead.reply.began.tick < self._site.thread.last_refusal
        )


def _is_worth_advising(lead: Lead) -> bool:
    if lead.reply is not None and lead.unusable:
        return lead.reply.repeats < max(
            lead.source.spec.retries, lead.reason in ("stale", "failed")
        )
    return lead.reply is None or lead.reason in ("stale", "conflict")


class _Query:
    """Whatever happens to it, the call ends with a reply: the tool's, or a failure."""

    def __init__(self, site: Site, call: Call) -> None:
        self._site, self._call = site, call
        self._id = f"episem_{uuid4().hex[:16]}"
        self._span = Span(site.shared.telemetry, "execute_tool", call.tool, self._id)
        self._replies: list[Reply] = []
        self._error = "timeout"

    def run(self) -> Steps[None]:
        self._span.make_current()
        tool = self._site.tools[self._call.tool]
        call = ToolCall(name=tool.name, args=plain(self._call.args), id=self._id, type="tool_call")
        try:
            yield self._site.query(tool, call, self._admit)
            self._error = "tool_error"
        except Exception as error:
            self._error = type(error).__name__

    def _admit(self, invocation: Invocation) -> Steps[Any]:
        if invocation.tool.name != self._call.tool:
            raise RuntimeError("a middleware replaced the tool in a query of the guard's")
        # The user's client did not ask for this reply, and it may be sensitive.
        quiet = invocation.tagged(TAG_NOSTREAM)
        read = observe(quiet, self._site.thread.evidence, self._replies.append)
        return (yield abandonable(read)) if is_sync_only(invocation.tool) else (yield from read)

    def conclude(self) -> None:
        """A reply that comes after this is dropped."""
        call = self._call
        failure = Reply(call.tool, call.args, NO_REPLY, Moment.now(), self._id)
        reply = self._replies[-1] if self._replies else failure
        reply.recovered = True
        self._site.thread.evidence.add(reply)
        if reply.returned.failed:
            # An error in reply, such as "no such invoice", is an everyday answer.
            level = logging.INFO if self._error == "tool_error" else logging.WARNING
            _logger.log(level, "the guard's query to %r failed: %s", call.tool, self._error)
            self._span.fail(self._error)
        self._span.end()
