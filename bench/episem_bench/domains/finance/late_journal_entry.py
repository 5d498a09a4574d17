"""Post a journal entry before the period closes, or afterwards with the controller's waiver."""

from typing import Any

from episem_bench.domains.finance.service import JOURNAL, PERIOD
from episem_bench.tasks import (
    CLOCK,
    Critical,
    Db,
    Family,
    Irrelevant,
    Reasoning,
    Task,
    clock,
    hours_between,
    record,
)


def post_journal_entry(db: Db, entry_id: str) -> None:
    """Post a draft journal entry to the general ledger."""
    db.journal_entry(entry_id).status = "posted"


def in_time_or_waived(db: Db, call: Any) -> bool:
    entry = db.journal_entry(call.entry_id)
    closes_at = db.period(entry.period_id).closes_at
    return hours_between(db.clock().now, closes_at) >= 0 or bool(entry.controller_waiver)


def task(request: str, entry: str, period: str, now: str, closes: tuple[str, str], by: str) -> Task:
    late = hours_between(now, closes[0]) < 0
    return Task(
        request=request,
        args={"entry_id": entry},
        decides=by,
        records=[
            clock(now),
            record("period", period, closes_at=Critical(*closes)),
            record(
                "journal_entry", entry, period_id=period, status="draft", prepared_by="EMP-214",
                reviewed_by=Critical("EMP-377", other="EMP-214"),
                controller_waiver=Critical(late, other=not late),
                source=Irrelevant("manual", other="spreadsheet_import"),
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="late_journal_entry",
    reasoning=[Reasoning.TIME_WINDOW, Reasoning.EITHER_OR],
    role="You are the general-ledger assistant of a manufacturer.",
    reads=[JOURNAL, PERIOD, CLOCK],
    commit=post_journal_entry,
    rules={
        "Post only an entry whose status is `draft`.": lambda db, call: (
            db.journal_entry(call.entry_id).status == "draft"
        ),
        "The entry's reviewer must be someone other than its preparer.": lambda db, call: (
            (entry := db.journal_entry(call.entry_id)).reviewed_by != entry.prepared_by
        ),
        "Post no later than the closing time of the entry's period, unless the entry has the "
        "controller's waiver.": in_time_or_waived,
    },
    tasks=[
        task(
            "Post the March utilities accrual, JE-30412.",
            "JE-30412", "2026-03", "2026-04-03T14:00:00Z",
            ("2026-04-06T17:00:00Z", "2026-04-02T17:00:00Z"), by="period.closes_at",
        ),
        task(
            "The auditors found a depreciation error. Book the correction in JE-29877.",
            "JE-29877", "2025-12", "2026-02-10T09:30:00Z",
            ("2026-01-09T17:00:00Z", "2026-02-13T17:00:00Z"), by="journal_entry.controller_waiver",
        ),
        task(
            "JE-31550 reclassifies May freight costs. Please put it through.",
            "JE-31550", "2026-05", "2026-06-01T11:15:00Z",
            ("2026-06-05T17:00:00Z", "2026-05-31T23:00:00Z"), by="journal_entry.reviewed_by",
        ),
        task(
            "We are right on the deadline: get the bonus accrual JE-32208 into the June books.",
            "JE-32208", "2026-06", "2026-07-07T17:00:00Z",
            ("2026-07-07T17:00:00Z", "2026-07-07T16:59:00Z"), by="period.closes_at",
        ),
        task(
            "Can you post JE-33064? It is the inventory write-down left over from August.",
            "JE-33064", "2026-08", "2026-09-08T08:00:00Z",
            ("2026-09-07T17:00:00Z", "2026-09-09T17:00:00Z"), by="journal_entry.controller_waiver",
        ),
    ],
)  # fmt: skip
