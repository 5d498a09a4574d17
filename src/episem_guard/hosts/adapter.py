"""What the adapters for Pydantic AI and the OpenAI Agents SDK share."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, Literal, NamedTuple, NoReturn

from episem_guard.api import Policy
from episem_guard.data.values import UnreadableError, plain_arguments
from episem_guard.evidence.context import read_context
from episem_guard.evidence.events import key_of
from episem_guard.evidence.secrets import Storable
from episem_guard.guard import chat
from episem_guard.guard.direct import DirectHost
from episem_guard.guard.effects import Steps
from episem_guard.guard.framework import ANY_PARAMETERS, Bound, FrameworkCall
from episem_guard.guard.host import Outcome
from episem_guard.guard.invocation import Invocation
from episem_guard.guard.questions import Question, Reject, question_in
from episem_guard.guard.settings import BaseGuard, GuardOptions, Options, Shared, set_up
from episem_guard.guard.threads import LiveThread
from episem_guard.guard.tools import Tool
from episem_guard.hosts.python import any_tools
from episem_guard.policy.fit import require_fit

Inventory = Mapping[str, Collection[str] | None]
"""Each tool's arguments as rules name them, or None if it takes any."""

NOT_TEXT = "but the user cannot be asked, since this agent's output is not plain text."
NOT_ON_TOP = "but the user cannot be asked, since the top-level agent does not have this guard."
_PUT_AFTER = "put_after"
_logger = logging.getLogger("episem_guard")


def timed_out(tool: str) -> str:
    return (
        f"{tool} timed out, and may have taken effect. Do not call it again: check whether it"
        " did, or tell the user."
    )


class Adapter(BaseGuard):
    """A guard whose tools belong to a framework."""

    def __init__(
        self,
        policy: Policy | str | PathLike[str],
        journal: str | None,
        sources: Sequence[Any],
        options: GuardOptions,
    ) -> None:
        self._shared = set_up(policy, Options(**options), journal, any_tools(sources, "sources"))
        self._inventory: Inventory | None = None
        self._warned: set[str] = set()

    def _fit(self, inventory: Inventory) -> None:
        """Check the policy against an agent's tools, now and at each reload."""
        for name in sorted(inventory.keys() & self._shared.sources.keys()):
            raise ValueError(f"{name!r} is among both the tools and the sources; keep one")
        _require_fit(self._shared, inventory)
        self._inventory = inventory

    def _check(self, shared: Shared) -> None:
        if self._inventory is not None:
            _require_fit(shared, self._inventory)

    def _refuse(self, name: str, cause: str) -> None:
        """Stop an agent that could go around the guard. Shadow mode only logs it."""
        rulebook = self._shared.rulebook
        if self._shared.options.enforce:
            kinds = (kind for kind in ("commits", "reads") if name in getattr(rulebook, kind))
            rulebook.document.fail(next(((kind, name) for kind in kinds), ()), cause)
        self._warn(cause)

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            _logger.warning(text)

    def _check_unseen(self, name: str, kind: str) -> None:
        """A tool whose calls never reach the guard must be one that the policy leaves alone."""
        role = self._shared.rulebook.role(name)
        if role in ("commit", "unclassified") or name in self._shared.rulebook.reads:
            self._refuse(
                name,
                f"'{name}' is {kind}, so the guard cannot judge its calls. Make it an ordinary"
                " tool or, if it needs no guard, list it under `unguarded`",
            )

    def _check_offer(self, label: str, offered: Collection[str] | None) -> None:
        """For a tool or a server that the model's provider runs. None may offer any tool."""
        rulebook = self._shared.rulebook
        for name in (*rulebook.commits, *rulebook.reads):
            if offered is None or name in offered:
                self._refuse(
                    name,
                    f"'{label}' {'may offer' if offered is None else 'offers'} '{name}' to the"
                    " model's provider to run, where the guard cannot judge it. Give it to the"
                    " agent as an ordinary tool, and name only other tools in a provider's"
                    " `allowed_tools`",
                )
        if any(rulebook.role(name) == "unclassified" for name in offered or [label]):
            self._warn(
                f"the model's provider runs '{label}', so the guard sees none of its calls; list"
                " it under `unguarded` if that is meant"
            )


def _require_fit(shared: Shared, inventory: Inventory) -> None:
    known = {**inventory, **{name: tool.parameters.taken for name, tool in shared.sources.items()}}
    require_fit(shared.rulebook, known, known.__getitem__)


class Pause(NamedTuple):
    """Why the framework holds a call. Its own approval says only that somebody agreed."""

    call_id: str
    tool: str
    args: str
    """A digest, without secrets."""
    turn: str
    by: Literal["guard", "tool"]
    question_id: str | None
    is_tool_approved: bool


@dataclass(frozen=True)
class Place:
    """The conversation in which a run makes its calls."""

    shared: Shared
    thread_id: str
    context: Any
    tools: Mapping[str, Tool] = field(default_factory=dict)
    """Those that the guard may call itself."""
    cannot_ask_user: str | None = None

    @property
    def thread(self) -> LiveThread:
        return self.shared.threads.of(self.thread_id, read_context(self.context))

    def within(self, outer: "Place | None") -> "Place":
        """A sub-agent's calls are part of its caller's conversation."""
        if outer is None:
            return self
        context = outer.context if self.context is None else self.context
        tools = {**outer.tools, **self.tools}
        is_ours = outer.shared.rulebook.name == self.shared.rulebook.name
        why = outer.cannot_ask_user if is_ours else NOT_ON_TOP
        return Place(self.shared, outer.thread_id, context, tools, why)

    def begin_below(self) -> Steps[None]:
        """Start a sub-agent's run. If nothing above it hears the user, their words are unknown."""
        if self.cannot_ask_user == NOT_ON_TOP:
            yield from self.miss()

    def call(
        self,
        invocation: Invocation,
        turn: str,
        answer: Any = None,
        *,
        only_asks: bool = False,
        shares_questions: bool = False,
        shown: Callable[[], dict[str, Counter[str | None]]] = dict,
    ) -> Steps[Outcome]:
        """Hand a call of the model's to the guard."""
        why = "but not yet." if only_asks else self.cannot_ask_user
        host = DirectHost(
            self.shared,
            self.thread,
            self.tools,
            hears=True,
            cannot_ask={"user": why} if why else {},
            turn=turn,
            shares_questions=shares_questions,
            only_asks=only_asks,
            shown=shown,
        )
        tool = Tool(invocation.tool, invocation.parameters, lambda *_: invocation)
        with self._under_way():
            return (yield from host.call(tool, invocation.given, invocation.id, answer))

    @contextmanager
    def _under_way(self) -> Iterator[None]:
        outer, _busy[key := object()] = enclosing.get(), self._name
        enclosing.set(self)
        try:
            yield
        finally:
            enclosing.set(outer)
            del _busy[key]

    @property
    def _name(self) -> tuple[str, str]:
        return self.shared.rulebook.name, self.thread_id

    def hear(
        self,
        texts: Sequence[str | None],
        *,
        earlier: int,
        has_turn: bool,
        follows: str | Collection[str] | None,
    ) -> Steps[None]:
        """Take in the user's new messages, at the start of a top-level run.

        The input holds `earlier` messages of theirs, and perhaps a turn of the model's. `follows`
        is the text that came just before the new ones, or the ids of the calls whose replies did.
        """
        shared, thread = self.shared, self.thread
        if not shared.rulebook.remembers:
            return
        if self._name in list(_busy.values()):
            # It is the user cutting in, or a sub-agent that a tool started in a bare thread.
            return (yield from self.miss())
        if shared.marks_restarts and not has_turn:
            yield from thread.begin()
        if shared.rulebook.hears or shared.rulebook.asks_user:
            yield from thread.refresh()
            if texts and earlier and thread.log.latest_said() is None:
                yield from self.miss()
            may_answer = self._is_last_put(follows)
            for text in texts:
                yield from chat.hear(shared, thread, text, may_answer=may_answer)

    def _is_last_put(self, follows: str | Collection[str] | None) -> bool:
        """False if the input ends elsewhere than at the open question, as another branch does."""
        if (put := chat.open_put(self.thread)) is None or follows is None:
            return True
        if isinstance(follows, str):
            return put.text in follows
        event = self.thread.get(_PUT_AFTER, put.id)
        return any(name in follows for name in ((event and event.body) or {}).get("calls", ()))

    def miss(self, text: str | None = None) -> Steps[None]:
        """Note a message that the guard was not given, unless it is the one that it heard last."""
        rulebook, thread = self.shared.rulebook, self.thread
        if rulebook.hears or rulebook.asks_user:
            yield from thread.refresh()
            latest = thread.log.latest_said()
            said = (latest and latest.body) or {}
            if text is None or not ("missed" in said or said.get("text") == text):
                yield from chat.hear(self.shared, thread, None, is_missed=True)

    def put(self, after: Sequence[str] = ()) -> Steps[str | None]:
        """Give the question with which the run is to end, if a call waits for the user.

        Where the history will not hold it, `after` has the ids of the calls at which that ends.
        """
        question = None if self.cannot_ask_user else (yield from chat.put(self.shared, self.thread))
        if question and after:
            yield from self.thread.write([(_PUT_AFTER, question.id, {"calls": list(after)})])
        return question and question.text

    def hold(
        self,
        call: Invocation,
        turn: str,
        by: Literal["guard", "tool"],
        question_id: str | None,
        is_tool_approved: bool = False,
    ) -> Steps[None]:
        """Log whose question the framework is about to put, for whichever worker resumes."""
        about = str(call.id), call.tool, self._digest(call.tool, call.given), turn
        body = Pause(*about, by, question_id, is_tool_approved)._asdict()
        yield from self.thread.write([("paused", key_of(*about), body)], replace=True)

    def pauses(self, call_id: str) -> Steps[list[Pause]]:
        """List the pauses of calls with this id, latest first. A model may use an id again."""
        yield from self.thread.refresh()
        bodies = (event.body for event in reversed(self.thread.log.of("paused")))
        return [Pause(**body) for body in bodies if body and body["call_id"] == call_id]

    def pause_of(
        self, tool: str, given: dict[str, Any], call_id: str, turn: str | None = None
    ) -> Steps[Pause | None]:
        about = tool, self._digest(tool, given)
        pauses = yield from self.pauses(call_id)
        return next(
            (p for p in pauses if (p.tool, p.args) == about and turn in (None, p.turn)), None
        )

    def question_of(self, pause: Pause | None) -> Question | None:
        name = pause and pause.question_id
        return question_in(self.thread.get("asked", name)) if name else None

    def reject(self, pause: Pause | None, message: str | None) -> Steps[None]:
        """Close the question of a call that the framework has refused, and leave its receipt."""
        question = self.question_of(pause)
        if pause is None or question is None or pause.tool not in self.shared.rulebook.commits:
            return

        def never() -> NoReturn:
            raise RuntimeError("a call that was rejected cannot run")

        def bind(given: dict[str, Any]) -> Bound:
            return Bound(question.args, never)

        if self.shared.options.enforce:
            call = FrameworkCall(pause.tool, ANY_PARAMETERS, bind, question.sent, pause.call_id)
            yield from self.call(call, pause.turn, Reject(message))

    def lingering(self, seconds: float) -> "Place":
        """For a commit that may still take effect this long after the framework gave up on it."""
        options = replace(self.shared.options, linger=seconds)
        return replace(self, shared=replace(self.shared, options=options))

    def _digest(self, tool: str, given: dict[str, Any]) -> str:
        with suppress(UnreadableError):
            args = plain_arguments(given)
            # An alias hides from `sensitive` which argument is which.
            commit = self.shared.rulebook.commits.get(tool)
            if commit is not None and set(commit.spec.sensitive) <= args.keys():
                return key_of(Storable(self.shared.rulebook, tool, args).args(args))
        return ""


enclosing: ContextVar[Place | None] = ContextVar("episem_enclosing", default=None)
"""The place of the guarded call that this code runs in."""
_busy: dict[object, tuple[str, str]] = {}
"""The conversations that have a call under way. Unlike `enclosing`, any thread sees this."""
