"""What `check` reports."""

import re
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

from episem_guard.data.paths import dotted
from episem_guard.policy.compose import Composition
from episem_guard.policy.document import Location

Severity = Literal["error", "advice", "note"]
IF_A_BASE = "Keep it if it serves a policy that extends this one."
_MAX_CONTINUATION = 6


@dataclass(frozen=True)
class CheckFinding:
    file: str
    line: int
    severity: Severity
    code: str
    cause: str
    fix: str
    source: str
    """The text of the line, and of those that continue it."""


class Findings:
    """Those of one policy and its bases, each once."""

    def __init__(self, file: str, text: str) -> None:
        self._lines: dict[str, list[str]] = {}
        self._found: dict[CheckFinding, None] = {}
        self.include(file, text)

    def include(self, file: str, text: str) -> None:
        self._lines.setdefault(file, re.split(r"\r\n?|\n", text))

    def add(
        self, file: str, line: int, severity: Severity, code: str, cause: str, fix: str
    ) -> None:
        source = _excerpt(self._lines.get(file, []), line)
        self._found[CheckFinding(file, line, severity, code, cause, fix.strip(), source)] = None

    def in_order(self) -> list[CheckFinding]:
        return sorted(self._found, key=lambda finding: (finding.file, finding.line))


def _excerpt(lines: list[str], line: int) -> str:
    first, *following = lines[line - 1 : line + _MAX_CONTINUATION] or [""]
    if not re.search(r": *[>|][+-]? *$", first):
        return first.rstrip()
    deeper = " " * (len(first) - len(first.lstrip()) + 1)
    return "\n".join([first, *takewhile(lambda text: text.startswith(deeper), following)])


@dataclass(frozen=True)
class Reporter:
    """Reports by a place in the policy."""

    findings: Findings
    document: Composition

    def error(self, location: Location, code: str, cause: str, fix: str) -> None:
        self.report("error", location, code, cause, fix)

    def advise(self, location: Location, code: str, cause: str, fix: str) -> None:
        self.report("advice", location, code, cause, fix)

    def report(
        self, severity: Severity, location: Location, code: str, cause: str, fix: str
    ) -> None:
        origin = self.document.origin(location)
        written = origin.layer.document
        self.findings.include(written.file, written.text)
        # A rule with a message has its expression one level down.
        line, cause = origin.at("require").line, f"{dotted(origin.location)}: {cause}"
        self.findings.add(written.file, line, severity, code, cause, fix)
