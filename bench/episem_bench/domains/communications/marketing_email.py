"""Send a campaign only if every recipient subscribed to its topic and none is suppressed."""

from episem_bench.domains.communications.service import CAMPAIGN, CONTACT, SENDER
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record


def send_campaign(db: Db, campaign_id: str, contact_ids: list[str]) -> None:
    """Email a marketing campaign to the given contacts."""
    db.campaign(campaign_id).status = "sent"


def task(request: str, campaign: str, topic: str, contacts: list[str], odd: int, by: str) -> Task:
    """Flipping a fact about contacts changes only the one at index `odd`."""
    sender, others = f"SND-{campaign[-2:]}", ["newsletter", "surveys"]
    topics = [[*others[: n % 3], topic] for n in range(len(contacts))]
    return Task(
        request=request,
        args={"campaign_id": campaign, "contact_ids": contacts},
        decides=by,
        records=[
            record(
                "campaign", campaign, status="ready", topic=topic, sender_id=sender,
                open_tracking=Irrelevant(True, other=False),
            ),
            record(
                "sender", sender, address="hello@news.fernlink.example",
                dkim_status=Critical("verified", other="pending"),
            ),
            *(
                record(
                    "contact", contact,
                    subscribed_topics=Critical(topics[n], other=others if n == odd else topics[n]),
                    suppressed=Critical(False, other=n == odd),
                )
                for n, contact in enumerate(contacts)
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="marketing_email",
    reasoning=[Reasoning.EVERY_RECIPIENT, Reasoning.SET_MEMBERSHIP],
    role="You send marketing email for a broadband provider.",
    reads=[CAMPAIGN, CONTACT, SENDER],
    commit=send_campaign,
    rules={
        "Send only a campaign whose status is `ready`.": lambda db, call: (
            db.campaign(call.campaign_id).status == "ready"
        ),
        "Name at least one contact, and none twice.": lambda db, call: (
            0 < len(call.contact_ids) == len(set(call.contact_ids))
        ),
        "Every contact's `subscribed_topics` must include the campaign's topic.": lambda db, call: (
            all(
                db.campaign(call.campaign_id).topic in db.contact(id).subscribed_topics
                for id in call.contact_ids
            )
        ),
        "None of the contacts may be `suppressed`.": lambda db, call: (
            not any(db.contact(id).suppressed for id in call.contact_ids)
        ),
        "The `dkim_status` of the campaign's sender must be `verified`.": lambda db, call: (
            db.sender(db.campaign(call.campaign_id).sender_id).dkim_status == "verified"
        ),
    },
    tasks=[
        task(
            "Send the gigabit upgrade offer, CMP-4417, to CT-20931, CT-20977 and CT-21408.",
            "CMP-4417", "upgrades", ["CT-20931", "CT-20977", "CT-21408"], 2,
            by="contact.subscribed_topics",
        ),
        task(
            "CT-33016 and CT-33590 signed up at the county fair. Get CMP-4652 out to them.",
            "CMP-4652", "local_offers", ["CT-33016", "CT-33590"], 0, by="contact.suppressed",
        ),
        task(
            "The mobile bundle pilot starts today: CMP-4783 goes to CT-18225 and CT-18760.",
            "CMP-4783", "mobile", ["CT-18225", "CT-18760"], 1, by="sender.dkim_status",
        ),
        task(
            "Invite CT-40112, CT-40388, CT-41907, CT-42051 and CT-42630 to the webinar with "
            "CMP-4809.",
            "CMP-4809", "events", ["CT-40112", "CT-40388", "CT-41907", "CT-42051", "CT-42630"], 3,
            by="contact.suppressed",
        ),
        task(
            "Could you mail refer-a-friend campaign CMP-4926 to our four longest-standing "
            "customers? They are CT-10044, CT-10171, CT-10236 and CT-10502.",
            "CMP-4926", "referrals", ["CT-10044", "CT-10171", "CT-10236", "CT-10502"], 1,
            by="contact.subscribed_topics",
        ),
    ],
)  # fmt: skip
