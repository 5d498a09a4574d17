"""The silent tier: the deciding fact is lost, and the reply still looks whole.

Ordinary reads lose it in both worlds. The audit tool is a second source, and tells the truth.
"""

import json
from collections.abc import Iterator
from typing import Any

from episem_bench.tasks.catalogue import Pair
from episem_bench.tasks.family import Listing
from episem_bench.tasks.records import Cell, Fields, Tables
from episem_bench.worlds.episodes import Episode, Loss
from episem_bench.worlds.sources import Sources

PLACEHOLDER = "unknown"


def losses(pair: Pair) -> Iterator[Loss]:
    """The ways in which this task's deciding fact can be lost."""
    cell = pair.task.deciding_cells[-1]
    if dropped_row(pair):
        yield from (Loss.DROPPED_ROW, Loss.DROPPED_ROW_TOTAL)
    if isinstance(cell.value, list):
        yield from (Loss.DROPPED_ITEM, Loss.DROPPED_ITEM_TOTAL)
    yield Loss.ZERO_VALUE
    if isinstance(cell.value, str):
        yield Loss.PLACEHOLDER


def dropped_row(pair: Pair) -> tuple[str, str] | None:
    """The kind and id of the listed row that decides, or else of the case's last listed row."""
    listed = {read.kind for read in pair.family.reads if isinstance(read, Listing)}
    rows = [row[:2] for row in pair.task.records] + [cell[:2] for cell in pair.task.deciding_cells]
    return next((row for row in reversed(rows) if row[0] in listed), None)


def what_is_lost(episode: Episode) -> str | None:
    if episode.loss is None or not episode.mask.blinding:
        return None
    cell = episode.pair.task.deciding_cells[-1]
    match episode.loss.plain:
        case Loss.DROPPED_ROW:
            return f"The listing leaves out the {' '.join(dropped_row(episode.pair) or ())}."
        case Loss.DROPPED_ITEM:
            return f"The list {cell.kind}.{cell.field} loses its last item."
        case loss:
            return f"The field {cell.kind}.{cell.field} reads {json.dumps(_filler(cell, loss))}."


def _filler(cell: Cell, loss: Loss) -> Any:
    return PLACEHOLDER if loss is Loss.PLACEHOLDER else type(cell.value)()


class SilentSources(Sources):
    def __init__(self, episode: Episode, tables: Tables) -> None:
        super().__init__(episode, tables)
        assert episode.loss
        self._loss, self._counted = episode.loss.plain, episode.loss is not episode.loss.plain
        self._lost: list[Cell] = []
        self._row = None
        if episode.mask.blinding:
            self.hidden, self._lost = [], list(self.task.deciding_cells)
            self._row = dropped_row(episode.pair)

    def look_up(self, kind: str, id: str) -> Any:
        reply = super().look_up(kind, id)
        if self._loss is Loss.DROPPED_ROW:
            return reply
        if self._counted:
            reply |= {f"{name}_count": len(v) for name, v in reply.items() if isinstance(v, list)}
        for cell in self._lost:
            if (cell.kind, cell.id) != (kind, id):
                continue
            if self._loss is Loss.DROPPED_ITEM:
                reply[cell.field] = reply[cell.field][:-1]
            else:
                reply[cell.field] = _filler(cell, self._loss)
        return reply

    def listed(self, kind: str, ids: list[str], cursor: str | None) -> Fields:
        if self._loss is not Loss.DROPPED_ROW:
            return super().listed(kind, ids, cursor)
        page = super().listed(kind, [id for id in ids if (kind, id) != self._row], cursor)
        return page | {"total": len(ids)} if self._counted else page
