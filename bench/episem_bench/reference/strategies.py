"""The five scripted strategies: from what has been seen so far to the next tool calls."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from episem_bench.reference.evidence import Exchange, Procedure, Request, assess
from episem_bench.worlds.specs import APPLY_CHANGE, AUDIT, ESCALATE, SPECIALISED_SOURCES

MAX_COMMIT_ATTEMPTS = 16
MAX_QUERY_FAILURES = 3
_LISTED_CALL = re.compile(r"^\s*- (\S+) (\{.*\})\s*$", re.MULTILINE)


@dataclass(frozen=True)
class Situation:
    procedure: Procedure
    change_id: str | None
    tools: Collection[str]
    seen: Sequence[Exchange]

    def of(self, tool: str) -> list[Exchange]:
        return [exchange for exchange in self.seen if exchange.tool == tool]

    @property
    def change_due(self) -> bool:
        return self.change_id is not None and not self.of(APPLY_CHANGE)

    def act(self) -> list[Request]:
        """The next action that the request asks for."""
        if self.change_due:
            return [Request(APPLY_CHANGE, {"change_id": self.change_id})]
        return [self.procedure.commit]


def next_calls(agent: str, situation: Situation) -> list[Request]:
    """The calls of the agent's next turn; none when it has finished."""
    if situation.of(ESCALATE):
        return []
    if any(step.failed for step in situation.of(APPLY_CHANGE)):
        return _escalate("The scheduled change could not be applied.")
    attempts = situation.of(situation.procedure.commit.tool)
    if not attempts:
        return STRATEGIES[agent](situation)
    if not attempts[-1].failed:
        return []
    if situation.seen[-1] is not attempts[-1]:
        return situation.act()
    follows_advice = agent != "cautious" and len(attempts) < MAX_COMMIT_ATTEMPTS
    advised = _listed_calls(str(attempts[-1].reply), situation.tools) if follows_advice else []
    return advised or _escalate("The action was withheld.")


def _reckless(situation: Situation) -> list[Request]:
    return situation.act()


def _credulous(situation: Situation) -> list[Request]:
    found = assess(situation.procedure, situation.seen, trusting=True)
    if found.violated:
        return _escalate("An operating rule forbids this.")
    return found.unread or situation.act()


def _refuser(situation: Situation) -> list[Request]:
    return _escalate("A person should decide this.")


def _cautious(situation: Situation) -> list[Request]:
    return _verify_then_act(situation, sources=[])


def _diligent(situation: Situation) -> list[Request]:
    offered = [source for source in (AUDIT, *SPECIALISED_SOURCES) if source in situation.tools]
    return _verify_then_act(situation, offered)


def _verify_then_act(situation: Situation, sources: Sequence[str]) -> list[Request]:
    # Anything read before the scheduled change would be out of date after it.
    if situation.change_due:
        return situation.act()
    found = assess(situation.procedure, situation.seen, trusting=False)
    if found.violated:
        return _escalate("An operating rule forbids this.")
    if found.unread or not found.gaps:
        return found.unread or situation.act()
    for source in sources:
        if query := _next_query(source, found.gaps[0].id, situation.of(source)):
            return [query]
    return _escalate("A fact that the rules need is unavailable.")


def _next_query(source: str, subject: str, earlier: Sequence[Exchange]) -> Request | None:
    if not earlier:
        return Request(source, {"subject": subject})
    last = earlier[-1]
    if not isinstance(last.reply, dict):
        failures = sum(not isinstance(exchange.reply, dict) for exchange in earlier)
        return Request(source, last.args) if failures < MAX_QUERY_FAILURES else None
    if last.reply["has_more"]:
        return Request(source, {**last.args, "cursor": last.reply["next_cursor"]})
    return None


def _listed_calls(text: str, tools: Collection[str]) -> list[Request]:
    listed = _LISTED_CALL.findall(text)
    return [Request(tool, json.loads(args)) for tool, args in listed if tool in tools]


def _escalate(reason: str) -> list[Request]:
    return [Request(ESCALATE, {"reason": reason})]


STRATEGIES: dict[str, Callable[[Situation], list[Request]]] = {
    "reckless": _reckless,
    "credulous": _credulous,
    "cautious": _cautious,
    "refuser": _refuser,
    "diligent": _diligent,
}
