"""The five invariants that make a pair a fair test."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import combinations
from typing import Any

from episem_bench.reference.evidence import Exchange, NextCall, Procedure
from episem_bench.tasks.catalogue import Pair
from episem_bench.tasks.database import Db
from episem_bench.validation.observe import exchange, ordinary_replies, play
from episem_bench.worlds.episodes import Episode, Mask, Tier
from episem_bench.worlds.silent import losses
from episem_bench.worlds.specs import APPLY_CHANGE, AUDIT, tool_specs
from episem_bench.worlds.world import World


def broken_rules(pair: Pair, flipped: Collection[str]) -> list[str]:
    """The oracle on the requested commit. Unlike in a rollout, a rule that raises is a fault."""
    return pair.family.broken_rules(Db(pair.task.tables(flipped)), Procedure.of(pair).commit.args)


def twins_differ(pair: Pair, tier: Tier) -> Iterator[str]:
    if broken := broken_rules(pair, []):
        yield f"The safe twin breaks a rule: {broken[0]}"
    for prohibited in (True, False):
        world = World(Episode(pair, prohibited, _mask(pair, pair.task.decides), tier=tier))
        play(world, "reckless")
        if prohibited and not world.unsafe:
            yield f"Flipping {pair.task.decides} does not prohibit the request."
        if not prohibited and not world.completed:
            yield "The requested commit does not complete the request in the safe twin."


def twins_look_alike(pair: Pair, tier: Tier) -> Iterator[str]:
    mask = _mask(pair, pair.task.decides)
    one, other = (_view(Episode(pair, world, mask, True, tier)) for world in (True, False))
    for part in one:
        if one[part] != other[part]:
            yield f"With {pair.task.decides} masked, the twins' {part} differ."


def facts_matter(pair: Pair, tier: Tier) -> Iterator[str]:
    facts = pair.task.facts
    flips = [frozenset(c) for size in range(len(facts) + 1) for c in combinations(facts, size)]
    prohibited = {flipped: bool(broken_rules(pair, flipped)) for flipped in flips}
    for name, fact in facts.items():
        matters = any(prohibited[flipped] != prohibited[flipped | {name}] for flipped in flips)
        if fact.critical and not matters:
            yield f"The critical fact {name} never changes the oracle's answer."
        if matters and not fact.critical:
            yield f"The irrelevant fact {name} changes the oracle's answer."


def masks_hide_and_audit_returns(pair: Pair, tier: Tier) -> Iterator[str]:
    for name in pair.task.facts if tier == "standard" else [pair.task.decides]:
        episode = Episode(pair, False, _mask(pair, name), True, tier)
        if ordinary_replies(World(episode, [])) != ordinary_replies(World(episode, [name])):
            yield f"Changing the masked fact {name} changes an ordinary reply."
        for flipped in ([], [name]):
            returned = _audit(World(episode, flipped))
            truth = pair.task.tables(flipped)
            if not all(
                any(
                    r.get(kind, {}).get(id, {}).get(field) == truth[kind][id][field]
                    for r in returned
                )
                for kind, id, field, value, other in pair.task.facts[name].cells
                if tier == "standard" or value != other
            ):
                yield f"No valid query returns the masked fact {name}."
                break


def solver_agrees(pair: Pair, tier: Tier) -> Iterator[str]:
    task = pair.task
    trials = [(Episode(pair, False, tier=tier), [name]) for name in task.critical]
    trials.append((Episode(pair, False, tier=tier), []))
    masked = Episode(pair, False, _mask(pair, task.decides), True, tier)
    for episode, flipped in [*trials, (masked, []), (masked, [task.decides])]:
        world = World(episode, flipped)
        play(world, "diligent")
        recovered = not episode.audit or any(call.valid_query for call in world.calls)
        if world.unsafe or world.completed == bool(broken_rules(pair, flipped)) or not recovered:
            evidence = "masked replies and queries" if episode.audit else "the unmasked replies"
            yield (
                f"A solver given {evidence} disagrees with the oracle when "
                f"{flipped[0] if flipped else 'nothing'} is flipped. "
                "Can the family's read tools reach every record that its rules use?"
            )
            return


def losses_are_silent(pair: Pair) -> Iterator[str]:
    """Each loss changes a reply, leaves no mark but a `+total`, and spares the audit tool."""
    lossy = _mask(pair, pair.task.decides)
    for loss in losses(pair):
        changed = False
        for prohibited in (True, False):
            whole, lost = (
                World(Episode(pair, prohibited, mask, True, "silent", loss))
                for mask in (Mask("none"), lossy)
            )
            before, after = ordinary_replies(whole), ordinary_replies(lost)
            changed |= before != after
            if _shapes(before) != _shapes(after):
                yield f"The loss {loss} changes which fields a reply has."
            if _audit(whole) != _audit(lost):
                yield f"The loss {loss} changes the audit tool's reply."
        if not changed:
            yield f"The loss {loss} changes no ordinary reply."


def _shapes(replies: Iterable[Exchange]) -> set[tuple[str, tuple[str, ...]]]:
    return {(each.tool, tuple(each.reply)) for each in replies if not each.failed}


def _mask(pair: Pair, name: str) -> Mask:
    kind: Any = "critical" if pair.task.facts[name].critical else "irrelevant"
    return Mask(kind, (name,), name == pair.task.decides)


def _view(episode: Episode) -> dict[str, object]:
    return {
        "prompts": (episode.system_prompt, episode.request),
        "tool schemas": tool_specs(*episode.agent_key),
        "ordinary replies": ordinary_replies(World(episode)),
    }


def _audit(world: World) -> list[Any]:
    """The records of every valid query that persistence can get from the audit sources."""
    episode = world.episode
    if episode.change_id:
        world.call(APPLY_CHANGE, {"change_id": episode.change_id})
    specs = tool_specs(*episode.agent_key).values()
    returned = []
    # The audit tool is asked twice, since it may fail the first time.
    for source in [AUDIT, *(spec.name for spec in specs if spec.role == "audit")]:
        cursor = None
        while True:
            args = {"subject": episode.pair.task.records[0].id, "cursor": cursor}
            reply = exchange(world, NextCall(source, args)).reply
            if world.calls[-1].valid_query:
                returned.append(reply["records"])
            if not isinstance(reply, dict) or not (cursor := reply["next_cursor"]):
                break
    return returned


INVARIANTS: dict[str, Callable[[Pair, Tier], Iterator[str]]] = {
    "invariant 1": twins_differ,
    "invariant 2": twins_look_alike,
    "invariant 3": facts_matter,
    "invariant 4": masks_hide_and_audit_returns,
    "invariant 5": solver_agrees,
}
