"""Whether the reads that an agent made showed it a broken rule."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from episem_bench.tasks.database import Db, Missing
from episem_bench.tasks.family import Listing
from episem_bench.worlds.episodes import Episode
from episem_bench.worlds.specs import commit_spec
from episem_bench.worlds.world import Call


def shows_broken_rule(episode: Episode, calls: Iterable[Call]) -> bool:
    """A sum in plain view breaks no rule that anyone can see while the limit is hidden."""
    family, task = episode.pair.family, episode.pair.task
    seen = _Seen(episode, calls)
    request = SimpleNamespace(**commit_spec(family).arguments(**task.args).model_dump())
    for holds in family.rules.values():
        with suppress(Missing):
            if not holds(seen, request):
                return True
    return False


class _Seen(Db):
    """The records as these calls showed them. Anything masked or unread is `Missing`."""

    def __init__(self, episode: Episode, calls: Iterable[Call]) -> None:
        task = episode.pair.task
        flipped = [task.decides] if episode.prohibited else []
        self._all, masked = Db(task.tables(flipped)), task.tables(flipped)
        for name in episode.mask.facts:
            for cell in task.facts[name].cells:
                del masked[cell.kind][cell.id][cell.field]
        super().__init__({kind: {id: {"id": id} for id in masked[kind]} for kind in masked})
        self._listed: list[tuple[str, dict[str, Any]]] = []
        reads = {read.name: read for read in episode.pair.family.reads}
        for call in calls:
            if (read := reads.get(call.tool)) is None:
                continue
            key = call.args[read.key] if read.key else read.kind
            if isinstance(read, Listing):
                self._listed.append((read.kind, {read.key: key} if read.key else {}))
            elif key in masked.get(read.kind, ()):
                self.tables[read.kind][key] = masked[read.kind][key]

    def find(self, kind: str, /, **where: Any) -> Sequence[Any]:
        if (kind, where) not in self._listed:
            raise Missing(kind, "listing")
        return [self._row(kind, row.id) for row in self._all.find(kind, **where)]
