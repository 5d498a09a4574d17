"""Replays files against a policy, or against two, one conversation at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from episem_guard.policy.model import Rulebook
from episem_guard.replay.blocks import Missing, ToolRequest
from episem_guard.replay.forms import Logged, recordings_in
from episem_guard.replay.json_files import read_records
from episem_guard.replay.judging import Circumstances, Forecast, judge_transcript
from episem_guard.replay.limits import BrokenRecordError
from episem_guard.replay.masking import Masking
from episem_guard.replay.pairing import RecordedCall, read_transcript
from episem_guard.replay.repeats import Repeats

MAX_BROKEN_IN_A_ROW = 100

_EXPORT = "export whole traces, with their inputs and outputs"


class Position(NamedTuple):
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
    """A call that either policy has rules for."""

    place: Position
    message: int
    request: ToolRequest
    verdict: str
    forecast: Forecast | None
    """None if only the old policy judges the tool."""
    was: str | None
    """The old policy's verdict, when there is one to compare with."""
    is_read: bool

    @property
    def is_finding(self) -> bool:
        return self.verdict != (self.was or "allow")


@dataclass(frozen=True, slots=True)
class Replayed:
    calls: list[Judged]
    unclassified: list[str]
    stray_replies: int
    continues: bool
    """An earlier record was of the same conversation."""
    is_unfinished: bool
    missing: Missing | None


class Replay:
    def __init__(
        self,
        rulebook: Rulebook,
        old: Rulebook | None,
        circumstances: Circumstances,
        masking: Masking,
    ) -> None:
        self._rulebook, self._old, self._circumstances = rulebook, old, circumstances
        self._commits = {*rulebook.commits, *(old.commits if old else ())}
        self._masking = masking
        self._repeats = Repeats()
        self._tool_runs: dict[tuple[str, str], Position] = {}

    def over(self, files: Iterable[Path]) -> Iterator[Replayed | Broken]:
        # A broken record keeps its number, so that mending it renumbers nothing.
        numbers = count()
        for file in files:
            try:
                yield from self._file(file, numbers)
            except OSError as error:
                yield Broken(file, None, f"cannot read the file: {error.strerror}")
        for (thread, tool), place in self._tool_runs.items():
            if not self._repeats.has_seen(thread, tool):
                cause = f"this is a run of {tool}, and no conversation in the files holds its call"
                yield Broken(place.file, place.line, f"{cause}; {_EXPORT}")

    def _file(self, file: Path, numbers: Iterator[int]) -> Iterator[Replayed | Broken]:
        lack: str | None = "the file is empty"
        broken = 0
        for line, value, problem in read_records(file):
            place = Position(file, line, next(numbers))
            lack = lack and f"none of its runs holds messages; {_EXPORT}"
            for result in [Broken(file, line, problem)] if problem else self._record(place, value):
                lack = None
                broken = broken + 1 if isinstance(result, Broken) else 0
                if broken > MAX_BROKEN_IN_A_ROW:
                    cause = f"over {MAX_BROKEN_IN_A_ROW} broken records in a row"
                    yield Broken(file, line, f"{cause}; the rest is not read")
                    return
                yield result
        if lack:
            yield Broken(file, None, lack)

    def _record(self, place: Position, record: Any) -> Iterator[Replayed | Broken]:
        try:
            for found in recordings_in(record):
                if isinstance(found, Logged):
                    yield self._recording(place, found)
                elif found.tool and found.tool in self._commits:
                    self._tool_runs.setdefault((found.thread, found.tool), place)
        except BrokenRecordError as error:
            yield Broken(place.file, place.line, str(error))

    def _recording(self, place: Position, recording: Logged) -> Replayed:
        rulebook, old = self._rulebook, self._old
        transcript = read_transcript(recording, self._commits)
        forecasts = judge_transcript(rulebook, transcript, self._circumstances)
        before = judge_transcript(old, transcript, self._circumstances) if old else {}
        self._masking.learn(transcript.exchanges, (*forecasts.values(), *before.values()))
        continues = self._repeats.begin(recording.thread)
        calls, unclassified = [], []
        for exchange in transcript.exchanges:
            request, verdict = exchange.request, _verdict(rulebook, exchange, forecasts)
            was = _verdict(old, exchange, before) if old else None
            is_judged = exchange in forecasts or exchange in before
            is_unclassified = verdict == "unclassified" and not request.is_built_in
            if (is_judged or is_unclassified) and self._repeats.is_new(request, verdict, was):
                if is_judged:
                    forecast = forecasts.get(exchange)
                    is_read = (forecast or before[exchange]).is_read
                    at = exchange.message
                    calls.append(Judged(place, at, request, verdict, forecast, was, is_read))
                if is_unclassified:
                    unclassified.append(request.tool)
        strays, missing = transcript.stray_replies, transcript.missing
        return Replayed(calls, unclassified, strays, continues, recording.is_unfinished, missing)


def _verdict(
    rulebook: Rulebook, exchange: RecordedCall, forecasts: dict[RecordedCall, Forecast]
) -> str:
    if exchange in forecasts:
        return forecasts[exchange].decision.verdict
    return "unclassified" if rulebook.role(exchange.request.tool) == "unclassified" else "unguarded"
