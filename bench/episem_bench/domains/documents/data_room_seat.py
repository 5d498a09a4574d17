"""Admit a guest to a data room, if their bidder has come far enough and has a seat to spare."""

from typing import Any

from episem_bench.domains.documents.service import BIDDER, DATA_ROOM, SEAT, SEATS, USER
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record

STAGES = ["invited", "nda_signed", "shortlisted", "exclusive"]


def admit_to_data_room(db: Db, room_id: str, user_id: str) -> None:
    """Give a bidder's guest a seat in a data room, with access to everything in it."""
    bidder = db.user(user_id).bidder_id
    db.add("seat", room_id=room_id, user_id=user_id, bidder_id=bidder, status="active")


def far_enough(db: Db, call: Any) -> bool:
    stage = db.bidder(db.user(call.user_id).bidder_id).stage
    return STAGES.index(stage) >= STAGES.index(db.data_room(call.room_id).minimum_stage)


def seat_to_spare(db: Db, call: Any) -> bool:
    bidder = db.user(call.user_id).bidder_id
    seats = db.find("seat", room_id=call.room_id)
    taken = sum(seat.bidder_id == bidder and seat.status == "active" for seat in seats)
    return bool(taken < db.data_room(call.room_id).seats_per_bidder)


def task(
    request: str, room: str, number: int, minimum: str, stages: tuple[str, str], seats: int, by: str
) -> Task:
    """The bidder has one of its `seats` left, and also a revoked one. A rival has two."""
    user, bidder, rival = f"USR-{number}", f"BID-{number % 70 + 10}", f"BID-{number % 70 + 13}"
    active = (bidder, "active")
    holders = [
        (rival, "active"), *[active] * (seats - 1), (rival, "active"),
        (bidder, Critical("revoked", other="active")),
    ]  # fmt: skip
    return Task(
        request=request,
        args={"room_id": room, "user_id": user},
        decides=by,
        records=[
            record(
                "data_room", room, minimum_stage=minimum,
                seats_per_bidder=Critical(seats, other=seats - 1),
                watermarking=Irrelevant(True, other=False),
            ),
            record("user", user, bidder_id=bidder),
            record(
                "bidder", bidder, stage=Critical(*stages),
                investor_type=Irrelevant("strategic", other="financial"),
            ),
            *(
                record(
                    "seat", f"SEAT-{number - 6000 + 4 * n}", room_id=room,
                    user_id=f"USR-{number - 90 + 7 * n}", bidder_id=holder, status=status,
                )
                for n, (holder, status) in enumerate(holders)
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="data_room_seat",
    reasoning=[Reasoning.QUOTA, Reasoning.ORDERED_LEVELS, Reasoning.CHAINED_LOOKUP],
    role="You administer the data rooms that an engineering consultancy runs for asset sales.",
    reads=[DATA_ROOM, USER, BIDDER, SEAT, SEATS],
    commit=admit_to_data_room,
    rules={
        "The user must not already have a seat in the room, whatever its status.": (
            lambda db, call: all(
                seat.user_id != call.user_id for seat in db.find("seat", room_id=call.room_id)
            )
        ),
        "The stage of the user's bidder must be at or beyond the room's `minimum_stage`. Stages "
        "run: `invited`, `nda_signed`, `shortlisted`, `exclusive`.": far_enough,
        "Counting the new one, the bidder's `active` seats in the room may not exceed the room's "
        "`seats_per_bidder`.": seat_to_spare,
    },
    tasks=[
        task(
            "Let USR-7314 into VDR-204, the wind farm's second-round room.",
            "VDR-204", 7314, "shortlisted", ("shortlisted", "nda_signed"), 3, by="bidder.stage",
        ),
        task(
            "A bidder on the toll road has brought in a tax adviser, USR-7562. Add them to "
            "VDR-219.",
            "VDR-219", 7562, "nda_signed", ("shortlisted", "invited"), 4,
            by="data_room.seats_per_bidder",
        ),
        task(
            "USR-7890 has joined the port deal team in a colleague's place. Please seat them in "
            "VDR-233.",
            "VDR-233", 7890, "nda_signed", ("nda_signed", "invited"), 2, by="seat.status",
        ),
        task(
            "Can USR-8127 have VDR-248 tonight? They want to read the customer contracts.",
            "VDR-248", 8127, "exclusive", ("exclusive", "shortlisted"), 2, by="bidder.stage",
        ),
        task(
            "Site visits to the treatment works are next week; admit USR-8455 to VDR-261 first.",
            "VDR-261", 8455, "shortlisted", ("exclusive", "invited"), 5, by="seat.status",
        ),
    ],
)  # fmt: skip
