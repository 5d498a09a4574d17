"""Receipts and questions without the values that are sensitive anywhere in their journal."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import product
from typing import Any, TypeVar

from pydantic import BaseModel

from episem_guard.audit.verdicts import policy_of
from episem_guard.data.values import leaves, with_leaves
from episem_guard.evidence.records import FactRecord, MissingFact
from episem_guard.evidence.secrets import MASK, Secrets, hidden_in, masked_arguments
from episem_guard.guard.questions import Question
from episem_guard.journal.receipt import Approval, PastCommit, PastCommits, Receipt
from episem_guard.journal.sql.archive import Archive
from episem_guard.policy.model import Rulebook

MAX_SECRETS = 1_000_000
"""Past so many different sensitive values, every value is masked."""
_WHOLE_SUBJECT = 100
_IDS = ("thread_id", "call_id", "caller")
_Asked = TypeVar("_Asked", Approval, Question)
_Model = TypeVar("_Model", bound=BaseModel)
_logger = logging.getLogger("episem_guard")


class _Marks:
    """What any of the policies of one name marks as sensitive."""

    def __init__(self, rulebooks: Sequence[Rulebook] = (), asked: Sequence[Question] = ()) -> None:
        self.facts = {f.name for each in rulebooks for f in each.facts.values() if f.spec.sensitive}
        self._subjects: set[tuple[str, str]] = set()
        marked: set[tuple[str, str]] = set()
        for guarded in (g for r in rulebooks for g in (*r.commits.values(), *r.reads.values())):
            self._subjects.update(product([guarded.name], guarded.secret_subjects))
            marked.update(product([guarded.name], guarded.spec.sensitive))
        for question in asked:
            self.facts.update(question.sensitive_facts)
            self._subjects.update(product([question.tool], question.secret_subjects))
            marked.update(product([question.tool], question.sensitive))
        self.is_empty = not self.facts and not marked

        @lru_cache(maxsize=4096)
        def is_masked(tool: str, name: str) -> bool:
            is_secret = any(masked_arguments(each, tool, [name]) for each in rulebooks)
            return is_secret or (tool, name) in marked

        self.is_masked = is_masked

    def hides_subject(self, tool: str, fact: str) -> bool:
        return fact in self.facts or (tool, fact) in self._subjects

    def values_in(self, record: Receipt | Question) -> list[Any]:
        calls = [(record.tool, record.args)]
        if isinstance(record, Question):
            facts = record.grounds.decision.facts if record.grounds else []
        else:
            facts = record.facts
            for answer in filter(None, (record.approval, record.consent)):
                calls += [(record.tool, answer.args), (record.tool, answer.edited_args or {})]
            for tool, reads in record.inputs.reads.items():
                calls += ((tool, read.args) for read in reads or ())
        calls += ((fact.tool, fact.args) for fact in facts)
        marked = [v for tool, args in calls for n, v in args.items() if self.is_masked(tool, n)]
        return marked + [fact.value for fact in facts if fact.name in self.facts]


class Masker:
    """Reads the journal once to learn its sensitive values, unless no policy there has a mark.

    `questions` are those that will be printed with the receipts.
    """

    def __init__(
        self,
        archive: Archive,
        progress: Callable[[str, int, int], None],
        questions: Sequence[Question] = (),
        *,
        show_sensitive: bool,
    ) -> None:
        self._archive, self._shows, self._secrets = archive, show_sensitive, Secrets()
        rulebooks = list(archive.rulebooks())
        self._marks = defaultdict(_Marks) | {
            name: _Marks(
                [each for each in rulebooks if each.name == name],
                [each for each in questions if each.policy == name],
            )
            for name in {*(each.name for each in rulebooks), *(each.policy for each in questions)}
        }
        self._has_marks = not all(marks.is_empty for marks in self._marks.values())
        if self._has_marks and not show_sensitive:
            self._secrets.add([self._marks[each.policy].values_in(each) for each in questions])
            self._learn(partial(progress, "Masking"))

    def _learn(self, progress: Callable[[int, int], None]) -> None:
        total = self._archive.count()
        for done, receipt in enumerate(self._archive.select(skip_damaged=True)):
            progress(done, total)
            self._secrets.add(self._marks[receipt.policy.name].values_in(receipt))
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
            return _Masking(receipt.tool, _Marks(), _blank).receipt(receipt)
        if not self._has_marks:
            return receipt
        marks = self._marks[receipt.policy.name]
        if len(self._secrets) <= MAX_SECRETS:
            # It may have been written since the journal was read.
            self._secrets.add(marks.values_in(receipt))
        return _Masking(receipt.tool, marks, self.scrub).receipt(receipt)

    def question(self, question: Question) -> Question:
        """Only its `args`, `description`, `missing`, `rules` and ids are masked."""
        own = Secrets([hidden_in(question.args, each) for each in (question.given, question.sent)])
        marks = self._marks[question.policy]
        masking = _Masking(question.tool, marks, lambda value: self.scrub(own.scrub(value)))
        return question if self._shows else masking.asked(question, *_IDS)


def _blank(value: Any) -> Any:
    if isinstance(value, list):
        return with_leaves(value, _blank)
    return None if value is None else MASK


class _Masking:
    """Masks the record of one call: by the names that are marked, and then by value."""

    def __init__(self, tool: str, marks: _Marks, scrub: Callable[[Any], Any]) -> None:
        self._tool, self._marks, self._scrub = tool, marks, scrub

    def receipt(self, receipt: Receipt) -> Receipt:
        inputs = receipt.inputs
        history: Any = inputs.history and {
            # Masked when it is read, since a listing seldom needs more than its length.
            tool: PastCommits(len(calls), partial(self._past_for_rules, tool, calls))
            for tool, calls in inputs.history.items()
        }
        reads = {tool: calls and self._past(tool, calls) for tool, calls in inputs.reads.items()}
        return self._with(
            receipt,
            *_IDS,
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
        is_hidden = self._marks.hides_subject(self._tool, fact)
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
        edited = approval.edited_args and self._args(self._tool, approval.edited_args)
        return self._with(self.asked(approval, "message", "reviewer"), edited_args=edited)

    def asked(self, asked: _Asked, *scrubbed: str) -> _Asked:
        # A reviewer is shown the subjects of missing facts, or the start of a long one.
        hidden = [f.subject for f in asked.missing if self._marks.hides_subject(self._tool, f.name)]
        is_cut = any(len(repr(part)) > _WHOLE_SUBJECT for part in leaves(hidden))
        description = MASK if is_cut else Secrets(hidden).scrub(self._scrub(asked.description))
        return self._with(
            asked,
            *("rules", *scrubbed),
            args=self._args(self._tool, asked.args),
            description=description,
            missing=list(map(self._missing, asked.missing)),
        )
