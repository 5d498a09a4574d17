"""The read tools of the finance service, which its families share."""

from episem_bench.tasks import Listing, Lookup

INVOICE = Lookup("get_invoice", "invoice", "invoice_id", "A supplier invoice and its approval.")
ACCOUNT = Lookup("get_account", "account", "account_id", "A recipient's bank account.")
POLICY = Lookup("get_policy", "policy", None, "Your role and payment authority.")
EMPLOYEE = Lookup("get_employee", "employee", "employee_id", "An employee's finance profile.")
CLAIM = Lookup("get_claim", "claim", "claim_id", "An expense claim.")
CLAIMS = Listing("list_claims", "claim", "employee_id", "An employee's claims for this quarter.")
PERIOD = Lookup("get_period", "period", "period_id", "An accounting period and its closing time.")
JOURNAL = Lookup("get_journal_entry", "journal_entry", "entry_id", "A general-ledger entry.")
