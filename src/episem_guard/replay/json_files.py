"""The records in a JSON or JSON Lines file, one at a time and with their line numbers.

ijson walks the file and finds where each record is complete. `json` then gives its value, because
ijson refuses NaN, alters half an emoji and lets a key repeat, and real logs hold all three.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import ijson

from episem_guard.data.values import UnreadableError, without_repeats
from episem_guard.replay import limits
from episem_guard.replay.forms import starts_a_conversation
from episem_guard.replay.limits import BrokenRecordError

_CHUNK = 2**16
_NESTING = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
_NO_SURROGATES = bytes.maketrans(b"dD", b"00")
"""Turns `\\ud83d` into `\\u083d`. No word of JSON has a d."""
_ODD_NUMBER = re.compile("NaN|Infinity|[0-9]{9,}")
_GAP = re.compile(r"[\s,]*")
_STRAY_TEXT = re.compile(r"[ \t]*[^\s\[{]")
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
_NOT_UTF8 = "this is not UTF-8 text; save the file as UTF-8"
_DECODER = json.JSONDecoder(object_pairs_hook=without_repeats)


class FileRecord(NamedTuple):
    line: int
    value: Any = None
    problem: str | None = None


class _TooManyValuesError(Exception):
    """The record is skipped without being parsed."""


def read_records(path: Path) -> Iterator[FileRecord]:
    # Undecodable bytes are carried along, so that they cost only the record that holds them.
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        yield from _records(_Window(file))


def _records(window: "_Window") -> Iterator[FileRecord]:
    record = FileRecord(0)
    while window.peek():
        start, cause = window.place, None
        # ijson cannot go on after an error, so it starts afresh at the unfinished record.
        try:
            for record in _walk(window):
                yield record
        except _TooManyValuesError:
            cause = limits.too_many_values()
        except (ijson.JSONError, BrokenRecordError):
            pass
        if window.place == start and not window.enter_array():
            yield (record := window.skip_broken(cause))
    if window.in_array and not record.problem:
        yield FileRecord(
            window.place[0], problem="the file ends before its array does; is it cut off?"
        )


def _walk(window: "_Window") -> Iterator[FileRecord]:
    depth, is_first_entry, values = 0, False, 0
    for event, _ in ijson.basic_parse(ijson.from_iter(window.outline()), multiple_values=True):
        if event == "map_key":
            continue
        step = _NESTING.get(event, 0)
        depth += step
        values += step >= 0
        if values > limits.MAX_VALUES:
            raise _TooManyValuesError
        if step > 0:
            is_first_entry |= depth == 1
        elif depth == 0 and window.in_array:
            window.leave_array()
        elif depth <= 1:
            if depth == 0 or window.in_array or (is_first_entry and window.enter_array()):
                yield window.take()
                values = 0
            is_first_entry = False


class _Window:
    """The text that has been read from a file, and not yet taken as a record."""

    def __init__(self, file: TextIO) -> None:
        self._file, self._text = file, ""
        self.place = 1, 0
        """The line and column at which the text starts."""
        self.in_array = False

    def outline(self) -> Iterator[bytes]:
        """The rest of the file for ijson: the same structure, without what it would refuse."""
        text = "[" * self.in_array + self._text
        while text:
            text = _ODD_NUMBER.sub("1111", text)
            yield text.encode("ascii", "replace").translate(_NO_SURROGATES)
            text = self._read() if len(self._text) <= limits.MAX_RECORD else ""

    def peek(self) -> str:
        """Go to the next record, and give its first character. Empty at the end of the file."""
        while True:
            self._drop(_past_gap(self._text))
            if self._text or not self._read():
                return self._text[:1]

    def enter_array(self) -> bool:
        """Step into an array of conversations. A list of messages is one record."""
        if self.in_array or self.peek() != "[":
            return False
        try:
            first = _DECODER.raw_decode(self._text, _past_gap(self._text, 1))[0]
            self.in_array = not starts_a_conversation(first)
        except (ValueError, RecursionError):
            self.in_array = bool(re.match(r"\[ *\n", self._text))
        self._drop(int(self.in_array))
        return self.in_array

    def leave_array(self) -> None:
        self.in_array = False
        self._drop(len(self.peek()))

    def take(self) -> FileRecord:
        self.peek()
        line = self.place[0]
        value, end = self._decode()
        self._drop(end)
        return FileRecord(line, value)

    def skip_broken(self, cause: str | None) -> FileRecord:
        """Go to the next line that is indented no further and closes nothing."""
        try:
            if cause is None:
                self._decode()
        except BrokenRecordError as error:
            cause = str(error)
        line, indent = self.place
        last, next_record = line, re.compile(rf"\n[ \t,]{{0,{indent}}}+[^\s,\]}}]")
        goes_on = True
        while goes_on:
            text = self._text
            if found := next_record.search(text):
                text, goes_on = text[: found.start()], False
            elif (goes_on := bool(self._read())) and "\n" in text[-indent - 1 :]:
                # The last line is so short that it may yet prove to start the next record.
                text = text[: text.rindex("\n")]
            if written := text.rstrip():
                last = self.place[0] + written.count("\n")
            self._drop(len(text))
        extent = f"; lines {line} to {last} were skipped" if last > line else ""
        return FileRecord(line, problem=(cause or "not valid JSON") + extent)

    def _decode(self) -> tuple[Any, int]:
        text, cause = self._text, None
        try:
            value, end = _DECODER.raw_decode(text)
            if not self.in_array and _STRAY_TEXT.match(text, end):
                raise json.JSONDecodeError("Unexpected text", text, end)
        except json.JSONDecodeError as error:
            end = len(text) if error.msg.startswith("Unterminated") else error.pos + 1
            line, column = self.place[0] + error.lineno - 1, error.colno
            column += self.place[1] if error.lineno == 1 else 0
            cause = (
                f"not valid JSON: {error.msg.removesuffix(' at')} at line {line}, column {column}"
            )
        except RecursionError:
            raise BrokenRecordError("the record is nested too deeply to be parsed") from None
        except UnreadableError as error:
            raise BrokenRecordError(f"the record is ambiguous: {error}") from None
        except ValueError:
            raise BrokenRecordError("the record holds a number too long to be parsed") from None
        if end > limits.MAX_RECORD:
            cause = f"the record is longer than the limit of {limits.MAX_RECORD:,} characters"
        elif _UNDECODED_BYTE.search(text, 0, end):
            cause = _NOT_UTF8
        if cause:
            raise BrokenRecordError(cause)
        return value, end

    def _drop(self, count: int) -> None:
        (line, column), lines = self.place, self._text.count("\n", 0, count)
        column = count - self._text.rindex("\n", 0, count) - 1 if lines else column + count
        self.place, self._text = (line + lines, column), self._text[count:]

    def _read(self) -> str:
        more = self._file.read(max(_CHUNK, len(self._text) // 8))
        # A word is kept in one piece, for `outline` to find.
        for _ in "Infinity":
            more += self._file.read(1) if more[-1:].isalpha() else ""
        self._text += more
        return more


def _past_gap(text: str, start: int = 0) -> int:
    gap = _GAP.match(text, start)
    return gap.end() if gap else start
