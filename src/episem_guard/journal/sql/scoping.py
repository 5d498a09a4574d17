"""What a database keeps for `edits`: how each tool was used, and the names that it had before."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from sqlalchemy import delete, select

from episem_guard.journal import edits, history
from episem_guard.journal.base import JournalError, digest
from episem_guard.journal.edits import ScopeChange, Usage
from episem_guard.journal.sql import chain
from episem_guard.journal.sql.archive import Archive
from episem_guard.journal.sql.tables import Rows, SqlStep, as_given, matching, scopings
from episem_guard.policy.model import Rulebook

_RECORDED = (
    select(scopings.c.scoping, scopings.c.latest)
    .where(matching(scopings, "policy"))
    .order_by(scopings.c.latest, scopings.c.key)
)
# One that was used again since it was read stays, as the operator has not seen that.
_FORGET = delete(scopings).where(matching(scopings, "key", "latest"))

Renames = tuple[tuple[str, str], ...]
"""Pairs of a tool's former name and its next one."""


def _record(insert: Any) -> Any:
    new = insert(scopings).values(as_given(*scopings.c.keys()))
    latest = new.excluded.latest
    return new.on_conflict_do_update(
        index_elements=["key"], set_={"latest": latest}, where=scopings.c.latest < latest
    )


def record(rulebook: Rulebook, tool: str, at: int) -> SqlStep:
    return _record, chain.usage_row(rulebook, edits.usage_of(rulebook, tool, at))


def recorded(rulebook: Rulebook) -> SqlStep:
    return _RECORDED, {"policy": digest(rulebook.name)}


def read(rows: Rows) -> tuple[list[Usage], Renames]:
    usages, renames = [], []
    for text, latest in rows:
        match json.loads(text):
            case {"renamed": former, "to": tool}:
                renames.append((former, tool))
            case tool, scopes:
                usages.append(Usage(tool, tuple(scopes), latest))
    return usages, tuple(renames)


def former_names(rulebook: Rulebook, tool: str, renames: Renames) -> list[str]:
    """Those whose calls count as this tool's. A name that is in use again stands for itself."""
    names = [tool]
    for name in names:
        names += [
            old for old, new in renames if new == name and old not in (*names, *rulebook.commits)
        ]
    return names[1:]


def _waiting(archive: Archive, rulebook: Rulebook) -> Iterator[tuple[Usage, ScopeChange]]:
    usages, _ = read(archive.database.run("snapshot", recorded(rulebook))[0])
    now = archive.now()
    for reader in (*rulebook.commits.values(), *rulebook.reads.values()):
        since = now - history.window_of(reader)
        yield from edits.hidden_from(rulebook, reader, usages, since, archive)


def changed_scopes(archive: Archive, rulebook: Rulebook) -> list[ScopeChange]:
    """The edits that keep some history of this policy unknown."""
    return list({repr(change): change for _, change in _waiting(archive, rulebook)}.values())


def check_renames(changes: list[ScopeChange], renamed: Mapping[str, str]) -> None:
    possible = {f"{change.former}={change.tool}" for change in changes if change.former}
    for pair in sorted({f"{old}={new}" for old, new in renamed.items()} - possible):
        choices = f"it may be {' or '.join(sorted(possible))}" if possible else "leave it out"
        raise JournalError(f"no history waits for the new name {pair}; {choices}")


def accept_scopes(
    archive: Archive, rulebook: Rulebook, *, by: str, renamed: Mapping[str, str] = {}
) -> list[ScopeChange]:
    """Let the policy's rules go on without the commits that its edits hide. The chain says so.

    The commits of a tool that was `renamed` go on counting, under its new name.
    """
    waiting = list(_waiting(archive, rulebook))
    changes = list({repr(change): change for _, change in waiting}.values())
    check_renames(changes, renamed)
    if not changes:
        return []
    at, listed = history.moment(archive.now()), [change._asdict() for change in changes]
    header = {"kind": "acceptance", "id": "", "at": at, "by": by, "policy": rulebook.name}
    steps = chain.append(header | {"changes": listed, "renamed": dict(renamed)})
    for usage, change in waiting:
        steps.append((_FORGET, chain.usage_row(rulebook, usage)))
        if change.tool == renamed.get(usage.tool, usage.tool):
            steps.append(record(rulebook, change.tool, usage.latest))
    for old, new in renamed.items():
        steps.append((_record, chain.scoping_row(rulebook, {"renamed": old, "to": new}, 0)))
    archive.database.run("durable", *steps)
    return changes
