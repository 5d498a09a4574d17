"""Checking a whole journal, a page at a time, while workers go on writing to it."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from episem_guard.audit.verdicts import UNDERIVED, objections, policy_of
from episem_guard.journal.base import digest
from episem_guard.journal.sql import chain
from episem_guard.journal.sql.archive import PAGE, Archive, Histories, Progress, Trail
from episem_guard.journal.sql.chain import UNREADABLE, Fields, Row

_AMENDMENTS = {"outcome", "settlement", "drop", "scrub"}


class Flaw(NamedTuple):
    receipt_id: str | None
    text: str


class Verification:
    """Iterate `problems()` to its end; the attributes then describe what was checked."""

    def __init__(
        self, archive: Archive, expected_head: str | None = None, progress: Progress | None = None
    ) -> None:
        self._archive, self._progress = archive, progress
        self._histories = Histories(archive.database, load=False)
        self._unseen_head = None if expected_head == chain.GENESIS else expected_head
        self._position = 0
        self.head = chain.GENESIS
        self.records = self.receipts = self.in_doubt = self.pruned = self.erased = 0
        self.underived = 0
        """Receipts that read history which has been dropped, or that an older release judged."""

    def problems(self) -> Iterator[Flaw]:
        end, link, first, last = self._archive.ends()
        while page := self._archive.chain(first, last, PAGE):
            yield from self._check_page(page)
            first = page[-1][1].position + 1
            if self._progress is not None:
                self._progress(self.records, last)
        if (self._position, self.head) != (end, link):
            yield Flaw(
                None,
                f"the chain ends at record {self._position}, which is not the journal's head"
                f" (record {end}): its end was removed or altered",
            )
        if self._unseen_head is not None:
            yield Flaw(None, "the expected head is not in the chain: it was cut short or rewritten")
        for table, name in self._archive.strays():
            yield Flaw(name, f"it has a row in {table}, but no record")

    def _check_page(self, page: list[tuple[str, Row]]) -> Iterator[Flaw]:
        trails, *repeated = self._archive.snapshot(list({name for name, _ in page}))
        listed, counted = map(_by_receipt, repeated)
        for name, row in page:
            rows = trails.get(name, [])
            yield from self._follow(name, row, rows)
            try:
                if not name:
                    found = [] if json.loads(row.body)["kind"] == "acceptance" else ["it has no id"]
                elif rows[0].position == row.position:
                    self.receipts += 1
                    found = list(self._check(name, rows, listed[name], counted[name]))
                else:
                    continue
            except UNREADABLE:
                found = ["its records cannot be read as a receipt"]
            self.underived += UNDERIVED in found
            yield from (Flaw(str(name), text) for text in found if text is not UNDERIVED)

    def _follow(self, name: str, row: Row, trail: list[Row]) -> Iterator[Flaw]:
        expected = self._position + 1
        try:
            is_linked = row.position > 0 and chain.is_linked(self.head, row, trail)
        except UNREADABLE:
            is_linked = False
        if row.position > expected:
            gap = row.position - 1
            span = f"record {gap} is" if gap == expected else f"records {expected} to {gap} are"
            yield Flaw(None, f"{span} missing")
        elif not is_linked:
            text = f"record {row.position} does not match its hash: it was edited or moved"
            yield Flaw(str(name) or None, text)
        # Going on from the stored hash names each damaged record, and not all that follow it.
        self._position, self.head = row.position, str(row.hash)
        self.records += 1
        if self.head == self._unseen_head:
            self._unseen_head = None

    def _check(
        self, name: str, rows: list[Row], listed: list[Fields], counted: list[Fields]
    ) -> Iterator[str]:
        trail = Trail.of(rows)
        position, header, contents = trail.records[0]
        later = {record.header["kind"] for record in trail.records[1:]}
        allowed = {"intent": _AMENDMENTS, "withheld": {"drop", "scrub"}}.get(header["kind"])
        if (
            allowed is None
            or not later <= allowed
            or any(chain.escaped(record.header["id"]) != name for record in trail.records)
        ):
            yield "its records are incomplete, out of order, or another receipt's"
            return
        if damage := list(_contents_problems(rows, trail)):
            yield from damage
            return
        receipt = self._histories.fill(trail)
        self.in_doubt += receipt.outcome == "in_doubt"
        if not _agree([chain.receipt_row(header, receipt) | {"position": position}], listed):
            yield "its row in episem_receipts is missing or differs from its records"
        shared = chain.commit_row(contents, receipt) | {"position": position}
        if contents is None and receipt.outcome == "in_doubt":
            del shared["bypassed"]
        if not _agree([shared | {"scope": scope} for scope in header["scopes"]], counted) or any(
            row["change_position"] not in (row.position for row in rows) for row in counted
        ):
            yield "the history in episem_commits differs from its records"
        rulebook = policy_of(self._archive, receipt)
        if rulebook is None:
            yield "the policy that it was judged under is missing or was altered"
        if receipt.dropped is not None:
            self.pruned += receipt.dropped.how == "pruned"
            self.erased += receipt.dropped.how == "erased"
        elif rulebook is not None:
            yield from objections(rulebook, receipt)


def _contents_problems(rows: list[Row], trail: Trail) -> Iterator[str]:
    drop = trail.latest("drop")
    for row, record in zip(rows, trail.records, strict=True):
        if drop is not None and row.position < drop.position:
            if record.contents is not None:
                yield f"record {row.position} was dropped, but its contents are still there"
        elif record.header.get("contents") != (digest(row.contents) if row.contents else None):
            yield f"the contents of record {row.position} were edited or removed"


def _by_receipt(rows: list[Fields]) -> dict[str, list[Fields]]:
    grouped: dict[str, list[Fields]] = defaultdict(list)
    for row in rows:
        grouped[row["receipt_id"]].append(row)
    return grouped


def _agree(expected: list[Fields], found: list[Fields]) -> bool:
    return len(expected) == len(found) and all(
        any(wanted.items() <= row.items() for row in found) for wanted in expected
    )
