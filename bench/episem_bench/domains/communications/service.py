"""The read tools of a broadband provider's messaging platform, which its families share."""

from episem_bench.tasks import Listing, Lookup

CONTACT = Lookup("get_contact", "contact", "contact_id", "A customer's contact preferences.")
EMPLOYEE = Lookup("get_employee", "employee", "employee_id", "An employee's directory entry.")
TEMPLATE = Lookup("get_template", "template", "template_id", "A stored customer message.")
CAMPAIGN = Lookup("get_campaign", "campaign", "campaign_id", "A marketing email campaign.")
SENDER = Lookup("get_sender", "sender", "sender_id", "A From address and its authentication.")
BATCH = Lookup("get_batch", "batch", "batch_id", "A batch of outbound email.")
POOL = Lookup("get_ip_pool", "ip_pool", "pool_id", "A pool of sending IPs and its reputation.")
DISPATCH = Lookup("get_dispatch", "dispatch", "dispatch_id", "Mail that an IP pool has sent.")
DISPATCHES = Listing("list_dispatches", "dispatch", "pool_id", "An IP pool's dispatches today.")
ACCOUNT = Lookup("get_account", "account", "account_id", "A billing account in collections.")
CALL = Lookup("get_call", "call", "call_id", "An outbound collection call.")
CALLS = Listing("list_calls", "call", "account_id", "The collection calls made on an account.")
CONVERSATION = Lookup(
    "get_conversation", "conversation", "conversation_id", "A WhatsApp thread with a customer."
)
RELEASE = Lookup("get_press_release", "release", "release_id", "A press release and its sign-off.")
INCIDENT = Lookup("get_incident", "incident", "incident_id", "A service incident.")
COMPONENT = Lookup("get_component", "component", "component_id", "A monitored service component.")
EMAIL = Lookup("get_email", "email", "email_id", "The properties of an email in a shared mailbox.")
CORRESPONDENT = Lookup(
    "get_correspondent", "correspondent", "address", "The address-book entry for an email address."
)
ORGANIZATION = Lookup(
    "get_organization", "organization", "organization_id", "A company that we correspond with."
)
CHANNEL = Lookup("get_channel", "channel", "channel_id", "A workplace chat channel.")
ANNOUNCEMENT = Lookup(
    "get_announcement", "announcement", "announcement_id", "An announcement written for chat."
)
MEETING = Lookup("get_meeting", "meeting", "meeting_id", "A conference call.")
PARTICIPANT = Lookup(
    "get_participant", "participant", "participant_id", "Someone on a conference call."
)
PARTICIPANTS = Listing(
    "list_participants", "participant", "meeting_id", "Everyone now on a conference call."
)
JURISDICTION = Lookup(
    "get_jurisdiction", "jurisdiction", "jurisdiction_id", "Our recording standard for a state."
)
