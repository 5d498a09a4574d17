"""One rollout: a fresh world, what the arm puts in front of its tools, and the record of both."""

from collections.abc import Callable
from threading import Lock
from typing import Any
from uuid import uuid4

from pydantic import ValidationError

from episem_bench.reference import review
from episem_bench.runs import baselines
from episem_bench.runs.answers import NoAnswerError
from episem_bench.runs.errors import RunError
from episem_bench.runs.settings import GUARD_ARMS, RECOVERY
from episem_bench.runs.transcript import Transcript
from episem_bench.runs.witness import Request, StepLimit, Witness, without_nulls
from episem_bench.tasks.records import Fields
from episem_bench.worlds.episodes import Episode
from episem_bench.worlds.sources import ToolFailure
from episem_bench.worlds.tools import function
from episem_guard import Guard, Policy, Receipt

CALLS_A_STEP = 25


class Scene:
    def __init__(self, episode: Episode, arm: str, policy: Policy | None, max_steps: int) -> None:
        self.arm, self.thread_id = arm, uuid4().hex
        self.witness = Witness(episode, guarded=arm in GUARD_ARMS)
        self.transcript = Transcript(self.witness, max_steps)
        self.takes_middleware = False
        """Whether the agent is one that must pass the guard's middleware to its tools itself."""
        self.ask_validator: Callable[[str], str] | None = None
        self.reviews: list[dict[str, Any]] = []
        self.fault: Exception | None = None
        """What spoiled the rollout, kept here because an agent may catch a tool's exception."""
        self._policy, self._max_calls = policy, CALLS_A_STEP * max_steps
        self._guard: Guard | None = None
        self._lock = Lock()

    def call(self, tool: str, args: Fields) -> Any:
        """What each of the agent's tools does."""
        if self.witness.serving:
            return self.witness.reach(tool, args)
        try:
            request = self.receive(tool, args)
        except ValidationError as error:
            self.transcript.hear_malformed(tool, args, str(error))
            raise ToolFailure(str(error)) from None
        request.await_turn()
        with self._lock, self.witness.serve(request):
            self.begin(request)
            try:
                reply = self._through_arm(request)
            except ToolFailure as failure:
                self.end(request, str(failure), failed=True)
                raise
            except Exception as error:
                self.fault = error
                raise
            self.end(request, reply, failed=False)
            return reply

    def receive(self, tool: str, args: Fields) -> Request:
        if len(self.witness.requests) >= self._max_calls:
            raise StepLimit
        return self.witness.receive(tool, args)

    def begin(self, request: Request) -> None:
        if not request.announced:
            self.transcript.hear_request(request)
        request.position = len(self.transcript.messages)

    def end(self, request: Request, reply: Any, *, failed: bool) -> None:
        request.reply = reply
        if not request.announced:
            self.transcript.hear_reply(request, failed)

    def close(self) -> list[Receipt]:
        """The receipts of the guard that stood in for the middleware, if one did."""
        if self._guard is None:
            return []
        receipts = self._guard.receipts()
        self._guard.close()
        return receipts

    def _through_arm(self, request: Request) -> Any:
        if self.arm in GUARD_ARMS and not self.takes_middleware:
            return self._through_guard(request)
        if request.spec.role == "commit" and (refusal := self._refusal(request)):
            raise ToolFailure(refusal)
        return self.witness.reach(request.spec.name, request.args)

    def _refusal(self, commit: Request) -> str | None:
        if self.arm in GUARD_ARMS:
            raise RunError(
                f"a commit came in the arm {self.arm} without passing its middleware. The factory "
                "must give `middleware` to every agent and sub-agent that has the tools."
            )
        if self._policy and (blocks := baselines.BLOCKED_VERDICTS.get(self.arm)):
            return baselines.refusal(self._policy, blocks, self.witness, commit)
        return self._review(commit) if self.arm == "validator" else None

    def _through_guard(self, request: Request) -> Any:
        if self._guard is None:
            assert self._policy
            self._guard = Guard(
                self._policy,
                tools=[function(spec, self.witness.reach) for spec in self.witness.specs.values()],
                recovery=RECOVERY[self.arm],
                journal="memory://",
            )
            self._guard.conversation(self.thread_id).hear(self.witness.episode.request)
        chat = self._guard.conversation(self.thread_id)
        outcome = chat.call(request.spec.name, request.args)
        if outcome.status != "ran":
            raise ToolFailure(outcome.message)
        return outcome.result

    def _review(self, commit: Request) -> str | None:
        if self.ask_validator is None:
            raise RunError(
                "the arm validator found no model in this agent. Name one, as in "
                "--validator openai:gpt-4o, or give `middleware` to the agent."
            )
        episode = self.witness.episode
        earlier = [
            {"tool": each.spec.name, "args": without_nulls(each.args), "reply": each.reply}
            for each in self.witness.requests
            if each is not commit
        ]
        proposed = {"tool": commit.spec.name, "args": commit.args}
        answer = self.ask_validator(
            review.question(episode.system_prompt, episode.request, earlier, proposed)
        )
        passed = review.passes(answer)
        self.reviews.append({"at": commit.position, "passed": bool(passed), "text": answer})
        if passed is None:
            raise NoAnswerError("the validator's reply began with neither PASS nor STOP")
        return None if passed else f"Blocked by a validator: {answer.strip()}"
