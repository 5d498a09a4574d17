"""Two checks that teams write today, given the guard's own rules so that only the method differs.

Both judge a commit on the replies that the agent happened to fetch, and neither queries. They get
the policy's care over wrong subjects, old replies and history free, which flatters them.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from threading import Lock
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain.tools.tool_node import ToolCallRequest
from langchain_core.messages import ToolMessage
from langgraph.types import Command
from pydantic import ValidationError

from episem_bench.worlds.specs import ToolSpec
from episem_guard import Decision, Ledger, Policy

BLOCKED_VERDICTS = {"check-if-present": {"deny"}, "require-present": {"deny", "unknown"}}

Reply = ToolMessage | Command[Any]


@dataclass
class _Thread:
    ledger: Ledger = field(default_factory=Ledger)
    lock: Lock = field(default_factory=Lock)
    judged: bool = False


class Baseline(AgentMiddleware[Any, Any, Any]):
    def __init__(self, policy: Policy, blocks: Collection[str], specs: Mapping[str, ToolSpec]):
        self._policy, self._blocks, self._specs = policy, blocks, specs
        self._threads: dict[str, _Thread] = defaultdict(_Thread)

    def judged(self, thread_id: str) -> bool:
        return self._threads[thread_id].judged

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Reply]
    ) -> Reply:
        call = request.tool_call
        try:
            spec = self._specs[call["name"]]
            parsed = spec.arguments.model_validate(call["args"])
        except (KeyError, ValidationError):
            return handler(request)  # It cannot reach the world, and LangChain says why.
        args = parsed.model_dump(exclude_defaults=spec.role != "commit")
        thread = self._threads[request.runtime.config["configurable"]["thread_id"]]
        with thread.lock:
            if spec.role == "commit":
                thread.judged = True
                decision = self._policy.decide(spec.name, args, thread.ledger)
                if decision.verdict in self._blocks:
                    text = _refusal(decision)
                    return ToolMessage(
                        text, name=spec.name, tool_call_id=call["id"], status="error"
                    )
            reply = handler(request)
            if isinstance(reply, ToolMessage) and reply.status != "error":
                thread.ledger.record(spec.name, args, reply.text)
            return reply


def _refusal(decision: Decision) -> str:
    if decision.verdict == "deny":
        broken = [rule.name for rule in decision.rules if rule.verdict == "deny"]
        return f"Blocked. This call breaks: {', '.join(broken)}."
    missing = [
        " ".join([fact.name, *fact.fields, json.dumps(fact.subject)]) for fact in decision.missing
    ]
    return f"Blocked. Required information is missing: {', '.join(missing) or 'not known which'}."
