"""What one reply says about one fact, according to one source."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from episem_guard.data.schemas import with_number_types
from episem_guard.data.values import is_usable, leaves, plain
from episem_guard.evidence.merging import without_nulls
from episem_guard.evidence.records import Reason
from episem_guard.evidence.replies import Moment, Reply, ScalarText, as_result
from episem_guard.expression.compiler import Frame
from episem_guard.expression.syntax import Node
from episem_guard.expression.texts import as_time
from episem_guard.expression.unknown import IN_REPLY, Unknown, as_evidence
from episem_guard.policy.model import Expression, Fact, Source

_MAX_READINGS = 1_000
_RESULT = Node("name", "result")
_NOTHING = object()
_NO_ANSWER = re.compile(
    r"\s*+(\Z|(?i:error|exception|traceback)\W+\w|[\w.]{1,80}(Error|Exception)\b)"
)
"""Blank text, or an error sent as text, would otherwise pass for a status or a name."""


@dataclass(frozen=True, slots=True)
class Reading:
    value: Any = None
    problem: Reason | None = None
    unusable: bool = False
    """The reply is an error or about something else, so asking again may help."""
    complete: bool = True
    next_args: dict[str, Any] | None = None
    true_at: Moment | None = None
    """When the data was true, if the reply says that this was before it was read."""
    error: str | None = None
    """Why `value` could not be computed, other than for want of a field."""


def read(fact: Fact, source: Source, reply: Reply, frame: Frame) -> Reading:
    """`frame` holds the subject, the context and the clock. Each reply is read only once."""
    if reply.problem:
        return Reading(problem=reply.problem, unusable=True, complete=False)
    key = (source, *(frame[name] for name in fact.parameters))
    reading: Reading | None = reply.readings.get(key)
    if reading is None:
        reading = _read(fact, source, reply, frame)
        if not source.reads_clock and len(reply.readings) < _MAX_READINGS:
            reply.readings[key] = reading
    return reading


def arguments(given: Mapping[str, Expression] | Expression, frame: Frame) -> dict[str, Any] | None:
    """The arguments that a source's `args` or `next` stands for, or None if one is unknown."""
    if isinstance(given, Expression):
        args = given.run(dict(frame))
    else:
        args = {name: expression.run(dict(frame)) for name, expression in given.items()}
    if not isinstance(args, dict) or any(type(leaf) is Unknown for leaf in leaves(args)):
        return None
    copied: dict[str, Any] = plain(args)
    return copied if is_usable(copied) else None


def _read(fact: Fact, source: Source, reply: Reply, outer: Frame) -> Reading:
    result = as_result(reply.value)
    if type(reply.value) is ScalarText and source.value.tree == _RESULT:
        result = result if fact.accepts(result) else str(reply.value)
    frame = {**outer, "result": result}
    complete = source.complete is None or source.complete.run(frame) is True
    next_args = None if complete or source.next is None else arguments(source.next, frame)
    if source.when is not None and source.when.run(frame) is not True:
        return Reading(None, "omitted", True, complete, next_args)
    is_text = type(result) is str
    if is_text and source.when is None and _NO_ANSWER.match(result):
        return Reading(None, "omitted", True, complete, next_args)
    computed = _computed(source, reply, frame)
    value, problem = _checked(fact, source, computed, result)
    true_at = None
    if source.as_of is not None and problem is None:
        as_of = as_time(source.as_of.run({**frame, "now": reply.began.at}))
        if isinstance(as_of, Unknown):
            return Reading(problem="stale", unusable=True, complete=False)
        true_at = _before(reply.began, as_of)
    error = computed.error if type(computed) is Unknown and isinstance(result, dict) else None
    unusable = problem is not None and is_text
    return Reading(value, problem, unusable, complete, next_args, true_at, error)


def _before(began: Moment, as_of: datetime) -> Moment | None:
    age = (began.at - as_of).total_seconds()
    return Moment(as_of, began.tick - int(age * 1e9)) if age > 0 else None


def _computed(source: Source, reply: Reply, frame: Frame) -> Any:
    result, is_vouched_for = frame["result"], source.complete is not None
    if isinstance(result, dict | list):
        if (key := (IN_REPLY, is_vouched_for)) not in reply.readings:
            reply.readings[key] = as_evidence(result, IN_REPLY, is_vouched_for)
        result = reply.readings[key]
    return source.value.run({**frame, "result": result})


def _checked(fact: Fact, source: Source, value: Any, result: Any) -> tuple[Any, Reason | None]:
    if type(value) is Unknown and fact.admits_null and _at(source.value.tree, result) is None:
        return None, None
    # Only a list or map that the expression built can hold an unknown part.
    parts = leaves(value) if type(value) in (list, dict) else (value,)
    if Unknown in map(type, parts):
        return None, "omitted"
    if value is None:
        return None, None if fact.admits_null else "omitted"
    if not is_usable(value := plain(value)):
        return None, "invalid"
    value = with_number_types(value, fact.spec.value_schema)
    # A null field is a gap for the rule that reads it, not a fault in the rest of the object.
    if fact.accepts(value) or fact.accepts(without_nulls(value)):
        return value, None
    return None, "invalid"


def _at(path: Node, result: Any) -> Any:
    """What a `value` such as `result.a[0]` names, even if it is null; else `_NOTHING`."""
    if path.kind == "select":
        key = path.name
    elif path.name == "_[_]" and path.children[1].kind == "constant":
        key = path.children[1].value
    else:
        return result if path == _RESULT else _NOTHING
    holder = _at(path.children[0], result)
    entries = dict(enumerate(holder)) if isinstance(holder, list) else holder
    return entries.get(key, _NOTHING) if isinstance(entries, dict) else _NOTHING
