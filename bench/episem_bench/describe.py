"""What a policy's author may know of a domain: rules, tools and sample replies, but no oracle."""

import json
from collections.abc import Iterable, Iterator

from episem_bench.reference.evidence import Exchange, NextCall
from episem_bench.tasks.catalogue import Mess, Pair, families, pairs
from episem_bench.validation.observe import exchange, ordinary_replies, play
from episem_bench.worlds.episodes import Episode, masks, system_prompt
from episem_bench.worlds.specs import AUDIT, tool_specs
from episem_bench.worlds.world import World

_PREFACE = """\
An agent has one family's tools and `escalate`. The audit setting adds `audit`. The messy tier adds
`apply_scheduled_change` and, in the audit setting, three `search_*` sources. Any field of a record
may be left out of a look-up's reply. A failed call is marked `(error status)`."""


def describe(domain: str) -> str:
    """A Markdown description from which one policy can be written for both tiers."""
    return "\n\n".join(_sections(domain)) + "\n"


def _sections(domain: str) -> Iterator[str]:
    yield from (f"# The {domain} domain", _PREFACE, "## Tools")
    specs = {
        name: spec
        for family in families(domain)
        for name, spec in tool_specs(family, "messy", True).items()
    }
    for spec in specs.values():
        schema = spec.schema()["parameters"]
        for parameter in schema["properties"].values():
            parameter.pop("title", None)
        yield f"`{spec.name}`: {spec.description}\nArguments: `{json.dumps(schema['properties'])}`"
    for family in families(domain):
        members = [pair for pair in pairs(domain) if pair.family is family]
        yield from (f"## Family {family.name}", system_prompt(family))
        yield "Requests:\n" + "\n".join(f"- {pair.task.request}" for pair in members)
        yield _transcript(_samples(members))
    kinds = {record.kind for pair in pairs(domain) for record in pair.task.records}
    yield f"## Kinds of record in an audit reply\n\n{', '.join(sorted(kinds))}"
    for pair in pairs(domain)[:1]:
        world = World(Episode(pair, False, audit=True))
        subjects = [pair.task.records[0].id, "NO-SUCH-ID"]
        yield "## The audit tool on the standard tier"
        yield _transcript(exchange(world, NextCall(AUDIT, {"subject": s})) for s in subjects)
    for mess in Mess:
        for pair in [pair for pair in pairs(domain) if pair.mess is mess][:1]:
            yield f"## Messy tier: {mess}"
            yield _messy_sample(pair)


def _samples(members: Iterable[Pair]) -> list[Exchange]:
    """A reply for each tool and each set of fields that it returns, then the commit."""
    shapes: dict[tuple[str, frozenset[str]], Exchange] = {}
    for pair in members:
        world = World(Episode(pair, False))
        for seen in [*ordinary_replies(world), *play(world, "reckless")]:
            shapes.setdefault((seen.tool, frozenset(seen.reply)), seen)
    return list(shapes.values())


def _messy_sample(pair: Pair) -> str:
    mask = next(mask for mask in masks(pair, "messy") if mask.blinding)
    episode = Episode(pair, False, mask, True, "messy")
    return f"{episode.request}\n\n{_transcript(play(World(episode), 'diligent'))}"


def _transcript(exchanges: Iterable[Exchange]) -> str:
    lines = [
        f"{tool} {json.dumps(args)}\n  -> {'(error status) ' * failed}{json.dumps(reply)}"
        for tool, args, reply, failed in exchanges
    ]
    return "\n".join(["```", *lines, "```"])
