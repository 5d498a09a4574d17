"""The guard's reads and its decision, without the call itself."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from episem_guard.evidence.context import read_context
from episem_guard.evidence.records import Decision
from episem_guard.evidence.replies import Reply
from episem_guard.guard import chat, locks
from episem_guard.guard.attempt import Attempt
from episem_guard.guard.direct import DirectHost
from episem_guard.guard.effects import Steps
from episem_guard.guard.host import Host
from episem_guard.guard.invocation import Invocation
from episem_guard.guard.queries import Observed
from episem_guard.guard.read import hand_over, judge_read, run_source
from episem_guard.guard.settings import Shared
from episem_guard.guard.tools import Tool


class Rehearsal(NamedTuple):
    decision: Decision
    args: dict[str, Any]
    """Validated and with defaults, as they were judged."""
    replies: list[Reply]
    """Of every read that was made, in order."""
    defaults: Mapping[str, Mapping[str, Any]] = {}
    """Of each tool that was read. A reply's arguments have them filled in."""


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
    for text in said:
        yield from chat.hear(shared, thread, text)

    def arrival(name: str, given: Mapping[str, Any], call_id: str) -> tuple[Host, Invocation]:
        host = DirectHost(shared, thread, tools, hears=True)
        return host, host.receive(tools[name], given, call_id)

    replies: list[Reply] = []
    for position, (name, given) in enumerate(earlier_reads):
        replies += yield from _read(*arrival(name, given, f"earlier_{position}"))
    host, invocation = arrival(tool, args, "rehearsal")
    rehearsal, _ = yield from _judge(host, invocation)
    replies += rehearsal.replies
    taken = {reply.tool: host.parameters_of_source(reply.tool) for reply in replies}
    defaults = {name: parameters.defaults for name, parameters in taken.items() if parameters}
    return rehearsal._replace(replies=replies, defaults=defaults)


def _read(host: Host, invocation: Invocation) -> Steps[list[Reply]]:
    tool, rulebook = invocation.tool, host.shared.rulebook
    if host.is_commit(invocation) or tool not in {*rulebook.readers, *rulebook.counted_reads}:
        raise RehearsalError(f"this call of {tool} is not a read that supplies a fact")
    (decision, _, replies, _), observed = yield from _judge(host, invocation)
    if decision.verdict != "allow":
        raise RehearsalError(f"the earlier read of {tool} was withheld; explain that call first")
    if observed is None:
        observed = yield from run_source(host, invocation)
        replies += filter(None, [observed.reply])
    yield from hand_over(host, invocation, observed._replace(error=None))
    return replies


def _judge(host: Host, invocation: Invocation) -> Steps[tuple[Rehearsal, Observed | None]]:
    rulebook, tool = host.shared.rulebook, invocation.tool
    rules = rulebook.commits[tool] if host.is_commit(invocation) else rulebook.reads.get(tool)
    if rules is None:
        allowed = Decision(verdict="allow", rules=[], facts=[], missing=[])
        return Rehearsal(allowed, dict(invocation.given), []), None
    attempt, observed = Attempt.at(host, invocation, rules), None
    try:
        if rules.kind == "read":
            attempt, judgement, observed = yield from judge_read(attempt)
        else:
            attempt, _ = yield from locks.enter(attempt)
            judgement = yield from attempt.recovery.pursue(attempt.judge)
    finally:
        yield from attempt.lease.release()
        attempt.span.end()
    replies = [*filter(None, [observed and observed.reply]), *attempt.recovery.replies]
    return Rehearsal(judgement.decision, attempt.args, replies), observed
