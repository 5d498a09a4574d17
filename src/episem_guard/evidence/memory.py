"""What a thread remembers beyond its latest replies: kept facts, the model's reads, the user."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from episem_guard.evidence.reading import read
from episem_guard.evidence.replies import Moment, Reply
from episem_guard.evidence.returned import NO_REPLY, Problem, Returned
from episem_guard.expression.unknown import Need
from episem_guard.policy.model import Fact, Source

Changes = Iterable[tuple[str, tuple[Any, ...] | None]] | None
"""What a commit made stale: facts, each with a subject or None for all; or None for everything."""

ERASED_REPLY = Reply("", {}, NO_REPLY, Moment(datetime.min.replace(tzinfo=UTC), 0))
"""Stands among the kept replies for one whose contents were dropped."""

NOT_THE_USER = Returned(problem=Problem("omitted", "the message is not known to be the user's"))
"""Stands for such a message, or one with no text. It ends a `last`, and `any` passes it over."""

_DEAF = Problem(
    "unread",
    "it comes from the user's words, and this host cannot hear the user. An agent in LangChain"
    " needs a `thread_id` for that",
)
_SILENT = Problem("unread", "it comes from the user's words, and they have said nothing; ask them")
_LOST = Problem("unread", "what the user said is not known here; ask them again")
_SPENT = Problem("stale", "an earlier call has used up the user's latest message; ask them again")
_UNSAID = {
    "last": Problem("omitted", "the user's latest message does not say so; ask them"),
    "any": Problem("omitted", "no message of the user's says so; ask them"),
}


@dataclass(frozen=True, slots=True)
class Memory:
    """Each sequence is oldest first. A live guard has them from its journal."""

    kept: Sequence[Reply] = ()
    """The replies of tools that supply a fact with `keep`."""
    shown: Sequence[Reply] = ()
    """The replies that the model itself was shown, of tools that supply a fact with `read_by`."""
    said: Sequence[Reply] | None = None
    """The user's messages; `NO_REPLY` where the text is lost. None if the host cannot hear."""
    spent: Sequence[Changes] = ()
    """What each commit since the user's latest message changed."""


def heard(
    fact: Fact, source: Source, need: Need, frame: dict[str, Any], memory: Memory
) -> list[tuple[Any, Reply]] | Problem:
    """The values that the user's messages give, oldest first, or the reason for none."""
    if not memory.said:
        return _DEAF if memory.said is None else _SILENT
    is_last = source.user == "last" and not fact.spec.keep
    answers: list[tuple[Any, Reply]] = []
    for message in memory.said[-1:] if is_last else memory.said:
        if message.returned.failed:
            # A lost message could have come first, or disagreed, unless every answer is the same.
            if is_last or source.value.tree.kind != "constant":
                return _LOST
        elif (reading := read(fact, source, message, frame)).complete and not reading.problem:
            answers.append((reading.value, message))
            if fact.spec.keep:
                break
    if answers and is_last and any(_touches(changes, need) for changes in memory.spent):
        return _SPENT
    return answers or _UNSAID["last" if is_last else "any"]


def _touches(changes: Changes, need: Need) -> bool:
    return changes is None or any(
        name == need.fact and (subject is None or tuple(subject) == need.subject)
        for name, subject in changes
    )
