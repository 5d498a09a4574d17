"""The host for a caller that hands the guard its tools and each call: all but LangChain."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any
from uuid import uuid4

from episem_guard.data.spelling import hint
from episem_guard.data.values import UnreadableError, frozen, plain, plain_arguments
from episem_guard.evidence.events import key_of
from episem_guard.evidence.secrets import Storable
from episem_guard.guard import messages
from episem_guard.guard.arguments import in_whole_numbers, without_defaults
from episem_guard.guard.asking import objection
from episem_guard.guard.attempt import argument_problem
from episem_guard.guard.calls import admit, arrive
from episem_guard.guard.effects import Steps
from episem_guard.guard.host import Host, Outcome, Watch, withheld
from episem_guard.guard.invocation import Invocation, Parameters
from episem_guard.guard.questions import AnswerError, binding, understand
from episem_guard.guard.settings import Shared
from episem_guard.guard.threads import LiveThread
from episem_guard.guard.tools import Tool

_UNKEYED = "unkeyed"


class DirectHost(Host):
    """For one call. `tools` are the agent's, as the guard's queries call them.

    `caller` serves where the policy names none. `retry_scope` stands for the thread in the keys
    by which a call is known again. `cannot_ask` says, for `user` or `reviewer`, why they cannot be.
    """

    def __init__(
        self,
        shared: Shared,
        thread: LiveThread,
        tools: Mapping[str, Tool],
        *,
        hears: bool,
        cannot_ask: Mapping[str, str] | None = None,
        caller: str | None = None,
        retry_scope: str | None = None,
        turn: Any = None,
        elicits: bool = False,
        shares_questions: bool = False,
        only_asks: bool = False,
        shown: Callable[[], dict[str, Counter[str | None]]] = dict,
    ) -> None:
        self.shared, self.thread, self.hears = shared, thread, hears
        self.elicits, self.shares_questions = elicits, shares_questions
        self.only_asks, self._shown = only_asks, shown
        self._tools, self._cannot_ask, self._caller = tools, cannot_ask or {}, caller
        self._scope = retry_scope or thread.scope
        self._keyed = shared.threads.of(retry_scope, thread.context) if retry_scope else thread
        self._turn = None if turn is None else key_of(plain(turn))
        self._answers: list[Any] = []
        self._sent: Invocation

    def call(
        self, tool: str | Tool, args: Mapping[str, Any], call_id: str | None, answer: Any = None
    ) -> Steps[Outcome]:
        """`tool` is one of `tools` by name, or a form of it that only this call is to use."""
        call_id = uuid4().hex if call_id in (None, "") else str(call_id)
        found = tool if isinstance(tool, Tool) else self._tools.get(tool)
        if found is None:
            cause = f"it is not one of the agent's tools.{hint(str(tool), self._tools)}"
            refusal: str | None = f"{messages.quoted(tool)} was withheld and did not run: {cause}"
        else:
            self._answers = [] if answer is None else [answer]
            invocation, refusal = self.receive(found, args, call_id), None
            if not self.is_commit(invocation):
                invocation, refusal = yield from self._as_read(invocation)
            if refusal is None:
                return replace((yield from admit(self, invocation)), call_id=call_id)
        yield from arrive(self, found.name if found else str(tool))
        return withheld(str(refusal))

    def _as_read(self, invocation: Invocation) -> Steps[tuple[Invocation, str | None]]:
        """The call to run, or why not. It may have been a commit when it was asked about."""
        tool, shared = invocation.tool, self.shared
        rulings = [(yield from objection(self, invocation))] if self.thread.log.of("asked") else []
        for answer in self._answers:
            with suppress(AnswerError):
                given = understand(answer, tool, invocation.given, shared.options.now())
                rulings.append(binding(invocation, given))
        for ruling in filter(None, rulings):
            if ruling.decision == "reject":
                return invocation, messages.rejected(tool, ruling.message)
            if ruling.edited_args is not None:
                invocation = invocation.edited(ruling.edited_args)
        try:
            if tool not in shared.rulebook.reads:
                invocation.args()
        except Exception as error:
            return invocation, messages.unusable(tool, argument_problem(error))
        return invocation, None

    def receive(self, tool: Tool, args: Mapping[str, Any], call_id: str) -> Invocation:
        self._sent = tool.invocation(args, call_id)
        return self._sent

    @cached_property
    def _unkeyed(self) -> list[list[str]]:
        """The sets of secrets that keys have left out, as far as the log is known."""
        kinds = (event.kind.partition(":") for event in self._keyed.log.events())
        return [json.loads(names) for kind, _, names in kinds if kind == _UNKEYED]

    @cached_property
    def run_keys(self) -> list[str]:
        invocation, turn = self._sent, [] if self._turn is None else [self._turn]
        spellings = _spellings(self.shared, invocation, self._unkeyed)
        return [key_of(self._scope, invocation.id, invocation.tool, s, *turn) for s in spellings]

    def further_run_keys(self) -> Steps[list[str]]:
        """Each policy logs which secrets its keys leave out, since the next may not mark them."""
        known, spelt = self.run_keys, self._unkeyed
        if self._keyed is not self.thread:
            yield from self._keyed.refresh()
        del self._unkeyed
        dropped = sorted(_storable(self.shared, self._sent).dropped)
        if dropped and dropped not in self._unkeyed:
            yield from self._keyed.write([(f"{_UNKEYED}:{json.dumps(dropped)}", "", {})])
        if self._unkeyed != spelt:
            del self.run_keys
        return [key for key in self.run_keys if key not in known]

    @property
    def caller(self) -> str | None:
        return self._caller if self.shared.rulebook.caller is None else super().caller

    @property
    def turn(self) -> str | None:
        return self._turn

    def parameters(self, tool: str) -> Parameters | None:
        return self._tools[tool].parameters if tool in self._tools else None

    def query(self, tool: str, args: dict[str, Any], call_id: str, watch: Watch) -> Steps[Any]:
        return watch((self.shared.sources.get(tool) or self._tools[tool]).invocation(args, call_id))

    def shown_commits(self) -> dict[str, Counter[str | None]]:
        return self._shown()

    def answers(self) -> Sequence[Any]:
        return self._answers

    def cannot_ask(self, by: str) -> str | None:
        return self._cannot_ask.get(by)


def _storable(shared: Shared, call: Invocation, dropped: list[str] | None = None) -> Storable:
    versions = []
    with suppress(Exception):
        versions.append(in_whole_numbers(plain_arguments(call.given)))
        try:
            versions.append(call.args())
        except Exception:
            versions.append(call.unvalidated())
    return Storable(shared.rulebook, call.tool, *versions, dropped=dropped)


def _spellings(shared: Shared, invocation: Invocation, earlier: list[list[str]]) -> list[Any]:
    """The arguments as they were sent, and then as an earlier try may have spelt them.

    It may have left out a default or spelt it out, and its policy may have had other secrets.
    """
    try:
        sent = in_whole_numbers(plain_arguments(invocation.given))
        defaults = in_whole_numbers(invocation.parameters.defaults)
    except UnreadableError:
        return [None]
    bare = without_defaults(sent, defaults)
    policies = [_storable(shared, invocation, dropped) for dropped in (None, [], *earlier)]
    forms = (each.args(args) for args in (sent, bare, defaults | sent) for each in policies)
    return list({frozen(form): form for form in forms}.values())
