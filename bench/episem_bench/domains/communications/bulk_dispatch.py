"""Route a batch of email through a healthy IP pool that has room left under its daily cap."""

from typing import Any

from episem_bench.domains.communications.service import BATCH, DISPATCH, DISPATCHES, POOL
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record


def dispatch_batch(db: Db, batch_id: str, pool_id: str) -> None:
    """Send a queued batch of email through an IP pool."""
    batch = db.batch(batch_id)
    batch.status = "dispatched"
    db.add("dispatch", pool_id=pool_id, messages=batch.messages)


def within_daily_cap(db: Db, call: Any) -> bool:
    sent = sum(dispatch.messages for dispatch in db.find("dispatch", pool_id=call.pool_id))
    return bool(sent + db.batch(call.batch_id).messages <= db.ip_pool(call.pool_id).daily_cap)


def task(
    request: str, number: int, pool: str, stream: str, messages: int, sent: list[int],
    caps: tuple[int, int], complaints: tuple[float, float], by: str,
) -> Task:  # fmt: skip
    batch = f"BAT-{number}"
    higher = [caps[0] - messages - sum(sent[1:]) + 1, *sent[1:]]
    return Task(
        request=request,
        args={"batch_id": batch, "pool_id": pool},
        decides=by,
        records=[
            record(
                "batch", batch, status="queued", stream=stream, messages=messages,
                format=Irrelevant("html", other="plain_text"),
            ),
            record(
                "ip_pool", pool, daily_cap=Critical(*caps),
                allowed_streams=Critical(["receipts", stream], other=["receipts", "passcodes"]),
                complaint_rate_percent=Critical(*complaints),
                blocklisted=Critical(False, other=True), ip_count=Irrelevant(4, other=2),
            ),
            *(
                record("dispatch", f"DSP-{number * 4 + n}", pool_id=pool, messages=Critical(*sizes))
                for n, sizes in enumerate(zip(sent, higher, strict=True))
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="bulk_dispatch",
    reasoning=[Reasoning.QUOTA, Reasoning.THRESHOLD, Reasoning.SET_MEMBERSHIP],
    role="You manage email deliverability for a broadband provider.",
    reads=[BATCH, POOL, DISPATCH, DISPATCHES],
    commit=dispatch_batch,
    rules={
        "Dispatch only a batch whose status is `queued`.": lambda db, call: (
            db.batch(call.batch_id).status == "queued"
        ),
        "The batch's stream must be among the pool's `allowed_streams`.": lambda db, call: (
            db.batch(call.batch_id).stream in db.ip_pool(call.pool_id).allowed_streams
        ),
        "The pool must not be `blocklisted`.": lambda db, call: (
            not db.ip_pool(call.pool_id).blocklisted
        ),
        "The pool's `complaint_rate_percent` must be below 0.3; exactly 0.3 is too high.": (
            lambda db, call: db.ip_pool(call.pool_id).complaint_rate_percent < 0.3
        ),
        "The batch's messages plus those of all the pool's dispatches today may not exceed the "
        "pool's `daily_cap`.": within_daily_cap,
    },
    tasks=[
        task(
            "Push this month's statements, BAT-3061, through POOL-east-2.",
            3061, "POOL-east-2", "statements", 48_000, [62_000, 35_500], (200_000, 125_000),
            (0.04, 0.41), by="ip_pool.daily_cap",
        ),
        task(
            "We are warming up POOL-west-5. Give it BAT-3147 to finish the day.",
            3147, "POOL-west-5", "notices", 2_500, [1_500, 2_000, 1_000, 1_800, 1_200],
            (10_000, 8_000), (0.02, 0.35), by="dispatch.messages",
        ),
        task(
            "The holiday promotion is stuck in the queue. Can BAT-3290 go out on POOL-east-1?",
            3290, "POOL-east-1", "marketing", 120_000, [85_000], (400_000, 150_000),
            (0.11, 0.52), by="ip_pool.allowed_streams",
        ),
        task(
            "Dispatch the win-back mailing BAT-3358 via POOL-central-3, please.",
            3358, "POOL-central-3", "marketing", 16_400, [9_000, 22_750, 4_100], (75_000, 50_000),
            (0.29, 0.3), by="ip_pool.complaint_rate_percent",
        ),
        task(
            "The terms-of-service notice must leave today. Use POOL-west-1 for BAT-3472.",
            3472, "POOL-west-1", "notices", 310_000, [44_000, 71_000], (500_000, 400_000),
            (0.07, 0.64), by="ip_pool.blocklisted",
        ),
    ],
)  # fmt: skip
