"""Whether reading a missing fact could lead to `allow`, so that it is worth advising."""

from collections.abc import Mapping
from typing import Any

from episem_guard.evidence.weighing import Finding
from episem_guard.expression.compiler import LOOK_UP, SAID, Frame
from episem_guard.expression.unknown import Need, Unknown
from episem_guard.policy.model import Commit, Fact

_VARIABLES = ("args", "context", "now", "history", "result")
_OPEN = Unknown()


def can_help(
    commit: Commit,
    fact: Fact,
    need: Need | None = None,
    frame: Frame | None = None,
    found: Mapping[Need, Finding] | None = None,
) -> bool:
    """False if the one value that the fact can have only counts against the call.

    So it is with a fact that is true once the model has read a secret, under `!`. The last three
    come from a judgement. Without them, the answer holds for every call.
    """
    values = {source.value.tree for source in fact.sources}
    has_others = any(source.on_error or source.on_empty for source in fact.sources)
    if has_others or len(values) != 1 or (only := values.pop()).kind != "constant":
        return True

    def verdicts(supposed: Any) -> list[Any]:
        def look_up(other: Need) -> Any:
            if other == need or (need is None and other.fact == fact.name):
                return supposed
            return found[other].value if found and other in found else _OPEN

        given = {name: (frame or {}).get(name, _OPEN) for name in _VARIABLES}
        given |= {LOOK_UP: look_up, SAID: lambda *_: _OPEN}
        return [rule.require.run(given) for rule in commit.rules]

    opposite = not only.value if type(only.value) is bool else _OPEN
    sides = zip(verdicts(_OPEN), verdicts(only.value), verdicts(opposite), strict=True)
    changed = [(read, otherwise) for now, read, otherwise in sides if type(now) is Unknown]
    if any(read is False for read, _ in changed):
        return False
    return any(read is True for read, _ in changed) or all(o is not True for _, o in changed)
