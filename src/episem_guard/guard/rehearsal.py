"""The guard's reads and its decision, without the call itself."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from episem_guard.evidence.context import read_context
from episem_guard.evidence.records import Decision
from episem_guard.evidence.replies import Reply
from episem_guard.guard.approval import Review
from episem_guard.guard.attempt import Attempt
from episem_guard.guard.direct import DirectHost
from episem_guard.guard.effects import Steps
from episem_guard.guard.settings import Shared
from episem_guard.guard.tools import Tool


class Rehearsal(NamedTuple):
    decision: Decision
    args: dict[str, Any]
    """Validated and with defaults, as they were judged."""
    replies: list[Reply]
    """Of the guard's reads, in order."""


def rehearse(
    shared: Shared,
    tools: Mapping[str, Tool],
    tool: str,
    args: Mapping[str, Any],
    context: Any = None,
    said: Sequence[str] = (),
) -> Steps[Rehearsal]:
    """`tool` is a commit or a guarded read, and is among `tools`. History is empty."""
    rulebook, thread = shared.rulebook, shared.threads.passing("rehearsal", read_context(context))
    host = DirectHost(shared, thread, tools, hears=True)
    invocation = tools[tool].invocation(args, "rehearsal")
    rules = rulebook.commits[tool] if host.is_commit(invocation) else rulebook.reads.get(tool)
    if rules is None:
        return Rehearsal(Decision(verdict="allow", rules=[], facts=[], missing=[]), dict(args), [])
    attempt = Attempt(host, invocation, rules, Review())
    attempt.history = {name: [] for name in rules.history_read}
    for position, text in enumerate(said):
        yield from thread.memos.hear(shared.journal, text, str(position))
    replies: list[Reply] = []
    while True:
        yield from attempt.recall()
        judgement = attempt.bad_arguments or attempt.judge()
        if not (queries := attempt.recovery.plan(judgement)):
            attempt.span.end()
            return Rehearsal(judgement.decision, attempt.args, replies)
        replies += yield from attempt.recovery.query(queries)
