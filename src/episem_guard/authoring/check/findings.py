"""What `check` reports."""

import re
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

from episem_guard.data.paths import dotted
from episem_guard.policy.document import Document, Location

Severity = Literal["error", "advice"]
_MAX_CONTINUATION = 6


@dataclass(frozen=True)
class Finding:
    file: str
    line: int
    severity: Severity
    code: str
    cause: str
    fix: str
    source: str
    """The text of the line, and of those that continue it."""


class Findings:
    """Those of one file, each once."""

    def __init__(self, file: str, text: str) -> None:
        self._file = file
        self._lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        self._found: dict[Finding, None] = {}

    def add(self, line: int, severity: Severity, code: str, cause: str, fix: str) -> None:
        source = self._excerpt(line)
        self._found[Finding(self._file, line, severity, code, cause, fix.strip(), source)] = None

    def _excerpt(self, line: int) -> str:
        first, *following = self._lines[line - 1 : line + _MAX_CONTINUATION] or [""]
        if not re.search(r": *[>|][+-]? *$", first):
            return first.rstrip()
        deeper = " " * (len(first) - len(first.lstrip()) + 1)
        return "\n".join([first, *takewhile(lambda text: text.startswith(deeper), following)])

    def in_order(self) -> list[Finding]:
        return sorted(self._found, key=lambda finding: finding.line)


@dataclass(frozen=True)
class Reporter:
    """Reports by a place in the policy."""

    findings: Findings
    document: Document

    def error(self, location: Location, code: str, cause: str, fix: str) -> None:
        self.report("error", location, code, cause, fix)

    def advise(self, location: Location, code: str, cause: str, fix: str) -> None:
        self.report("advice", location, code, cause, fix)

    def report(
        self, severity: Severity, location: Location, code: str, cause: str, fix: str
    ) -> None:
        # A rule with a message has its expression one level down.
        line = self.document.line((*location, "require"))
        self.findings.add(line, severity, code, f"{dotted(location)}: {cause}", fix)
