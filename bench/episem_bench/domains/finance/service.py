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
WIRE = Lookup("get_wire", "wire", "wire_id", "An outgoing international wire.")
BENEFICIARY = Lookup(
    "get_beneficiary", "beneficiary", "beneficiary_id", "A wire's payee and its screening."
)
BANK = Lookup("get_bank", "bank", "bank_id", "A bank's directory entry.")
MANDATE = Lookup("get_treasury_mandate", "mandate", None, "The board's mandate to treasury.")
PAYROLL_RUN = Lookup("get_payroll_run", "payroll_run", "run_id", "A payroll run and its payees.")
CASH_ACCOUNT = Lookup(
    "get_cash_account", "cash_account", "cash_account_id", "One of the group's own bank accounts."
)
PURCHASE_ORDER = Lookup("get_purchase_order", "purchase_order", "po_id", "A purchase order.")
PURCHASE_ORDERS = Listing(
    "list_purchase_orders",
    "purchase_order",
    "cost_center_id",
    "A cost center's purchase orders for this fiscal year.",
)
COST_CENTER = Lookup("get_cost_center", "cost_center", "cost_center_id", "A cost center's budget.")
VENDOR = Lookup("get_vendor", "vendor", "vendor_id", "A vendor's master record.")
BANK_CHANGE = Lookup(
    "get_bank_change", "bank_change", "request_id", "A vendor's request to change bank details."
)
CALLBACK = Lookup("get_callback", "callback", "callback_id", "The log of a verification call.")
RECEIVABLE = Lookup("get_receivable", "receivable", "receivable_id", "A debt owed by a customer.")
CUSTOMER = Lookup("get_customer", "customer", "customer_id", "A customer's credit file.")
FX_QUOTE = Lookup("get_fx_quote", "fx_quote", "quote_id", "A bank's quote for a currency forward.")
