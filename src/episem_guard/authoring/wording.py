"""How `test` and `explain` speak of a decision's parts."""

from collections.abc import Mapping
from typing import Any

from episem_guard.evidence.records import Decision, MissingFact
from episem_guard.policy.model import Rulebook

PERSONS = {"user": "the user", "reviewer": "a reviewer"}


def fact_call(name: str, subject: Mapping[str, Any]) -> str:
    return f"{name}({', '.join(map(repr, subject.values()))})"


def missing_fact(gap: MissingFact) -> str:
    fields = f" ({', '.join(gap.fields)})" if gap.fields else ""
    detail = f": {gap.detail}" if gap.detail else ""
    return f"{fact_call(gap.name, gap.subject)} is missing: {gap.reason}{fields}{detail}"


def refusals(rulebook: Rulebook, tool: str, decision: Decision) -> dict[str, str | None]:
    """For each false rule, what the model is told."""
    guarded = filter(None, (rulebook.reads.get(tool), rulebook.commits.get(tool)))
    written = {rule.name: rule.message for each in guarded for rule in each.rules}
    return {r.name: r.message or written.get(r.name) for r in decision.rules if r.verdict == "deny"}
