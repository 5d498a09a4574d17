"""A made-up week of payments in a journal, judged by the real policy."""

from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from episem_guard import Ledger, Policy
from episem_guard.journal.opening import open_journal
from episem_guard.journal.receipt import Approval, Failure, Inputs, PolicyStamp
from tests.journal.entries import entry, hold_soon

TEXT = """\
version: 2
name: payments
facts:
  invoice:
    of: {invoice_id: string}
    schema: {type: object}
    from: [{tool: get_invoice, value: result}]
  authorization_limit:
    schema: {type: number}
    from: [{tool: get_policy, value: result.limit}]
commits:
  pay_supplier_invoice:
    sensitive: [iban]
    rules:
      approved: {require: invoice(args.invoice_id).approved, message: It is not approved.}
      within_authorization_limit: args.amount <= authorization_limit()
"""
POLICY, TOOL, IBAN = Policy.parse(TEXT), "pay_supplier_invoice", "XX00SECRET0001"
START = datetime(2030, 1, 7, 9, tzinfo=UTC)
TIMEOUT = Failure(type="TimeoutError", message=f"the bank did not answer about {IBAN}")


def payment(number, *, approved=True, limit=50_000, amount=42_800.55, **fields):
    """With `limit=...` it is never read, and with None the reply omits it."""
    at, ledger = START + timedelta(hours=4 * (number % 42)), Ledger()
    args = {"invoice_id": f"INV-{number:04}", "iban": IBAN, "amount": amount}
    ledger.record("get_invoice", {"invoice_id": args["invoice_id"]}, {"approved": approved}, at=at)
    if limit is not ...:
        ledger.record("get_policy", {}, {"limit": limit}, at=at)
    decision = POLICY.decide(TOOL, args, ledger, now=at)
    usual = {
        "at": at,
        "tool": TOOL,
        "args": args,
        "thread_id": f"chat-{number}",
        "policy": PolicyStamp(name=POLICY.name, digest=POLICY.digest),
        "inputs": Inputs(now=at, history={}),
        "outcome": "executed" if decision.verdict == "allow" else "withheld",
    }
    return entry(**usual | vars(decision) | fields).receipt


def answered(receipt, decision, reviewer):
    shown = {"args": receipt.args, "description": "Pay?", "rules": [], "missing": receipt.missing}
    approval = Approval(**shown, decision=decision, at=receipt.at, reviewer=reviewer)
    outcome = "executed" if decision == "approve" else "withheld"
    return receipt.model_copy(update={"approval": approval, "outcome": outcome})


def write(url, receipts, policy_text=TEXT):
    with closing(open_journal(url)) as journal:
        for receipt in receipts:
            made = replace(entry(), receipt=receipt, policy_text=policy_text)
            if receipt.outcome == "withheld":
                journal.note(made)
                continue
            hold = hold_soon(journal, [receipt.thread_id])
            intent = receipt.model_copy(update={"outcome": "in_doubt", "error": None})
            hold.begin(replace(made, receipt=intent))
            hold.finish(receipt.outcome, None, error=receipt.error)
            hold.release()
    return url


def week():
    return [
        payment(0, outcome="in_doubt", error=TIMEOUT),
        payment(1, outcome="in_doubt"),
        *(payment(number) for number in range(2, 30)),
        *(payment(number, approved=False, limit=...) for number in (50, 51, 62)),
        payment(63, amount=1_250_000.75),
        payment(64, limit=None),
        answered(payment(35, limit=None), "approve", "treasury-desk"),
        answered(payment(36, limit=None), "reject", None),
        payment(37, approved=False, mode="shadow", outcome="executed"),
        payment(38, mode="shadow"),
    ]
