"""Spans and metrics, through the OpenTelemetry SDK."""

import pytest
from langchain_core.tools import ToolException, tool
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.agent.bank import READS, answers, guard, pay, payments


class Traces:
    def __init__(self):
        self.exporter, self.provider = InMemorySpanExporter(), TracerProvider()
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))

    def spans(self):
        return {span.name: span for span in self.exporter.get_finished_spans()}

    def values(self):
        holders = [h for span in self.exporter.get_finished_spans() for h in (span, *span.events)]
        ids = ("id", "digest", "observed_at")
        return str([v for h in holders for k, v in h.attributes.items() if not k.endswith(ids)])


@pytest.fixture
def traces():
    return Traces()


def test_a_commit_is_a_span_with_its_facts_and_queries(bank, traces):
    bank.omit_limit(audit=30000)
    with traces.provider.get_tracer("app").start_as_current_span("request"):
        bank.run([*READS, pay()], g := guard(tracer_provider=traces.provider))
    spans, (receipt,) = traces.spans(), g.receipts()
    commit = spans["episem.commit pay"]
    assert commit.parent.span_id == spans["request"].context.span_id
    assert spans["execute_tool audit"].parent.span_id == commit.context.span_id
    assert {
        "episem.verdict": "deny",
        "episem.outcome": "withheld",
        "episem.receipt.id": receipt.id,
        "gen_ai.tool.name": "pay",
        "gen_ai.tool.call.id": receipt.call_id,
    }.items() <= dict(commit.attributes).items()
    facts = [e.attributes for e in commit.events if e.name == "episem.fact"]
    assert [(f["episem.fact.name"], f["episem.fact.recovered"]) for f in facts] == [
        ("invoice", False),
        ("verified", False),
        ("limit", True),
    ]


@pytest.mark.parametrize("opted_in", [False, True])
def test_values_are_opt_in(bank, traces, opted_in):
    bank.run([pay()], guard(tracer_provider=traces.provider, trace_values=opted_in))
    assert {text in traces.values() for text in ("INV-7", "ACC-1", "50000", "42800")} == {opted_in}


def test_an_exception_leaves_only_its_type(bank, traces):
    def fail():
        raise ValueError("card 4111")

    bank.policy, bank.audit, bank.receipt = fail, {"limit": 50000}, fail
    with pytest.raises(ValueError, match="4111"):
        bank.run([pay()], guard(tracer_provider=traces.provider))
    assert "4111" not in traces.values()
    for name in ("execute_tool get_policy", "episem.commit pay"):
        assert traces.spans()[name].attributes["error.type"] == "ValueError"


@pytest.mark.parametrize("recovery", ["auto", "agent"])
def test_a_sensitive_fact_and_what_follows_from_it_stay_hidden(bank, traces, recovery):
    policy = payments("  invoice:\n", "  invoice:\n    sensitive: true\n")
    bank.account = {"id": "ACC-1"}
    g = guard(policy, recovery=recovery, tracer_provider=traces.provider, trace_values=True)
    (message,) = answers(bank.run([READS[2], pay()], g))
    assert "verified(" in message.content
    assert "ACC-1" not in message.content + traces.values()
    assert "50000" in traces.values()
    assert g.receipts()[0].missing[0].subject == {"account_id": "ACC-1"}


def test_a_sensitive_argument_stays_hidden(bank, traces):
    bank.invoices["INV-7"] = {"id": "INV-7", "amount": 42800, "account_id": "ACC-1"}
    policy = payments(commit="sensitive: [invoice_id]")
    g = guard(policy, tracer_provider=traces.provider, trace_values=True)
    (message,) = answers(bank.run([pay()], g))
    assert "invoice(" in message.content
    assert "INV-7" not in message.content + traces.values()


def test_verdicts_missing_facts_and_duration_are_measured(bank):
    reader = InMemoryMetricReader()
    bank.omit_limit()
    bank.run([pay(), pay(), pay(1)], guard(meter_provider=MeterProvider([reader])))
    (scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
    points = {metric.name: metric.data.data_points for metric in scope.metrics}
    verdicts = {p.attributes["episem.verdict"]: p.value for p in points["episem.commits"]}
    assert verdicts == {"unknown": 2, "deny": 1}
    assert [p.attributes["episem.fact.name"] for p in points["episem.facts.missing"]] == ["limit"]
    assert sum(p.count for p in points["episem.commit.duration"]) == 3


@pytest.mark.parametrize("hook", ["on_start", "on_end"])
@pytest.mark.parametrize(("limit", "verdict"), [(30000, "deny"), (50000, "allow")])
def test_broken_telemetry_changes_no_verdict(bank, traces, hook, limit, verdict):
    broken = type("Broken", (SpanProcessor,), {hook: lambda *_, **__: 1 / 0})
    traces.provider.add_span_processor(broken())
    bank.omit_limit(audit=limit)
    bank.run([pay()], g := guard(tracer_provider=traces.provider))
    assert (g.receipts()[0].verdict, len(bank.paid)) == (verdict, verdict == "allow")


def test_an_error_status_is_on_the_span(bank, traces):
    @tool("pay")
    def failing(invoice_id: str, amount: float):
        """Pay an invoice."""
        raise ToolException("card 4111")

    failing.handle_tool_error = True
    tools = [*bank.tools(without=["pay"]), failing]
    bank.run([pay()], guard(tracer_provider=traces.provider), tools=tools, thread="t")
    attributes = traces.spans()["episem.commit pay"].attributes
    assert (attributes["error.type"], attributes["gen_ai.conversation.id"]) == ("tool_error", "t")
    assert "4111" not in traces.values()


def test_an_outage_of_the_journal_is_counted_apart(bank, monkeypatch):
    def values():
        (scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
        return {m.name: getattr(m.data.data_points[0], "value", None) for m in scope.metrics}

    provider = MeterProvider([reader := InMemoryMetricReader()])
    guard(meter_provider=provider).close()
    second = guard(meter_provider=provider)
    bank.omit_limit()
    bank.run([pay()], second)
    assert (values()["episem.journal.failures"], values()["episem.commits.in_doubt"]) == (0, 0)
    monkeypatch.setattr(type(second._shared.journal), "claim", lambda *_: 1 / 0)
    bank.run([pay()], second)
    assert values()["episem.journal.failures"] == 1
