"""Noticing that a policy's `scope` was edited, which would otherwise start a second budget.

A scope's value cannot be worked out again for old commits. So the journal keeps, for each policy
and tool, the expressions that its commits were recorded under, and when each set was last used.
"""

import json
import re
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from episem_guard.journal import chain, history
from episem_guard.journal.backend import Rows, Step
from episem_guard.journal.base import Claim, digest
from episem_guard.journal.stored import Fields, as_json
from episem_guard.policy.model import Commit, Rulebook

if TYPE_CHECKING:
    from episem_guard.journal.durable import DurableJournal

_RECORD = """
INSERT INTO episem_scopings (key, policy, scoping, latest) VALUES (:key, :policy, :scoping, :latest)
ON CONFLICT (key) DO UPDATE SET latest = excluded.latest
WHERE episem_scopings.latest < excluded.latest"""
# One that was used again since it was read stays, as the operator has not seen that.
_FORGET = "DELETE FROM episem_scopings WHERE key = :key AND latest = :latest"
_TOKEN = re.compile(r"""//.*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+|\S""")


class ScopeChange(NamedTuple):
    """The scopes that a tool's commits were and are recorded in, besides their thread."""

    tool: str
    was: list[str]
    now: list[str]


@lru_cache(maxsize=256)
def _canonical(expression: str) -> str:
    """The same whatever its spacing, comments and kind of quotes."""
    text = ""
    for token in _TOKEN.findall(expression):
        if re.fullmatch(r'''"[^'"\\]*"''', token):
            token = f"'{token[1:-1]}'"
        if not token.startswith("//"):
            text += " " * bool(re.fullmatch(r"\w\w|,.", text[-1:] + token[0])) + token
    return text


def _scopes(*commits: Commit) -> list[str]:
    return sorted({_canonical(commit.scope.text) for commit in commits if commit.scope})


def _recorded_in(rulebook: Rulebook, tool: str) -> list[str]:
    commits = rulebook.commits.values()
    return _scopes(*(c for c in commits if c.name == tool or tool in c.history_read))


def row(rulebook: Rulebook, tool: str, latest: int) -> Fields:
    policy, scoping = digest(rulebook.name), as_json([tool, _recorded_in(rulebook, tool)])
    return {"key": digest(policy + scoping), "policy": policy, "scoping": scoping, "latest": latest}


def record(rulebook: Rulebook, tool: str, at: datetime) -> Step:
    return _RECORD, row(rulebook, tool, history.microseconds(at))


def recorded(rulebook: Rulebook) -> Step:
    query = (
        "SELECT key, scoping, latest FROM episem_scopings WHERE policy = :policy ORDER BY latest"
    )
    return query, {"policy": digest(rulebook.name)}


def _hidden_from(
    rulebook: Rulebook, reader: Commit, rows: Rows, now: int
) -> dict[str, ScopeChange]:
    """By key, the sets of commits that this one's rules should count and cannot find."""
    hidden = {}
    for key, scoping, latest in rows if reader.scope else ():
        tool, was = json.loads(scoping)
        if (
            tool in reader.history_read
            and latest >= now - history.window_of(reader)
            and not set(was).issuperset(_scopes(reader, rulebook.commits[tool]))
        ):
            hidden[key] = ScopeChange(tool, was, _recorded_in(rulebook, tool))
    return hidden


def problem(claim: Claim, rows: Rows, now: int) -> str | None:
    for change in _hidden_from(claim.rulebook, claim.commit, rows, now).values():
        return (
            f"history is unknown: earlier calls of {change.tool} were recorded under another"
            " `scope` than the policy now has. An operator must restore the scope, or accept the"
            " change with `episem-guard receipts accept-scope POLICY`"
        )
    return None


def _waiting(journal: "DurableJournal", rulebook: Rulebook) -> tuple[dict[str, ScopeChange], Rows]:
    archive = journal.archive
    if archive.is_old:
        usage = archive.database.rows(USAGE)
        scopings = rows_from(usage, archive.rulebook)
        ours = [row for row in scopings if row["policy"] == digest(rulebook.name)]
        rows = [(row["key"], row["scoping"], row["latest"]) for row in ours]
    else:
        (rows,) = archive.database.run("snapshot", recorded(rulebook))
    now = archive.now()
    waiting: dict[str, ScopeChange] = {}
    for reader in rulebook.commits.values():
        waiting |= _hidden_from(rulebook, reader, rows, now)
    return waiting, rows


def changed_scopes(journal: "DurableJournal", rulebook: Rulebook) -> list[ScopeChange]:
    """The edits that keep some history of this policy unknown."""
    return list(_waiting(journal, rulebook)[0].values())


def accept_scopes(journal: "DurableJournal", rulebook: Rulebook, *, by: str) -> list[ScopeChange]:
    """Let the policy's rules go on without the commits that its edits hide. The chain says so."""
    waiting, rows = _waiting(journal, rulebook)
    if not waiting:
        return []
    changes, at = list(waiting.values()), history.moment(journal.archive.now())
    header = {"kind": "acceptance", "id": "", "at": at, "by": by, "policy": rulebook.name}
    steps = chain.append(header | {"changes": [change._asdict() for change in changes]})
    for key, _, latest in rows:
        if key in waiting:
            steps.append((_FORGET, {"key": key, "latest": latest}))
            steps.append((_RECORD, row(rulebook, waiting[key].tool, latest)))
    journal.archive.database.run("durable", *steps)
    return changes


USAGE = "SELECT policy, tool, max(at) FROM episem_commits GROUP BY policy, tool"


def rows_from(usage: Rows, rulebook_of: Callable[[str], Rulebook | None]) -> list[Fields]:
    """Format 1 kept no scopings, but they follow from the policy of each commit."""
    rows = {}
    for policy, tool_digest, latest in sorted(usage, key=lambda used: used[2]):
        rulebook = rulebook_of(policy)
        for tool in rulebook.commits if rulebook else ():
            if rulebook and digest(tool) == tool_digest:
                made = row(rulebook, tool, latest)
                rows[made["key"]] = made
    return list(rows.values())
