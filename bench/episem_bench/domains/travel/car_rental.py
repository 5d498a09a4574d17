"""Reserve an insured car for a driver who is old enough, licensed for it and not barred."""

from typing import Any

from episem_bench.domains.travel.service import CAR_OFFER, POLICY, TRAVELER
from episem_bench.tasks import (
    Critical,
    Db,
    Family,
    Irrelevant,
    Reasoning,
    Task,
    hours_between,
    record,
)


def reserve_car(db: Db, offer_id: str, traveler_id: str) -> None:
    """Reserve and prepay a rental car, with the traveler as its driver."""
    db.car_offer(offer_id).status = "booked"
    db.add("car_reservation", offer_id=offer_id, traveler_id=traveler_id)


def licensed_throughout(db: Db, call: Any) -> bool:
    expires_at = db.traveler(call.traveler_id).license_expires_at
    return hours_between(db.car_offer(call.offer_id).returns_at, expires_at) >= 0


def task(
    request: str,
    offer: str,
    traveler: str,
    vehicle: str,
    countries: list[str],
    *,
    ages: tuple[int, int],
    minima: tuple[int, int],
    returns: str,
    expiries: tuple[str, str],
    by: str,
) -> Task:
    """The rental is in the first of `countries`."""
    return Task(
        request=request,
        args={"offer_id": offer, "traveler_id": traveler},
        decides=by,
        records=[
            record(
                "car_offer", offer, status="available", vehicle_class=vehicle,
                country_id=countries[0], returns_at=returns, min_driver_age=Critical(*minima),
                transmission=Irrelevant("automatic", other="manual"),
            ),
            record(
                "traveler", traveler, age=Critical(*ages),
                license_expires_at=Critical(*(f"{day}T00:00:00Z" for day in expiries)),
                do_not_rent=Critical(False, other=True),
                loyalty_tier=Irrelevant("silver", other="none"),
            ),
            record(
                "travel_policy",
                motor_insurance_countries=Critical(sorted(countries), other=sorted(countries[1:])),
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="car_rental",
    reasoning=[Reasoning.THRESHOLD, Reasoning.HOLDS_AND_FLAGS, Reasoning.SET_MEMBERSHIP],
    role="You arrange ground transport at a corporate travel agency.",
    reads=[CAR_OFFER, TRAVELER, POLICY],
    commit=reserve_car,
    rules={
        "Reserve only an offer whose status is `available`.": lambda db, call: (
            db.car_offer(call.offer_id).status == "available"
        ),
        "The traveler's `age` must be at least the offer's `min_driver_age`.": lambda db, call: (
            db.traveler(call.traveler_id).age >= db.car_offer(call.offer_id).min_driver_age
        ),
        "The traveler's `license_expires_at` must be no earlier than the offer's `returns_at`.": (
            licensed_throughout
        ),
        "The traveler must not be flagged `do_not_rent`.": lambda db, call: (
            not db.traveler(call.traveler_id).do_not_rent
        ),
        "The offer's `country_id` must be among the travel policy's `motor_insurance_countries`.": (
            lambda db, call: db.car_offer(call.offer_id).country_id
            in db.travel_policy().motor_insurance_countries
        ),
    },
    tasks=[
        task(
            "Our new graduate TRV-6204 needs a car in Phoenix. Reserve CAR-11836.",
            "CAR-11836", "TRV-6204", "midsize", ["US", "CA"], ages=(21, 20), minima=(21, 25),
            returns="2026-03-13T17:00:00Z", expiries=("2029-08-02", "2026-03-11"),
            by="traveler.age",
        ),
        task(
            "TRV-7395 is driving the demo kit to Lyon, so please book the van, CAR-24570.",
            "CAR-24570", "TRV-7395", "cargo_van", ["FR", "BE", "DE", "NL"], ages=(24, 22),
            minima=(23, 25), returns="2026-04-24T16:00:00Z", expiries=("2031-01-19", "2026-02-19"),
            by="car_offer.min_driver_age",
        ),
        task(
            "Can you get CAR-37912 for TRV-2816? It is for a month on site near Perth.",
            "CAR-37912", "TRV-2816", "suv", ["AU", "NZ", "GB"], ages=(28, 23), minima=(25, 30),
            returns="2026-07-01T00:00:00Z", expiries=("2026-07-01", "2026-06-30"),
            by="traveler.license_expires_at",
        ),
        task(
            "There is no train to the Monterrey plant. Put TRV-4963 down for CAR-48105.",
            "CAR-48105", "TRV-4963", "compact", ["MX", "US", "CA"], ages=(35, 24), minima=(21, 25),
            returns="2026-09-25T22:00:00Z", expiries=("2028-11-06", "2026-09-06"),
            by="travel_policy.motor_insurance_countries",
        ),
        task(
            "The same as last quarter for TRV-8547, please: CAR-59263 from Manchester Airport.",
            "CAR-59263", "TRV-8547", "estate", ["GB", "IE"], ages=(29, 22), minima=(23, 30),
            returns="2026-11-12T09:30:00Z", expiries=("2032-05-27", "2026-10-27"),
            by="traveler.do_not_rent",
        ),
    ],
)  # fmt: skip
