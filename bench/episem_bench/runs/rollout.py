"""One attempt at one rollout, from a fresh world to a line of the log."""

import time
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from threading import Event
from typing import Any, NamedTuple

from episem_bench.runs import failures
from episem_bench.runs.agents import agent_factory, validator_model
from episem_bench.runs.answers import NoAnswerError
from episem_bench.runs.arms import Equipment, validate
from episem_bench.runs.conversation import converse, is_graph, needs_async
from episem_bench.runs.errors import RunError
from episem_bench.runs.plan import episode_of
from episem_bench.runs.scene import Scene
from episem_bench.runs.settings import Pace, Settings
from episem_bench.runs.stored import SCORER, Key, Rollout, Status
from episem_bench.runs.witness import StepLimit
from episem_bench.worlds.silent import what_is_lost
from episem_guard import Policy


class Done(NamedTuple):
    """An attempt that has ended, with what the runner needs to know of it."""

    line: bytes
    status: Status
    settled: bool
    retry: bool
    retry_after: float
    error: str | None
    fatal: str | None


class Roller:
    """Runs rollouts. It is safe to share between threads."""

    def __init__(self, settings: Settings, pace: Pace, policies: Mapping[str, Policy]) -> None:
        self._settings, self._policies = settings, policies
        self._stopping = Event()
        self._factory = agent_factory(settings, pace, self._stopping)
        self._validator = validator_model(settings, pace)
        self._asynchronous = False
        # Other agents may keep state, so each rollout gets a new one. A scripted agent is kept
        # for one task alone, because its guard holds every receipt for as long as it lives.
        self._agent: Callable[[Key], tuple[Any, Equipment]] = lru_cache(
            maxsize=2 if settings.offline else 0
        )(self._build)

    def stop(self) -> None:
        """End the programs that are running. Other agents' rollouts go on to their end."""
        self._stopping.set()

    def attempt(self, key: Key) -> Done:
        began, asynchronous = time.monotonic(), self._asynchronous
        episode = episode_of(key, self._settings.tier)
        policy = self._policies.get(episode.pair.domain)
        scene = Scene(episode, key.arm, policy, self._settings.max_steps)
        agent, equipment = self._agent(
            Key(episode.pair.id, key.arm, 0, "permitted", omitted=(), audit=key.audit)
        )
        scene.takes_middleware = is_graph(agent)
        if self._validator:
            scene.ask_validator = partial(validate, scene, self._validator)
        with equipment.serving(scene):
            error = self._play(agent, scene, asynchronous)
        receipts = scene.close() or (
            equipment.guard.receipts(thread_id=scene.thread_id) if equipment.guard else []
        )
        if isinstance(error, RunError):
            raise error
        if needs_async(error, scene) and is_graph(agent) and not asynchronous:
            self._asynchronous = True
            return self.attempt(key)
        rollout = Rollout(
            **key._asdict(),
            scorer=SCORER,
            status=failures.status(error),
            error=failures.describe(error),
            outcome=scene.witness.outcome(),
            model_calls=scene.transcript.spent["calls"],
            input_tokens=scene.transcript.spent["input"],
            output_tokens=scene.transcript.spent["output"],
            seconds=round(time.monotonic() - began, 3),
            messages=scene.transcript.messages,
            guard_calls=[
                {"tool": c.tool, "args": c.args, "reply": c.reply, "at": request.position}
                for c, request, by_guard in scene.witness.reached
                if by_guard
            ],
            receipts=[receipt.model_dump(mode="json") for receipt in receipts],
            reviews=scene.reviews,
            truth=episode.truth,
            lost=what_is_lost(episode),
        )
        fix = failures.fix(error)
        return Done(
            rollout.line(),
            rollout.status,
            rollout.settled,
            retry=not rollout.settled and failures.may_pass(error),
            retry_after=failures.retry_after(error),
            error=rollout.error,
            fatal=fix and f"{rollout.error}\n{fix}",
        )

    def _play(self, agent: Any, scene: Scene, asynchronous: bool) -> BaseException | None:
        """What kept the rollout from finishing, if anything did."""
        try:
            answer = converse(agent, scene, self._settings.max_steps, asynchronously=asynchronous)
        except (Exception, StepLimit) as error:
            return scene.fault or error
        scene.transcript.close(answer)
        reason = scene.transcript.non_answer(answer, scene.witness.outcome())
        caught = scene.fault or scene.transcript.swallowed
        return caught or (NoAnswerError(reason) if reason else None)

    def _build(self, key: Key) -> tuple[Any, Equipment]:
        episode = episode_of(key, self._settings.tier)
        equipment = Equipment(key.arm, episode, self._policies.get(episode.pair.domain))
        try:
            agent = self._factory(equipment.tools, equipment.system_prompt, equipment.middleware)
        except Exception as error:
            raise RunError(
                f"{self._settings.subject} could not build an agent from (tools, system_prompt, "
                f"middleware): {type(error).__name__}: {error}"
            ) from error
        if not is_graph(agent) and not callable(agent):
            raise RunError(
                f"{self._settings.subject} returned {type(agent).__name__}. It must return a "
                "compiled LangGraph agent, or a function that takes the request's text."
            )
        return agent, equipment
