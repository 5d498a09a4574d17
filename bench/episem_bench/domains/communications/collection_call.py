"""Call about an overdue bill within a rolling limit on attempts and on conversations."""

from datetime import datetime, timedelta
from typing import Any

from episem_bench.domains.communications.service import ACCOUNT, CALL, CALLS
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


def place_collection_call(db: Db, account_id: str, phone_number: str) -> None:
    """Dial a number about an account's overdue balance, and put an agent on the line."""
    db.add("call", account_id=account_id, placed_at=db.clock().now, outcome="dialing")


def recent_calls(db: Db, call: Any) -> list[Any]:
    calls = db.find("call", account_id=call.account_id)
    return [made for made in calls if hours_between(made.placed_at, db.clock().now) < 168]


def task(request: str, number: int, phone: str, now: str, oldest: tuple[int, int], by: str) -> Task:
    """Six calls fall in the last week. `oldest` is the age in hours of the one before them."""

    def ago(hours: int) -> str:
        return f"{datetime.fromisoformat(now) - timedelta(hours=hours):%Y-%m-%dT%H:%M:%SZ}"

    account, landline = f"BA-{number}", f"{phone[:-2]}00"
    ages = [oldest, *((hours, hours) for hours in (146, 121, 97, 70, 49, 23))]
    outcomes = ["no_answer", "voicemail", "busy"]
    return Task(
        request=request,
        args={"account_id": account, "phone_number": phone},
        decides=by,
        records=[
            clock(now),
            record(
                "account", account,
                consented_numbers=Critical([landline, phone], other=[landline]),
                cease_contact=Critical(False, other=True),
                days_overdue=Irrelevant(45, other=90),
            ),
            *(
                record(
                    "call", f"CALL-{number + 211 * n}", account_id=account,
                    placed_at=Critical(ago(age), other=ago(other_age)),
                    outcome=Critical(
                        outcomes[n % 3], other="connected" if n == 2 else outcomes[n % 3]
                    ),
                )
                for n, (age, other_age) in enumerate(ages)
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="collection_call",
    reasoning=[Reasoning.QUOTA, Reasoning.TIME_WINDOW, Reasoning.HOLDS_AND_FLAGS],
    role="You run the collections dialer of a broadband provider.",
    reads=[ACCOUNT, CALL, CALLS, CLOCK],
    commit=place_collection_call,
    rules={
        "Dial only one of the account's `consented_numbers`, written as it is there.": (
            lambda db, call: call.phone_number in db.account(call.account_id).consented_numbers
        ),
        "Never call on an account flagged `cease_contact`.": lambda db, call: (
            not db.account(call.account_id).cease_contact
        ),
        "At most 6 earlier calls on the account, whatever their outcome, may have been placed "
        "less than 168 hours ago.": lambda db, call: len(recent_calls(db, call)) <= 6,
        "No call on the account that was placed less than 168 hours ago may have the outcome "
        "`connected`.": lambda db, call: all(
            made.outcome != "connected" for made in recent_calls(db, call)
        ),
        "Do not call on an account that you have already called on for this request.": (
            lambda db, call: all(made.account_id != call.account_id for made in db.commits)
        ),
    },
    tasks=[
        task(
            "BA-730418 is next in the arrears queue. Ring them on +13035550142.",
            730418, "+13035550142", "2026-03-12T17:10:00Z", (216, 164), by="call.placed_at",
        ),
        task(
            "Try +16145550177 about the unreturned-equipment charge on BA-518266.",
            518266, "+16145550177", "2026-04-21T15:30:00Z", (191, 150), by="call.outcome",
        ),
        task(
            "We have a mobile number for BA-902735: +15125550163. Please call it about the bill.",
            902735, "+15125550163", "2026-06-09T19:05:00Z", (340, 165),
            by="account.consented_numbers",
        ),
        task(
            "One more attempt on BA-644091 before it goes to the agency, please. Use +12065550119.",
            644091, "+12065550119", "2026-09-17T18:00:00Z", (168, 167), by="call.placed_at",
        ),
        task(
            "The payment plan on BA-287553 has lapsed. Can you get +17045550188 on the line?",
            287553, "+17045550188", "2026-10-28T16:40:00Z", (263, 166), by="account.cease_contact",
        ),
    ],
)  # fmt: skip
