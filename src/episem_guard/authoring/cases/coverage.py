"""What a policy's cases leave unshown: idle rules and questions, and tools that never run."""

from episem_guard.authoring.cases.expectations import rules_with
from episem_guard.authoring.cases.situation import Situation
from episem_guard.evidence.records import Decision
from episem_guard.policy.model import Commit, Rulebook

ALWAYS = "true"
"""The `when` of an entry of `confirm` that has none."""


class Coverage:
    """A rule is the deciding one in a case whose verdict would be another without it."""

    def __init__(self, rulebook: Rulebook) -> None:
        self._rulebook = rulebook
        self._guarded = [*rulebook.reads.values(), *rulebook.commits.values()]
        self._false: set[tuple[Commit, str]] = set()
        self._deciding: set[tuple[Commit, str]] = set()
        self._allowed: set[Commit] = set()
        self._asked: set[tuple[Commit, str, str]] = set()

    def add(self, situation: Situation, decision: Decision) -> None:
        tool = self._rulebook.commits.get(situation.call)
        if tool is None or tool.is_read(situation.args, situation.context, situation.now):
            tool = self._rulebook.reads.get(situation.call)
        if tool is None:
            return
        self._false |= {(tool, rule) for rule in rules_with(decision, "deny")}
        if decision.verdict == "allow":
            self._allowed.add(tool)
            self._asked |= {(tool, entry.by, entry.when) for entry in decision.confirmations}
        elif len(causes := rules_with(decision, decision.verdict)) == 1:
            self._deciding.add((tool, causes[0]))

    def never_false(self) -> list[str]:
        return self._rules_outside(self._false)

    def never_deciding(self) -> list[str]:
        return self._rules_outside(self._deciding)

    def never_allowed(self) -> list[str]:
        return list(dict.fromkeys(t.name for t in self._guarded if t not in self._allowed))

    def never_asked(self) -> list[str]:
        return [
            f"{tool.name}: {' '.join(when.split())}"
            for tool in self._guarded
            for by, when in ((entry.by, entry.when.text) for entry in tool.confirms)
            if when != ALWAYS and (tool, by, when) not in self._asked
        ]

    def _rules_outside(self, shown: set[tuple[Commit, str]]) -> list[str]:
        rules = ((tool, rule.name) for tool in self._guarded for rule in tool.rules)
        return [f"{tool.name}.{rule}" for tool, rule in rules if (tool, rule) not in shown]
