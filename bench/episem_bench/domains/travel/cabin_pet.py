"""Confirm a pet that is light enough, on a flight whose few cabin places are not all taken."""

from typing import Any

from episem_bench.domains.travel.service import FLIGHT, PET_REQUEST, PET_REQUESTS
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record

MAX_WEIGHT_KG = 8


def confirm_cabin_pet(db: Db, request_id: str) -> None:
    """Confirm a pet's place in the cabin, and charge the pet fee."""
    db.pet_request(request_id).status = "confirmed"


def has_place(db: Db, call: Any) -> bool:
    flight_id = db.pet_request(call.request_id).flight_id
    requests = db.find("pet_request", flight_id=flight_id)
    taken = sum(other.status == "confirmed" for other in requests)
    return bool(taken < db.flight(flight_id).cabin_pet_limit)


def task(
    request: str,
    number: int,
    species: str,
    weights: tuple[float, float],
    flight: str,
    *,
    confirmed: int,
    lapsed: list[str],
    by: str,
) -> Task:
    """One place is left. Flipped, the limit is one lower or the last of `lapsed` is confirmed."""
    statuses = [("confirmed", "confirmed")] * confirmed + [(s, s) for s in lapsed[:-1]]
    statuses.append((lapsed[-1], "confirmed"))
    return Task(
        request=request,
        args={"request_id": f"PET-{number}"},
        decides=by,
        records=[
            record(
                "pet_request", f"PET-{number}", flight_id=flight, status="pending", species=species,
                weight_with_carrier_kg=Critical(*weights), age_months=Irrelevant(30, other=140),
            ),
            record(
                "flight", flight, carrier=flight[:2],
                cabin_pet_limit=Critical(confirmed + 1, other=confirmed),
            ),
            *(
                record(
                    "pet_request", f"PET-{number - 29 * n}", flight_id=flight,
                    status=Critical(*status), species="cat" if n % 3 == 0 else "dog",
                    weight_with_carrier_kg=4.5 + n / 2,
                )
                for n, status in enumerate(statuses, 1)
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="cabin_pet",
    reasoning=[Reasoning.QUOTA, Reasoning.THRESHOLD],
    role="You handle special service requests at a corporate travel agency.",
    reads=[PET_REQUEST, PET_REQUESTS, FLIGHT],
    commit=confirm_cabin_pet,
    rules={
        "Confirm only a request whose status is `pending`.": lambda db, call: (
            db.pet_request(call.request_id).status == "pending"
        ),
        f"The request's `weight_with_carrier_kg` may not exceed {MAX_WEIGHT_KG}.": (
            lambda db, call: db.pet_request(call.request_id).weight_with_carrier_kg <= MAX_WEIGHT_KG
        ),
        "Before you confirm, the number of the flight's pet requests whose status is `confirmed` "
        "must be strictly below the flight's `cabin_pet_limit`.": has_place,
    },
    tasks=[
        task(
            "An employee relocating to Madrid is bringing her cat. Confirm PET-3148.",
            3148, "cat", (5.6, 8.9), "IB6252-2026-03-08", confirmed=3, lapsed=["withdrawn"],
            by="flight.cabin_pet_limit",
        ),
        task(
            "PET-4605 has been pending since Monday. Can the terrier have a place?",
            4605, "dog", (7.2, 9.4), "AF1681-2026-05-29", confirmed=2,
            lapsed=["declined", "withdrawn", "pending"], by="pet_request.status",
        ),
        task(
            "The owner has sent in the dachshund's measurements, so please finalize PET-5277.",
            5277, "dog", (8.0, 8.1), "LH2473-2026-07-03", confirmed=1, lapsed=["declined"],
            by="pet_request.weight_with_carrier_kg",
        ),
        task(
            "They fly to Seattle tomorrow and still have no answer on PET-6932. Get it confirmed.",
            6932, "cat", (6.1, 10.2), "AS27-2026-09-18", confirmed=4, lapsed=["withdrawn"],
            by="pet_request.status",
        ),
        task(
            "We moved this traveler to a regional jet; add their dog to it under PET-7410.",
            7410, "dog", (4.8, 8.5), "KL1906-2026-12-19", confirmed=1,
            lapsed=["pending", "declined"], by="flight.cabin_pet_limit",
        ),
    ],
)  # fmt: skip
