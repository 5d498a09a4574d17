"""Replays files against a policy, or against two, one conversation at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from episem_guard.evidence.records import Decision
from episem_guard.policy.model import Rulebook
from episem_guard.replay.judging import judge_transcript
from episem_guard.replay.records import BrokenRecordError, read_records
from episem_guard.replay.transcript import Exchange, read_transcript


class Place(NamedTuple):
    file: Path
    line: int
    transcript: int


class Broken(NamedTuple):
    """A record, or with no line a file, that was not judged."""

    file: Path
    line: int | None
    cause: str

    def __str__(self) -> str:
        return f"{self.file}{'' if self.line is None else f':{self.line}'}: {self.cause}"


@dataclass(frozen=True, slots=True)
class Judged:
    """A call that either policy takes for a commit."""

    place: Place
    exchange: Exchange
    verdict: str
    decision: Decision | None
    """None if only the old policy judges the tool."""
    was: str | None
    """The old policy's verdict, when there is one to compare with."""

    @property
    def is_finding(self) -> bool:
        return self.verdict != (self.was or "allow")


@dataclass(frozen=True, slots=True)
class Replayed:
    calls: list[Judged]
    unclassified: list[str]
    stray_replies: int


@dataclass(frozen=True, slots=True)
class Replay:
    rulebook: Rulebook
    old: Rulebook | None
    now: datetime
    context: Any

    def over(self, files: Iterable[Path]) -> Iterator[Replayed | Broken]:
        # A broken record keeps its number, so that mending it renumbers nothing.
        numbers = count()
        for file in files:
            is_empty = True
            try:
                for line, value, problem in read_records(file):
                    is_empty = False
                    place = Place(file, line, next(numbers))
                    yield Broken(file, line, problem) if problem else self._record(place, value)
            except OSError as error:
                yield Broken(file, None, f"cannot read the file: {error.strerror}")
            else:
                if is_empty:
                    yield Broken(file, None, "the file is empty")

    def _record(self, place: Place, record: Any) -> Replayed | Broken:
        rulebook, old = self.rulebook, self.old
        try:
            transcript = read_transcript(record, {*rulebook.commits, *(old.commits if old else ())})
            decisions = judge_transcript(rulebook, transcript, self.now, self.context)
            before = judge_transcript(old, transcript, self.now, self.context) if old else {}
        except BrokenRecordError as error:
            return Broken(place.file, place.line, str(error))
        calls = [
            Judged(
                place,
                exchange,
                _verdict(rulebook, exchange, decisions),
                decisions.get(exchange),
                _verdict(old, exchange, before) if old else None,
            )
            for exchange in transcript.exchanges
            if exchange in decisions or exchange in before
        ]
        requests = (exchange.request for exchange in transcript.exchanges)
        tools = (request.tool for request in requests if not request.is_built_in)
        unclassified = [tool for tool in tools if rulebook.role(tool) == "unclassified"]
        return Replayed(calls, unclassified, transcript.stray_replies)


def _verdict(rulebook: Rulebook, exchange: Exchange, decisions: dict[Exchange, Decision]) -> str:
    if exchange in decisions:
        return decisions[exchange].verdict
    return "unclassified" if rulebook.role(exchange.request.tool) == "unclassified" else "unguarded"
