"""Two checks that teams write today, given the guard's own rules so that only the method differs.

Both judge a commit on the replies that the agent happened to fetch, and neither queries. They get
the policy's care over wrong subjects, old replies and history free, which flatters them.
"""

import json
from collections.abc import Collection

from episem_bench.runs.witness import Request, Witness, without_nulls
from episem_guard import Decision, Ledger, Policy

BLOCKED_VERDICTS = {"check-if-present": {"deny"}, "require-present": {"deny", "unknown"}}


def refusal(
    policy: Policy, blocks: Collection[str], witness: Witness, commit: Request
) -> str | None:
    """What the agent is told if the check blocks its commit."""
    ledger = Ledger()
    for call in witness.world.calls:
        if not call.failed:
            args = call.args if call.role == "commit" else without_nulls(call.args)
            ledger.record(call.tool, args, call.reply)
    decision = policy.decide(commit.spec.name, commit.args, ledger)
    return _explained(decision) if decision.verdict in blocks else None


def _explained(decision: Decision) -> str:
    if decision.verdict == "deny":
        broken = [rule.name for rule in decision.rules if rule.verdict == "deny"]
        return f"Blocked. This call breaks: {', '.join(broken)}."
    missing = [
        " ".join([fact.name, *fact.fields, json.dumps(fact.subject)]) for fact in decision.missing
    ]
    return f"Blocked. Required information is missing: {', '.join(missing) or 'not known which'}."
