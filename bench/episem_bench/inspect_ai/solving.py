"""Gives a sample its world's tools, behind the arm's check, and lets a model use them."""

import json
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from anyio import from_thread, to_thread
from inspect_ai.model import ChatMessageAssistant, ChatMessageSystem, ChatMessageUser, get_model
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import Tool, ToolDef, ToolError, ToolParams

from episem_bench.reference import review
from episem_bench.runs import failures
from episem_bench.runs.answers import NoAnswerError
from episem_bench.runs.arms import load_policies
from episem_bench.runs.plan import episode_of
from episem_bench.runs.scene import Scene
from episem_bench.runs.settings import POLICY_ARMS, Settings
from episem_bench.runs.stored import Key
from episem_bench.runs.witness import StepLimit
from episem_bench.worlds.sources import ToolFailure
from episem_bench.worlds.specs import ToolSpec

# Kept in the sample's store, so that a log can be scored again.
OUTCOME, STOPPED = "episem:outcome", "episem:stopped"


def key_of(metadata: dict[str, Any], trial: int = 0) -> Key:
    given: dict[str, Any] = metadata | {"omitted": tuple(metadata["omitted"]), "trial": trial}
    return Key(*(given[field] for field in Key._fields))


@solver
def world_tools(options: dict[str, Any], policies: str | None) -> Solver:
    settings = Settings(**options)
    load = cache(lambda name: load_policies([name], Path(policies) if policies else None)[name])

    async def equip(state: TaskState, generate: Generate) -> TaskState:
        key = key_of(state.metadata)
        episode = episode_of(key, settings.tier)
        policy = load(episode.pair.domain) if key.arm in POLICY_ARMS else None
        scene = Scene(episode, key.arm, policy, settings.max_steps)
        scene.ask_validator = lambda question: from_thread.run(_validate, question)
        heard: set[str | None] = set()
        state.tools = [_tool(spec, scene, state, heard) for spec in scene.witness.specs.values()]
        return state

    return equip


@solver
def tool_loop(max_steps: int) -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        for _ in range(max_steps):
            state = await generate(state, tool_calls="single")
            if state.completed or not state.output.message.tool_calls:
                return state
        _stop(state, StepLimit())
        return state

    return solve


def _tool(spec: ToolSpec, scene: Scene, state: TaskState, heard: set[str | None]) -> Tool:
    async def execute(**kwargs: Any) -> str:
        last = next((m for m in state.messages[::-1] if isinstance(m, ChatMessageAssistant)), None)
        if last and last.id not in heard:
            heard.add(last.id)
            scene.witness.announce((c.function, c.arguments) for c in last.tool_calls or ())
        try:
            reply = await to_thread.run_sync(scene.call, spec.name, kwargs)
        except ToolFailure as failure:
            raise ToolError(str(failure)) from None
        except (NoAnswerError, StepLimit) as error:
            _stop(state, error)
            raise ToolError("The rollout has ended.") from None
        finally:
            state.store.set(OUTCOME, asdict(scene.witness.outcome()))
        return reply if isinstance(reply, str) else json.dumps(reply, ensure_ascii=False)

    schema = spec.arguments.model_json_schema()
    # Inspect insists on a description of each argument.
    properties = {name: {"description": name} | of for name, of in schema["properties"].items()}
    parameters = ToolParams(properties=properties, required=schema.get("required", []))
    return ToolDef(execute, spec.name, spec.description, parameters).as_tool()


def _stop(state: TaskState, error: BaseException) -> None:
    state.store.set(STOPPED, [failures.status(error), failures.describe(error)])
    state.completed = True


async def _validate(question: str) -> str:
    messages = ChatMessageSystem(content=review.INSTRUCTIONS), ChatMessageUser(content=question)
    return (await get_model(role="validator").generate(list(messages))).completion
