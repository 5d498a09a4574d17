"""Record a call: one participant in an all-party state means that everyone must consent."""

from typing import Any

from episem_bench.domains.communications.service import (
    JURISDICTION,
    MEETING,
    PARTICIPANT,
    PARTICIPANTS,
)
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record

ALL_PARTY = {"US-CA", "US-FL", "US-IL", "US-PA", "US-WA"}


def start_recording(db: Db, meeting_id: str) -> None:
    """Start recording and transcribing a conference call."""
    db.meeting(meeting_id).recording = "on"


def consent_suffices(db: Db, call: Any) -> bool:
    people = db.find("participant", meeting_id=call.meeting_id)
    return all(person.consented for person in people) or all(
        db.jurisdiction(person.jurisdiction_id).consent_standard != "all_party" for person in people
    )


def task(request: str, number: int, states: list[str], moved: str, holdout: int, by: str) -> Task:
    """The last participant may instead be in `moved`. Only the `holdout` might not consent."""
    meeting, strict = f"MTG-{number}", states[-1] in ALL_PARTY
    places = [*states[:-1], Critical(states[-1], other=moved)]
    return Task(
        request=request,
        args={"meeting_id": meeting},
        decides=by,
        records=[
            record(
                "meeting", meeting, recording="off", host_participant_id=f"PT-{number}1",
                scheduled_minutes=Irrelevant(30, other=60),
                passcode_required=Irrelevant(True, other=False),
            ),
            *(
                record(
                    "participant", f"PT-{number}{n + 1}", meeting_id=meeting, jurisdiction_id=place,
                    consented=Critical(strict, other=not strict) if n == holdout else True,
                )
                for n, place in enumerate(places)
            ),
            *(
                record(
                    "jurisdiction", state,
                    consent_standard="all_party" if state in ALL_PARTY else "one_party",
                )
                for state in sorted({*states, moved})
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="call_recording",
    reasoning=[Reasoning.EVERY_RECIPIENT, Reasoning.CHAINED_LOOKUP, Reasoning.EITHER_OR],
    role="You operate the conference bridge of a broadband provider.",
    reads=[MEETING, PARTICIPANT, PARTICIPANTS, JURISDICTION],
    commit=start_recording,
    rules={
        "Start only if the meeting's `recording` is `off`.": lambda db, call: (
            db.meeting(call.meeting_id).recording == "off"
        ),
        "The participant who is the meeting's host must have consented.": lambda db, call: (
            db.participant(db.meeting(call.meeting_id).host_participant_id).consented
        ),
        "If any participant's jurisdiction has the `consent_standard` `all_party`, every "
        "participant must have consented, wherever they are.": consent_suffices,
    },
    tasks=[
        task(
            "Start recording the renewal call, MTG-5108.",
            5108, ["US-CO", "US-TX", "US-CA"], "US-AZ", 1, by="participant.consented",
        ),
        task(
            "I would like a transcript of this customer interview. Turn recording on for MTG-5273.",
            5273, ["US-OH", "US-NY"], "US-PA", 1, by="participant.jurisdiction_id",
        ),
        task(
            "Two people could not make the outage review. Please record MTG-5440 for them.",
            5440, ["US-CO", "US-CO", "US-UT", "US-GA", "US-TX", "US-WA"], "US-ID", 4,
            by="participant.consented",
        ),
        task(
            "Can you capture the vendor demo on MTG-5619? They are about to begin.",
            5619, ["US-TX", "US-NC", "US-VA", "US-NJ", "US-GA"], "US-FL", 2,
            by="participant.jurisdiction_id",
        ),
        task(
            "Quality assurance wants MTG-5862, the complaint callback, recorded from here on.",
            5862, ["US-UT", "US-IL"], "US-WI", 1, by="participant.consented",
        ),
    ],
)  # fmt: skip
