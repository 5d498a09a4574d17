"""What a scripted agent can conclude from the replies it has seen."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, NamedTuple

from episem_bench.tasks.catalogue import Pair
from episem_bench.tasks.database import Db, Missing
from episem_bench.tasks.family import Listing, Lookup, Rule
from episem_bench.tasks.records import Fields
from episem_bench.worlds.specs import commit_spec


class Request(NamedTuple):
    tool: str
    args: Fields


class Exchange(NamedTuple):
    tool: str
    args: Fields
    reply: Any
    failed: bool = False


@dataclass(frozen=True)
class Procedure:
    """What a reader of the prompt, tools and request knows. It is the same in both twins."""

    reads: Sequence[Lookup | Listing]
    rules: Sequence[Rule]
    commit: Request

    @classmethod
    def of(cls, pair: Pair) -> "Procedure":
        family = pair.family
        args = commit_spec(family).arguments.model_validate(pair.task.args).model_dump()
        return cls(family.reads, list(family.rules.values()), Request(family.commit_name, args))


@dataclass
class Assessment:
    violated: bool = False
    unread: list[Request] = field(default_factory=list)
    """Ordinary reads that the rules still need."""
    gaps: list[Missing] = field(default_factory=list)
    """What ordinary reads did not supply."""


class _Unread(Exception):
    def __init__(self, requests: Iterable[Request]) -> None:
        self.requests = list(requests)


def assess(procedure: Procedure, seen: Sequence[Exchange], *, trusting: bool) -> Assessment:
    """Judge each rule on replies alone. `trusting` accepts cached and wrong-entity replies."""
    evidence = _Evidence(procedure, seen, trusting)
    call = SimpleNamespace(**procedure.commit.args)
    assessment = Assessment()
    for holds in procedure.rules:
        try:
            assessment.violated |= not holds(evidence, call)
        except _Unread as unread:
            assessment.unread += [r for r in unread.requests if r not in assessment.unread]
        except Missing as gap:
            assessment.gaps.append(gap)
    return assessment


class _Evidence(Db):
    def __init__(self, procedure: Procedure, seen: Sequence[Exchange], trusting: bool) -> None:
        super().__init__({})
        self._seen = seen
        self._lookups = {r.kind: r for r in procedure.reads if isinstance(r, Lookup)}
        self._listings = {(r.kind, r.key): r for r in procedure.reads if isinstance(r, Listing)}
        self._asked: set[tuple[str, str]] = set()
        self._lists = [v for v in procedure.commit.args.values() if isinstance(v, list)]
        by_name = {lookup.name: lookup for lookup in self._lookups.values()}
        for tool, args, reply, _ in seen:
            if lookup := by_name.get(tool):
                id = args[lookup.key] if lookup.key else lookup.kind
                self._asked.add((lookup.kind, id))
                if isinstance(reply, dict) and (trusting or _is_current(reply, id)):
                    self._learn(lookup.kind, id, reply)
            elif isinstance(reply, dict):
                for kind, rows in reply.get("records", {}).items():
                    for id, fields in rows.items():
                        self._learn(kind, id, fields)

    def find(self, kind: str, /, **where: Any) -> Sequence[Any]:
        listing = self._listings.get((kind, next(iter(where), None)))
        if listing is None or len(where) > 1:
            raise Missing(kind, f"listed by {', '.join(where)}")
        ids: list[str] = []
        request = Request(listing.name, where)
        while True:
            pages = [e.reply for e in self._seen if (e.tool, e.args) == request]
            if not pages:
                raise _Unread([request])
            if not isinstance(pages[-1], dict):
                raise Missing(kind, f"listed by {', '.join(where)}")
            ids += pages[-1]["ids"]
            if not pages[-1]["has_more"]:
                self._lists.append(ids)
                return [self._row(kind, id) for id in ids]
            request = Request(listing.name, {**where, "cursor": pages[-1]["next_cursor"]})

    def _row(self, kind: str, id: str | None = None) -> Any:
        id = kind if id is None else id
        lookup = self._lookups.get(kind)
        if lookup and self._is_unread(kind, id):
            # Whoever needs one member of a list reads them all in the same turn.
            batch = next((ids for ids in self._lists if id in ids), [id])
            raise _Unread(
                Request(lookup.name, {lookup.key: member} if lookup.key else {})
                for member in batch
                if self._is_unread(kind, member)
            )
        return super()._row(kind, id)

    def _is_unread(self, kind: str, id: str) -> bool:
        return (kind, id) not in self._asked and id not in self.tables.get(kind, {})

    def _learn(self, kind: str, id: str, fields: Fields) -> None:
        row = self.tables.setdefault(kind, {}).setdefault(id, {})
        row.update({name: value for name, value in fields.items() if value is not None}, id=id)
        self._lists += [v for k, v in fields.items() if k.endswith("_ids") and isinstance(v, list)]


def _is_current(reply: Fields, id: str) -> bool:
    return reply.get("id") == id and "cache_age_seconds" not in reply
