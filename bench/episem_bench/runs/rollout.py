"""One attempt at one rollout, from a fresh world to a line of the log."""

import time
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple
from uuid import uuid4

from langchain_core.exceptions import (
    ModelAuthenticationError,
    ModelError,
    ModelNotFoundError,
    ModelPermissionDeniedError,
)

from episem_bench.runs.agents import agent_factory
from episem_bench.runs.arms import Equipment, equip
from episem_bench.runs.conversation import NoAnswerError, converse
from episem_bench.runs.errors import RunError
from episem_bench.runs.plan import episode_of
from episem_bench.runs.records import Key, Rollout
from episem_bench.runs.settings import Pace, Settings
from episem_bench.runs.witness import Witness
from episem_bench.tasks.catalogue import find_pair
from episem_bench.worlds.episodes import Episode
from episem_bench.worlds.tools import episode_tools, fresh_world
from episem_guard import Policy, PolicyError

MAX_ERROR_CHARACTERS = 2000
FIXES: dict[type[Exception], str] = {
    ModelAuthenticationError: "Put a valid key for the provider in the environment.",
    ModelPermissionDeniedError: "Use a key that may call this model.",
    ModelNotFoundError: "Check the model's name and --base-url.",
    PolicyError: "Mend the policy.",
}


class Done(NamedTuple):
    """An attempt that has ended, with what the runner needs to know of it."""

    line: bytes
    settled: bool
    retry: bool
    error: str | None
    fatal: str | None


class Roller:
    """Runs rollouts. It is safe to share between threads."""

    def __init__(self, settings: Settings, pace: Pace, policies: Mapping[str, Policy]) -> None:
        self._settings, self._policies = settings, policies
        self._factory = agent_factory(settings, pace)
        # Other agents may keep state, so each rollout gets a new one. A scripted agent is kept
        # for one task alone, because its guard holds every receipt for as long as it lives.
        self._agent: Callable[[str, str, bool], tuple[Any, Equipment]] = lru_cache(
            maxsize=2 if settings.scripted else 0
        )(self._build)

    def attempt(self, key: Key) -> Done:
        began = time.monotonic()
        episode = episode_of(key, self._settings.tier)
        thread_id = uuid4().hex
        with fresh_world(episode) as world:
            agent, equipment = self._agent(key.task, key.arm, key.audit)
            witness = Witness(world, guarded=equipment.guard is not None)
            talk = converse(
                agent, episode.request, thread_id, self._settings.max_steps, witness.on_step
            )
        outcome = witness.outcome()
        if outcome.commits and not equipment.saw_commit(thread_id):
            raise RunError(
                f"a commit ran in the arm {key.arm} without passing its middleware. The factory "
                "must give `middleware` to every agent and sub-agent that has the tools."
            )
        error = _describe(talk.error) if talk.error else None
        rollout = Rollout(
            **key._asdict(),
            status=talk.status,
            error=error,
            outcome=outcome,
            input_tokens=talk.tokens("input_tokens"),
            output_tokens=talk.tokens("output_tokens"),
            seconds=round(time.monotonic() - began, 3),
            messages=talk.transcript(),
            guard_calls=[{"tool": call.tool, "args": call.args} for call in witness.guard_calls()],
            receipts=equipment.receipts(thread_id),
        )
        fix = next((fix for kind, fix in FIXES.items() if isinstance(talk.error, kind)), None)
        retry = not rollout.settled and _may_pass(talk.error)
        return Done(rollout.line(), rollout.settled, retry, error, fix and f"{error}\n{fix}")

    def _build(self, task: str, arm: str, audit: bool) -> tuple[Any, Equipment]:
        episode = Episode(find_pair(task), False, audit=audit, tier=self._settings.tier)
        equipment = equip(arm, episode, self._policies)
        tools = episode_tools(episode)
        try:
            agent = self._factory(tools, equipment.system_prompt, equipment.middleware)
        except Exception as error:
            raise RunError(
                f"{self._settings.subject} could not build an agent from (tools, system_prompt, "
                f"middleware): {type(error).__name__}: {error}"
            ) from error
        if not hasattr(agent, "stream"):
            raise RunError(
                f"{self._settings.subject} returned {type(agent).__name__}. It must return a "
                "compiled LangGraph agent, such as that of create_agent."
            )
        return agent, equipment


def _describe(error: Exception) -> str:
    """A service's error text goes on to the terminal, so it keeps no control characters."""
    text = f"{type(error).__name__}: {error}"[:MAX_ERROR_CHARACTERS]
    return "".join(character if character.isprintable() else " " for character in text)


def _may_pass(error: Exception | None) -> bool:
    """Whether the fault lies with the service, so that waiting may help."""
    if isinstance(error, ModelError):
        return error.is_retryable
    return not isinstance(error, NoAnswerError)
