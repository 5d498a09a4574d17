"""Running a source, and keeping its reply as evidence."""

import logging
from dataclasses import replace
from typing import Any, NamedTuple

from episem_guard.data.values import UnreadableError, plain
from episem_guard.evidence.replies import Moment, Reply
from episem_guard.evidence.returned import NO_REPLY
from episem_guard.evidence.secrets import storable_reply
from episem_guard.guard.effects import Steps
from episem_guard.guard.host import Host, Invocation

_logger = logging.getLogger("episem_guard")


class Observed(NamedTuple):
    reply: Reply | None
    """None if the arguments cannot be read: such a call is about no subject."""
    output: Any
    error: Exception | None

    def pass_on(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.output


def observe(invocation: Invocation) -> Steps[Observed]:
    began, output, error = Moment.now(), None, None
    try:
        output = yield invocation.run()
    except Exception as raised:
        if invocation.is_pause(raised):
            raise
        error = raised
    try:
        args, asked = _received(invocation)
    except UnreadableError:
        return Observed(None, output, error)
    is_answer = not invocation.needs_input(output)
    returned = invocation.returned(output if error is None else error) if is_answer else NO_REPLY
    return Observed(
        Reply(invocation.tool, args, returned, began, invocation.id, asked=asked), output, error
    )


def _received(invocation: Invocation) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """The arguments that the tool got, and their spelling before validation.

    There is no such spelling if the tool ignored an argument: its reply is not about that.
    """
    asked = plain(invocation.given)
    try:
        args = invocation.args()
    except Exception:
        return asked, None
    return args, asked if asked.keys() - args.keys() <= invocation.parameters.names else None


def take_in(host: Host, reply: Reply) -> Steps[None]:
    shared, thread = host.shared, host.thread
    if reply.tool not in shared.rulebook.readers:
        return
    thread.evidence.add(reply)
    shared.threads.weigh(thread)
    # Until it is shown, the reply to a guarded read must not pass for one that the model saw.
    yield from _keep(host, replace(reply, recovered=True) if _may_go_unseen(host, reply) else reply)


def show(host: Host, reply: Reply) -> Steps[None]:
    """Note that the model gets this reply."""
    shared, thread = host.shared, host.thread
    if reply.tool in shared.rulebook.shown_tools:
        memo = thread.memos.show(
            shared.journal, _storable(host, reply), thread.context.data, host.turn
        )
        yield from _or_forget(reply, memo)
    if _may_go_unseen(host, reply):
        yield from _keep(host, reply)


def _may_go_unseen(host: Host, reply: Reply) -> bool:
    rulebook = host.shared.rulebook
    return reply.tool in rulebook.reads and reply.tool in rulebook.shown_tools


def _keep(host: Host, reply: Reply) -> Steps[None]:
    if reply.tool in host.shared.rulebook.kept_tools and reply.returned is not NO_REPLY:
        yield from _or_forget(
            reply, host.thread.memos.keep(host.shared.journal, _storable(host, reply))
        )


def _storable(host: Host, reply: Reply) -> Reply:
    defaults = host.thread.evidence.store.defaults.get(reply.tool, {})
    return storable_reply(host.shared.rulebook, reply, defaults, host.thread.context.data)


def _or_forget(reply: Reply, writing: Steps[Any]) -> Steps[None]:
    """A reply that the journal lacks counts for no fact that needs it there."""
    try:
        yield from writing
    except Exception as error:
        _logger.error("a reply of %r could not be remembered: %s", reply.tool, error)
