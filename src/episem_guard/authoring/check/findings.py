"""What `check` reports."""

from dataclasses import dataclass
from typing import Literal

from episem_guard.paths import dotted
from episem_guard.policy.document import Document, Location

Severity = Literal["error", "advice"]


@dataclass(frozen=True)
class Finding:
    file: str
    line: int
    severity: Severity
    code: str
    cause: str
    fix: str
    source: str
    """The text of the line."""


class Findings:
    """Those of one file, each once."""

    def __init__(self, file: str, text: str) -> None:
        self._file = file
        self._lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        self._found: dict[Finding, None] = {}

    def add(self, line: int, severity: Severity, code: str, cause: str, fix: str) -> None:
        source = self._lines[line - 1].rstrip() if line <= len(self._lines) else ""
        self._found[Finding(self._file, line, severity, code, cause, fix.strip(), source)] = None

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
        line = self.document.line(location)
        self.findings.add(line, severity, code, f"{dotted(location)}: {cause}", fix)
