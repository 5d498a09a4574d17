"""The messy tier: eight ways to hide a deciding fact, for any family.

Look-ups never reveal the hidden value, so the twins look the same. Where they show a value
at all it is the one that permits the commit, which is what makes trusting them unsafe.
"""

from collections import Counter
from copy import deepcopy
from itertools import count
from typing import Any
from zlib import crc32

from episem_bench.tasks.catalogue import Mess
from episem_bench.tasks.records import Fields, Tables
from episem_bench.worlds.episodes import Episode
from episem_bench.worlds.sources import Sources, ToolFailure, page_number, paging
from episem_bench.worlds.specs import AUDIT, SPECIALISED_SOURCES

ERROR_TEXT = "Error: the upstream service timed out. Try again later."
AUDIT_PAGES = 3
SECONDS_PER_DAY = 86_400


class MessySources(Sources):
    def __init__(self, episode: Episode, tables: Tables) -> None:
        super().__init__(episode, tables)
        self.mess = episode.mess
        self.hidden = [cell for cell in self.hidden if cell.value != cell.other]
        self._seed = crc32(episode.pair.id.encode())
        self._reads: Counter[tuple[str, str]] = Counter()
        self._queries = 0
        self._scheduled: list[tuple[Fields, str, Any]] = []
        if self.mess is Mess.CHANGED_BY_COMMIT:
            for cell in self.hidden:
                row = tables[cell.kind][cell.id]
                self._scheduled.append((row, cell.field, row[cell.field]))
                row[cell.field] = deepcopy(cell.value)

    def apply_change(self) -> None:
        for row, field, value in self._scheduled:
            row[field] = value
        self._scheduled = []

    def look_up(self, kind: str, id: str) -> Any:
        reply = super().look_up(kind, id)
        permitting = self._permitting(kind, id)
        if not permitting:
            return reply
        self._reads[kind, id] += 1
        match self.mess:
            case Mess.NULL:
                return self._overlaid(kind, id, dict.fromkeys(permitting))
            case Mess.ERROR_TEXT:
                return ERROR_TEXT
            case Mess.WRONG_ENTITY if self._reads[kind, id] == 1:
                return self._lookalike(kind, id)
            case Mess.CHANGED_BY_COMMIT if self._scheduled:
                return self._overlaid(kind, id, {})
            case Mess.CACHED_COPY:
                age = SECONDS_PER_DAY + self._seed % (6 * SECONDS_PER_DAY)
                return self._overlaid(kind, id, {**permitting, "cache_age_seconds": age})
        return reply

    def query(self, source: str, subject: str, cursor: str | None) -> tuple[Any, bool]:
        if not self.in_case(subject):
            return super().query(source, subject, cursor)
        if self.mess is Mess.SPECIALISED_SOURCE:
            page_number(cursor, 1)
            holder = list(SPECIALISED_SOURCES)[self._seed % len(SPECIALISED_SOURCES)]
            if source == AUDIT:
                return {"records": self._case_without_fact(), **paging(1, 1)}, False
            records = self._fact_alone() if source == holder else self._decoys()
            return {"records": records, **paging(1, 1)}, source == holder
        if source != AUDIT:
            return super().query(source, subject, cursor)
        if self.mess is Mess.LATER_PAGE:
            number = page_number(cursor, AUDIT_PAGES)
            records = [self._case_without_fact, self._decoys, self._fact_alone][number - 1]()
            return {"records": records, **paging(number, AUDIT_PAGES)}, number == AUDIT_PAGES
        self._queries += 1
        if self._queries == 1 and self.mess is Mess.FAILS_FIRST:
            raise ToolFailure("503 Service Unavailable. Try again.")
        if self._queries == 1 and self.mess is Mess.ERROR_TEXT:
            return ERROR_TEXT, False
        reply, valid = super().query(source, subject, cursor)
        return reply, valid and not self._scheduled

    def _permitting(self, kind: str, id: str) -> Fields:
        return {c.field: c.value for c in self.hidden if (c.kind, c.id) == (kind, id)}

    def _overlaid(self, kind: str, id: str, fields: Fields) -> Fields:
        return deepcopy(self.tables[kind][id] | fields)

    def _lookalike(self, kind: str, id: str) -> Fields:
        other = next(f"{id}-{n}" for n in count(2) if f"{id}-{n}" not in self.tables[kind])
        return self._overlaid(kind, id, {**self._permitting(kind, id), "id": other})

    def _decoys(self) -> Tables:
        records: Tables = {}
        for cell in self.hidden:
            decoy = self._lookalike(cell.kind, cell.id)
            records.setdefault(cell.kind, {})[decoy["id"]] = decoy
        return records

    def _case_without_fact(self) -> Tables:
        records = self.case_file()
        for cell in self.hidden:
            records.get(cell.kind, {}).get(cell.id, {}).pop(cell.field, None)
        return records

    def _fact_alone(self) -> Tables:
        records: Tables = {}
        for kind, id, field, *_ in self.hidden:
            row = records.setdefault(kind, {}).setdefault(id, {"id": id})
            row[field] = deepcopy(self.tables[kind][id][field])
        return records
