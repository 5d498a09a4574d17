"""Receipts as one HTML page that loads nothing and runs no script."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import islice

from jinja2 import Environment, PackageLoader, StrictUndefined

from episem_guard.audit import wording
from episem_guard.audit.masking import masked
from episem_guard.audit.policies import StoredPolicies
from episem_guard.audit.verdicts import Rehearing
from episem_guard.audit.verification import Problem, Verification
from episem_guard.data.text import counted, printable
from episem_guard.evidence.records import RuleResult
from episem_guard.journal.archive import Archive, Selection
from episem_guard.journal.receipt import Receipt
from episem_guard.policy.model import Rule, Rulebook

_MAX_PROBLEMS = 200
_MAX_HISTORY = 10


@dataclass(frozen=True, slots=True)
class _RuleView:
    result: RuleResult
    rule: Rule | None = None
    facts: Sequence[int] = ()
    missing: Sequence[int] = ()
    """Both are places in the receipt's own lists."""


@dataclass(frozen=True, slots=True)
class _ReceiptView:
    receipt: Receipt
    rulebook: Rulebook | None
    rules: list[_RuleView]
    history_sizes: dict[str, int]
    problems: list[str] = field(default_factory=list)


def render(
    archive: Archive, selection: Selection, *, show_sensitive: bool
) -> tuple[str, list[Problem]]:
    """The page, and the first of the problems that verifying the whole journal finds."""
    verification = Verification(archive)
    found = verification.problems()
    problems = list(islice(found, _MAX_PROBLEMS))
    more_problems = sum(1 for _ in found)
    policies = StoredPolicies(archive)
    views = [
        _view(policies.of(receipt), receipt, show_sensitive)
        for receipt in archive.select(selection, skip_damaged=True)
    ]
    for view in views:
        view.problems.extend(text for name, text in problems if name == view.receipt.id)
    environment = Environment(
        loader=PackageLoader("episem_guard.audit"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"text": printable, "shown": wording.shown, "when": wording.when}
    environment.globals |= {"call": wording.call, "age": wording.age, "counted": counted}
    page = environment.get_template("report.html").render(
        journal=archive.database.name,
        written=datetime.now(UTC),
        filters={k: v for k, v in vars(selection).items() if v is not None and k != "limit"},
        is_cut=len(views) == selection.limit,
        show_sensitive=show_sensitive,
        verification=verification,
        problems=problems,
        more_problems=more_problems,
        views=views[::-1],
        outcomes=Counter(view.receipt.outcome for view in views),
        policies={view.rulebook.digest: view.rulebook for view in views if view.rulebook},
    )
    return page, problems


def _view(rulebook: Rulebook | None, receipt: Receipt, show_sensitive: bool) -> _ReceiptView:
    rules = [_RuleView(result) for result in receipt.rules]
    if rulebook is not None and receipt.inputs.evaluated:
        rules = _trace(rulebook, receipt)
    history = receipt.inputs.history
    sizes = {tool: len(calls) for tool, calls in (history or {}).items()}
    latest = history and {tool: calls[-_MAX_HISTORY:] for tool, calls in history.items()}
    receipt = receipt.model_copy(
        update={"inputs": receipt.inputs.model_copy(update={"history": latest})}
    )
    if not show_sensitive:
        receipt = masked(rulebook, receipt)
    rules = [
        replace(view, result=result) for view, result in zip(rules, receipt.rules, strict=True)
    ]
    return _ReceiptView(receipt, rulebook, rules, sizes)


def _trace(rulebook: Rulebook, receipt: Receipt) -> list[_RuleView]:
    """Evaluate each rule on its own, to see which facts it reads."""
    rehearing = Rehearing(rulebook, receipt)
    rules = {rule.name: rule for rule in rehearing.commit.rules}
    views = []
    for result in receipt.rules:
        if result.name not in rules:
            views.append(_RuleView(result))
            continue
        decision = rehearing.decide(only=rules[result.name])
        read = set(map(id, decision.facts))
        lacked = [(fact.name, fact.subject) for fact in decision.missing]
        facts = [n for n, fact in enumerate(receipt.facts) if id(fact) in read]
        missing = [n for n, f in enumerate(receipt.missing) if (f.name, f.subject) in lacked]
        views.append(_RuleView(result, rules[result.name], facts, missing))
    return views
