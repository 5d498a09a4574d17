"""A call that the guard judges and a framework carries out: `run=`, and both adapters."""

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from episem_guard.data.stored import for_display
from episem_guard.data.values import frozen, plain, plain_arguments
from episem_guard.guard.arguments import ArgumentsError
from episem_guard.guard.effects import Effect, on_a_loop
from episem_guard.guard.invocation import Invocation, Parameters
from episem_guard.guard.tools import finished

ANY_PARAMETERS = Parameters(frozenset(), frozenset(), {}, takes_any=True)


class Bound(NamedTuple):
    """Arguments that the framework has validated."""

    args: dict[str, Any]
    """As rules read them."""
    run: Callable[[], Any]
    """Runs the tool with exactly those. It may be async, or give something to await."""


@dataclass(eq=False)
class FrameworkCall(Invocation):
    """`bind` validates `given`, or a reviewer's edit of it, and is called once for each."""

    tool: str
    parameters: Parameters
    bind: Callable[[dict[str, Any]], Bound]
    given: dict[str, Any]
    id: str | None
    declares_writes: bool = False
    is_unstoppable: bool = False
    """A commit that goes on in a thread when it is cancelled, and so has to be waited for."""
    is_blocking = False

    @cached_property
    def _bound(self) -> Bound:
        return self.bind(self.given)

    def args(self) -> dict[str, Any]:
        return self._bound.args

    def edited(self, args: Mapping[str, Any]) -> Invocation:
        return replace(self, given=dict(args))

    def run(self) -> Effect:
        def blocking() -> Any:
            result = self._begin()
            is_plain = not (inspect.isawaitable(result) or inspect.isasyncgen(result))
            if is_plain and not inspect.isgenerator(result):
                return result
            return on_a_loop(partial(finished, result)).run()

        return Effect(blocking, self.arun)

    async def arun(self) -> Any:
        wait = _despite_a_cancel if self.is_unstoppable else _as_it_is
        if inspect.iscoroutinefunction(self._bound.run):
            return await finished(await wait(self._begin()))
        # What a lambda gives may have to be awaited, and that belongs on the caller's loop.
        return await finished(await wait(asyncio.to_thread(self._begin)))

    def _begin(self) -> Any:
        run, self.has_begun = self._bound.run, True
        return run()

    def stored(self, output: Any) -> dict[str, Any]:
        return {"result": plain(output)}

    def restored(self, stored: dict[str, Any]) -> Any:
        return plain(stored["result"])


def _as_it_is(work: Awaitable[Any]) -> Awaitable[Any]:
    return work


async def _despite_a_cancel(work: Awaitable[Any]) -> Any:
    """Give the result, for the receipt. The commit's caller is cancelled all the same."""
    running = asyncio.ensure_future(work)
    while not running.done():
        try:
            await asyncio.wait([running])
        except asyncio.CancelledError:
            continue
    return running.result()


def binding_for(run: Callable[..., Any], sent: Mapping[str, Any]) -> Callable[..., Bound]:
    """For `run=`. Only a function that asks for the arguments can run a reviewer's edit."""
    if not callable(run):
        raise TypeError(f"run must be a function, not {type(run).__name__}")
    takes_args = _requires_an_argument(run)

    def bind(given: dict[str, Any]) -> Bound:
        args = plain_arguments(given)
        if takes_args:
            return Bound(args, partial(run, given))
        if frozen(args) != frozen(plain_arguments(sent)):
            raise ArgumentsError(
                "a reviewer changed them, and this framework can run only the call as it was"
                f" made; call it again with {json.dumps(for_display(args))}"
            )
        return Bound(args, run)

    return bind


def _requires_an_argument(run: Callable[..., Any]) -> bool:
    try:
        signature = inspect.signature(run, follow_wrapped=False)
    except ValueError:
        return False
    for count in (0, 1):
        try:
            signature.bind(*[None] * count)
        except TypeError:
            continue
        return bool(count)
    raise TypeError("run must take no arguments, or one: the call's arguments as a dict")
