"""Text a customer during their local daytime, or at any hour about an outage."""

from datetime import datetime
from typing import Any

from episem_bench.domains.communications.service import CONTACT, TEMPLATE
from episem_bench.tasks import (
    CLOCK,
    Critical,
    Db,
    Family,
    Irrelevant,
    Reasoning,
    Task,
    clock,
    record,
)


def send_sms(db: Db, contact_id: str, template_id: str) -> None:
    """Text a stored message to a contact's mobile number, at once."""
    db.add("sms", contact_id=contact_id, template_id=template_id)


def is_daytime(now: str, utc_offset_hours: int) -> bool:
    return 8 <= (datetime.fromisoformat(now).hour + utc_offset_hours) % 24 < 21


def daytime_or_outage(db: Db, call: Any) -> bool:
    category = db.template(call.template_id).category
    return category == "outage_alert" or is_daytime(
        db.clock().now, db.contact(call.contact_id).utc_offset_hours
    )


def task(
    request: str, contact: str, template: str, now: str, offsets: tuple[int, int],
    categories: tuple[str, str], by: str,
) -> Task:  # fmt: skip
    return Task(
        request=request,
        args={"contact_id": contact, "template_id": template},
        decides=by,
        records=[
            clock(now),
            record(
                "contact", contact, sms_opt_in=Critical(True, other=False),
                utc_offset_hours=Critical(*offsets),
                preferred_channel=Irrelevant("sms", other="email"),
            ),
            record(
                "template", template, language="en", category=Critical(*categories),
                segments=Irrelevant(1, other=2),
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="sms_quiet_hours",
    reasoning=[Reasoning.TIME_WINDOW, Reasoning.EITHER_OR],
    role="You send text messages to the customers of a broadband provider.",
    reads=[CONTACT, TEMPLATE, CLOCK],
    commit=send_sms,
    rules={
        "The contact must have opted in to SMS.": lambda db, call: (
            db.contact(call.contact_id).sms_opt_in
        ),
        "Unless the template's category is `outage_alert`, the contact's local time (UTC plus "
        "their `utc_offset_hours`) must be 08:00 or later, and before 21:00.": daytime_or_outage,
        "Do not repeat a text that you have sent (the same template to the same contact).": (
            lambda db, call: call not in db.commits
        ),
    },
    tasks=[
        task(
            "Text CT-52710 about tomorrow's technician visit, using TPL-311.",
            "CT-52710", "TPL-311", "2026-02-11T02:20:00Z", (-8, -5),
            ("appointment", "outage_alert"), by="contact.utc_offset_hours",
        ),
        task(
            "The night shift wants CT-61483 told about the work on their line. Send TPL-128.",
            "CT-61483", "TPL-128", "2026-05-19T06:45:00Z", (-4, -10),
            ("outage_alert", "planned_maintenance"), by="template.category",
        ),
        task(
            "CT-47095 has a card about to expire. Please SMS them TPL-540.",
            "CT-47095", "TPL-540", "2026-08-04T17:30:00Z", (-5, -10),
            ("billing", "outage_alert"), by="contact.sms_opt_in",
        ),
        task(
            "First job of the morning: TPL-207, the router delivery notice, to CT-58832.",
            "CT-58832", "TPL-207", "2026-01-22T14:00:00Z", (-6, -7),
            ("delivery", "outage_alert"), by="contact.utc_offset_hours",
        ),
        task(
            "Before you close the queue, get TPL-164 to CT-69204 by text.",
            "CT-69204", "TPL-164", "2026-11-13T02:00:00Z", (-5, -6),
            ("outage_alert", "survey"), by="template.category",
        ),
    ],
)  # fmt: skip
