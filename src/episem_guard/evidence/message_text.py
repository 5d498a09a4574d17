"""The text of a `message_expression`, computed where no sensitive value can reach it."""

from collections.abc import Callable, Container, Mapping
from typing import Any

from episem_guard.data.text import printable
from episem_guard.evidence.merging import merged
from episem_guard.evidence.secrets import MASK, Redactor
from episem_guard.evidence.weighing import Finding
from episem_guard.expression.compiler import LOOK_UP, SAID, Frame
from episem_guard.expression.unknown import Need, Unknown
from episem_guard.policy.model import Commit, Expression, Kind, Rulebook

MAX_MESSAGE = 1_000
_MASKED_SUBJECT = Unknown("its subject is sensitive")


def computed_text(
    rulebook: Rulebook,
    commit: Commit,
    expression: Expression,
    frame: Frame,
    found: Mapping[Need, Finding],
    is_withheld: Callable[[Finding], bool | Unknown] | None = None,
) -> str | Unknown:
    """Compute a message. `frame` is that of the rules, whose look-ups add to `found`."""

    def redactor() -> Redactor:
        records = (record for finding in found.values() for record in finding.records)
        return Redactor(rulebook, commit.name, frame["args"], records, commit.kind)

    def look_up(need: Need) -> Any:
        if any(MASK in str(part) for part in need.subject):
            return _MASKED_SUBJECT
        if type(value := frame[LOOK_UP](need)) is Unknown:
            return value
        fact = rulebook.facts[need.fact]
        value = merged((record.value for record in found[need].records), fact.spec.value_schema)
        is_secret = need.fact in commit.secret_values or (is_withheld and is_withheld(found[need]))
        if isinstance(is_secret, Unknown):
            return is_secret
        if is_secret:
            return _masked(value, named)
        return fact.for_rules(redactor().scrub(value), need)

    # Masking the inputs, unlike masking the text, also covers `secret() * 2` and `secret()[0:3]`.
    trees = (each.tree for each in (expression, *commit.lets.values()))
    named = {node.name for tree in trees for node in tree.walk() if node.kind == "select"}
    masked = {
        "args": redactor().args(),
        "context": frame["context"],
        "now": frame["now"],
        "history": _masked_history(rulebook, commit, frame["history"]),
        "result": MASK if type(frame["result"]) is Unknown else _masked(frame["result"], named),
        LOOK_UP: look_up,
        SAID: frame[SAID],
    }
    text = expression.run(masked)
    if type(text) is not str or not text.strip():
        return text if type(text) is Unknown else Unknown("a message must be text")
    line = printable(redactor().scrub(text)[: MAX_MESSAGE + 1])
    return line if len(line) <= MAX_MESSAGE else f"{line[: MAX_MESSAGE - 1]}…"


def _masked(value: Any, named: Container[str]) -> Any:
    """Keys can be data too, so only those that the policy itself names are kept."""
    if isinstance(value, dict):
        fields = {key: _masked(item, named) for key, item in value.items() if key in named}
        return fields or MASK
    return [_masked(item, named) for item in value] if isinstance(value, list) else MASK


def _masked_history(rulebook: Rulebook, commit: Commit, history: Any) -> Any:
    if type(history) is Unknown:
        return history

    def masked(tool: str, call: dict[str, Any]) -> dict[str, Any]:
        if type(call["args"]) is Unknown:
            return call
        kind: Kind = "commit" if tool in rulebook.commits else "read"
        return {**call, "args": Redactor(rulebook, tool, call["args"], (), kind).args()}

    return {
        tool: calls if type(calls) is Unknown else [masked(tool, call) for call in calls]
        for tool in commit.history_read | commit.reads_counted
        for calls in [history.get(tool, ())]
    }
