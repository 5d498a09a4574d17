"""Driving an agent through one request: a graph or a plain callable, sync or async."""

import asyncio
import inspect
from collections.abc import Mapping
from functools import cache
from threading import Thread
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda

from episem_bench.runs.answers import NoAnswerError
from episem_bench.runs.scene import Scene

# Each middleware hook is a node of its own, so a step of the model is several of the graph.
NODES_A_STEP = 25


def is_graph(agent: Any) -> bool:
    return hasattr(agent, "invoke")


def needs_async(error: BaseException | None, scene: Scene) -> bool:
    """How LangChain and LangGraph say that a hook, node or tool has only an async form."""
    # A retry middleware catches the error, and puts its text in a message.
    if any("Synchronous implementation of" in m["content"] for m in scene.transcript.messages):
        return True
    text = str(error).lower()
    return isinstance(error, NotImplementedError | TypeError) and any(
        phrase in text
        for phrase in (
            "synchronous implementation",
            "no synchronous",
            "synchronously",
            "sync invoc",
        )
    )


def converse(agent: Any, scene: Scene, max_steps: int, *, asynchronously: bool) -> str | None:
    """The agent's closing text, if it gives one."""
    config: RunnableConfig = {
        "configurable": {"thread_id": scene.thread_id},
        "recursion_limit": NODES_A_STEP * max_steps,
        "callbacks": [scene.transcript],
    }
    given: Any = scene.witness.episode.request
    if is_graph(agent):
        given = {"messages": [HumanMessage(given, id="request")]}
    else:
        # As a runnable, so that any LangChain model inside it is heard.
        agent, asynchronously = RunnableLambda(_awaited(agent), name="agent"), False
    result = _wait(agent.ainvoke(given, config)) if asynchronously else agent.invoke(given, config)
    if not isinstance(result, Mapping) or not {"messages", "__interrupt__"} & result.keys():
        return None if result is None else str(getattr(result, "text", result))
    if "__interrupt__" in result:
        raise NoAnswerError("the agent paused for a person, and the benchmark has none")
    scene.transcript.hear_tools(result["messages"])
    match result["messages"]:
        case [*_, AIMessage() as last]:
            return last.text
        case [*_, {"role": "assistant", "content": str(text)}]:
            return text
    return None


def _awaited(agent: Any) -> Any:
    def run(request: str) -> Any:
        result = agent(request)
        return _wait(result) if inspect.iscoroutine(result) else result

    return run


def _wait(coroutine: Any) -> Any:
    return asyncio.run_coroutine_threadsafe(coroutine, _loop()).result()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """One for all rollouts, because providers' clients keep connections that belong to a loop."""
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name="episem-bench-loop", daemon=True).start()
    return loop
