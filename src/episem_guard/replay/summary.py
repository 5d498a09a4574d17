"""What a replay prints: a line for each call, and totals by tool, rule and missing fact."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime

from rich import box
from rich.table import Table

from episem_guard.data.text import counted, printable
from episem_guard.replay.run import Judged, Replayed

_MAX_NAMES = 50
_VERDICTS = ("allow", "deny", "unknown")
_NOT_JUDGED = {"rules": (), "facts": (), "missing": ()}
_Counts = defaultdict[tuple[str, ...], Counter[str]]


def json_line(call: Judged) -> str:
    place, request = call.place, call.exchange.request
    decision = call.decision.model_dump() if call.decision else _NOT_JUDGED
    line = {
        "transcript": place.transcript,
        "message": call.exchange.message,
        "tool": request.tool,
        **({"was": call.was} if call.was else {}),
        "verdict": call.verdict,
        **decision,
        "args": request.args,
        "call_id": request.call_id,
        "file": str(place.file),
        "line": place.line,
    }
    return json.dumps(line, default=datetime.isoformat)


def text_line(call: Judged) -> str:
    file, line, transcript = call.place
    verdict = f"{call.was} -> {call.verdict}" if call.was else call.verdict
    causes = []
    if call.decision and call.verdict != "allow":
        causes = [
            f"{rule.name} ({rule.error})" if rule.error else rule.name
            for rule in call.decision.rules
            if rule.verdict == call.verdict
        ]
    return printable(
        f"{file}:{line}: transcript {transcript}, message {call.exchange.message}: "
        f"{verdict} {call.exchange.request.tool}{': ' if causes else ''}{', '.join(causes)}"
    )


class Summary:
    """Its size depends on the policy, not on how much is replayed."""

    def __init__(self, *, comparing: bool) -> None:
        self.findings = 0
        self.broken = 0
        self._comparing = comparing
        self._conversations = 0
        self._stray_replies = 0
        self._verdicts: Counter[str] = Counter()
        self._unclassified: Counter[str] = Counter()
        self._by_tool: _Counts = defaultdict(Counter)
        self._by_rule: _Counts = defaultdict(Counter)
        self._by_fact: _Counts = defaultdict(Counter)
        self._by_flip: _Counts = defaultdict(Counter)

    def add(self, replayed: Replayed) -> None:
        self._conversations += 1
        self._stray_replies += replayed.stray_replies
        for tool in replayed.unclassified:
            has_room = tool in self._unclassified or len(self._unclassified) < _MAX_NAMES
            self._unclassified[tool if has_room else "other tools"] += 1
        for call in replayed.calls:
            self._count(call)

    def _count(self, call: Judged) -> None:
        tool = call.exchange.request.tool
        self.findings += call.is_finding
        self._verdicts[call.verdict] += 1
        self._by_tool[tool,][call.verdict] += 1
        if call.was and call.is_finding:
            self._by_flip[tool, call.was, call.verdict]["calls"] += 1
        if call.decision:
            for rule in call.decision.rules:
                if rule.verdict != "allow":
                    self._by_rule[tool, rule.name][rule.verdict] += 1
            for fact in {(fact.name, fact.reason) for fact in call.decision.missing}:
                self._by_fact[fact]["calls"] += 1

    def tables(self) -> list[Table]:
        if self._comparing:
            tables = [_table(self._by_flip, ("Tool", "Was", "Now"), ("calls",))]
        else:
            tables = [
                _table(self._by_tool, ("Tool",), _VERDICTS),
                _table(self._by_rule, ("Tool", "Rule"), _VERDICTS[1:]),
                _table(self._by_fact, ("Missing fact", "Reason"), ("calls",)),
            ]
        return [table for table in tables if table.row_count]

    def total(self) -> str:
        commits = counted(self._verdicts.total(), "commit")
        scope = f"{commits} in {counted(self._conversations, 'conversation')}"
        if self._comparing:
            return f"{scope}: {counted(self.findings, 'verdict')} would change."
        return f"{scope}: {', '.join(f'{self._verdicts[name]:,} {name}' for name in _VERDICTS)}."

    def warnings(self) -> Iterator[str]:
        if self._unclassified:
            tools = ", ".join(
                f"{printable(tool[:100])} ({counted(calls, 'call')})"
                for tool, calls in self._unclassified.most_common()
            )
            yield (
                f"unclassified tools, which the guard would withhold: {tools}."
                " Name each in the policy as a source, a commit or unguarded."
            )
        if self._stray_replies:
            strays = counted(self._stray_replies, "tool message")
            yield f"{strays} answered no call, and did not count as evidence."
        if self.broken:
            yield f"the replay is incomplete: {counted(self.broken, 'error')} in its input."


def _table(
    counts: Mapping[tuple[str, ...], Counter[str]], keys: tuple[str, ...], columns: tuple[str, ...]
) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in keys:
        table.add_column(heading, overflow="fold")
    for heading in columns:
        table.add_column(heading.capitalize(), justify="right", no_wrap=True)
    for key, row in sorted(counts.items(), key=lambda entry: (-entry[1].total(), entry[0])):
        table.add_row(*map(printable, key), *(f"{row[column]:,}" for column in columns))
    return table
