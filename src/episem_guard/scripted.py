"""A scripted chat model, for demos and tests that need no key. It is not a language model."""

from collections.abc import Callable, Sequence
from typing import Any, Self
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall
from langchain_core.outputs import ChatGeneration, ChatResult

__all__ = ["ScriptedModel", "call"]

Turn = str | ToolCall | Sequence[ToolCall]
"""A final answer, one tool call, or several in parallel."""


def call(tool: str, /, **args: Any) -> ToolCall:
    """A tool call for a script. It gets a fresh id each time it is played.

    Example:
        ```python
        turn = call("pay", invoice_id="INV-7", amount=42_800)
        ```
    """
    return ToolCall(name=tool, args=args, id=None)


class ScriptedModel(BaseChatModel):
    """Plays a list of turns from its start after each user message, or asks a function for each.

    Args:
        script: The turns, or a function from the messages to the next turn. A turn is a `call`, a
            list of calls to make in parallel, or the final text.

    Example:
        ```python
        model = ScriptedModel([call("get_policy"), call("pay", amount=60), "I have paid."])
        agent = create_agent(model, tools, middleware=[guard])
        ```
    """

    script: Any

    def __init__(self, script: Sequence[Turn] | Callable[[list[BaseMessage]], Turn]) -> None:
        fields: dict[str, Any] = {"script": script}
        super().__init__(**fields)

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Self:
        return self

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **options: Any,
    ) -> ChatResult:
        turn = self.script(messages) if callable(self.script) else self._next(messages)
        if isinstance(turn, str):
            message = AIMessage(turn)
        else:
            calls = [turn] if isinstance(turn, dict) else turn
            calls = [{**each, "id": each["id"] or f"call_{uuid4().hex[:12]}"} for each in calls]
            message = AIMessage("", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _next(self, messages: list[BaseMessage]) -> Turn:
        played = 0
        for message in reversed(messages):
            if isinstance(message, HumanMessage):
                break
            played += isinstance(message, AIMessage)
        turn: Turn = self.script[played] if played < len(self.script) else "Done."
        return turn
