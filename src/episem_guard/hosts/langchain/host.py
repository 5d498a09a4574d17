"""Where a tool call arrived in LangChain: its conversation, its neighbours, and how to pause."""

from collections import Counter
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import interrupt

from episem_guard.data.stored import for_display
from episem_guard.evidence.replies import Reply
from episem_guard.guard.effects import Effect, Steps
from episem_guard.guard.host import Host, Parameters, Watch
from episem_guard.guard.questions import Question
from episem_guard.guard.settings import Shared
from episem_guard.hosts.langchain import checkpoints, internals, threads, tools, transcript
from episem_guard.hosts.langchain.gate import Admit, GatedRequest
from episem_guard.hosts.langchain.invocation import ToolInvocation, quiet_config
from episem_guard.hosts.langchain.nesting import inside

NO_CHECKPOINTER = "which cannot be asked for here. Tell the user."
_NOT_ALONE = "which cannot be asked for beside other calls. Call it again on its own."


class LangChainHost(Host):
    hears = True

    def __init__(
        self,
        shared: Shared,
        sources: Mapping[str, BaseTool],
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Any],
    ) -> None:
        """`handler` is the middleware further in, and then the tool. It may be async."""
        self.shared, self._sources, self._request, self._handler = shared, sources, request, handler
        self._runtime, self._config = request.runtime, request.runtime.config
        self._configurable = self._config.get("configurable", {})
        self._asked: list[Question] = []
        self._is_first: dict[Reply, bool] = {}
        self._tool = request.tool_call["name"]
        self.thread = threads.thread_of(shared.threads, self._runtime, self._config)

    def serving(self, tool: str) -> "LangChainHost":
        """Inner middleware may have swapped the tool, or may make the call twice at once."""
        host = copy(self)
        host._tool = tool
        return host

    @cached_property
    def _messages(self) -> Any:
        return transcript.messages_of(self._request.state)

    @cached_property
    def _caller(self) -> Any:
        return transcript.caller(self._messages, self._request.tool_call)

    @cached_property
    def _tools(self) -> Mapping[str, BaseTool]:
        return {tool.name: tool for tool in self._runtime.tools}

    @property
    def _saver(self) -> checkpoints.Saver | None:
        saver = self._configurable.get(CONFIG_KEY_CHECKPOINTER)
        return saver if isinstance(saver, BaseCheckpointSaver) else None

    @property
    def run_key(self) -> str:
        runtime = self._runtime
        # Without a checkpointer nothing is resumed, so another invocation is another call.
        origin = self.thread.scope if self._saver else threads.run_of(runtime, self._config).token
        task = runtime.execution_info.task_id if runtime.execution_info else ""
        return transcript.run_key(origin, self._caller, self._request.tool_call, task)

    @property
    def turn(self) -> str | None:
        return self._caller.id if self._caller else None

    @property
    def cannot_pause(self) -> str | None:
        if self._saver is None:
            return NO_CHECKPOINTER
        is_alone = self._caller is not None and len(self._caller.tool_calls) == 1
        return None if is_alone or internals.is_sent_alone(self._config) else _NOT_ALONE

    def parameters(self, tool: str) -> Parameters | None:
        found = self._tools.get(tool)
        return None if found is None else tools.parameters(found)

    def forward(self, admit: Admit, **changes: Any) -> Effect:
        """On through the inner middleware, to a gate in front of whatever tool it ends at."""
        send = partial(self._handler, GatedRequest(**vars(self._request) | changes, admit=admit))
        return Effect(send, send)

    def query(self, tool: str, args: dict[str, Any], call_id: str, watch: Watch) -> Steps[Any]:
        found = self._sources.get(tool)
        if found is None and tool in self.shared.sources:
            # A plain function finds the config here. Each query has a context of its own.
            var_child_runnable_config.set(quiet_config(self._config))
            with inside(tool):
                return (yield from watch(self.shared.sources[tool].invocation(args, call_id)))
        # Through the handler, so that the tool gets its runtime.
        return (
            yield self.forward(
                lambda *call: watch(ToolInvocation(*call)),
                tool=found or self._tools[tool],
                tool_call=ToolCall(name=tool, args=args, id=call_id, type="tool_call"),
                runtime=replace(self._runtime, tool_call_id=call_id),
            )
        )

    def is_latest(self, message_id: str | None, text: Any) -> bool:
        return not threads.is_top_level(self._runtime) or transcript.is_latest(
            self._messages, message_id, text
        )

    def is_first(self, kept: Reply) -> bool:
        if kept not in self._is_first:
            kept_tools = self.shared.rulebook.kept_tools
            self._is_first[kept] = transcript.is_first(self._messages, kept_tools, kept)
        return self._is_first[kept]

    def shown_commits(self) -> dict[str, Counter[str | None]]:
        commits, context = self.shared.rulebook.commits, self.thread.context.data

        def is_commit(tool: str, args: dict[str, Any]) -> bool:
            if tool not in commits or commits[tool].read_when is None:
                return tool in commits
            defaults = parameters.defaults if (parameters := self.parameters(tool)) else {}
            return not commits[tool].is_read({**defaults, **args}, context, datetime.now(UTC))

        return transcript.successful_calls(self._messages, is_commit)

    def make_resumable(self) -> Steps[None]:
        info = self._runtime.execution_info
        if self._saver and info and internals.saves_in_background(self._configurable):
            namespaces = {v: k for k, v in internals.checkpoints(self._configurable).items()}
            at = self._at(namespaces[info.checkpoint_id], info.checkpoint_id)
            yield from checkpoints.await_checkpoint(
                self._saver, at, self.shared.options.lock_timeout
            )

    def questions(self) -> Steps[list[Question]]:
        """A journal in memory would not last as long as the thread, so then they stay with it.

        Release 0.1 kept them there whatever the journal.
        """
        assert self._saver is not None
        found = (yield from super().questions()) if self.shared.journal.is_durable else []
        return found or (yield from checkpoints.load_questions(self._saver, self._beside_thread))

    def keep_questions(self, questions: list[Question]) -> Steps[None]:
        saver, self._asked = self._saver, questions
        assert saver is not None
        root = self._at("", internals.checkpoints(self._configurable)[""])
        yield internals.forget_last_answer(saver, root)
        if self.shared.journal.is_durable:
            yield from super().keep_questions(questions)
        else:
            yield from checkpoints.save_questions(saver, self._beside_thread, questions)

    def answers(self, questions: list[Question]) -> list[tuple[Question, Any]]:
        """LangGraph matches answers by position. This pauses again at one that is still open."""
        answers = [(question, self._interrupt(question)) for question in questions]
        return [(question, answer) for question, answer in answers if question.was_shown]

    def pause(self) -> Steps[None]:
        """At the question that was just kept. This never returns."""
        while True:
            *earlier, question = self._asked
            self._interrupt(question)
            # An answer was already waiting, so it was not given to this question.
            unseen = question.model_copy(update={"was_shown": False})
            yield from self.keep_questions([*earlier, unseen, question])

    def _interrupt(self, question: Question) -> Any:
        """In the format of LangChain's own approval middleware."""
        args = for_display(question.args)
        action = {"name": self._tool, "args": args, "description": question.description}
        review = {"action_name": self._tool, "allowed_decisions": ["approve", "edit", "reject"]}
        return interrupt({"action_requests": [action], "review_configs": [review]})

    @property
    def question_key(self) -> str:
        return f"{self.run_key}:{self._tool}"

    @property
    def _beside_thread(self) -> RunnableConfig:
        return self._at(f"episem_approval:{self.question_key}")

    def _at(self, namespace: str, checkpoint: str | None = None) -> RunnableConfig:
        return checkpoints.address(self.thread.id, namespace, checkpoint)
