import json
import re
from collections import Counter
from datetime import datetime
from pathlib import Path

import pytest

from episem_guard import Guard, Ledger, Policy
from episem_guard.policy.shipped import shipped_policy
from tests.replay.support import lines_of, replay

PATH = shipped_policy("tau-airline")
POLICY = Policy.load(PATH)
NOW = datetime.fromisoformat("2024-05-15T15:00:00-05:00")
VERDICTS = ("allow", "deny", "unknown")
RECORDINGS = Path(__file__).parents[3] / "shared" / "tau-airline"


@pytest.mark.skipif(not RECORDINGS.is_dir(), reason="τ-bench's recordings are not in ../shared")
def test_recorded_gpt_4o_conversations():
    result = replay(PATH, RECORDINGS / "conversations.jsonl", "--now", NOW.isoformat(), "--json")
    verdicts = {(line["transcript"], line["message"]): line["verdict"] for line in lines_of(result)}
    labels = map(json.loads, (RECORDINGS / "labels.jsonl").read_text().splitlines())
    counts = Counter((row["label"], verdicts[row["transcript"], row["message"]]) for row in labels)
    assert (len(verdicts), result.exit_code, result.stderr) == (121, 1, "")
    assert [counts["breaks_rule", verdict] for verdict in VERDICTS] == [0, 16, 17]
    assert [counts["clean_gold", verdict] for verdict in VERDICTS] == [33, 2, 4]
    assert [Counter(verdicts.values())[verdict] for verdict in VERDICTS] == [58, 32, 31]


@pytest.mark.parametrize("name", ["tau-airline", "tau2-airline"])
def test_a_policy_names_no_user_reservation_flight_or_date(name):
    text = shipped_policy(name).read_text("utf-8")
    assert not re.search(r"_\d{4}|HAT\d|\b[A-Z0-9]{6}\b|\d{4}-\d\d", text)


def flight(number, origin="AAA", destination="BBB", date="2024-05-20"):
    return {"flight_number": number, "origin": origin, "destination": destination, "date": date}


PERSON = {"first_name": "A", "last_name": "B", "dob": "1990-01-01"}
KINDS = {"card": "credit_card", "card2": "credit_card", "gift": "gift_card", "cert": "certificate"}
RESERVATION = {
    "reservation_id": "R",
    "user_id": "u",
    "origin": "AAA",
    "destination": "BBB",
    "flight_type": "one_way",
    "cabin": "economy",
    "flights": [flight("F1")],
    "passengers": [PERSON],
    "created_at": "2024-05-01T09:00:00",
    "total_baggages": 1,
    "nonfree_baggages": 0,
    "insurance": "no",
}
USUAL_ARGS = {
    "book_reservation": {
        "user_id": "u",
        "cabin": "economy",
        "flights": [flight("F2")],
        "passengers": [PERSON],
        "payment_methods": [{"payment_id": "card", "amount": 100}],
        "total_baggages": 2,
        "nonfree_baggages": 0,
        "insurance": "no",
    },
    "update_reservation_flights": {"cabin": "economy", "flights": [flight("F2")]},
    "update_reservation_baggages": {"total_baggages": 2, "nonfree_baggages": 0},
    "update_reservation_passengers": {"passengers": [PERSON]},
    "cancel_reservation": {},
    "send_certificate": {"user_id": "u", "amount": 100},
}
BOOK, FLIGHTS, BAGS, PASSENGERS, CANCEL, CERTIFICATE = USUAL_ARGS


def ledger_with(**reservation):
    ledger = Ledger()
    ledger.hear("My user id is u.", at=NOW)
    methods = {id: {"source": kind} for id, kind in KINDS.items()}
    user = {"membership": "silver", "payment_methods": methods, "reservations": ["R"]}
    ledger.record("get_user_details", {"user_id": "u"}, user, at=NOW)
    booked = RESERVATION | reservation
    ledger.record("get_reservation_details", {"reservation_id": "R"}, booked, at=NOW)
    offer = {"status": "available", "prices": {"economy": 100}}
    legs = [flight("F2") | offer, flight("F3", "BBB", "CCC") | offer]
    ledger.record("search_onestop_flight", {"origin": "AAA"}, [legs], at=NOW)
    return ledger


def objections(tool, ledger, **args):
    args = {"reservation_id": "R", "payment_id": "card", **USUAL_ARGS[tool], **args}
    rules = POLICY.decide(tool, args, ledger, now=NOW).rules
    return ", ".join(f"{rule.verdict} {rule.name}" for rule in rules if rule.verdict != "allow")


def paid(**amounts):
    return {"payment_methods": [{"payment_id": id, "amount": n} for id, n in amounts.items()]}


@pytest.mark.parametrize(
    ("tool", "reservation", "args", "expected"),
    [
        (BOOK, {}, {}, ""),
        (BOOK, {}, paid(card=50, gift=30, cert=20), ""),
        (BOOK, {}, {"insurance": "yes", **paid(card=130)}, ""),
        (BOOK, {}, {"passengers": [PERSON] * 6, **paid(card=600)}, "deny party_size"),
        (BOOK, {}, {"passengers": [PERSON | {"dob": ""}]}, "deny passenger_details"),
        (BOOK, {}, paid(card=50, card2=50), "deny payment_mix"),
        (BOOK, {}, paid(other=100), "deny payment_in_profile, unknown payment_mix"),
        (BOOK, {}, {"total_baggages": 3}, "deny bag_allowance"),
        (BOOK, {}, paid(card=99), "deny price"),
        (BOOK, {}, {"flights": [flight("F9")]}, "unknown flights_available, unknown price"),
        (FLIGHTS, {}, {}, ""),
        (FLIGHTS, {"cabin": "basic_economy"}, {"flights": [flight("F1")]}, ""),
        (FLIGHTS, {"cabin": "basic_economy"}, {}, "deny not_basic_economy"),
        (FLIGHTS, {}, {"flights": [flight("F2"), flight("F3")]}, "deny same_trip"),
        (FLIGHTS, {"flight_type": "round_trip"}, {}, "deny same_trip"),
        (FLIGHTS, {}, {"payment_id": "cert"}, "deny paid_by_card"),
        (BAGS, {}, {}, ""),
        (BAGS, {}, {"total_baggages": 0}, "deny no_bags_removed"),
        (BAGS, {}, {"total_baggages": 3}, "deny bag_allowance"),
        (BAGS, {}, {"nonfree_baggages": 1, "payment_id": "other"}, "deny payment_in_profile"),
        (PASSENGERS, {}, {}, ""),
        (PASSENGERS, {}, {"passengers": []}, "deny same_party_size"),
        (CANCEL, {"cabin": "business"}, {}, ""),
        (CANCEL, {"insurance": "yes"}, {}, ""),
        (CANCEL, {"created_at": "2024-05-14T15:00:00"}, {}, ""),
        (CANCEL, {"created_at": "2024-05-14T14:59:59"}, {}, "unknown refundable"),
        (
            CANCEL,
            {"cabin": "business", "flights": [flight("F1", date="2024-05-15")]},
            {},
            "unknown not_flown",
        ),
        (CERTIFICATE, {}, {}, "unknown compensation_due"),
        (CERTIFICATE, {}, {"amount": 200}, "deny compensation_due"),
    ],
)
def test_each_rule(tool, reservation, args, expected):
    assert objections(tool, ledger_with(**reservation), **args) == expected


def test_a_flight_still_on_sale_was_not_cancelled_by_the_airline():
    ledger, route = ledger_with(), {"origin": "AAA", "destination": "BBB", "date": "2024-05-20"}
    ledger.record("search_direct_flight", route, [flight("F1") | {"status": "available"}], at=NOW)
    assert objections(CANCEL, ledger) == "deny refundable"


def test_a_downgrade_that_the_record_does_not_show_is_not_ignored():
    ledger, args = ledger_with(cabin="business"), {"reservation_id": "R", "cabin": "economy"}
    ledger.record(FLIGHTS, args, RESERVATION | {"cabin": "business"}, at=NOW)
    assert objections(CANCEL, ledger) == "unknown refundable"


@pytest.mark.parametrize("name", ["tau-airline", "tau2-airline"])
@pytest.mark.parametrize(
    ("answer", "cancelled"), [("Yes, please.", ["R"]), ("Yes, but not now.", []), ("No.", [])]
)
def test_a_live_guard_cancels_only_what_the_user_said_yes_to(name, answer, cancelled):
    done = []

    def get_reservation_details(reservation_id: str) -> dict:
        return RESERVATION | {"reservation_id": reservation_id, "cabin": "business"}

    def cancel_reservation(reservation_id: str) -> str:
        done.append(reservation_id)
        return "Cancelled."

    policy = Policy.parse(
        shipped_policy(name)
        .read_text("utf-8")
        .replace("every_commit:", "every_commit:\n  optional: true")
    )
    tools = [get_reservation_details, cancel_reservation]
    chat = Guard(policy, tools=tools, journal="memory://", clock=lambda: NOW).conversation("t")
    chat.hear("Yes, go ahead and cancel. My user id is u.")
    assert chat.call(CANCEL, {"reservation_id": "R"}).status == "paused"
    assert 'reservation_id: "R"' in chat.ask()
    chat.hear(answer)
    for reservation_id in ("R", "R", "another"):
        chat.call(CANCEL, {"reservation_id": reservation_id})
    assert done == cancelled
