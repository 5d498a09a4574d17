"""The calls that a live guard would withhold, grouped by cause, each group with an example."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from episem_guard.audit.phrases import call as spelt_call
from episem_guard.audit.phrases import shown
from episem_guard.authoring.wording import fact_call
from episem_guard.data.text import counted, printable
from episem_guard.expression.flow import Flow
from episem_guard.policy.model import Commit, Rulebook
from episem_guard.replay.judging import Obstacle
from episem_guard.replay.listing import Line, place_of
from episem_guard.replay.replaying import Judged

_LONGEST = 400
_LATEST = 3
_NOT_THE_USERS = "(a message that is not known to be the user's, or has no text)"


class Causes:
    """A call with several causes counts under each."""

    def __init__(self, rulebook: Rulebook) -> None:
        self._rulebook = rulebook
        self._calls: Counter[tuple[str, str, Obstacle]] = Counter()
        self._examples: dict[tuple[str, str, Obstacle], Judged] = {}

    def add(self, call: Judged) -> None:
        for obstacle in call.forecast.obstacles if call.forecast else ():
            cause = call.request.tool, call.verdict, obstacle
            self._calls[cause] += 1
            self._examples.setdefault(cause, call)

    def lines(self, line_of: Callable[[Judged], Line]) -> Iterator[str]:
        if self._calls:
            yield from ("", "Would be withheld, by cause")
        for cause, calls in self._calls.most_common():
            tool, verdict, (rule, lacks) = cause
            line = line_of(self._examples[cause])
            truth = "false" if verdict == "deny" else "unknown"
            lacking = "".join(f"; {fact} is missing ({reason})" for fact, reason in lacks)
            yield ""
            yield printable(f"{counted(calls, 'call')} of {tool}: {rule} is {truth}{lacking}")
            yield printable(f"  example:   {place_of(line)}")
            rules = self._rulebook.guarded(tool, line["kind"])
            for label, text in _example(line, rules, rule):
                yield printable(f"  {label + ':':<11}{_short(text)}")


def _example(line: Line, rules: Commit, name: str) -> Iterator[tuple[str, str]]:
    yield "call", spelt_call(line["tool"], line["args"])
    rule = next((rule for rule in rules.rules if rule.name == name), None)
    lets = {let: expression.tree for let, expression in rules.lets.items()}
    trees = [rule.require.tree, *lets.values()] if rule else []
    fields = {node.name for tree in trees for node in tree.walk() if node.kind == "select"}

    def is_read(name: str) -> bool:
        return not rule or Flow(lambda node: node.name == name, lets).reaches(rule.require.tree)

    if rule:
        yield "rule", " ".join(rule.require.text.split())
    for result in line["rules"]:
        if result["name"] == name and (remark := result["error"] or result["message"]):
            yield "because", remark
    judged = [(fact_call(f["name"], f["subject"]), f) for f in line["facts"] if is_read(f["name"])]
    for subject, fact in judged[: 3 * _LATEST]:
        yield "judged", f"{subject} = {shown(_telling(fact['value'], fields))}"
    if line["result"] is not None and is_read("result"):
        yield "judged", f"result = {shown(_telling(line['result'], fields))}"
    for tool, calls in line["history"].items() if is_read("history") else ():
        for args in calls[-_LATEST:]:
            yield "earlier", spelt_call(tool, args)
    for gap in [gap for gap in line["missing"] if is_read(gap["name"])][: 3 * _LATEST]:
        parts = f" ({', '.join(gap['fields'])})" if gap["fields"] else ""
        why = gap["detail"] or gap["reason"]
        yield "missing", f"{fact_call(gap['name'], gap['subject'])}{parts}: {why}"
    for text in line["user_said"][-_LATEST:]:
        yield "user said", _NOT_THE_USERS if text is None else shown(text)


def _telling(value: Any, fields: set[str]) -> Any:
    """Of an object that is too long to show, the fields that the rule names."""
    if isinstance(value, dict) and len(shown(value)) > _LONGEST / 2 and fields & value.keys():
        return {key: item for key, item in value.items() if key in fields}
    return value


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}... (more with --json)"
