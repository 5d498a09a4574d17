"""One run of a guarded agent: hearing its input, pausing for reviewers, and making its calls."""

import json
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from secrets import token_hex
from typing import Any

from agents import Agent, FunctionTool, ModelResponse, RunContextWrapper, ToolApprovalItem
from agents.tool_context import ToolContext

from episem_guard.data.values import frozen, plain
from episem_guard.guard.effects import Steps, run_async
from episem_guard.guard.host import Outcome
from episem_guard.guard.questions import AnswerError, Approve, record_answer
from episem_guard.guard.threads import using
from episem_guard.hosts.adapter import NOT_ON_TOP, Adapter, Pause, Place, timed_out
from episem_guard.hosts.openai_agents import internals
from episem_guard.hosts.openai_agents.tools import AgentTool, Call, arguments_in

_LEFT = "left"
"""The kind of event which says that a tool has had a question on which no run was paused."""
_CALL_AGAIN = " The run cannot pause for it now. Make the call again once they have answered."
_logger = logging.getLogger("episem_guard")


@dataclass
class Run:
    """What one guard knows of one `Runner.run`."""

    guard: Adapter
    thread: Callable[[Any], Any]
    is_nested: bool = False
    """A tool or a hook of another run has started it, so its input is not the user's."""
    outer: Place | None = None
    turn: str | None = None
    """Names the model's latest message. None until it speaks, as while a resumed run catches up."""
    cannot_ask_user: str | None = None
    _prompts: int | None = None
    """How many messages of the user's the model had in its last request."""
    _deciders: dict[str, Callable[..., Awaitable[bool]]] = field(default_factory=dict)
    """For each tool that only the guard may pause, whether a call must."""
    _resumed: str = field(default_factory=partial(token_hex, 16))

    def place(self, context: RunContextWrapper[Any], tools: Sequence[AgentTool] = ()) -> Place:
        thread_id = self.outer.thread_id if self.outer else self.thread(context.context)
        if type(thread_id) is bool or thread_id in (None, ""):
            raise ValueError(f"`thread` must give the conversation's id, and gave {thread_id!r}")
        free = {tool.name: tool.for_queries(context) for tool in tools if tool.is_free}
        why = NOT_ON_TOP if self.is_nested else self.cannot_ask_user
        place = Place(self.guard._shared, str(thread_id), context.context, free, why)
        return place.within(self.outer)

    def take_answers(self, context: RunContextWrapper[Any]) -> Steps[None]:
        """Let a resumed run go on with the calls whose questions were answered in the inbox."""
        if self.turn is not None or (state := internals.resumed_state(context)) is None:
            return
        place, refused = self.place(context), dict(internals.rejections(context))
        for item in state.get_interruptions():
            given, call_id = arguments_in(item.arguments or ""), str(item.call_id)
            pause = yield from place.pause_of(str(item.qualified_name), given or {}, call_id)
            is_ours = pause and pause.by == "guard" and call_id not in refused
            if pause and is_ours and place.thread.get("answered", str(pause.question_id)):
                state.approve(item)

    def begin_turn(self, context: RunContextWrapper[Any], given: list[Any] | None) -> Steps[None]:
        """The model is about to speak. `given` is the run's input, if the guard saw it start."""
        if self.turn is None:
            place = self.place(context)
            for call_id, message in list(internals.rejections(context)):
                yield from place.reject(
                    next(iter((yield from place.pauses(call_id))), None), message
                )
            if self.is_nested:
                yield from place.begin_below()
            else:
                yield from _listen(place, given, context.turn_input)
            if internals.resumed_state(context) is not None:
                self._prompts = _count_prompts(context.turn_input)
        self.turn = token_hex(16)

    def notice(self, context: RunContextWrapper[Any], request: list[Any]) -> Steps[None]:
        """Note a message that was added as the run went on, by the user or by the application."""
        before, self._prompts = self._prompts, _count_prompts(request)
        if before is not None and self._prompts > before and not self.is_nested:
            yield from self.place(context).miss()

    def guarded(self, tool: AgentTool, tools: Sequence[AgentTool]) -> FunctionTool:
        """A copy of the tool whose calls pass the guard."""

        async def invoke(ctx: ToolContext[Any], text: str) -> Any:
            outcome = await run_async(self._call(self.place(ctx, tools), tool, ctx, text))
            if outcome._instead is None and not outcome._notice:
                return outcome.result
            internals.mark_as_error(ctx)
            return outcome.message + (_CALL_AGAIN if outcome.by == "reviewer" else "")

        async def needs_approval(context: RunContextWrapper[Any], args: Any, call_id: str) -> bool:
            text = json.dumps(args)
            is_own = await internals.needs_own_approval(tool.tool, context, text, call_id)
            if not is_commit:
                return is_own
            ctx = ToolContext.from_agent_context(
                context, call_id, tool_name=tool.tool.name, tool_arguments=text
            )
            call = tool.call(ctx, text, role="commit")
            return await run_async(self._ask(self.place(ctx, tools), call, is_own))

        is_commit = tool.name in self.guard._shared.rulebook.commits
        copied, own = internals.with_invoker(tool.tool, invoke), tool.tool.needs_approval
        if callable(own) or (is_commit and (own or self._may_ask(tool.name))):
            copied.needs_approval = needs_approval
        self._deciders.pop(tool.name, None)
        if own is False and copied.needs_approval:
            self._deciders[tool.name] = needs_approval
        if is_commit and copied.timeout_error_function is None and not copied.output_json_schema:
            copied.timeout_error_function = lambda *_: timed_out(tool.name)
        return copied

    async def decide_on_blanks(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse
    ) -> None:
        """Given no text for arguments, the SDK would pause without asking `needs_approval`."""
        for call in response.output:
            if call.type == "function_call" and not call.arguments:
                item = ToolApprovalItem(agent, call)
                must_pause = self._deciders.get(str(item.qualified_name))
                if must_pause and not await must_pause(context, {}, call.call_id):
                    context.approve_tool(item)

    def _may_ask(self, tool: str) -> bool:
        shared = self.guard._shared
        commit = shared.rulebook.commits.get(tool)
        has_confirm = commit is not None and any(each.by == "reviewer" for each in commit.confirms)
        return shared.options.enforce and (has_confirm or shared.options.on_unknown == "ask")

    def _resume(self, place: Place, call: Call) -> Steps[tuple[str, Pause | None]]:
        """The call's turn, and its pause if this run has resumed it."""
        if self.turn is not None:
            return self.turn, None
        pause = yield from place.pause_of(call.tool, call.given, str(call.id))
        return (pause.turn if pause else self._resumed), pause

    def _ask(self, place: Place, call: Call, is_own: bool) -> Steps[bool]:
        """Whether the run must pause. The SDK asks this before it lets any tool run."""
        (turn, pause), question_id = (yield from self._resume(place, call)), None
        if self._may_ask(call.tool) and _is_commit(place, call):
            shares = yield from _has_left_one(place, call.tool)
            outcome = yield from place.call(call, turn, only_asks=True, shares_questions=shares)
            question_id = outcome.question_id if outcome.status == "paused" else None
        if is_own or question_id:
            # The SDK pauses once for a call. If the tool asks too, that approval is the tool's.
            known = question_id or (pause and pause.question_id)
            yield from place.hold(call, turn, "tool" if is_own else "guard", known)
        return is_own or question_id is not None

    def _call(
        self, place: Place, tool: AgentTool, ctx: ToolContext[Any], text: str
    ) -> Steps[Outcome]:
        call = tool.call(ctx, text, role=place.shared.rulebook.role(tool.name))
        turn, pause = yield from self._resume(place, call)
        if pause and pause.by == "guard" and internals.is_approved_by_id(ctx, pause.call_id):
            yield from _approve(place, pause, call)
        shares = self._may_ask(tool.name) and (yield from _has_left_one(place, tool.name))
        outcome = yield from place.call(call, turn, shares_questions=shares)
        if outcome.by == "reviewer":
            yield from place.thread.write([(_LEFT, tool.name, {})])
        return outcome


def _is_commit(place: Place, call: Call) -> bool:
    commit = place.shared.rulebook.commits.get(call.tool)
    if commit is not None and commit.read_when is not None:
        with suppress(Exception):
            return not commit.is_read(
                call.args(), place.thread.context.data, place.shared.options.now()
            )
    return commit is not None


def _has_left_one(place: Place, tool: str) -> Steps[bool]:
    """Then the model will call again under a new id, and that call waits for the same question."""
    with suppress(Exception):
        # The call itself will say that the journal is away.
        yield from place.thread.refresh()
    return place.thread.get(_LEFT, tool) is not None


def _approve(place: Place, pause: Pause, call: Call) -> Steps[None]:
    """Record the SDK's approval as the answer to the question that the run paused on."""
    question, journal = place.question_of(pause), place.shared.journal
    if question is None or place.thread.get("answered", question.id):
        return
    if frozen(question.sent) == frozen(plain(call.given)):
        answer = partial(record_answer, journal, question.id, Approve(), place.shared.options.now())
        try:
            yield from using(journal, answer)
        except AnswerError as error:
            _logger.warning("an approval was not taken: %s; give it to guard.answer", error)


def _listen(place: Place, given: list[Any] | None, shown: list[Any]) -> Steps[None]:
    items = [each for each in (shown if given is None else given) if _role(each) not in _RULES]
    users = [_words(each) for each in items if _role(each) == "user"]
    if given is None:
        # It is a resumed run, or one that an agent without the guard has handed over.
        return (yield from place.miss(users[-1] if users else None))
    count = len(list(takewhile(lambda each: _role(each) == "user", reversed(items))))
    before = items[: len(items) - count]
    replies = takewhile(lambda each: _role(each) is None and "output" in each, reversed(before))
    follows: str | list[str] | None = [str(each.get("call_id")) for each in replies] or None
    if before and _role(before[-1]) == "assistant":
        follows = _words(before[-1]) or ""
    texts = users[len(users) - count :]
    yield from place.hear(texts, earlier=len(users) - count, has_turn=bool(before), follows=follows)
    if users and not texts:
        yield from place.miss(users[-1])


_RULES = ("system", "developer")


def _count_prompts(items: list[Any]) -> int:
    return sum(_role(each) == "user" for each in items)


def _role(item: Any) -> Any:
    return item.get("role") if isinstance(item, dict) else None


def _words(message: dict[str, Any]) -> str | None:
    content = message.get("content")
    parts = [{"text": content}] if isinstance(content, str) else content or ()
    texts = [part["text"] for part in parts if isinstance(part.get("text"), str)]
    return "\n".join(texts) if texts else None
