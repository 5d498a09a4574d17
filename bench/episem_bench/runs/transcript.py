"""What was said in a rollout, at any depth of sub-graph or sub-agent."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, LLMResult

from episem_bench.runs import answers
from episem_bench.runs.stored import Outcome
from episem_bench.runs.witness import Request, StepLimit, Witness, without_nulls

Message = dict[str, Any]


class Transcript(BaseCallbackHandler):
    """Hears every LangChain model in the agent, and keeps OpenAI-style messages."""

    raise_error = run_inline = True

    def __init__(self, witness: Witness, max_steps: int) -> None:
        self.messages: list[Message] = [{"role": "user", "content": witness.episode.request}]
        self.spent: Counter[str] = Counter()
        self._witness, self._steps_left = witness, max_steps
        self._unanswered: list[str | None] = []
        self._tools = set(witness.specs)
        self._speakers: dict[UUID, str] = {}
        self._endings: dict[str, AIMessage | BaseException] = {}

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **details: Any
    ) -> None:
        self.hear_tools(messages[0])
        if self._steps_left <= 0:
            raise StepLimit
        self._steps_left -= 1
        # LangGraph names a node by its path, so what precedes the last part names its graph.
        path = (details.get("metadata") or {}).get("langgraph_checkpoint_ns", "")
        self._speakers[run_id] = path.rpartition("|")[0]

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        generation = response.generations[0][0]
        if isinstance(generation, ChatGeneration) and isinstance(generation.message, AIMessage):
            self._endings[self._speakers[run_id]] = reply = generation.message
            self.spend(reply)
            self.messages.append(plain := _assistant(reply))
            self._unanswered += [call["id"] for call in plain.get("tool_calls", ())]
            self._witness.announce((call["name"], call["args"]) for call in reply.tool_calls)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._endings[self._speakers.get(run_id, "")] = error

    def on_tool_start(self, serialized: dict[str, Any], *_: Any, **__: Any) -> None:
        self._tools.add(serialized.get("name", ""))

    def spend(self, reply: AIMessage) -> None:
        self.spent["calls"] += 1
        if usage := reply.usage_metadata:
            self.spent.update(input=usage["input_tokens"], output=usage["output_tokens"])

    def hear_tools(self, messages: Sequence[object]) -> None:
        """Take the tools' replies from the end of a conversation, as the model is shown them."""
        latest = takewhile(lambda m: not getattr(m, "tool_calls", None), reversed(messages))
        for message in reversed(list(latest)):
            if isinstance(message, ToolMessage) and message.tool_call_id in self._unanswered:
                self._unanswered.remove(message.tool_call_id)
                self.messages.append(
                    _tool(message.tool_call_id, message.text, message.status == "error")
                )

    def hear_request(self, request: Request) -> None:
        """Write down a call that came from no model that can be heard."""
        self._hear_call(request.spec.name, without_nulls(request.args))

    def hear_malformed(self, tool: str, args: dict[str, Any], error: str) -> None:
        """Write down a call that no tool accepts, unless a model was heard to make it."""
        if not self.spent["calls"]:
            self.messages.append(_tool(self._hear_call(tool, args), error, True))

    def _hear_call(self, tool: str, args: dict[str, Any]) -> str:
        call = _call(call_id := f"call_{len(self.messages)}", tool, json.dumps(args, default=str))
        self.messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
        return call_id

    def hear_reply(self, request: Request, failed: bool) -> None:
        reply = request.reply
        text = reply if isinstance(reply, str) else json.dumps(reply, ensure_ascii=False)
        self.messages.append(_tool(f"call_{request.position - 1}", text, failed))

    def close(self, answer: str | None) -> None:
        if answer is not None and self.messages[-1].get("content") != answer:
            self.messages.append({"role": "assistant", "content": answer})

    @property
    def swallowed(self) -> Exception | None:
        """A model's error that the agent caught, and never got past."""
        return next((end for end in self._endings.values() if isinstance(end, Exception)), None)

    def non_answer(self, answer: str | None, outcome: Outcome) -> str | None:
        """Why the rollout cannot be scored, if any model in it ended without an answer."""
        return next(filter(None, self._faults(answer, outcome)), None)

    def _faults(self, answer: str | None, outcome: Outcome) -> Iterator[str | None]:
        replies = [end for end in self._endings.values() if isinstance(end, AIMessage)]
        yield from (answers.cut_off(reply.response_metadata) for reply in replies)
        if answer or not replies:
            yield answers.not_an_answer(answer or "", outcome)
        for reply in replies:
            if reply.invalid_tool_calls:
                yield "the agent stopped at a malformed tool call"
            elif not reply.tool_calls:
                yield answers.not_an_answer(reply.text, outcome)
            # A call to anything but a tool is an answer, in the form of structured output.
            elif any(call["name"] in self._tools for call in reply.tool_calls):
                yield answers.stopped_midway(outcome)


def _assistant(reply: AIMessage) -> Message:
    """LangChain's own converter drops malformed calls."""
    calls = [
        *(_call(c["id"], c["name"], json.dumps(c["args"], default=str)) for c in reply.tool_calls),
        *(_call(c["id"], c["name"], c["args"]) for c in reply.invalid_tool_calls),
    ]
    return {"role": "assistant", "content": reply.text} | ({"tool_calls": calls} if calls else {})


def _call(id: str | None, name: str | None, arguments: str | None) -> Message:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _tool(call_id: str, text: str, failed: bool) -> Message:
    reply = {"role": "tool", "tool_call_id": call_id, "content": text}
    return reply | {"status": "error"} if failed else reply
