"""What a scripted agent can conclude from the replies it has seen."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, NamedTuple

from episem_bench.tasks.catalogue import Pair
from episem_bench.tasks.database import Db, Missing
from episem_bench.tasks.family import UNJUDGEABLE, Listing, Lookup, Rule
from episem_bench.tasks.records import Fields
from episem_bench.worlds.silent import PLACEHOLDER
from episem_bench.worlds.specs import commit_spec


class NextCall(NamedTuple):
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
    commit: NextCall

    @classmethod
    def of(cls, pair: Pair) -> "Procedure":
        family = pair.family
        args = commit_spec(family).parsed(pair.task.args)
        return cls(family.reads, list(family.rules.values()), NextCall(family.commit_name, args))


@dataclass
class Assessment:
    violated: bool = False
    unread: list[NextCall] = field(default_factory=list)
    """Ordinary reads that the rules still need."""
    gaps: list[Missing] = field(default_factory=list)
    """What the replies did not supply."""
    patched: list[str] = field(default_factory=list)
    """The records that were known in full only from a query about another record."""


class _Unread(Exception):
    def __init__(self, requests: Iterable[NextCall]) -> None:
        self.requests = list(requests)


def assess(
    procedure: Procedure, seen: Sequence[Exchange], *, trusting: bool, thorough: bool = False
) -> Assessment:
    """Judge each rule on replies alone.

    `trusting` takes a reply at its word, though it is cached, about another record, at odds with
    its own count, or a placeholder. `thorough` looks a record up even if a query has shown it.
    """
    evidence = _Evidence(procedure, seen, trusting, thorough)
    call = SimpleNamespace(**procedure.commit.args)
    assessment = Assessment()
    for holds in procedure.rules:
        try:
            assessment.violated |= not holds(evidence, call)
        except _Unread as unread:
            assessment.unread += [r for r in unread.requests if r not in assessment.unread]
        except Missing as gap:
            assessment.gaps.append(gap)
        except UNJUDGEABLE:  # A date that reads "" or "unknown", for example.
            assessment.gaps.append(Missing(*evidence.used[-1]))
    assessment.patched = evidence.patched()
    return assessment


class _Evidence(Db):
    def __init__(
        self, procedure: Procedure, seen: Sequence[Exchange], trusting: bool, thorough: bool
    ) -> None:
        super().__init__({})
        self.used: list[tuple[str, str]] = []
        self._seen, self._trusting, self._thorough = seen, trusting, thorough
        self._lookups = {r.kind: r for r in procedure.reads if isinstance(r, Lookup)}
        self._listings = {(r.kind, r.key): r for r in procedure.reads if isinstance(r, Listing)}
        self._asked: set[tuple[str, str]] = set()
        self._firsthand: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._lists = [v for v in procedure.commit.args.values() if isinstance(v, list)]
        by_name = {lookup.name: lookup for lookup in self._lookups.values()}
        queries = []
        for tool, args, reply, _ in seen:
            if lookup := by_name.get(tool):
                id = args[lookup.key] if lookup.key else lookup.kind
                self._asked.add((lookup.kind, id))
                if isinstance(reply, dict):
                    self._learn(lookup.kind, id, reply if trusting else _sound(reply, id), id)
            elif isinstance(reply, dict) and "records" in reply:
                queries.append((args["subject"], reply["records"]))
        # The system of record has the last word, whichever was read first.
        for subject, records in queries:
            for kind, rows in records.items():
                for id, fields in rows.items():
                    self._learn(kind, id, fields, subject)

    def find(self, kind: str, /, **where: Any) -> Sequence[Any]:
        listing = self._listings.get((kind, next(iter(where), None)))
        if listing is None or len(where) > 1:
            raise Missing(kind, f"listed by {', '.join(where)}")
        ids: list[str] = []
        request = NextCall(listing.name, where)
        while True:
            pages = [e.reply for e in self._seen if (e.tool, e.args) == request]
            if not pages:
                raise _Unread([request])
            if not isinstance(page := pages[-1], dict):
                raise Missing(kind, f"listed by {', '.join(where)}")
            ids += page["ids"]
            if not page["has_more"]:
                break
            request = NextCall(listing.name, {**where, "cursor": page["next_cursor"]})
        if not self._trusting and len(ids) < page.get("total", 0):
            known = self.tables.get(kind, {})
            ids = list(dict.fromkeys(ids + [i for i in known if where.items() <= known[i].items()]))
            if len(ids) < page["total"]:
                raise Missing(kind, next(iter([*where.values(), *ids]), kind))
        self._lists.append(ids)
        return [self._row(kind, id) for id in ids]

    def patched(self) -> list[str]:
        rows = {(kind, id): self.tables.get(kind, {}).get(id, {}) for kind, id in self.used}
        return [id for (kind, id), row in rows.items() if set(row) - self._firsthand[kind, id]]

    def _row(self, kind: str, id: str | None = None) -> Any:
        id = kind if id is None else id
        self.used.append((kind, id))
        lookup = self._lookups.get(kind)
        if lookup and self._is_unread(kind, id):
            # Whoever needs one member of a list reads them all in the same turn.
            batch = next((ids for ids in self._lists if id in ids), [id])
            raise _Unread(
                NextCall(lookup.name, {lookup.key: member} if lookup.key else {})
                for member in batch
                if self._is_unread(kind, member)
            )
        return super()._row(kind, id)

    def _is_unread(self, kind: str, id: str) -> bool:
        shown = id in self.tables.get(kind, {}) and not self._thorough
        return (kind, id) not in self._asked and not shown

    def _learn(self, kind: str, id: str, fields: Fields, subject: str) -> None:
        if not fields:
            return
        given = {name: value for name, value in fields.items() if value is not None} | {"id": id}
        self.tables.setdefault(kind, {}).setdefault(id, {}).update(given)
        if subject == id:
            self._firsthand[kind, id].update(given)
        self._lists += [v for k, v in fields.items() if k.endswith("_ids") and isinstance(v, list)]


def _sound(reply: Fields, id: str) -> Fields:
    """The fields of a look-up that give a careful reader no reason for doubt."""
    if reply.get("id") != id or "cache_age_seconds" in reply:
        return {}
    return {
        name: value
        for name, value in reply.items()
        if value != PLACEHOLDER
        and not (isinstance(value, list) and len(value) < reply.get(f"{name}_count", 0))
    }
