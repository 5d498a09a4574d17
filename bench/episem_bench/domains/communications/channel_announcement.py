"""Notify a whole channel: large ones are for moderators, and shared ones for public news."""

from typing import Any

from episem_bench.domains.communications.service import ANNOUNCEMENT, CHANNEL
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record


def post_announcement(db: Db, announcement_id: str, channel_id: str) -> None:
    """Post an announcement in its author's name, notifying every member of the channel."""
    db.announcement(announcement_id).status = "posted"


def small_or_moderated(db: Db, call: Any) -> bool:
    author, channel = db.announcement(call.announcement_id).author_id, db.channel(call.channel_id)
    return bool(channel.member_count <= 250 or author in channel.moderator_ids)


def task(request: str, number: int, channel: str, members: tuple[int, int], by: str) -> Task:
    announcement, author, moderator = f"ANN-{number}", f"EMP-{number + 1300}", f"EMP-{number - 845}"
    moderators = [[moderator], [moderator, author]]
    if members[0] > 250:
        moderators.reverse()
    return Task(
        request=request,
        args={"announcement_id": announcement, "channel_id": channel},
        decides=by,
        records=[
            record(
                "announcement", announcement, status="draft", author_id=author, audience="internal"
            ),
            record(
                "channel", channel, member_count=Critical(*members),
                moderator_ids=Critical(moderators[0], other=moderators[1]),
                externally_shared=Critical(False, other=True),
                visibility=Irrelevant("open", other="invite_only"),
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="channel_announcement",
    reasoning=[Reasoning.THRESHOLD, Reasoning.EITHER_OR, Reasoning.SET_MEMBERSHIP],
    role="You are the internal-communications assistant of a broadband provider.",
    reads=[ANNOUNCEMENT, CHANNEL],
    commit=post_announcement,
    rules={
        "Post only an announcement whose status is `draft`.": lambda db, call: (
            db.announcement(call.announcement_id).status == "draft"
        ),
        "In a channel of more than 250 members, the announcement's author must be among the "
        "channel's `moderator_ids`.": small_or_moderated,
        "In a channel that is `externally_shared`, the announcement's audience must be "
        "`public`.": lambda db, call: (
            db.announcement(call.announcement_id).audience == "public"
            or not db.channel(call.channel_id).externally_shared
        ),
    },
    tasks=[
        task(
            "Post the parking garage closure, ANN-2204, in CH-denver-office.",
            2204, "CH-denver-office", (184, 612), by="channel.member_count",
        ),
        task(
            "Open enrollment starts Monday. ANN-2361 should go to CH-all-staff.",
            2361, "CH-all-staff", (4_380, 240), by="channel.moderator_ids",
        ),
        task(
            "Could you share next year's price changes (ANN-2478) with CH-retail-launch?",
            2478, "CH-retail-launch", (57, 310), by="channel.externally_shared",
        ),
        task(
            "Ping everyone in CH-field-techs with ANN-2590, the ladder recall.",
            2590, "CH-field-techs", (250, 251), by="channel.member_count",
        ),
        task(
            "ANN-2713 explains the call-center reorganization. Put it up in CH-customer-care.",
            2713, "CH-customer-care", (920, 145), by="channel.externally_shared",
        ),
    ],
)  # fmt: skip
