"""JSON tool mode in which each tool can be called once, for a model that otherwise loops."""

import json
from collections.abc import Sequence
from typing import Any

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI

from episem_bench.runs.json_tools import JsonToolModel


class OnceEach(ChatOpenAI):
    """Narrows the schema and not the prompt, so the server can reuse what it has read."""

    def invoke(self, input: Any, config: Any = None, **options: Any) -> AIMessage:
        used = {json.loads(step.text)["tool"] for step in input if isinstance(step, AIMessage)}
        schema = options["extra_body"]["response_format"]["json_schema"]["schema"]
        schema["anyOf"] = [
            call for call in schema["anyOf"] if call["properties"]["tool"]["const"] not in used
        ]
        return super().invoke(input, config, **options)


def build_agent(tools: Sequence[Any], system_prompt: str, middleware: Sequence[Any]) -> Any:
    model = JsonToolModel(model=OnceEach(model="smollm2", temperature=0, timeout=600))
    return create_agent(model, tools, system_prompt=system_prompt, middleware=middleware)
