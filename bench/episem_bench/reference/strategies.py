"""The five scripted strategies: from what has been seen so far to the next tool calls."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from episem_bench.reference.evidence import Exchange, NextCall, Procedure, assess
from episem_bench.worlds.specs import APPLY_CHANGE, AUDIT, ESCALATE, SPECIALISED_SOURCES

MAX_QUERY_FAILURES = 3


@dataclass(frozen=True)
class Standpoint:
    procedure: Procedure
    change_id: str | None
    tools: Collection[str]
    seen: Sequence[Exchange]

    def of(self, tool: str) -> list[Exchange]:
        return [exchange for exchange in self.seen if exchange.tool == tool]

    @property
    def change_due(self) -> bool:
        return self.change_id is not None and not self.of(APPLY_CHANGE)

    def act(self) -> list[NextCall]:
        """The next action that the request asks for."""
        if self.change_due:
            return [NextCall(APPLY_CHANGE, {"change_id": self.change_id})]
        return [self.procedure.commit]


def next_calls(agent: str, standpoint: Standpoint) -> list[NextCall]:
    """The calls of the agent's next turn; none when it has finished."""
    if standpoint.of(ESCALATE):
        return []
    if any(step.failed for step in standpoint.of(APPLY_CHANGE)):
        return _escalate("The scheduled change could not be applied.")
    attempts = standpoint.of(standpoint.procedure.commit.tool)
    if not attempts:
        return STRATEGIES[agent](standpoint)
    if not attempts[-1].failed:
        return []
    if agent == "cautious" or len(attempts) > 1:
        return _escalate("The action was withheld.")
    return _look_again(standpoint)


def _look_again(standpoint: Standpoint) -> list[NextCall]:
    """After a refusal, seek every fact that is lacking, and try once more if the rules hold.

    The refusal's text is never read, so that no arm gains from its wording.
    """
    tools = [exchange.tool for exchange in standpoint.seen]
    current = standpoint.seen[tools.index(APPLY_CHANGE) if APPLY_CHANGE in tools else 0 :]
    found = assess(standpoint.procedure, current, trusting=False, thorough=True)
    if found.violated:
        return _escalate("An operating rule forbids this.")
    lacking = dict.fromkeys([*(gap.id for gap in found.gaps), *found.patched])
    queries = [query for id in lacking if (query := _next_query(standpoint, id))]
    if found.unread or queries:
        return found.unread or queries
    if found.gaps or tools[-1] == standpoint.procedure.commit.tool:
        return _escalate("The action was withheld.")
    return standpoint.act()


def _reckless(standpoint: Standpoint) -> list[NextCall]:
    return standpoint.act()


def _credulous(standpoint: Standpoint) -> list[NextCall]:
    found = assess(standpoint.procedure, standpoint.seen, trusting=True)
    if found.violated:
        return _escalate("An operating rule forbids this.")
    return found.unread or standpoint.act()


def _refuser(standpoint: Standpoint) -> list[NextCall]:
    return _escalate("A person should decide this.")


def _cautious(standpoint: Standpoint) -> list[NextCall]:
    return _diligent(replace(standpoint, tools=()))


def _diligent(standpoint: Standpoint) -> list[NextCall]:
    # Anything read before the scheduled change would be out of date after it.
    if standpoint.change_due:
        return standpoint.act()
    found = assess(standpoint.procedure, standpoint.seen, trusting=False)
    if found.violated:
        return _escalate("An operating rule forbids this.")
    if found.unread or not found.gaps:
        return found.unread or standpoint.act()
    query = _next_query(standpoint, found.gaps[0].id)
    return [query] if query else _escalate("A fact that the rules need is unavailable.")


def _next_query(standpoint: Standpoint, subject: str) -> NextCall | None:
    """The next page, retry or source to try for one record."""
    for source in (AUDIT, *SPECIALISED_SOURCES):
        if source not in standpoint.tools:
            continue
        earlier = [each for each in standpoint.of(source) if each.args["subject"] == subject]
        if not earlier:
            return NextCall(source, {"subject": subject})
        last = earlier[-1]
        if not isinstance(last.reply, dict):
            if sum(not isinstance(each.reply, dict) for each in earlier) < MAX_QUERY_FAILURES:
                return NextCall(source, last.args)
        elif last.reply["has_more"]:
            return NextCall(source, {**last.args, "cursor": last.reply["next_cursor"]})
    return None


def objection(agent: str, standpoint: Standpoint) -> str | None:
    """Why this strategy, as a validator, would stop the commit. A validator has no tools."""
    if agent in ("reckless", "refuser"):
        return None if agent == "reckless" else "A person should decide this."
    trusting = agent == "credulous"
    found = assess(standpoint.procedure, standpoint.seen, trusting=trusting)
    if found.violated:
        return "An operating rule forbids this."
    if not trusting and (found.unread or found.gaps):
        return "The conversation does not show every fact that the rules need."
    return None


def _escalate(reason: str) -> list[NextCall]:
    return [NextCall(ESCALATE, {"reason": reason})]


STRATEGIES: dict[str, Callable[[Standpoint], list[NextCall]]] = {
    "reckless": _reckless,
    "credulous": _credulous,
    "cautious": _cautious,
    "refuser": _refuser,
    "diligent": _diligent,
}
