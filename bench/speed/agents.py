"""What the guard adds to an agent whose model and tools take no time at all."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from timing import Row, compare
from workload import EPISODE, POLICY, READS, REQUEST, agent, must_have_paid

from episem_guard import EvidenceGuard, Policy
from episem_guard.scripted import Turn, call

_RULES_ON_A_READ = """
version: 2
name: own-invoices
facts:
  limit: {schema: {type: number}, keep: first, from: [{tool: get_policy, value: result.limit}]}
  invoice:
    of: {invoice_id: string}
    schema: {type: object}
    from: [{tool: get_invoice, value: result}]
reads:
  get_invoice:
    rules: {the_rule: %s}
"""

_ON_ITS_REPLY = "invoice(args.invoice_id).amount <= limit()"

_guard = partial(EvidenceGuard, journal="memory://")


def measure() -> Iterator[Row]:
    guarded, bare = agent(READS * 4, _guard(POLICY)), agent(READS * 4)
    yield compare(
        "twelve read steps, guarded against bare",
        lambda: guarded.invoke(REQUEST),
        lambda: bare.invoke(REQUEST),
        rounds=150,
        goal=1.1,
    )
    yield _guarded_reads("a fact at hand", "limit() > 0")
    yield _guarded_reads("their own reply too", _ON_ITS_REPLY)
    yield _first_reads()
    yield _episodes("an episode, guarded against bare", [_guard(POLICY)], [], goal=1.4)
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(InMemorySpanExporter()))
    traced = _guard(POLICY, tracer_provider=provider, trace_values=True)
    yield _episodes("a guarded episode, traced against not", [traced], [_guard(POLICY)])
    with_guard, without = _checkpoint_bytes(_guard(POLICY)), _checkpoint_bytes()
    figures = f"{with_guard:,} against {without:,}"
    yield Row("checkpoint bytes after 200 steps", figures, with_guard / without, 1.05)


def _guarded_reads(about: str, rule: str) -> Row:
    name = f"eleven reads with a rule on {about}, against bare"
    return _reads(name, rule, [READS[0]] * 11, {"configurable": {"thread_id": "1"}}, goal=1.2)


def _first_reads() -> Row:
    """A reply that equals the last one to its call is not parsed again. These are all new."""
    reads = [call("get_invoice", invoice_id=f"INV-{number}") for number in range(11)]
    return _reads("the same, each on a reply not seen before", _ON_ITS_REPLY, reads, None)


def _reads(name: str, rule: str, reads: list[Turn], config: Any, goal: float | None = None) -> Row:
    guard = _guard(Policy.parse(_RULES_ON_A_READ % rule))
    guarded, bare = agent([READS[2], *reads], guard), agent([READS[2], *reads])
    row = compare(
        name,
        lambda: guarded.invoke(REQUEST, config),
        lambda: bare.invoke(REQUEST, config),
        rounds=150,
        goal=goal,
    )
    if guard.receipts():
        raise RuntimeError("a read was withheld, which would look fast")
    return row


def _episodes(name: str, ours: list[Any], theirs: list[Any], goal: float | None = None) -> Row:
    first, second = agent(EPISODE, *ours), agent(EPISODE, *theirs)
    return compare(
        name,
        lambda: must_have_paid(first.invoke(REQUEST)),
        lambda: must_have_paid(second.invoke(REQUEST)),
        rounds=400,
        goal=goal,
    )


def _checkpoint_bytes(*middleware: Any) -> int:
    saver = InMemorySaver()
    script = [*(READS * 66)[:196], *EPISODE]
    config = {"configurable": {"thread_id": "1"}}
    must_have_paid(agent(script, *middleware, checkpointer=saver).invoke(REQUEST, config))
    return _bytes_in([saver.storage, saver.writes, saver.blobs])


def _bytes_in(stored: Any) -> int:
    if isinstance(stored, dict | list | tuple):
        return sum(map(_bytes_in, stored.values() if isinstance(stored, dict) else stored))
    return len(stored) if isinstance(stored, bytes) else 0
