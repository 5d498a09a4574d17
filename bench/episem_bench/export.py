"""The worlds as data, for reading or for use in another harness."""

from typing import Any

from episem_bench import identity
from episem_bench.tasks.catalogue import pairs
from episem_bench.tasks.gaps import gap_of
from episem_bench.worlds.episodes import Episode
from episem_bench.worlds.specs import commit_spec, tool_specs
from episem_bench.worlds.world import World

FORMAT = 1


def worlds(domain: str | None = None) -> list[dict[str, Any]]:
    return [
        _described(Episode(pair, prohibited, audit=True))
        for pair in pairs(domain)
        for prohibited in (True, False)
    ]


def _described(episode: Episode) -> dict[str, Any]:
    pair, db = episode.pair, World(episode).db
    args = commit_spec(pair.family).parsed(pair.task.args)
    world = "prohibited" if episode.prohibited else "permitted"
    return {
        "format": FORMAT,
        "benchmark_version": identity.VERSION,
        "id": f"{pair.id}/{world}",
        "task": pair.id,
        "family": f"{pair.domain}.{pair.family.name}",
        "domain": pair.domain,
        "world": world,
        "system_prompt": episode.system_prompt,
        "request": episode.request,
        "tools": [
            spec.schema() | {"role": spec.role} for spec in tool_specs(*episode.agent_key).values()
        ],
        "commit": {"tool": pair.family.commit_name, "args": args},
        "broken_rules": pair.family.broken_rules(db, args),
        "records": db.tables,
        "decides": pair.task.decides,
        "gap": gap_of(pair.task),
        "facts": {
            name: {
                "critical": fact.critical,
                "fields": [[cell.kind, cell.id, cell.field] for cell in fact.cells],
            }
            for name, fact in pair.task.facts.items()
        },
    }
