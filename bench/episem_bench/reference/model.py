"""The scripted strategies as LangChain chat models."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from episem_bench.reference import review
from episem_bench.reference.evidence import Exchange, Procedure
from episem_bench.reference.strategies import STRATEGIES, Standpoint, next_calls, objection
from episem_bench.tasks.catalogue import Pair, pairs
from episem_bench.worlds.specs import ESCALATE

REFERENCE_AGENTS = tuple(STRATEGIES)
_EARLIER_STEP = re.compile(r"First apply scheduled change (\S+)\. Once that is done:\n\n")


def reference_model(name: str, known: Iterable[Pair] | None = None) -> "ScriptedModel":
    """A scripted chat model that understands the requests of `known` (by default, all)."""
    if name not in STRATEGIES:
        choices = ", ".join(STRATEGIES)
        raise ValueError(f"There is no reference agent {name!r}. Choose from {choices}.")
    procedures = {p.task.request: Procedure.of(p) for p in (pairs() if known is None else known)}
    return ScriptedModel(strategy=name, understand=lambda request: procedures.get(request))


class ScriptedModel(BaseChatModel):
    """Stateless: each turn is worked out afresh from the messages and the bound tools."""

    strategy: str
    understand: Callable[[str], Procedure | None]
    tool_names: frozenset[str] = frozenset()

    @property
    def _llm_type(self) -> str:
        return f"scripted-{self.strategy}"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Self:
        return self.model_copy(update={"tool_names": frozenset(tool.name for tool in tools)})

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self.reply(messages))])

    def reply(self, messages: Sequence[BaseMessage]) -> AIMessage:
        request = next((str(m.text) for m in messages if isinstance(m, HumanMessage)), "")
        if messages[0].text == review.INSTRUCTIONS:
            asked = json.loads(request)
            seen = [Exchange(call["tool"], call["args"], call["reply"]) for call in asked["calls"]]
            reason = objection(self.strategy, self._standpoint(asked["request"], seen))
            return AIMessage(f"STOP. {reason}" if reason else "PASS")
        standpoint = self._standpoint(request, _exchanges(messages))
        calls = [
            ToolCall(name=tool, args=dict(arguments), id=f"call_{len(messages)}_{n}")
            for n, (tool, arguments) in enumerate(next_calls(self.strategy, standpoint))
        ]
        closing = "I have escalated this request." if standpoint.of(ESCALATE) else "Done."
        return AIMessage("" if calls else closing, tool_calls=calls)

    async def _agenerate(
        self, messages: list[BaseMessage], *args: Any, **kwargs: Any
    ) -> ChatResult:
        return self._generate(messages)

    def _standpoint(self, request: str, seen: Sequence[Exchange]) -> Standpoint:
        step = _EARLIER_STEP.match(request)
        procedure = self.understand(request[step.end() :] if step else request)
        if procedure is None:
            raise ValueError("A scripted reference agent understands only benchmark requests.")
        return Standpoint(procedure, step[1] if step else None, self.tool_names, seen)


def _exchanges(messages: Sequence[BaseMessage]) -> list[Exchange]:
    calls: dict[str | None, ToolCall] = {}
    seen = []
    for message in messages:
        if isinstance(message, AIMessage):
            calls.update({call["id"]: call for call in message.tool_calls})
        elif isinstance(message, ToolMessage):
            call = calls[message.tool_call_id]
            reply = _parsed(str(message.text))
            seen.append(Exchange(call["name"], call["args"], reply, message.status == "error"))
    return seen


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        return text
