"""The ways in which a case's replies could have said less."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from episem_guard.authoring.cases.situation import PastCall, Situation, data_in
from episem_guard.data.paths import FieldPath, at, dotted, field_paths, without
from episem_guard.data.schemas import complete_objects
from episem_guard.evidence.merging import without_nulls
from episem_guard.evidence.records import Decision
from episem_guard.expression.flow import fields_read
from episem_guard.policy.model import Expression, Fact, Rulebook


def omissions(
    rulebook: Rulebook, situation: Situation, decision: Decision
) -> Iterator[tuple[str, Situation]]:
    """Each fact behind a decision, then each field of the replies that it came from."""
    for fact in _facts(rulebook, decision):
        replies = {n: _silent_on(rulebook, fact, reply) for n, reply in situation.replies.items()}
        if replies != situation.replies:
            yield f"the fact {fact.name}", replace(situation, replies=replies)
    for name, paths in telling_fields(rulebook, situation, decision).items():
        data = data_in(rulebook, situation.replies[name])
        for path in paths:
            yield dotted((name, *path)), situation.answering(name, without(data, [path]))


def telling_fields(
    rulebook: Rulebook, situation: Situation, decision: Decision
) -> dict[str, list[FieldPath]]:
    """The replies behind a decision, each with the fields whose loss must not help the call."""
    # Silencing one side of a conflict leaves the fact known, from the other side.
    disputed = [rulebook.facts[gap.name] for gap in decision.missing if gap.reason == "conflict"]
    facts = _facts(rulebook, decision)
    # Likewise, without the first value of a kept fact, the next one is the first.
    kept = [fact for fact in facts if fact.spec.keep]
    disputed += [
        f for f in kept if sum(r.tool in _tools([f]) for r in situation.replies.values()) > 1
    ]
    tools = _tools(facts) - _tools(disputed)
    whole = [
        found
        for fact in decision.facts
        for found in complete_objects(fact.value, rulebook.facts[fact.name].spec.value_schema)
    ]
    fields = {}
    for name, reply in situation.replies.items():
        if reply.tool in tools:
            data, markers = data_in(rulebook, reply), _markers(rulebook, reply.tool)
            fields[name] = [
                path
                for path in field_paths(data)
                if path[-1] not in markers and not _is_among(at(data, path[:-1]), whole)
            ]
    return fields


def _facts(rulebook: Rulebook, decision: Decision) -> list[Fact]:
    names = [*(fact.name for fact in decision.facts), *(fact.name for fact in decision.missing)]
    return [rulebook.facts[name] for name in dict.fromkeys(names)]


def _is_among(holder: dict[str, Any], whole: list[dict[str, Any]]) -> bool:
    """Whether the policy says that this object's tool never leaves out a key."""
    return holder in whole or without_nulls(holder) in whole


def _tools(facts: Iterable[Fact]) -> set[str]:
    return {source.tool for fact in facts for source in fact.sources if not source.user}


def _silent_on(rulebook: Rulebook, fact: Fact, reply: PastCall) -> PastCall:
    sources = [source for source in fact.sources if source.tool == reply.tool]
    if not sources:
        return reply
    data = data_in(rulebook, reply)
    for source in sources:
        fields = fields_read(source.value.tree, "result")
        data = without(data, [(name,) for name in fields]) if fields and data else {}
    return replace(reply, result=data)


def _markers(rulebook: Rulebook, tool: str) -> set[str]:
    """Fields that only say whether a reply is whole or fresh. Their absence has a meaning."""
    sources = [source for _, source in rulebook.readers[tool]]
    marking = _fields(part for source in sources for part in (source.complete, source.as_of))
    return marking - _fields(source.value for source in sources)


def _fields(expressions: Iterable[Expression | None]) -> set[str]:
    return {
        str(node.value) if node.kind == "constant" else node.name
        for expression in expressions
        if expression
        for node in expression.tree.walk()
        if node.kind in ("select", "has", "constant")
    }
