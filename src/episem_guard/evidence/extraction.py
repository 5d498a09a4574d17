"""A source's `value`, computed from a `result` and held to the fact's schema."""

from typing import Any

from episem_guard.data.schemas import part_of, types_of, with_number_types
from episem_guard.data.validation import UncheckableError
from episem_guard.data.values import (
    DISPUTED,
    PLACEHOLDER,
    UNSET,
    Blank,
    is_usable,
    leaves,
    plain,
    with_leaves,
)
from episem_guard.evidence import details
from episem_guard.evidence.returned import Problem
from episem_guard.expression.syntax import Node
from episem_guard.expression.unknown import IN_REPLY, Gap, Unknown, as_evidence
from episem_guard.policy.model import Fact
from episem_guard.policy.sources import RESULT
from episem_guard.policy.wholeness import NEEDS_ALL

BLANKS = {
    PLACEHOLDER: Problem("omitted", "the reply holds one of the policy's `placeholders` there"),
    UNSET: Problem(
        "omitted", "the tool left a field of its model at the default; have it set the field"
    ),
    DISPUTED: Problem(
        "conflict",
        "the reply's content and its artifact differ; mend the tool, or give the source"
        " `parse: json` to read the content alone",
    ),
}
_GAPS = {blank: Unknown(gaps=(Gap(IN_REPLY, blank),)) for blank in BLANKS}
_BLANK_OF = {gap: blank for blank, gap in _GAPS.items()}
_NOTHING = object()


def marked(result: Any, has_all_keys: bool) -> Any:
    """`result` as a `value` reads it: a part that is absent, null or blank is unknown."""
    if Blank in map(type, leaves(result)):
        result = with_leaves(result, lambda leaf: _GAPS[leaf] if type(leaf) is Blank else leaf)
    return as_evidence(result, IN_REPLY, has_all_keys)


def checked(fact: Fact, value: Any) -> Any:
    """What an expression computed, as a plain value of the fact; or else a `Problem`."""
    if Unknown in map(type, leaves(value)):
        if isinstance(value, dict | list):
            # A blank that was only passed along leaves the rest of the value readable.
            value = with_leaves(
                value, lambda leaf: _BLANK_OF.get(leaf, leaf) if type(leaf) is Unknown else leaf
            )
        if unknown := next((leaf for leaf in leaves(value) if type(leaf) is Unknown), None):
            return _lack(unknown)
    if type(value) is Blank:
        return BLANKS[value]
    if value is None and not fact.admits_null:
        return Problem("omitted", "the reply holds null, which the fact's schema does not admit")
    if not is_usable(value := plain(value)):
        return Problem("invalid", details.of_unusable(value))
    schema = fact.spec.value_schema
    value = with_number_types(value, schema)
    try:
        fault = fact.schema.fault(_without_gaps(value, schema))
        if fault is None or (Blank not in map(type, leaves(value)) and fact.schema.accepts(value)):
            return value
    except UncheckableError as error:
        return Problem("invalid", f"the value cannot be checked: {error}; simplify it")
    return Problem("invalid", details.of_fault(fault))


def states_null(path: Node, result: Any) -> bool:
    """Whether a `value` such as `result.a[0]` names a null that is really there."""
    return _at(path, result) is None


def _lack(unknown: Unknown) -> Problem:
    fields = [gap.field for gap in unknown.gaps if gap.field]
    if blank := next((field for field in fields if type(field) is Blank), None):
        return BLANKS[blank]
    if unknown.error and NEEDS_ALL in unknown.error:
        return Problem("partial", unknown.error)
    if unknown.error:
        return Problem("omitted", f"the source's `value` could not be computed: {unknown.error}")
    named = f"the field '{fields[0]}'" if fields else "a part of the reply"
    return Problem("omitted", f"{named} was expected, but is absent or null")


def _without_gaps(value: Any, schema: Any) -> Any:
    """A null or blank field is a gap for the rule that reads it, not a fault in the rest."""
    if isinstance(value, list):
        return [_without_gaps(item, part_of(schema, place)) for place, item in enumerate(value)]
    if not isinstance(value, dict):
        return None if type(value) is Blank else value
    return {
        key: _without_gaps(item, part_of(schema, key)) if isinstance(item, dict | list) else item
        for key, item in value.items()
        if type(item) is not Blank
        and (item is not None or "null" in types_of(part_of(schema, key)))
    }


def _at(path: Node, result: Any) -> Any:
    if path.kind == "select":
        key = path.name
    elif path.name == "_[_]" and path.children[1].kind == "constant":
        key = path.children[1].value
    else:
        return result if path == RESULT else _NOTHING
    holder = _at(path.children[0], result)
    entries = dict(enumerate(holder)) if isinstance(holder, list) else holder
    return entries.get(key, _NOTHING) if isinstance(entries, dict) else _NOTHING
