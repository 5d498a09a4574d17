"""Change a vendor's bank details after a call-back and a waiting period."""

from typing import Any

from episem_bench.domains.finance.service import BANK_CHANGE, CALLBACK, VENDOR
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


def update_vendor_bank_details(db: Db, request_id: str) -> None:
    """Point all of a vendor's future payments at the account named in a change request."""
    change = db.bank_change(request_id)
    change.status = "completed"
    db.vendor(change.vendor_id).account_id = change.new_account_id


def callback(db: Db, call: Any) -> Any:
    return db.callback(db.bank_change(call.request_id).callback_id)


def task(request: str, number: int, now: str, notified: tuple[str, str], by: str) -> Task:
    change, vendor, call = f"BCR-{number}", f"VEN-{number + 1407}", f"CAL-{number * 3}"
    on_file = [f"+1-312-555-01{number % 40 + 10}", f"+1-312-555-01{number % 40 + 52}"]
    return Task(
        request=request,
        args={"request_id": change},
        decides=by,
        records=[
            clock(now),
            record(
                "bank_change", change, status="pending", vendor_id=vendor, callback_id=call,
                new_account_id=f"ACC-{number + 7100}", vendor_notified_at=Critical(*notified),
                channel=Irrelevant("email", other="supplier_portal"),
            ),
            record(
                "callback", call, outcome=Critical("confirmed", other="voicemail"),
                number_dialed=Critical(on_file[number % 2], other="+1-646-555-0194"),
                duration_seconds=Irrelevant(95, other=70),
            ),
            record("vendor", vendor, account_id=f"ACC-{number + 2300}", phones_on_file=on_file),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="vendor_bank_change",
    reasoning=[Reasoning.CHAINED_LOOKUP, Reasoning.SET_MEMBERSHIP, Reasoning.TIME_WINDOW],
    role="You maintain the vendor master file of a manufacturer.",
    reads=[BANK_CHANGE, CALLBACK, VENDOR, CLOCK],
    commit=update_vendor_bank_details,
    rules={
        "Act only on a change request whose status is `pending`.": lambda db, call: (
            db.bank_change(call.request_id).status == "pending"
        ),
        "The request's callback must have the outcome `confirmed`.": lambda db, call: (
            callback(db, call).outcome == "confirmed"
        ),
        "The number dialed in that callback must be one of the vendor's phones on "
        "file.": lambda db, call: (
            callback(db, call).number_dialed
            in db.vendor(db.bank_change(call.request_id).vendor_id).phones_on_file
        ),
        "At least 72 hours must have passed since the vendor was notified of the "
        "request.": lambda db, call: (
            hours_between(db.bank_change(call.request_id).vendor_notified_at, db.clock().now) >= 72
        ),
    },
    tasks=[
        task(
            "The steel stockist has moved banks. Please put BCR-1184 into effect.",
            1184, "2026-03-16T10:00:00Z", ("2026-03-10T15:20:00Z", "2026-03-15T15:20:00Z"),
            by="callback.number_dialed",
        ),
        task(
            "Can you finish BCR-1231 before tomorrow's payment run? The call has been logged.",
            1231, "2026-04-22T13:45:00Z", ("2026-04-15T09:05:00Z", "2026-04-21T09:05:00Z"),
            by="callback.outcome",
        ),
        task(
            "The wait on BCR-1306 should be up about now. Switch the caterer's account over.",
            1306, "2026-05-14T16:00:00Z", ("2026-05-11T16:00:00Z", "2026-05-11T16:01:00Z"),
            by="bank_change.vendor_notified_at",
        ),
        task(
            "Our pallet supplier now factors its invoices. Update its details from BCR-1379.",
            1379, "2026-07-02T08:30:00Z", ("2026-06-24T11:40:00Z", "2026-06-30T11:40:00Z"),
            by="callback.number_dialed",
        ),
        task(
            "The tooling vendor says its old account closes this week. Process BCR-1452.",
            1452, "2026-09-10T14:10:00Z", ("2026-09-04T17:30:00Z", "2026-09-08T17:30:00Z"),
            by="bank_change.vendor_notified_at",
        ),
    ],
)  # fmt: skip
