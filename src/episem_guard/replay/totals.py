"""The totals of a replay, by tool, rule and missing fact, and its warnings."""

from collections import Counter
from collections.abc import Iterator

from rich.table import Table

from episem_guard.audit.tally import Tally
from episem_guard.data.text import counted, printable
from episem_guard.policy.model import Rulebook
from episem_guard.replay.replaying import Judged, Replayed

_MAX_NAMES = 50
_VERDICTS = ("allow", "deny", "unknown")


class ReplayTotals:
    """Its size depends on the policy, not on how much is replayed."""

    def __init__(self, rulebook: Rulebook, *, comparing: bool) -> None:
        self._shared = {c.name for c in rulebook.commits.values() if c.scope and c.history_read}
        self._has_shared = False
        self.findings = 0
        self.broken = 0
        self._comparing = comparing
        self._conversations = 0
        self._stray_replies = 0
        self._unfinished = 0
        self._verdicts: Counter[str] = Counter()
        self._read_verdicts: Counter[str] = Counter()
        self._enforced: dict[bool, Counter[str]] = {False: Counter(), True: Counter()}
        self._asked: Counter[str] = Counter()
        self._lacking_turns: Counter[str] = Counter()
        self._unclassified: Counter[str] = Counter()
        self._by_tool = Tally(("tool",), _VERDICTS)
        self._by_rule = Tally(("tool", "rule"), _VERDICTS[1:])
        self._by_fact = Tally(("missing_fact", "reason"), ("calls",))
        self._by_read = Tally(("tool", "would_first_read"), ("calls",))
        self._by_flip = Tally(("tool", "was", "now"), ("calls",))

    def add(self, replayed: Replayed) -> None:
        self._conversations += not replayed.continues
        self._stray_replies += replayed.stray_replies
        self._unfinished += replayed.is_unfinished
        if replayed.missing:
            self._lacking_turns[replayed.missing.sign] += 1
        for tool in replayed.unclassified:
            has_room = tool in self._unclassified or len(self._unclassified) < _MAX_NAMES
            self._unclassified[tool if has_room else "other tools"] += 1
        for call in replayed.calls:
            self._count(call)

    def _count(self, call: Judged) -> None:
        tool = call.request.tool
        self._has_shared |= tool in self._shared
        self.findings += call.is_finding
        (self._read_verdicts if call.is_read else self._verdicts)[call.verdict] += 1
        self._by_tool.add((tool,), call.verdict)
        if call.was and call.is_finding:
            self._by_flip.add((tool, call.was, call.verdict), "calls")
        if forecast := call.forecast:
            self._enforced[call.is_read][forecast.enforcement] += 1
            if forecast.enforcement == "ask":
                self._asked.update({entry.by for entry in forecast.decision.confirmations})
            for source in {read.tool for read in forecast.would_read}:
                self._by_read.add((tool, source), "calls")
            for rule in forecast.decision.rules:
                if rule.verdict != "allow":
                    self._by_rule.add((tool, rule.name), rule.verdict)
            for fact in {(fact.name, fact.reason) for fact in forecast.decision.missing}:
                self._by_fact.add(fact, "calls")

    def tables(self) -> list[Table]:
        usual = [self._by_tool, self._by_rule, self._by_fact, self._by_read]
        return [tally.table() for tally in ([self._by_flip] if self._comparing else usual) if tally]

    def total(self) -> str:
        commits = counted(self._verdicts.total(), "commit")
        scope = f"{commits} in {counted(self._conversations, 'conversation')}"
        if self._comparing:
            return f"{scope}: {counted(self.findings, 'verdict')} would change."
        lines = [f"{scope}: {_by_verdict(self._verdicts)}."]
        lines += _enforcement(self._enforced[False], "commit")
        if asked := self._enforced[False]["ask"]:
            lines.append(f"{counted(asked, 'allowed commit')} would wait for a person.")
            lines += _who_is_asked(self._asked)
        if reads := self._read_verdicts:
            lines.append(f"{counted(reads.total(), 'guarded read')}: {_by_verdict(reads)}.")
            lines += _enforcement(self._enforced[True], "read")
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
        if self._has_shared and self._conversations > 1:
            yield (
                "each conversation was judged alone. A live guard also counts other conversations'"
                " commits in the same `scope`, so it may withhold more."
            )
        if self._stray_replies:
            strays = counted(self._stray_replies, "tool message")
            yield f"{strays} answered no call, and did not count as evidence."
        if lacking := self._lacking_turns:
            signs = ", ".join(f"{sign} ({count:,})" for sign, count in lacking.most_common())
            yield (
                f"turns are missing from {counted(lacking.total(), 'record')}, as shown by {signs}."
                " From there on, history, the first login and the user's earlier words are unknown."
                " Replay whole conversations to judge those."
            )
        if self._unfinished:
            yield (
                f"{counted(self._unfinished, 'trace')} gave no outputs. Such a trace's commits"
                " are judged only if the export includes its model calls."
            )
        if self.broken:
            yield f"the replay is incomplete: {counted(self.broken, 'error')} in its input."


def _enforcement(counts: Counter[str], noun: str) -> list[str]:
    if not counts["withhold"] and not counts["read_first"]:
        return []
    return [
        f"A live guard would withhold {counted(counts['withhold'], noun)},"
        f" and would read first for {counts['read_first']:,}."
    ]


def _who_is_asked(counts: Counter[str]) -> Iterator[str]:
    if counts["user"]:
        yield (
            f"The user would be asked about {counts['user']:,}."
            " A recorded yes was no answer to the guard's question, so none is counted."
        )
    if counts["reviewer"]:
        yield f"A reviewer would be asked about {counts['reviewer']:,}."


def _by_verdict(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[name]:,} {name}" for name in _VERDICTS)
