"""What a replay prints: a line for each call, and totals by tool, rule and missing fact."""

import json
from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from rich.table import Table

from episem_guard.audit.tally import Tally
from episem_guard.data.stored import for_display
from episem_guard.data.text import counted, printable
from episem_guard.replay.run import Judged, Replayed

_MAX_NAMES = 50
_VERDICTS = ("allow", "deny", "unknown")
_NOT_JUDGED = {"rules": (), "facts": (), "missing": ()}


def json_line(call: Judged) -> str:
    place, request = call.place, call.exchange.request
    decision = call.decision.model_dump() if call.decision else _NOT_JUDGED
    line = {
        "transcript": place.transcript,
        "message": call.exchange.message,
        "tool": request.tool,
        "kind": "read" if call.is_read else "commit",
        **({"was": call.was} if call.was else {}),
        "verdict": call.verdict,
        **decision,
        "args": request.args,
        "call_id": request.call_id,
        "file": str(place.file),
        "line": place.line,
    }
    return json.dumps(for_display(line), default=datetime.isoformat)


def text_line(call: Judged) -> str:
    file, line, transcript = call.place
    verdict = f"{call.was} -> {call.verdict}" if call.was else call.verdict
    causes = []
    if call.decision and call.verdict != "allow":
        causes = [
            f"{rule.name} ({said})" if (said := rule.error or rule.message) else rule.name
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
        self._unfinished = 0
        self._verdicts: Counter[str] = Counter()
        self._read_verdicts: Counter[str] = Counter()
        self._confirmations = 0
        self._unclassified: Counter[str] = Counter()
        self._by_tool = Tally(("tool",), _VERDICTS)
        self._by_rule = Tally(("tool", "rule"), _VERDICTS[1:])
        self._by_fact = Tally(("missing_fact", "reason"), ("calls",))
        self._by_flip = Tally(("tool", "was", "now"), ("calls",))

    def add(self, replayed: Replayed) -> None:
        self._conversations += not replayed.continues
        self._stray_replies += replayed.stray_replies
        self._unfinished += replayed.is_unfinished
        for tool in replayed.unclassified:
            has_room = tool in self._unclassified or len(self._unclassified) < _MAX_NAMES
            self._unclassified[tool if has_room else "other tools"] += 1
        for call in replayed.calls:
            self._count(call)

    def _count(self, call: Judged) -> None:
        tool = call.exchange.request.tool
        self.findings += call.is_finding
        (self._read_verdicts if call.is_read else self._verdicts)[call.verdict] += 1
        self._by_tool.add((tool,), call.verdict)
        if call.was and call.is_finding:
            self._by_flip.add((tool, call.was, call.verdict), "calls")
        if call.decision:
            self._confirmations += call.verdict == "allow" and call.decision.confirm
            for rule in call.decision.rules:
                if rule.verdict != "allow":
                    self._by_rule.add((tool, rule.name), rule.verdict)
            for fact in {(fact.name, fact.reason) for fact in call.decision.missing}:
                self._by_fact.add(fact, "calls")

    def tables(self) -> list[Table]:
        usual = [self._by_tool, self._by_rule, self._by_fact]
        return [tally.table() for tally in ([self._by_flip] if self._comparing else usual) if tally]

    def total(self) -> str:
        commits = counted(self._verdicts.total(), "commit")
        scope = f"{commits} in {counted(self._conversations, 'conversation')}"
        if self._comparing:
            return f"{scope}: {counted(self.findings, 'verdict')} would change."
        lines = [f"{scope}: {_by_verdict(self._verdicts)}."]
        if self._confirmations:
            lines.append(
                f"{counted(self._confirmations, 'allowed commit')} would wait for a person."
            )
        if reads := self._read_verdicts:
            lines.append(f"{counted(reads.total(), 'guarded read')}: {_by_verdict(reads)}.")
        return "\n".join(lines)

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
        if self._unfinished:
            yield (
                f"{counted(self._unfinished, 'trace')} gave no outputs. Such a trace's commits"
                " are judged only if the export includes its model calls."
            )
        if self.broken:
            yield f"the replay is incomplete: {counted(self.broken, 'error')} in its input."


def _by_verdict(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[name]:,} {name}" for name in _VERDICTS)
