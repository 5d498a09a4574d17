"""Totals over receipts. Their size depends on the policies, not on the number of receipts."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple, get_args

from episem_guard.audit.chart import VerdictChart
from episem_guard.audit.phrases import deciding_rules, when
from episem_guard.audit.tally import Key, Tally
from episem_guard.audit.verdicts import Derivation, policy_of
from episem_guard.data.text import counted
from episem_guard.evidence.records import Verdict
from episem_guard.journal.receipt import Receipt, ReceiptOutcome
from episem_guard.journal.sql.archive import Archive

OUTCOMES, VERDICTS = get_args(ReceiptOutcome), get_args(Verdict)
TITLES = {
    "tools": "Outcomes by tool",
    "rules": "Refusing rules",
    "shadow_rules": "What shadow mode would have stopped",
    "missing": "Missing facts",
    "skipped": "Facts not fetched after a denial",
    "approvals": "Approvals",
}


class Count(NamedTuple):
    """One cell of the totals that a receipt adds to."""

    tally: str
    key: Key
    column: str


def counts_of(receipt: Receipt) -> Iterator[Count]:
    tool = receipt.tool
    yield Count("tools", (tool,), receipt.outcome)
    rules = "shadow_rules" if receipt.mode == "shadow" else "rules"
    for rule in deciding_rules(receipt):
        yield Count(rules, (tool, rule.name), rule.verdict)
    for name, reason in dict.fromkeys((fact.name, fact.reason) for fact in receipt.missing):
        # The guard stops reading once a rule is broken, so such a fact is nobody's fault.
        was_skipped = receipt.verdict == "deny" and reason in ("unread", "stale")
        yield Count("skipped" if was_skipped else "missing", (name, reason), "calls")
    if receipt.approval is not None:
        yield Count("approvals", (tool,), receipt.approval.decision)


class Summary:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self.first: datetime | None = None
        self.last: datetime | None = None
        self.verdicts: Counter[str] = Counter()
        self.outcomes: Counter[str] = Counter()
        self.shadow: Counter[str] = Counter()
        self.dropped = 0
        self.dropped_refusals = 0
        self.timeline = VerdictChart()
        self.tallies = {
            "tools": Tally(("tool",), OUTCOMES),
            "rules": Tally(("tool", "rule"), ("deny", "unknown")),
            "shadow_rules": Tally(("tool", "rule"), ("deny", "unknown")),
            "missing": Tally(("fact", "reason"), ("calls",)),
            "skipped": Tally(("fact", "reason"), ("calls",)),
            "approvals": Tally(("tool",), ("approve", "edit", "reject")),
        }

    @property
    def receipts(self) -> int:
        return self.outcomes.total()

    def add(self, receipt: Receipt) -> None:
        self.first = min(self.first or receipt.at, receipt.at)
        self.last = max(self.last or receipt.at, receipt.at)
        self.verdicts[receipt.verdict] += 1
        self.outcomes[receipt.outcome] += 1
        self.dropped += receipt.dropped is not None
        self.dropped_refusals += receipt.dropped is not None and receipt.verdict != "allow"
        self.timeline.add(receipt.at, receipt.verdict)
        if receipt.mode == "shadow":
            self.shadow[self._if_enforced(receipt)] += 1
        for tally, key, column in counts_of(receipt):
            self.tallies[tally].add(key, column)

    def _if_enforced(self, receipt: Receipt) -> str:
        if receipt.verdict != "allow":
            return "would_stop"
        rulebook = policy_of(self._archive, receipt)
        if not rulebook or not (entries := rulebook.guarded(receipt.tool, receipt.kind).confirms):
            return "would_run"
        if any(entry.when.text == "true" for entry in entries):
            return "would_ask"
        # A receipt holds what the conditions read, but not their results.
        asks = not receipt.dropped and Derivation(rulebook, receipt).decide().confirm
        return "would_ask" if asks else "would_run"

    def sentence(self) -> str:
        span = (
            f" from {when(self.first)} to {when(self.last)} UTC" if self.first and self.last else ""
        )
        outcomes = (f"{self.outcomes[name]:,} {name.replace('_', ' ')}" for name in OUTCOMES)
        return f"{counted(self.receipts, 'receipt')}{span}: {', '.join(outcomes)}."

    def shadow_sentence(self) -> str:
        stopped, asked = self.shadow["would_stop"], self.shadow["would_ask"]
        return (
            f"Of {counted(self.shadow.total(), 'call')} in shadow mode,"
            f" {stopped:,} would have been stopped"
            + (f", and {asked:,} more would have waited for a person." if asked else ".")
        )

    def dropped_sentence(self) -> str:
        return (
            f"The contents of {counted(self.dropped, 'receipt')} were pruned or erased."
            " They count only by tool, verdict and outcome: their rules, facts and approvals are"
            " not known."
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "receipts": self.receipts,
            "first": self.first,
            "last": self.last,
            "verdicts": {name: self.verdicts[name] for name in VERDICTS},
            "outcomes": {name: self.outcomes[name] for name in OUTCOMES},
            "shadow": {k: self.shadow[k] for k in ("would_run", "would_ask", "would_stop")},
            "dropped": self.dropped,
            **{name: tally.as_json() for name, tally in self.tallies.items()},
            "missing": (self.tallies["missing"] + self.tallies["skipped"]).as_json(),
        }
