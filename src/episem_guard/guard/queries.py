"""Running a source and taking its reply as evidence, and the guard's own calls to sources."""

import asyncio
import logging
from concurrent.futures import wait
from functools import partial
from operator import is_
from typing import Any, NamedTuple
from uuid import uuid4

from episem_guard.data.values import UnreadableError, plain
from episem_guard.evidence.replies import Call, Moment, Reply
from episem_guard.evidence.returned import NO_REPLY
from episem_guard.guard.effects import Effect, Steps, run_async, run_blocking
from episem_guard.guard.host import Host
from episem_guard.guard.invocation import Invocation
from episem_guard.guard.telemetry import Span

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
    """The arguments that the tool got, and their spelling before validation, if that differs.

    There is no such spelling if the tool ignored an argument: its reply is not about that.
    """
    given = invocation.given
    try:
        args = invocation.args()
    except Exception:
        if invocation.parameters.has_secret and not invocation.has_begun:
            # Its error quotes them, and it cannot be told which is the secret.
            raise UnreadableError("the tool does not accept its arguments") from None
        return plain(given), None
    if given.keys() == args.keys() and all(map(is_, given.values(), map(args.get, given))):
        return args, None
    asked = plain(given)
    return args, asked if asked.keys() - args.keys() <= invocation.parameters.names else None


def take_in(host: Host, reply: Reply) -> None:
    """Make a reply evidence in this process."""
    if reply.tool in host.shared.rulebook.readers:
        host.thread.evidence.add(reply)
        host.shared.threads.weigh(host.thread)


def make_queries(host: Host, calls: list[Call], seconds: float) -> Steps[list[Reply]]:
    """Each call ends with a reply: the tool's, or a failure. One that comes late is dropped."""
    queries = [_Query(host, call) for call in calls]

    def in_threads() -> None:
        jobs = [query.daemons.submit(partial(run_blocking, query.run())) for query in queries]
        for late in wait(jobs, seconds).not_done:
            late.cancel()

    async def in_tasks() -> None:
        jobs = [asyncio.create_task(run_async(query.run())) for query in queries]
        try:
            await asyncio.wait(jobs, timeout=seconds)
        finally:
            for job in jobs:
                job.cancel()

    try:
        yield Effect(in_threads, in_tasks)
        replies = [query.conclude() for query in queries]
    finally:
        for query in queries:
            query.span.end()
    for reply in replies:
        take_in(host, reply)
    try:
        if kept := [event for reply in replies for event in host.thread.keeping(reply)]:
            yield from host.thread.write(kept)
            yield from host.thread.refresh()
    except Exception as error:
        # A reply that the log lacks counts for no fact that needs it there.
        _logger.error("a reply could not be kept: %s", error)
        host.shared.telemetry.journal_failed()
    return replies


class _Query:
    def __init__(self, host: Host, call: Call) -> None:
        self._host, self._call = host, call
        self._id = f"episem_{uuid4().hex[:16]}"
        self.span = Span(host.shared.telemetry, "execute_tool", call.tool, self._id, host.thread.id)
        self.daemons = host.shared.daemons[call.tool]
        self._reply: Reply | None = None
        self._error = "timeout"

    def run(self) -> Steps[None]:
        self.span.make_current()
        try:
            yield from self._host.query(
                self._call.tool, plain(self._call.args), self._id, self._watch
            )
            self._error = "tool_error"
        except Exception as error:
            self._error = type(error).__name__

    def _watch(self, invocation: Invocation) -> Steps[Any]:
        invocation = invocation.quiet()
        if invocation.tool != self._call.tool:
            raise RuntimeError("a middleware replaced the tool in a query of the guard's")
        if self._host.is_commit(invocation):
            _logger.warning("a query to %r does not meet its `read_when`", invocation.tool)
            raise RuntimeError("the guard never runs a commit to read a fact")
        read = partial(run_blocking, observe(invocation))
        observed: Observed
        if invocation.is_blocking:
            # In the loop's own pool, a source that hangs would starve the other tools.
            observed = yield Effect(read, lambda: asyncio.wrap_future(self.daemons.submit(read)))
        else:
            observed = yield from observe(invocation)
        self._reply = observed.reply
        return observed.pass_on()

    def conclude(self) -> Reply:
        call = self._call
        reply = self._reply or Reply(call.tool, call.args, NO_REPLY, Moment.now(), self._id)
        reply.recovered = True
        if reply.returned.failed:
            # An error in reply, such as "no such invoice", is an everyday answer.
            sources = self._host.shared.rulebook.readers[call.tool]
            is_foreseen = reply.returned.error and any(source.on_error for _, source in sources)
            level = logging.INFO if is_foreseen or self._error == "tool_error" else logging.WARNING
            _logger.log(level, "the guard's query to %r failed: %s", call.tool, self._error)
            self.span.fail(self._error)
        return reply
