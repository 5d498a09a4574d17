"""`Policy.decide` against Cedar, and against the length of the conversation."""

from collections.abc import Iterator
from itertools import count

import cedarpy
from timing import Row, compare
from workload import INVOICE, PAYMENT, POLICY, REPLIES

from episem_guard import Ledger

# The same five rules. Cedar is handed the facts, and the history already added up.
CEDAR_POLICY = """
permit (principal, action == Action::"pay", resource) when {
    context.approved &&
    context.amount > 0 && context.amount == context.invoiced &&
    context.verified &&
    !context.paid.contains(context.invoice_id) &&
    context.spent + context.amount <= context.limit
};
"""
CEDAR_REQUEST = {
    "principal": 'Agent::"clerk"',
    "action": 'Action::"pay"',
    "resource": 'Invoice::"INV-7"',
    "context": {
        **PAYMENT,
        "approved": True,
        "invoiced": 42800,
        "verified": True,
        "paid": [],
        "spent": 0,
        "limit": 50000,
    },
}
_REQUESTS = count()


def ledger(earlier_replies: int = 0) -> Ledger:
    filled = Ledger()
    for number in range(earlier_replies):
        filled.record("get_invoice", {"invoice_id": f"OLD-{number}"}, INVOICE)
    for reply in REPLIES:
        filled.record(*reply)
    return filled


def decide(evidence: Ledger) -> None:
    assert POLICY.decide("pay", PAYMENT, evidence).verdict == "allow"


def read_again_and_decide(evidence: Ledger) -> None:
    # A reply that equals the last one would not be parsed again.
    request = next(_REQUESTS)
    for tool, args, reply in REPLIES:
        evidence.record(tool, args, {**reply, "request": request})
    decide(evidence)


def measure() -> Iterator[Row]:
    policies = cedarpy.PolicySet.from_str(CEDAR_POLICY)
    entities = cedarpy.Entities.from_json_str("[]")

    def cedar() -> None:
        assert cedarpy.is_authorized(CEDAR_REQUEST, policies, entities).allowed

    short, long = ledger(), ledger(1000)
    size = {"rounds": 60, "calls": 200}
    yield compare("decide, against Cedar", lambda: decide(short), cedar, goal=0.5, **size)
    yield compare(
        "decide after 1,000 replies, against none",
        lambda: decide(long),
        lambda: decide(short),
        goal=1.2,
        **size,
    )
    yield compare(
        "record three new replies and decide, against Cedar",
        lambda: read_again_and_decide(short),
        cedar,
        **size,
    )
    yield compare(
        "the same after 1,000 replies, against none",
        lambda: read_again_and_decide(long),
        lambda: read_again_and_decide(short),
        **size,
    )
