"""How `test` and `explain` speak of a decision's parts."""

from collections.abc import Mapping
from typing import Any

from episem_guard.evidence.records import MissingFact


def fact_call(name: str, subject: Mapping[str, Any]) -> str:
    return f"{name}({', '.join(map(repr, subject.values()))})"


def missing_fact(gap: MissingFact) -> str:
    fields = f" ({', '.join(gap.fields)})" if gap.fields else ""
    detail = f": {gap.detail}" if gap.detail else ""
    return f"{fact_call(gap.name, gap.subject)} is missing: {gap.reason}{fields}{detail}"
