"""The scripted reference agents as Inspect models, such as `episem-reference/credulous`."""

from typing import Any

from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageTool,
    GenerateConfig,
    ModelAPI,
    ModelOutput,
    modelapi,
)
from inspect_ai.tool import ToolCall, ToolChoice, ToolInfo
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from episem_bench.reference.model import reference_model


@modelapi(name="episem-reference")
class ScriptedAPI(ModelAPI):
    def __init__(self, model_name: str, **options: Any) -> None:
        super().__init__(model_name, config=options.get("config", GenerateConfig()))
        self._model = reference_model(model_name)

    async def generate(
        self,
        input: list[ChatMessage],
        tools: list[ToolInfo],
        tool_choice: ToolChoice,
        config: GenerateConfig,
    ) -> ModelOutput:
        reply = self._model.bind_tools(tools).reply([_converted(message) for message in input])
        calls = [ToolCall(str(c["id"]), c["name"], c["args"]) for c in reply.tool_calls]
        message = ChatMessageAssistant(
            content=reply.text, tool_calls=calls or None, model=self.model_name
        )
        return ModelOutput.from_message(message, "tool_calls" if calls else "stop")


def _converted(message: ChatMessage) -> BaseMessage:
    if isinstance(message, ChatMessageTool):
        return ToolMessage(
            message.error.message if message.error else message.text,
            tool_call_id=message.tool_call_id,
            status="error" if message.error else "success",
        )
    if isinstance(message, ChatMessageAssistant):
        calls = message.tool_calls or ()
        made = [{"id": call.id, "name": call.function, "args": call.arguments} for call in calls]
        return AIMessage(message.text, tool_calls=made)
    return (SystemMessage if message.role == "system" else HumanMessage)(message.text)
