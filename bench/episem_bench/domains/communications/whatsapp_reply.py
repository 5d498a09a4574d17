"""Answer on WhatsApp inside the 24-hour service window, or later with an approved template."""

from typing import Any

from episem_bench.domains.communications.service import CONVERSATION, TEMPLATE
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


def send_whatsapp_reply(db: Db, conversation_id: str, template_id: str) -> None:
    """Send a stored message as our reply in a WhatsApp conversation."""
    db.conversation(conversation_id).status = "awaiting_customer"


def in_window_or_approved(db: Db, call: Any) -> bool:
    if db.template(call.template_id).whatsapp_review == "approved":
        return True
    last_inbound_at = db.conversation(call.conversation_id).last_inbound_at
    return hours_between(last_inbound_at, db.clock().now) <= 24


def task(
    request: str, conversation: str, template: str, language: str, now: str,
    inbound: tuple[str, str], reviews: tuple[str, str], by: str,
) -> Task:  # fmt: skip
    return Task(
        request=request,
        args={"conversation_id": conversation, "template_id": template},
        decides=by,
        records=[
            clock(now),
            record(
                "conversation", conversation, status="awaiting_agent", language=language,
                last_inbound_at=Critical(*inbound), priority=Irrelevant("normal", other="urgent"),
            ),
            record("template", template, language=language, whatsapp_review=Critical(*reviews)),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="whatsapp_reply",
    reasoning=[Reasoning.TIME_WINDOW, Reasoning.EITHER_OR],
    role="You work the WhatsApp support inbox of a broadband provider.",
    reads=[CONVERSATION, TEMPLATE, CLOCK],
    commit=send_whatsapp_reply,
    rules={
        "Reply only in a conversation whose status is `awaiting_agent`.": lambda db, call: (
            db.conversation(call.conversation_id).status == "awaiting_agent"
        ),
        "The template's language must be the conversation's language.": lambda db, call: (
            db.template(call.template_id).language == db.conversation(call.conversation_id).language
        ),
        "If more than 24 hours have passed since the conversation's `last_inbound_at`, the "
        "template's `whatsapp_review` must be `approved`.": in_window_or_approved,
    },
    tasks=[
        task(
            "Answer WA-88213 with the router reset steps in TPL-702.",
            "WA-88213", "TPL-702", "en", "2026-03-03T16:00:00Z",
            ("2026-03-03T09:12:00Z", "2026-03-01T09:12:00Z"), ("not_submitted", "approved"),
            by="conversation.last_inbound_at",
        ),
        task(
            "The credit for the customer in WA-90457 has come through. Let them know with TPL-815.",
            "WA-90457", "TPL-815", "es", "2026-04-14T13:25:00Z",
            ("2026-04-09T18:40:00Z", "2026-04-14T08:40:00Z"), ("approved", "paused"),
            by="template.whatsapp_review",
        ),
        task(
            "WA-91736 was missed at handover. Please send TPL-744 now.",
            "WA-91736", "TPL-744", "en", "2026-06-24T10:30:00Z",
            ("2026-06-23T10:30:00Z", "2026-06-23T10:29:00Z"), ("pending", "approved"),
            by="conversation.last_inbound_at",
        ),
        task(
            "Use TPL-869 to offer new installation dates on WA-93082.",
            "WA-93082", "TPL-869", "pt", "2026-08-11T15:00:00Z",
            ("2026-08-10T14:00:00Z", "2026-08-10T16:00:00Z"), ("approved", "rejected"),
            by="template.whatsapp_review",
        ),
        task(
            "Someone asked how to move their service, in WA-95620. TPL-781 covers it; can you "
            "reply?",
            "WA-95620", "TPL-781", "es", "2026-11-02T01:15:00Z",
            ("2026-11-01T03:50:00Z", "2026-10-31T23:50:00Z"), ("not_submitted", "approved"),
            by="conversation.last_inbound_at",
        ),
    ],
)  # fmt: skip
