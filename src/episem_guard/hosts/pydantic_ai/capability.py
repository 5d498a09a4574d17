"""`GuardCapability`, and the toolset that it puts around an agent's tools."""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from secrets import token_hex
from typing import Any, Unpack

from pydantic_ai import (
    ApprovalRequired,
    ModelResponse,
    ModelRetry,
    RunContext,
    TextPart,
    ToolCallPart,
    ToolDefinition,
)
from pydantic_ai._run_context import _TOOL_FUNCTION_RUN_CONTEXT
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import SkipModelRequest, ToolFailed
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.native_tools import MCPServerTool
from pydantic_ai.output import OutputContext
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from episem_guard.api import Policy
from episem_guard.guard import chat
from episem_guard.guard.effects import Steps, run_async
from episem_guard.guard.host import Outcome
from episem_guard.guard.questions import Approve, Edit
from episem_guard.guard.settings import GuardOptions
from episem_guard.hosts.adapter import NOT_ON_TOP, NOT_TEXT, Adapter, Place, enclosing, timed_out
from episem_guard.hosts.pydantic_ai import transcript
from episem_guard.hosts.pydantic_ai.tools import AgentTool, inventory_of, is_timeout, value_of

_SHORTEST_LINGER = 5.0


@dataclass
class _Run:
    """What the guard knows of one run of an agent."""

    guard: "GuardCapability"
    outer: Place | None = None
    """Where the tool that started this run was called. None for a top-level run."""
    tools: dict[str, AgentTool] = field(default_factory=dict)
    is_checked: bool = False
    has_heard: bool = False
    """The user has just spoken, and the model has not yet."""
    is_text: bool = True

    def place(self, ctx: RunContext[Any]) -> Place:
        # A tool that needs an approval of its own is not the guard's to call.
        free = (each for each in self.tools.values() if each.tool.tool_def.kind == "function")
        tools = {each.name: each.for_queries() for each in free}
        why = None if self.is_text else NOT_TEXT
        place = Place(self.guard._shared, _thread_of(ctx), ctx.deps, tools, why)
        return place.within(self.outer)


def _thread_of(ctx: RunContext[Any]) -> str:
    if not ctx.conversation_id:
        raise ValueError("a conversation needs an id: give the run a `conversation_id`")
    return str(ctx.conversation_id)


class GuardCapability(Adapter, AbstractCapability[Any]):
    """Runs a Pydantic AI agent's tools only as the policy allows.

    The thread is the run's `conversation_id`, and rules read its `deps` as `context`. The
    arguments are those of `EvidenceGuard`.

    Example:
        ```python
        guard = GuardCapability("payments.yaml")
        agent = Agent(model, tools=[get_policy, audit, pay], capabilities=[guard])
        ```
    """

    def __init__(
        self,
        policy: Policy | str | PathLike[str],
        *,
        journal: str | None = None,
        sources: Sequence[Any] = (),
        **options: Unpack[GuardOptions],
    ) -> None:
        super().__init__(policy, journal, sources, options)
        self._run = _Run(self)

    def get_ordering(self) -> CapabilityOrdering:
        """Pydantic AI's hook. The guard comes last, so that nothing alters what it judged."""
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> "GuardCapability":
        """Pydantic AI's hook. It tells a sub-agent's run from the user's."""
        outer = enclosing.get()
        parent = _TOOL_FUNCTION_RUN_CONTEXT.get() or next(iter(ctx._enclosing_runs), None)
        if outer is None and parent is not None:
            outer = Place(self._shared, _thread_of(parent), parent.deps, {}, NOT_ON_TOP)
        own = copy(self)
        own._run = _Run(self._run.guard, outer)
        return own

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        """Pydantic AI's hook. Every call of a tool passes the toolset that it gives."""
        return _Guarded(toolset, self._run)

    async def before_run(self, ctx: RunContext[Any]) -> None:
        """Pydantic AI's hook. It hears the user's input."""
        run = self._run
        await run_async(run.place(ctx).begin_below() if run.outer else self._listen(ctx))

    def _listen(self, ctx: RunContext[Any]) -> Steps[None]:
        place, (response, trailing) = self._run.place(ctx), transcript.split(ctx.messages)
        new = [each for each in trailing if each.run_id is None]
        texts = [text for each in new for text in transcript.prompts_in(each)]
        every = [text for each in ctx.messages for text in transcript.prompts_in(each)]
        earlier = len(every) - len(texts)
        if ctx.prompt is not None:
            texts.append(transcript.words_of(ctx.prompt))
        follows = None if response is None else response.text or ""
        yield from place.hear(texts, earlier=earlier, has_turn=bool(response), follows=follows)
        if every and not texts and any(map(transcript.prompts_in, trailing)):
            yield from place.miss(every[-1])
        self._run.has_heard = bool(texts)

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Pydantic AI's hook. It puts the user's question, and makes the calls after a yes."""
        parameters, run = request_context.model_request_parameters, self._run
        run.is_text = parameters.allow_text_output and parameters.output_object is None
        if parts := await run_async(self._speak(ctx)):
            raise SkipModelRequest(ModelResponse(parts))
        return request_context

    def _speak(self, ctx: RunContext[Any]) -> Steps[list[TextPart | ToolCallPart]]:
        """What the guard says in the model's place, if anything."""
        run, place = self._run, self._run.place(ctx)
        rulebook, (response, trailing) = place.shared.rulebook, transcript.split(ctx.messages)
        for denial in transcript.returns_in(trailing, "denied"):
            call = transcript.call_in(response, denial.tool_name, denial.tool_call_id)
            if call is not None and call.tool_name in rulebook.commits:
                turn, is_own = transcript.turn_of(ctx.messages)
                about = call.tool_name, call.args_as_dict(), call.tool_call_id
                pause = yield from place.pause_of(*about, turn if is_own else None)
                yield from place.reject(pause, denial.model_response_str())
        if run.outer is None and ctx.run_step > 1 and any(map(transcript.prompts_in, trailing)):
            # It was queued while the run went on, by the user or by the application.
            yield from place.miss()
        if run.outer is not None or not rulebook.asks_user:
            return []
        if run.has_heard:
            run.has_heard = False
            agreed = (question for question, _ in chat.agreed(place.thread, or_late=True))
            ours = (question for question in agreed if question.tool in run.tools)
            return [ToolCallPart(each.tool, each.sent, f"episem_{token_hex(8)}") for each in ours]
        question = yield from place.put()
        return [TextPart(question)] if question else []

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Pydantic AI's hook. It refuses to offer a commit to the model's provider to run."""
        for tool in request_context.model_request_parameters.native_tools:
            if isinstance(tool, MCPServerTool):
                self._run.guard._check_offer(tool.id, tool.allowed_tools or None)
            else:
                self._run.guard._check_offer(tool.kind, [tool.kind])
        return request_context

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any
    ) -> Any:
        """Pydantic AI's hook. It refuses a tool that another capability runs by itself."""
        if tool_def.name not in self._run.tools and tool_def.tool_kind is None:
            self._run.guard._check_unseen(tool_def.name, "added or renamed by another capability")
        return args

    async def before_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any
    ) -> Any:
        """Pydantic AI's hook. It refuses an output function that the policy does not let by."""
        if output_context.has_function:
            rulebook, definition = self._run.guard._shared.rulebook, output_context.tool_def
            names = [output_context.function_name, definition.name if definition else None]
            named = (n for n in names if n in rulebook.commits or n in rulebook.reads)
            name = next(named, None) or next(filter(None, names), "final_result")
            self._run.guard._check_unseen(name, "an output function")
        return output


@dataclass
class _Guarded(WrapperToolset[Any]):
    run: _Run

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools, run = await super().get_tools(ctx), self.run
        run.tools = {name: AgentTool(name, t, self.wrapped, ctx) for name, t in tools.items()}
        for name, tool in tools.items():
            if tool.tool_def.kind == "external":
                run.guard._check_unseen(name, "an external tool, which runs outside the agent")
        # A sub-agent may have only some of the tools that its caller was checked for.
        if not run.is_checked and (run.outer is None or run.guard._inventory is None):
            run.guard._fit(inventory_of(run.tools.values(), self.wrapped))
        run.is_checked = True
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        place, own = self.run.place(ctx), AgentTool(name, tool, self.wrapped, ctx)
        outcome = await run_async(_call(place, own, tool_args))
        if outcome.status == "paused" and outcome.by == "reviewer":
            raise ApprovalRequired(
                {"question": outcome.question, "question_id": outcome.question_id}
            )
        if outcome._instead is not None:
            raise ToolFailed(outcome.message)
        if outcome._notice:
            return replace(outcome, result=value_of(outcome.result)).message
        return outcome.result


def _call(place: Place, tool: AgentTool, validated: dict[str, Any]) -> Steps[Outcome]:
    """Take a call through the guard, and give an approval to whoever asked for it."""
    ctx, name, rulebook = tool.ctx, tool.name, place.shared.rulebook
    (turn, is_own), call_id = transcript.turn_of(ctx.messages), str(ctx.tool_call_id)
    is_commit, is_approved = name in rulebook.commits, ctx.tool_call_approved
    given = sent = validated
    if (is_commit or is_approved) and (part := ctx._tool_call) is not None:
        # An approval may have come with other arguments than the model's.
        made = transcript.call_in(transcript.split(ctx.messages)[0], name, call_id) or part
        given, sent = part.args_as_dict(), made.args_as_dict()
    pause, answer = None, None
    if is_approved:
        pause = yield from place.pause_of(name, sent, call_id, turn if is_own else None)
        turn = pause.turn if pause else turn
    if pause is not None and pause.by == "guard":
        is_approved, answer = pause.is_tool_approved, _answer(ctx, None if given == sent else given)
        tool = replace(tool, ctx=replace(ctx, tool_call_approved=is_approved))
    call = tool.call(sent if answer else given, call_id, (given, validated), is_commit=is_commit)
    held = replace(call, given=sent)
    if is_commit and tool.is_blocking and tool.timeout:
        place = place.lingering(max(tool.timeout, _SHORTEST_LINGER))
    try:
        outcome = yield from place.call(call, turn, answer, shown=partial(_shown, place, tool))
    except ApprovalRequired:
        if is_commit:
            yield from place.hold(held, turn, "tool", pause and pause.question_id)
        raise
    except ModelRetry as error:
        if is_commit and is_timeout(error):
            raise ToolFailed(timed_out(name)) from error
        raise
    if outcome.status == "paused" and outcome.by == "reviewer":
        yield from place.hold(held, turn, "guard", outcome.question_id, is_approved)
    return outcome


def _answer(ctx: RunContext[Any], edited: dict[str, Any] | None) -> Any:
    """The guard's form of an approval. Its metadata may name the reviewer, or hold the answer."""
    metadata = ctx.tool_call_metadata if isinstance(ctx.tool_call_metadata, dict) else {}
    if "answer" in metadata:
        return metadata["answer"]
    reviewer = metadata.get("reviewer", ctx._answered_by)
    marks = {"reviewer": reviewer, "question_id": metadata.get("question_id")}
    return Approve(**marks) if edited is None else Edit(edited, **marks)


def _shown(place: Place, tool: AgentTool) -> dict[str, Counter[str | None]]:
    """The commits that the history shows. One that came under another id may have lost them."""
    shared, messages = place.shared, tool.ctx.messages
    commits, now = shared.rulebook.commits, shared.options.now()
    if tool.name in commits and commits[tool.name].scope:
        messages = [each for each in messages if each.conversation_id == place.thread_id]

    def is_commit(call: ToolCallPart) -> bool:
        if (commit := commits.get(call.tool_name)) is None or commit.read_when is None:
            return commit is not None
        known = place.tools.get(call.tool_name)
        args = {**(known.parameters.defaults if known else {}), **call.args_as_dict()}
        return not commit.is_read(args, place.thread.context.data, now)

    return transcript.commits_in(messages, is_commit)
