"""From what the sources say to a fact's value with its provenance, or the reason for none."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from episem_guard.data.values import Blank, leaves, plain
from episem_guard.evidence.extraction import BLANKS
from episem_guard.evidence.merging import merged
from episem_guard.evidence.records import FactRecord, Origin, Reason
from episem_guard.evidence.survey import Lead, Sighting, Survey
from episem_guard.expression.unknown import Gap, Need, Unknown
from episem_guard.policy.model import Fact

_MOST_TELLING: tuple[Reason, ...] = ("conflict", "invalid", "partial", "failed", "stale", "omitted")
_FIELD_ABSENT = "a rule reads a part of it that the reply left out, or holds as null"


class Report(NamedTuple):
    """What a decision says of a fact."""

    records: Sequence[FactRecord] = ()
    detail: str | None = None


@dataclass(slots=True)
class Finding:
    """A fact's value with its provenance, or an `Unknown` with its reason."""

    value: Any
    reason: Reason = "omitted"
    leads: Sequence[Lead] = ()
    sightings: Sequence[Sighting] = ()
    """The replies that its value rests on."""
    report: Report | Callable[[], Report] = field(default_factory=Report)
    """Made at first use, since a read that is allowed reports nothing."""

    @property
    def records(self) -> Sequence[FactRecord]:
        return self._reported().records

    @property
    def detail(self) -> str | None:
        return self._reported().detail

    def _reported(self) -> Report:
        if callable(self.report):
            self.report = self.report()
        return self.report

    @classmethod
    def missing(
        cls,
        need: Need,
        reason: Reason,
        leads: Iterable[Lead] = (),
        error: str | None = None,
        detail: str | None = None,
    ) -> "Finding":
        return cls(Unknown(error, (Gap(need),)), reason, list(leads), (), Report((), detail))


def found(fact: Fact, need: Need, sightings: list[Sighting], leads: list[Lead]) -> Finding:
    """Raises `DisagreementError` if the sightings disagree."""
    value = sightings[0].value
    if len(sightings) > 1:
        value = merged([sighting.value for sighting in sightings], fact.spec.value_schema)

    def report() -> Report:
        records = [_record(fact, need, sighting) for sighting in _contributors(sightings)]
        blanks = (BLANKS[leaf].detail for leaf in leaves(value) if type(leaf) is Blank)
        return Report(records, next(blanks, _FIELD_ABSENT))

    return Finding(fact.for_rules(value, need), "omitted", leads, sightings, report)


def not_found(fact: Fact, need: Need, survey: Survey) -> Finding:
    reason: Reason = next((each for each in _MOST_TELLING if each in survey.reasons), "unread")
    error = next(iter(survey.errors), None)
    detail = survey.reasons.get(reason) or error or _no_source(fact)
    leads = (replace(lead, required=False) for lead in survey.leads)
    return Finding.missing(need, reason, leads, error, detail)


def _no_source(fact: Fact) -> str:
    tools = " or ".join(dict.fromkeys(source.tool for source in fact.sources))
    return f"only a reply of {tools} can supply it" if tools else "the policy gives it no source"


def _contributors(sightings: list[Sighting]) -> list[Sighting]:
    """The first sighting, and each later one that fills a gap."""
    chosen, value = sightings[:1], sightings[0].value
    for sighting in sightings[1:]:
        if (fuller := merged([value, sighting.value])) != value:
            chosen.append(sighting)
            value = fuller
    return chosen


def _record(fact: Fact, need: Need, sighting: Sighting) -> FactRecord:
    reply = sighting.reply
    origin: Origin = "kept" if fact.spec.keep else "shown" if fact.spec.read_by else "tool"
    return FactRecord(
        name=fact.name,
        subject=fact.subject(need.subject),
        value=plain(sighting.value),
        tool=reply.tool,
        args=plain(reply.args),
        call_id=reply.call_id,
        observed_at=reply.began.at,
        recovered=reply.recovered,
        origin="user" if sighting.source.user else origin,
    )
