"""Where a tool call arrived in LangChain: its conversation, its neighbours, and how to pause."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property, partial, reduce
from operator import or_
from typing import Any
from uuid import uuid4

from langchain_core.messages import BaseMessage, ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, interrupt

from episem_guard.data.stored import for_display
from episem_guard.evidence.context import read_context
from episem_guard.evidence.replies import Reply
from episem_guard.guard.effects import Effect, Steps, sleep
from episem_guard.guard.host import Host, Outcome, Watch
from episem_guard.guard.invocation import Parameters
from episem_guard.guard.questions import AnswerError, understand
from episem_guard.guard.settings import Shared
from episem_guard.hosts.langchain import inspection, internals, runs, transcript
from episem_guard.hosts.langchain.gate import Admit, GatedRequest
from episem_guard.hosts.langchain.invocation import ToolInvocation, quiet_config

_NO_CHECKPOINTER = "which cannot be asked for here. Tell the user."
_NOT_ALONE = "which cannot be asked for beside other calls. Call it again on its own."
_NO_THREAD = "and the user cannot be asked without a `thread_id`. A developer must give one."
_NO_CHAT = (
    "and the guard cannot reach the user from this graph. A developer must pass their messages to"
    " `guard.hear`, and show them what `guard.ask` returns."
)
_FIRST_POLL, _LONGEST_POLL = 0.001, 0.1


class Place:
    """One step of an agent: its run, its conversation and its messages."""

    def __init__(self, shared: Shared, state: Any, context: Any, config: RunnableConfig) -> None:
        self.shared, self.config, self._state = shared, config, state
        self.task = internals.task_of(config)
        self.run = runs.run_of(self.task)
        thread_id, context = config.get("configurable", {}).get("thread_id"), read_context(context)
        if thread_id not in (None, ""):
            self.thread = shared.threads.of(str(thread_id), context)
            return
        run, key = self.run or runs.Run(None), (shared.threads, context.key)
        self.thread = run.threads.get(key) or run.threads.setdefault(
            key, shared.threads.passing(run.token, context)
        )

    @property
    def messages(self) -> Sequence[Any]:
        return transcript.messages_of(self._state)

    @cached_property
    def given(self) -> Sequence[BaseMessage]:
        """The messages in the input of the run."""
        return transcript.input_of(self.run.given) if self.run else ()

    @property
    def is_in_a_tool(self) -> bool:
        """The tool that started the agent may belong to an agent without a guard."""
        return bool(runs.running.get()) or internals.is_below_a_tool(self.config)

    @property
    def is_top_level(self) -> bool:
        """Whether the run's input is this agent's own."""
        return not (self.run is None or self.is_in_a_tool or internals.is_nested(self.config))

    @property
    def is_busy(self) -> bool:
        """Then it is the user cutting in, or a sub-agent that a tool started in a bare thread."""
        return runs.is_busy(self.shared, self.thread.id, self.run)

    def has(self, deed: Hashable) -> bool:
        """Whether this guard has done something in this run."""
        return self.run is not None and (self.shared.journal, deed) in self.run.done

    def note(self, deed: Hashable) -> None:
        if self.run is not None:
            self.run.done.add((self.shared.journal, deed))


class LangChainHost(Place, Host):
    keeps_answers = True
    lacks_a_checkpointer = False
    """Whether a reviewer was needed, and the agent could not pause."""

    def __init__(
        self,
        shared: Shared,
        sources: Mapping[str, BaseTool],
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Any],
        journal_id: str | None,
    ) -> None:
        """`handler` is the middleware further in, and then the tool. It may be async."""
        self._sources, self._request, self._handler = sources, request, handler
        self._runtime, self._journal_id = request.runtime, journal_id
        super().__init__(shared, request.state, self._runtime.context, self._runtime.config)
        self.hears = self.thread.id is not None

    @property
    def is_in_a_tool(self) -> bool:
        # The config of a call names that very call as its tool.
        return bool(runs.running.get())

    @cached_property
    def _caller(self) -> Any:
        return transcript.caller(self.messages, self._request.tool_call)

    @cached_property
    def _transcripts(self) -> list[Sequence[Any]]:
        """Its agent's messages and, in a sub-agent, those of the thread's agents around it."""
        here, around = (self.shared.rulebook.name, self.thread.scope), runs.calls_around(self.task)
        ours = (each for each in around if (each.shared.rulebook.name, each.thread.scope) == here)
        return [self.messages, *(each.messages for each in ours)]

    @cached_property
    def _tools(self) -> Mapping[str, BaseTool]:
        return {tool.name: tool for tool in self._runtime.tools}

    @cached_property
    def run_keys(self) -> list[str]:
        runtime, origin = self._runtime, self.thread.scope
        if self.thread.id is not None and internals.saver_of(self.config) is None:
            # Without a checkpointer nothing is resumed, so another invocation is another call.
            origin = self.run.token if self.run else self.task or uuid4().hex
        task = runtime.execution_info.task_id if runtime.execution_info else ""
        return [transcript.run_key(origin, self._caller, self._request.tool_call, task)]

    @property
    def turn(self) -> str | None:
        return self._caller.id if self._caller else None

    def cannot_ask(self, by: str) -> str | None:
        if by == "user":
            if self.thread.id is None:
                return _NO_THREAD
            is_ours = self._caller and transcript.JOURNAL in self._caller.response_metadata
            is_attended = self.has("listened") or (is_ours and self.is_top_level)
            return None if is_attended or self.thread.log.latest_said() else _NO_CHAT
        if internals.saver_of(self.config) is None:
            self.lacks_a_checkpointer = True
            return _NO_CHECKPOINTER
        is_alone = self._caller is not None and len(self._caller.tool_calls) == 1
        return None if is_alone or internals.is_sent_alone(self.config) else _NOT_ALONE

    def parameters(self, tool: str) -> Parameters | None:
        found = self._tools.get(tool)
        return None if found is None else inspection.parameters(found)

    def forward(self, admit: Admit, **changes: Any) -> Effect:
        """On through the inner middleware, to a gate in front of whatever tool it ends at."""
        send = partial(self._handler, GatedRequest(**vars(self._request) | changes, admit=admit))
        return Effect(send, send)

    def query(self, tool: str, args: dict[str, Any], call_id: str, watch: Watch) -> Steps[Any]:
        found = self._sources.get(tool)
        if found is None and tool in self.shared.sources:
            # A plain function finds the config here. Each query has a context of its own.
            var_child_runnable_config.set(quiet_config(self.config, False, []))
            runs.enter(tool, self.config, self)
            return (yield from watch(self.shared.sources[tool].invocation(args, call_id)))
        # Through the handler, so that the tool gets its runtime.
        return (
            yield self.forward(
                lambda tool, call, config: watch(ToolInvocation(tool, call, config, self)),
                tool=found or self._tools[tool],
                tool_call=ToolCall(name=tool, args=args, id=call_id, type="tool_call"),
                runtime=replace(self._runtime, tool_call_id=call_id),
            )
        )

    def is_latest(self, message_id: str | None, text: Any) -> bool:
        # Nobody but the agent adds a message while it runs.
        if self.has("heard") or internals.is_nested(self.config) or runs.running.get():
            return True
        return transcript.is_latest(self.messages, message_id, text)

    @property
    def has_earlier_turn(self) -> bool:
        if self.run is None:
            # The steps of a graph whose start was not seen cannot be told to belong together.
            return bool(self.task)
        return transcript.has_a_models_turn(self.given)

    @property
    def is_resumed(self) -> bool:
        """Whether the call may have been made, and paused, in an earlier run."""
        if internals.saver_of(self.config) is None:
            return False
        return self.run is None or self.run.given is None or isinstance(self.run.given, Command)

    def is_first(self, kept: Reply) -> bool:
        # Within a run, an agent's messages grow only at their end.
        deed = internals.graph_of(self.task), kept
        if not self.has(deed):
            tools, journal = self.shared.rulebook.kept_tools, self._journal_id
            if not all(transcript.is_first(m, tools, kept, journal) for m in self._transcripts):
                return False
            self.note(deed)
        return True

    def is_commit_call(self, tool: str, args: dict[str, Any]) -> bool:
        commit = self.shared.rulebook.commits.get(tool)
        if commit is None or commit.read_when is None:
            return commit is not None
        defaults = parameters.defaults if (parameters := self.parameters(tool)) else {}
        now = self.shared.options.now()
        return not commit.is_read({**defaults, **args}, self.thread.context.data, now)

    def shown_commits(self) -> dict[str, Counter[str | None]]:
        def is_gone(tool: str) -> bool:
            return self.shared.rulebook.role(tool) == "unclassified"

        shown: dict[str, Counter[str | None]] = defaultdict(Counter)
        for messages in self._transcripts:
            begun = transcript.begun_calls(messages, self.is_commit_call, is_gone, self._journal_id)
            for tool, ids in begun.items():
                # A sub-agent may have been given its parent's messages.
                shown[tool] |= ids
        return shown

    def shown_reads(self) -> Counter[str | None]:
        return reduce(or_, map(transcript.shown_replies, self._transcripts))

    def make_resumable(self) -> Steps[None]:
        """LangGraph saves in the background by default.

        Were a crash to lose the model's message, the resumed thread would ask the model again, and
        the same commit would come back as a new call.
        """
        if not self.shared.journal.is_durable:
            # It would not outlive a crash either.
            return
        info, seconds = self._runtime.execution_info, self.shared.options.lock_timeout
        look = info and internals.look_for_checkpoint(self.config, info.checkpoint_id)
        deadline, pause = time.monotonic() + seconds, _FIRST_POLL
        while look and (yield look) is None:
            if time.monotonic() > deadline:
                raise TimeoutError(f"the checkpointer did not save the call within {seconds:g} s")
            yield sleep(pause)
            pause = min(2 * pause, _LONGEST_POLL)

    def answers(self) -> Sequence[Any]:
        values = internals.resume_values(self.config)
        if not values or self.cannot_ask("reviewer"):
            return ()
        # Any that follow the last answer may be meant for an interrupt of the tool's own.
        ours = (number for number, value in enumerate(values, 1) if _is_an_answer(value))
        internals.pass_over(self.config, max(ours, default=0))
        return values

    def pause(self, tool: str, outcome: Outcome) -> Steps[None]:
        """Interrupt, in the format of LangChain's own approval middleware. This never returns."""
        internals.pass_over(self.config, len(self.answers()))
        yield internals.forget_last_answer(self.config)
        args, description = for_display(outcome.args), outcome._description
        action = {"name": tool, "args": args, "description": description}
        review = {"action_name": tool, "allowed_decisions": ["approve", "edit", "reject"]}
        interrupt({"action_requests": [action], "review_configs": [review]})


def _is_an_answer(value: Any) -> bool:
    try:
        understand(value, "", (), datetime.now(UTC))
    except AnswerError:
        return False
    return True
