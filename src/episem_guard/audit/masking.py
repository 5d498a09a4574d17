"""Receipts without the values that are sensitive anywhere in their journal."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, TypeVar

from pydantic import BaseModel

from episem_guard.audit.verdicts import policy_of
from episem_guard.data.values import with_leaves
from episem_guard.evidence.records import FactRecord, MissingFact
from episem_guard.evidence.secrets import MASK, Secrets, masked_arguments
from episem_guard.journal.receipt import Approval, PastCommit, PastCommits, Receipt
from episem_guard.journal.sql.archive import Archive
from episem_guard.policy.model import Rulebook

MAX_SECRETS = 1_000_000
"""Past so many different sensitive values, every value is masked."""
_Model = TypeVar("_Model", bound=BaseModel)
_logger = logging.getLogger("episem_guard")


class _Marks:
    """What any of the policies of one name marks as sensitive."""

    def __init__(self, rulebooks: Sequence[Rulebook]) -> None:
        self.facts = {f.name for each in rulebooks for f in each.facts.values() if f.spec.sensitive}
        self._subjects: defaultdict[str, set[str]] = defaultdict(set)
        self.is_empty = not self.facts
        for each in rulebooks:
            for guarded in (*each.commits.values(), *each.reads.values()):
                self._subjects[guarded.name] |= guarded.secret_subjects
                self.is_empty &= not guarded.spec.sensitive

        @lru_cache(maxsize=4096)
        def is_masked(tool: str, argument: str) -> bool:
            return any(masked_arguments(each, tool, [argument]) for each in rulebooks)

        self.is_masked = is_masked

    def hides_subject(self, tool: str, fact: str) -> bool:
        return fact in self.facts or fact in self._subjects[tool]

    def values_in(self, receipt: Receipt) -> Iterator[Any]:
        calls = [(receipt.tool, receipt.args), *((fact.tool, fact.args) for fact in receipt.facts)]
        for answer in filter(None, (receipt.approval, receipt.consent)):
            calls += [(receipt.tool, answer.args), (receipt.tool, answer.edited_args or {})]
        for tool, reads in receipt.inputs.reads.items():
            calls += ((tool, read.args) for read in reads or ())
        yield from (v for tool, args in calls for n, v in args.items() if self.is_masked(tool, n))
        yield from (fact.value for fact in receipt.facts if fact.name in self.facts)


class Masker:
    """Reads the journal once to learn its sensitive values, unless no policy there has a mark."""

    def __init__(
        self, archive: Archive, progress: Callable[[str, int, int], None], *, show_sensitive: bool
    ) -> None:
        self._archive, self._shows = archive, show_sensitive
        self._secrets = Secrets()
        named: defaultdict[str, list[Rulebook]] = defaultdict(list)
        for rulebook in archive.rulebooks():
            named[rulebook.name].append(rulebook)
        self._marks = {name: _Marks(rulebooks) for name, rulebooks in named.items()}
        self._has_marks = not all(marks.is_empty for marks in self._marks.values())
        if self._has_marks and not show_sensitive:
            self._learn(partial(progress, "Masking"))

    def _learn(self, progress: Callable[[int, int], None]) -> None:
        total = self._archive.count()
        for done, receipt in enumerate(self._archive.select(skip_damaged=True)):
            progress(done, total)
            if marks := self._marks.get(receipt.policy.name):
                self._secrets.add(list(marks.values_in(receipt)))
            if len(self._secrets) > MAX_SECRETS:
                _logger.warning(
                    "the journal holds too many sensitive values to tell apart, so every value is"
                    " masked; prune it, or pass --show-sensitive"
                )
                return

    def scrub(self, value: Any) -> Any:
        return _blank(value) if len(self._secrets) > MAX_SECRETS else self._secrets.scrub(value)

    def receipt(self, receipt: Receipt) -> Receipt:
        if self._shows:
            return receipt
        if not receipt.dropped and policy_of(self._archive, receipt) is None:
            # With its policy gone, any value may be a sensitive one.
            return _Masking(receipt, _Marks([]), _blank).receipt()
        if not self._has_marks:
            return receipt
        marks = self._marks.get(receipt.policy.name) or _Marks([])
        if len(self._secrets) <= MAX_SECRETS:
            # It may have been written since the journal was read.
            self._secrets.add(list(marks.values_in(receipt)))
        return _Masking(receipt, marks, self.scrub).receipt()


def _blank(value: Any) -> Any:
    if isinstance(value, list):
        return with_leaves(value, _blank)
    return None if value is None else MASK


class _Masking:
    """Masks one receipt: by the names that are marked, and then by value."""

    def __init__(self, receipt: Receipt, marks: _Marks, scrub: Callable[[Any], Any]) -> None:
        self._receipt, self._marks, self._scrub = receipt, marks, scrub

    def receipt(self) -> Receipt:
        receipt, inputs = self._receipt, self._receipt.inputs
        history = inputs.history and {
            # Masked when it is read, since a listing seldom needs more than its length.
            tool: PastCommits(len(calls), partial(self._past_for_rules, tool, calls))
            for tool, calls in inputs.history.items()
        }
        reads = {tool: calls and self._past(tool, calls) for tool, calls in inputs.reads.items()}
        return self._with(
            receipt,
            *("thread_id", "call_id", "caller"),
            args=self._args(receipt.tool, receipt.args),
            rules=[self._with(rule, "error", "message") for rule in receipt.rules],
            facts=list(map(self._fact, receipt.facts)),
            missing=list(map(self._missing, receipt.missing)),
            inputs=self._with(inputs, "context", "result", history=history, reads=reads),
            approval=receipt.approval and self._approval(receipt.approval),
            consent=receipt.consent and self._approval(receipt.consent),
            error=receipt.error and self._with(receipt.error, "message"),
            settlement=receipt.settlement and self._with(receipt.settlement, "note", "by"),
            dropped=receipt.dropped and self._with(receipt.dropped, "by"),
        )

    def _with(self, model: _Model, *scrubbed: str, **fields: Any) -> _Model:
        fields |= {name: self._scrub(getattr(model, name)) for name in scrubbed}
        return model.model_copy(update=fields)

    def _args(self, tool: str, args: Mapping[str, Any]) -> dict[str, Any]:
        is_masked = partial(self._marks.is_masked, tool)
        return {name: MASK if is_masked(name) else self._scrub(v) for name, v in args.items()}

    def _about(self, fact: str, values: Mapping[str, Any]) -> dict[str, Any]:
        is_hidden = self._marks.hides_subject(self._receipt.tool, fact)
        return {name: MASK if is_hidden else self._scrub(value) for name, value in values.items()}

    def _fact(self, fact: FactRecord) -> FactRecord:
        return self._with(
            fact,
            "call_id",
            subject=self._about(fact.name, fact.subject),
            value=MASK if fact.name in self._marks.facts else self._scrub(fact.value),
            args=self._about(fact.name, self._args(fact.tool, fact.args)),
        )

    def _missing(self, fact: MissingFact) -> MissingFact:
        return self._with(fact, "fields", subject=self._about(fact.name, fact.subject))

    def _past(self, tool: str, calls: Sequence[PastCommit]) -> list[PastCommit]:
        return [self._with(call, args=self._args(tool, call.args)) for call in calls]

    def _past_for_rules(self, tool: str, calls: Sequence[PastCommit]) -> list[dict[str, Any]]:
        return [call.for_rules() for call in self._past(tool, calls)]

    def _approval(self, approval: Approval) -> Approval:
        tool = self._receipt.tool
        # A reviewer is shown the subjects of missing facts in full.
        hidden = (fact for fact in approval.missing if self._marks.hides_subject(tool, fact.name))
        is_quoted = any(fact.subject for fact in hidden)
        return self._with(
            approval,
            *("message", "reviewer", "rules"),
            args=self._args(tool, approval.args),
            edited_args=approval.edited_args and self._args(tool, approval.edited_args),
            description=MASK if is_quoted else self._scrub(approval.description),
            missing=list(map(self._missing, approval.missing)),
        )
