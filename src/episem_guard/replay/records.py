"""The conversations in a JSON or JSON Lines file, one at a time and with their line numbers."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from episem_guard.data.values import UnreadableError, without_repeats

MAX_RECORD = 64 * 2**20
MAX_BROKEN_IN_A_ROW = 100

_CHUNK = 2**16
_LONGEST_TOKEN = len("\\ud83d\\ude00")
_SPACE = re.compile(r"\s*")
_ENTRIES_ON_THEIR_OWN_LINES = re.compile(r"\[ *\n")
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
_NOT_UTF8 = "this is not UTF-8 text; save the file as UTF-8"
_DECODER = json.JSONDecoder(object_pairs_hook=without_repeats)


class BrokenRecordError(ValueError):
    """A record cannot be judged. The message gives the cause."""


class Record(NamedTuple):
    line: int
    value: Any = None
    problem: str | None = None


def read_records(path: Path) -> Iterator[Record]:
    # Undecodable bytes are carried along, so that they cost only the record that holds them.
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        broken = 0
        for record in _Scanner(file).records():
            broken = broken + 1 if record.problem else 0
            if broken > MAX_BROKEN_IN_A_ROW:
                cause = f"over {MAX_BROKEN_IN_A_ROW} broken records in a row; the rest is not read"
                yield Record(record.line, problem=cause)
                return
            yield record


def holds_messages(value: Any) -> bool:
    """Whether it is an object with `messages`, or with the `input` of the Responses API."""
    match value:
        case {"messages": _} | {"input": list()} | {"input": str(), "output": list()}:
            return True
    return False


def is_message(value: Any) -> bool:
    if isinstance(value, dict):
        return not holds_messages(value) and not value.keys().isdisjoint(("role", "type"))
    return isinstance(value, list) and bool(value) and isinstance(value[0], str)


class _Scanner:
    """Reads JSON values that follow each other, or fill an array, holding one at a time."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._text = ""
        self._at = 0
        self._line = 1
        self._column = 0

    def records(self) -> Iterator[Record]:
        while first := self._next_character():
            if first == "[" and self._opens_conversations():
                yield from self._array()
            else:
                yield self._whole_line()

    def _opens_conversations(self) -> bool:
        """Tells an array of conversations from a list of messages, by its first clear entry."""
        skip = 1
        for _ in range(MAX_BROKEN_IN_A_ROW):
            try:
                entry, end = self._decode(skip)
            except BrokenRecordError:
                return bool(_ENTRIES_ON_THEIR_OWN_LINES.match(self._text, self._at))
            if is_message(entry):
                return False
            if isinstance(entry, list) or holds_messages(entry):
                return True
            if not self._text.startswith(",", end):
                break
            skip = end + 1 - self._at
        return False

    def _whole_line(self) -> Record:
        indent = self._column
        record = self._record()
        line = self._line
        if record.problem or self._next_character() in "[{" or self._line > line:
            return record
        cause = f"not valid JSON: unexpected text at line {line}, column {self._column + 1}"
        self._skip_record(indent)
        return Record(record.line, problem=cause)

    def _array(self) -> Iterator[Record]:
        self._advance(self._at + 1)
        record = Record(self._line)
        while (character := self._next_character()) and character != "]":
            if character == ",":
                self._advance(self._at + 1)
            else:
                yield (record := self._record())
        if character:
            self._advance(self._at + 1)
        elif not record.problem:
            yield Record(self._line, problem="the file ends before its array does; is it cut off?")

    def _record(self) -> Record:
        line = self._line
        try:
            value, end = self._decode()
        except BrokenRecordError as error:
            last = self._skip_record(self._column)
            extent = f"; lines {line} to {last} were skipped" if last > line else ""
            return Record(line, problem=f"{error}{extent}")
        undecoded = _UNDECODED_BYTE.search(self._text, self._at, end)
        self._advance(end)
        return Record(line, problem=_NOT_UTF8) if undecoded else Record(line, value)

    def _decode(self, skip: int = 0) -> tuple[Any, int]:
        """The value ahead and where it ends, reading on for as long as it may be incomplete."""
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._past_space(self._at + skip))
            except json.JSONDecodeError as error:
                end = error.pos
                if error.msg.startswith("Unterminated") or end + _LONGEST_TOKEN >= len(self._text):
                    self._check_size(len(self._text))
                    if self._read_more():
                        continue
                raise BrokenRecordError(self._explain(error)) from None
            except RecursionError:
                raise BrokenRecordError("the record is nested too deeply to be parsed") from None
            except UnreadableError as error:
                raise BrokenRecordError(f"the record is ambiguous: {error}") from None
            except ValueError:
                raise BrokenRecordError("the record holds a number too long to be parsed") from None
            self._check_size(end)
            return value, end

    def _check_size(self, end: int) -> None:
        if end - self._at > MAX_RECORD:
            raise BrokenRecordError(
                f"the record is longer than the limit of {MAX_RECORD:,} characters"
            )

    def _explain(self, error: json.JSONDecodeError) -> str:
        if _UNDECODED_BYTE.search(self._text, self._at, error.pos + 1):
            return _NOT_UTF8
        lines = self._text.count("\n", self._at, error.pos)
        column = error.colno if lines else self._column + error.pos - self._at + 1
        cause = error.msg.removesuffix(" at")
        return f"not valid JSON: {cause} at line {self._line + lines}, column {column}"

    def _skip_record(self, indent: int) -> int:
        """Go to the next line that is indented no further and closes nothing.

        Returns the last line passed that had text on it.
        """
        while True:
            last = self._line
            while (end := self._text.find("\n", self._at)) < 0:
                self._advance(len(self._text))
                if not self._read_more():
                    return last
            self._advance(end)
            first = self._next_character()
            if not first or (self._column <= indent and first not in "]}"):
                return last

    def _next_character(self) -> str:
        """Move past white space. Empty at the end of the file."""
        while True:
            self._advance(self._past_space(self._at))
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _past_space(self, position: int) -> int:
        space = _SPACE.match(self._text, position)
        return space.end() if space else position

    def _advance(self, position: int) -> None:
        lines = self._text.count("\n", self._at, position)
        self._line += lines
        if lines:
            self._column = position - self._text.rindex("\n", self._at, position) - 1
        else:
            self._column += position - self._at
        self._at = position

    def _read_more(self) -> bool:
        # Doubling keeps the repeated parsing of a long record linear.
        held = len(self._text) - self._at
        more = self._file.read(max(_CHUNK, min(held, MAX_RECORD - held)))
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
