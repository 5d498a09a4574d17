"""The guard's reads and its decision, without the call itself."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from episem_guard.evidence.context import read_context
from episem_guard.evidence.decision import refusal
from episem_guard.evidence.records import Decision
from episem_guard.evidence.replies import Reply
from episem_guard.guard.approval import Review
from episem_guard.guard.attempt import Attempt
from episem_guard.guard.direct import DirectHost
from episem_guard.guard.effects import Steps
from episem_guard.guard.host import Host, Invocation
from episem_guard.guard.locking import enter_scopes
from episem_guard.guard.replies import observe, show, take_in
from episem_guard.guard.scopes import ScopeError
from episem_guard.guard.settings import Shared
from episem_guard.guard.tools import Tool


class Rehearsal(NamedTuple):
    decision: Decision
    args: dict[str, Any]
    """Validated and with defaults, as they were judged."""
    replies: list[Reply]
    """Of every read that was made, in order."""


class RehearsalError(ValueError):
    """An earlier read cannot be made."""


def rehearse(
    shared: Shared,
    tools: Mapping[str, Tool],
    tool: str,
    args: Mapping[str, Any],
    context: Any = None,
    said: Sequence[str] = (),
    earlier_reads: Sequence[tuple[str, Mapping[str, Any]]] = (),
) -> Steps[Rehearsal]:
    """Judges the first commit, or a guarded read, of a new conversation.

    Every tool that is named must be among `tools`. The earlier reads are made as the model's.
    """
    thread = shared.threads.passing("rehearsal", read_context(context))
    host = DirectHost(shared, thread, tools, hears=True)
    for position, text in enumerate(said):
        yield from thread.memos.hear(shared.journal, text, str(position))
    replies: list[Reply] = []
    for position, (name, given) in enumerate(earlier_reads):
        replies += yield from _read(host, tools[name].invocation(given, f"earlier_{position}"))
    rehearsal = yield from _judge(host, tools[tool].invocation(args, "rehearsal"))
    return rehearsal._replace(replies=[*replies, *rehearsal.replies])


def _read(host: Host, invocation: Invocation) -> Steps[list[Reply]]:
    tool = invocation.tool
    if host.is_commit(invocation) or tool not in host.shared.rulebook.readers:
        raise RehearsalError(f"this call of {tool} is not a read that supplies a fact")
    decision, _, replies = yield from _judge(host, invocation)
    if decision.verdict != "allow":
        raise RehearsalError(f"the earlier read of {tool} was withheld; explain that call first")
    host.thread.evidence.store.defaults[tool] = invocation.parameters.defaults
    if (reply := (yield from observe(invocation)).reply) is None:
        return replies
    yield from take_in(host, reply)
    yield from show(host, reply)
    return [*replies, reply]


def _judge(host: Host, invocation: Invocation) -> Steps[Rehearsal]:
    rulebook, tool = host.shared.rulebook, invocation.tool
    rules = rulebook.commits[tool] if host.is_commit(invocation) else rulebook.reads.get(tool)
    if rules is None:
        allowed = Decision(verdict="allow", rules=[], facts=[], missing=[])
        return Rehearsal(allowed, dict(invocation.given), [])
    attempt = Attempt(host, invocation, rules, Review())
    replies: list[Reply] = []
    try:
        if rules.kind == "commit" and attempt.bad_arguments is None:
            yield from enter_scopes(attempt)
        while True:
            yield from attempt.recall()
            judgement = attempt.bad_arguments or attempt.judge()
            if not (queries := attempt.recovery.plan(judgement)):
                return Rehearsal(judgement.decision, attempt.args, replies)
            replies += yield from attempt.recovery.query(queries)
    except ScopeError as error:
        return Rehearsal(refusal("scope", "unknown", str(error)), attempt.args, [])
    finally:
        yield from attempt.lease.release()
        attempt.span.end()
