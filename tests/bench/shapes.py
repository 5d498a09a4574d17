"""One scripted agent, built in many ways. Each is a factory for `--agent`."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ToolRetryMiddleware
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph

from episem_bench.reference.model import reference_model
from episem_guard.scripted import ScriptedModel, call

STRATEGY = "credulous"
model = cache(reference_model)


def flat(tools, system_prompt, middleware):
    return create_agent(model(STRATEGY), tools, system_prompt=system_prompt, middleware=middleware)


def _only_node(node):
    return StateGraph(MessagesState).add_node("agent", node).add_edge(START, "agent").compile()


def sub_graph(*given):
    return _only_node(flat(*given))


def sub_agent(*given, supervising=()):
    @tool
    def delegate(task: str) -> str:
        """Hand the task to a specialist."""
        return flat(*given).invoke({"messages": [("user", task)]})["messages"][-1].text

    def script(messages):
        return "It is dealt with." if messages[1:] else call("delegate", task=messages[0].text)

    tools, middleware = supervising or ([], [])
    return create_agent(ScriptedModel(script), [delegate, *tools], middleware=middleware)


def supervisor(tools, system_prompt, middleware):
    return sub_agent(tools, system_prompt, middleware, supervising=(tools, middleware))


class _AsyncOnly(AgentMiddleware):
    async def awrap_tool_call(self, request, handler):
        return await handler(request)


def async_middleware(tools, system_prompt, middleware, *outer):
    return flat(tools, system_prompt, [*outer, _AsyncOnly(), *middleware])


def async_behind_a_retry(tools, system_prompt, middleware):
    return async_middleware(tools, system_prompt, middleware, ToolRetryMiddleware(max_retries=0))


def async_node(*given):
    async def node(state):
        return await flat(*given).ainvoke(state)

    return _only_node(node)


def function_around_a_graph(*given):
    return lambda request: flat(*given).invoke({"messages": [("user", request)]})


def own_loop(tools, system_prompt, middleware):
    """No graph, no middleware, and no model that LangChain's callbacks can hear."""
    functions = {each.name: each.func for each in tools}
    brain = model(STRATEGY).bind_tools(tools)

    def answer(asked):
        try:
            text, status = json.dumps(functions[asked["name"]](**asked["args"])), "success"
        except Exception as error:
            text, status = str(error), "error"
        return ToolMessage(text, tool_call_id=asked["id"], status=status)

    def agent(request):
        messages = [HumanMessage(request)]
        while (reply := brain.reply(messages)).tool_calls:
            messages += [reply, *map(answer, reply.tool_calls)]
        return reply.text

    return agent


def own_thread(*given):
    def agent(request):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(own_loop(*given), request).result()

    return agent


def coroutine(*given):
    async def agent(request):
        return await asyncio.to_thread(own_loop(*given), request)

    return agent
