"""The host for a caller that hands the guard its tools and each call: `Guard`, and the proxy."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import uuid4

from episem_guard.data.spelling import hint
from episem_guard.data.values import UnreadableError, plain_arguments, with_leaves
from episem_guard.evidence.secrets import Storable
from episem_guard.guard import messages
from episem_guard.guard.attempt import argument_problem
from episem_guard.guard.calls import admit
from episem_guard.guard.effects import Steps
from episem_guard.guard.host import Host, Invocation, Parameters, Watch
from episem_guard.guard.idempotency import key_of
from episem_guard.guard.lease import using
from episem_guard.guard.outcome import Outcome, withheld
from episem_guard.guard.questions import Question
from episem_guard.guard.settings import Shared
from episem_guard.guard.threads import Thread
from episem_guard.guard.tools import Tool
from episem_guard.policy.model import Rulebook

_logger = logging.getLogger("episem_guard")


class DirectHost(Host):
    """For one call. `tools` are the agent's, as the guard's queries call them."""

    def __init__(
        self,
        shared: Shared,
        thread: Thread,
        tools: Mapping[str, Tool],
        *,
        hears: bool,
        cannot_pause: str | None = None,
    ) -> None:
        self.shared, self.thread, self.hears = shared, thread, hears
        self._tools, self._cannot_pause = tools, cannot_pause
        self._run_key = ""
        self._answer: Any = None
        self._was_answered = False

    @property
    def run_key(self) -> str:
        return self._run_key

    @property
    def cannot_pause(self) -> str | None:
        return self._cannot_pause

    def call(
        self, tool: str | Tool, args: Mapping[str, Any], call_id: str | None, answer: Any = None
    ) -> Steps[Outcome]:
        """`tool` is one of `tools` by name, or a form of it that only this call is to use."""
        call_id = uuid4().hex if call_id in (None, "") else str(call_id)
        found = tool if isinstance(tool, Tool) else self._tools.get(tool)
        if found is None:
            cause = f"it is not one of the agent's tools.{hint(str(tool), self._tools)}"
            return withheld(f"{messages.quoted(tool)} was withheld and did not run: {cause}")
        invocation, self._answer = found.invocation(args, call_id), answer
        if found.name in self.shared.rulebook.commits:
            yield from self._choose_run_key(invocation)
        if not self.is_commit(invocation) and found.name not in self.shared.rulebook.reads:
            try:
                invocation.args()
            except Exception as error:
                return withheld(messages.unusable(found.name, argument_problem(error)))
        outcome = yield from admit(self, invocation)
        if self._was_answered and outcome.status == "withheld":
            yield from self._close_question()
        return replace(outcome, call_id=call_id)

    def _choose_run_key(self, invocation: Invocation) -> Steps[None]:
        journal = self.shared.journal
        self._run_key, *aliases = (
            key_of(self.thread.scope, invocation.id, invocation.tool, args)
            for args in _spellings(self.shared.rulebook, invocation)
        )
        for alias in aliases:
            # A journal that is away withholds the call when it asks for its scopes.
            with suppress(Exception):
                if (yield from using(journal, partial(journal.recall, alias))):
                    self._run_key = alias

    def parameters(self, tool: str) -> Parameters | None:
        return self._tools[tool].parameters if tool in self._tools else None

    def query(self, tool: str, args: dict[str, Any], call_id: str, watch: Watch) -> Steps[Any]:
        return watch((self.shared.sources.get(tool) or self._tools[tool]).invocation(args, call_id))

    def answers(self, questions: list[Question]) -> list[tuple[Question, Any]]:
        answer, self._was_answered = self._answer, self._answer is not None
        is_wrapped = isinstance(answer, Mapping) and "decisions" in answer
        given = answer if is_wrapped else {"decisions": [answer]}
        return [(questions[-1], given)] if self._was_answered else []

    def _close_question(self) -> Steps[None]:
        """So that the same answer, sent again, is one that nobody asked for."""
        try:
            yield from self.keep_questions([])
        except Exception as error:
            _logger.error("an answered question stays open: %s", error)


def _spellings(rulebook: Rulebook, invocation: Invocation) -> list[Any]:
    """The same for a retry that spells out a default, or writes 60.0 for 60."""
    try:
        args = {**invocation.parameters.defaults, **plain_arguments(invocation.given)}
    except UnreadableError:
        return [None]
    args = with_leaves(args, lambda v: int(v) if type(v) is float and v.is_integer() else v)
    validated = None
    with suppress(Exception):
        validated = invocation.args()
    return Storable(rulebook, invocation.tool, args, validated).key_args(args)
