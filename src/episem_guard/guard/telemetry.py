"""Spans and metrics. Nothing that goes wrong here may change what happens to a call."""

import json
import logging
import time
from collections.abc import Callable
from contextvars import Context, copy_context
from datetime import UTC, datetime
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

from opentelemetry import context, metrics, trace

from episem_guard.data.stored import for_display
from episem_guard.evidence.records import FactRecord, MissingFact
from episem_guard.evidence.secrets import Redactor
from episem_guard.guard.questions import open_questions
from episem_guard.journal.base import Journal
from episem_guard.journal.receipt import Receipt
from episem_guard.policy.model import Rulebook

P = ParamSpec("P")
T = TypeVar("T")
_logger = logging.getLogger("episem_guard")
_SECONDS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_WATCHED: "WeakKeyDictionary[Journal, Telemetry]" = WeakKeyDictionary()
"""The journals that gauges read. A provider keeps only the first callback of each gauge."""


def _harmless(method: Callable[P, T]) -> Callable[P, T | None]:
    @wraps(method)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return method(*args, **kwargs)
        except Exception:
            _logger.warning("telemetry failed", exc_info=True)
            return None

    return guarded


class Telemetry:
    def __init__(
        self,
        rulebook: Rulebook,
        tracer_provider: trace.TracerProvider | None,
        meter_provider: metrics.MeterProvider | None,
        *,
        with_values: bool,
        mode: str = "enforce",
    ) -> None:
        self.rulebook, self.with_values = rulebook, with_values
        tracer = trace.get_tracer("episem_guard", tracer_provider=tracer_provider)
        self.start_span = _harmless(tracer.start_span)
        self._provider = meter_provider
        meter = metrics.get_meter("episem_guard", meter_provider=meter_provider)
        self.commits = meter.create_counter(
            "episem.commits", "{commit}", "Attempted commits, by verdict and outcome."
        )
        self.missing = meter.create_counter(
            "episem.facts.missing", "{fact}", "Facts that were still missing at the verdict."
        )
        self.reads = meter.create_counter(
            "episem.reads", "{read}", "Guarded reads, by verdict and outcome."
        )
        self.unmet = meter.create_counter(
            "episem.rules.unmet", "{rule}", "Rules that were false or unknown at the verdict."
        )
        self._unclassified = meter.create_counter(
            "episem.calls.unclassified", "{call}", "Calls to tools that the policy does not name."
        )
        self._failures = meter.create_counter(
            "episem.journal.failures", "{failure}", "Uses of the journal that failed."
        )
        self.labels = {"episem.policy.name": rulebook.name, "episem.mode": mode}
        # An alert on an increase needs a value from before the first failure.
        _harmless(self._failures.add)(0, self.labels)
        self.duration = meter.create_histogram(
            "episem.commit.duration",
            "s",
            "Time from the arrival of a commit to its outcome.",
            explicit_bucket_boundaries_advisory=_SECONDS,
        )
        for name, unit, description, count in _GAUGES:
            observe = partial(_observe, meter_provider, count)
            meter.create_observable_gauge(name, [observe], unit, description)

    def watch(self, journal: Journal) -> None:
        """Report what waits for a person in this journal, until `unwatch`."""
        _WATCHED[journal] = self

    @staticmethod
    def unwatch(journal: Journal) -> None:
        _WATCHED.pop(journal, None)

    @_harmless
    def unclassified(self, tool: str) -> None:
        self._unclassified.add(1, self.labels | {"gen_ai.tool.name": tool})

    @_harmless
    def journal_failed(self) -> None:
        self._failures.add(1, self.labels)


def _count_questions(journal: Journal, policy: str) -> int:
    return len(open_questions(journal, datetime.now(UTC), None, policy))


def _count_doubts(journal: Journal, policy: str) -> int:
    return journal.count_in_doubt(policy)


_GAUGES = (
    (
        "episem.questions.open",
        "{question}",
        "Questions that wait for a reviewer.",
        _count_questions,
    ),
    ("episem.commits.in_doubt", "{commit}", "Commits that wait to be settled.", _count_doubts),
)


def _observe(
    provider: metrics.MeterProvider | None, count: Callable[[Journal, str], int], _: object
) -> list[metrics.Observation]:
    """Guards of one policy usually share a database, so the largest count stands for them all."""
    counts: dict[str, int] = {}
    usual = metrics.get_meter_provider()
    for journal, telemetry in list(_WATCHED.items()):
        if (telemetry._provider or usual) is (provider or usual):
            policy = telemetry.rulebook.name
            try:
                counts[policy] = max(count(journal, policy), counts.get(policy, 0))
            except Exception:
                telemetry.journal_failed()
    return [metrics.Observation(n, {"episem.policy.name": name}) for name, n in counts.items()]


class Span:
    """A span about one tool call. It records no exception: their messages can hold anything."""

    def __init__(
        self,
        telemetry: Telemetry,
        operation: str,
        tool: str,
        call_id: str | None,
        thread_id: str | None,
    ) -> None:
        self._telemetry, self._is_read = telemetry, operation == "episem.read"
        self._labels = telemetry.labels | {"gen_ai.tool.name": tool}
        self._began = time.perf_counter()
        attributes = {"gen_ai.tool.name": tool, "gen_ai.tool.call.id": call_id or ""}
        if thread_id is not None:
            attributes["gen_ai.conversation.id"] = thread_id
        if operation == "execute_tool":
            attributes["gen_ai.operation.name"] = operation
        started = telemetry.start_span(f"{operation} {tool}", attributes=attributes)
        self._span = started or trace.INVALID_SPAN

    @_harmless
    def make_current(self) -> None:
        """For a context of its own, which is thrown away afterwards."""
        if self._span is not trace.INVALID_SPAN:
            context.attach(trace.set_span_in_context(self._span))

    def context(self) -> Context:
        """A copy of the context variables, in which this span is the current one."""
        variables = copy_context()
        variables.run(self.make_current)
        return variables

    @_harmless
    def fail(self, kind: str) -> None:
        self._span.set_attribute("error.type", kind)
        self._span.set_status(trace.StatusCode.ERROR)

    @_harmless
    def end(self) -> None:
        self._span.end()

    def mark(self, verdict: str, outcome: str, receipt_id: str | None = None) -> None:
        """For a call that leaves no new receipt, such as one that is paused or repeated."""
        if self._span is not trace.INVALID_SPAN:
            self._label(verdict, outcome, receipt_id)
        self._count(verdict, outcome)

    @_harmless
    def asked(self, by: str, question_id: str) -> None:
        self._span.set_attributes({"episem.question.by": by, "episem.question.id": question_id})

    def conclude(self, receipt: Receipt) -> None:
        self._describe(receipt)
        if receipt.error is not None:
            self.fail(receipt.error.type)
        self._count(receipt.verdict, receipt.outcome)
        self._count_causes(receipt)

    @_harmless
    def _label(self, verdict: str, outcome: str, receipt_id: str | None) -> None:
        self._span.set_attributes({"episem.verdict": verdict, "episem.outcome": outcome})
        if receipt_id is not None:
            self._span.set_attribute("episem.receipt.id", receipt_id)

    @_harmless
    def _count(self, verdict: str, outcome: str) -> None:
        telemetry = self._telemetry
        result = self._labels | {"episem.verdict": verdict, "episem.outcome": outcome}
        (telemetry.reads if self._is_read else telemetry.commits).add(1, result)
        if not self._is_read:
            telemetry.duration.record(time.perf_counter() - self._began, result)

    @_harmless
    def _count_causes(self, receipt: Receipt) -> None:
        for rule in receipt.rules:
            if rule.verdict != "allow":
                cause = {"episem.rule.name": rule.name, "episem.verdict": rule.verdict}
                self._telemetry.unmet.add(1, self._labels | cause)
        for fact in receipt.missing:
            gap = {"episem.fact.name": fact.name, "episem.fact.reason": fact.reason}
            self._telemetry.missing.add(1, self._labels | gap)

    @_harmless
    def _describe(self, receipt: Receipt) -> None:
        span, telemetry = self._span, self._telemetry
        if not span.is_recording():
            return
        self._label(receipt.verdict, receipt.outcome, receipt.id)
        span.set_attributes(
            {
                "episem.mode": receipt.mode,
                "episem.policy.name": receipt.policy.name,
                "episem.policy.digest": receipt.policy.digest,
                "episem.rules.denied": [r.name for r in receipt.rules if r.verdict == "deny"],
                "episem.rules.unknown": [r.name for r in receipt.rules if r.verdict == "unknown"],
            }
        )
        if receipt.approval is not None:
            span.set_attribute("episem.approval", receipt.approval.decision)
            answers = filter(None, (receipt.consent, receipt.approval))
            span.set_attribute("episem.approval.by", [answer.by for answer in answers])
        redactor = None
        if telemetry.with_values:
            redactor = Redactor(
                telemetry.rulebook, receipt.tool, receipt.args, receipt.facts, receipt.kind
            )
            span.set_attribute("gen_ai.tool.call.arguments", _json(redactor.args()))
        for fact in receipt.facts:
            span.add_event("episem.fact", _provenance(fact) | _identity(fact, redactor))
        for gap in receipt.missing:
            span.add_event(
                "episem.missing", {"episem.fact.reason": gap.reason} | _identity(gap, redactor)
            )


def _provenance(fact: FactRecord) -> dict[str, Any]:
    return {
        "episem.fact.tool": fact.tool,
        "episem.fact.call_id": fact.call_id or "",
        "episem.fact.observed_at": fact.observed_at.isoformat(),
        "episem.fact.recovered": fact.recovered,
    }


def _identity(fact: FactRecord | MissingFact, redactor: Redactor | None) -> dict[str, str]:
    attributes = {"episem.fact.name": fact.name}
    if redactor is not None:
        attributes["episem.fact.subject"] = _json(redactor.subject(fact))
        if isinstance(fact, FactRecord):
            attributes["episem.fact.value"] = _json(redactor.value(fact))
    return attributes


def _json(value: Any) -> str:
    return json.dumps(for_display(value), ensure_ascii=False)
