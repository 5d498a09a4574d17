# Paying supplier invoices: approved, as invoiced, to a verified account, once, within a limit.
version: 2
name: payments
placeholders: ["", "N/A", "[REDACTED]"]
facts:
  invoice:
    description: The invoice being paid.
    of: {invoice_id: string}
    schema: {type: object, properties: {amount: {type: number}, approved: {type: boolean},
      account_id: {type: string}}}
    from: [{tool: get_invoice, value: result}]
  verified:
    description: Whether the payee's bank account has been verified.
    of: {account_id: string}
    schema: {type: boolean}
    from:
      - tool: get_account
        when: result.id == account_id
        value: result.verified
  limit:
    description: The caller's authorization limit, in dollars.
    schema: {type: number}
    max_age: 2m
    from:
      - {tool: get_policy, value: result.limit}
      - {tool: audit, args: {topic: "'payments'"}, value: result.limit}
commits:
  pay:
    let: {bill: invoice(args.invoice_id)}
    rules:
      approved: {require: bill.approved, message: The invoice has not been approved.}
      as_invoiced:
        require: args.amount > 0 && args.amount == bill.amount
        message: The amount must be the invoice's amount.
      payee_verified:
        require: verified(bill.account_id)
        message: The payee's account is not verified.
      paid_once:
        require: "!history.pay.exists(p, p.args.invoice_id == args.invoice_id)"
        message: This invoice has already been paid.
      within_limit:
        require: sum(history.pay.map(p, p.args.amount) + [args.amount]) <= limit()
        message: Payments in this conversation would pass your authorization limit.
unguarded: [escalate, "search_*"]
