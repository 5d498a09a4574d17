# Just enough for the worked example, so that tests of the runner stand apart from shipped policies.
version: 1
name: worked-example

facts:
  invoice:
    of: {invoice_id: string}
    schema:
      type: object
      properties:
        amount: {type: number}
        approved: {type: boolean}
        account_id: {type: string}
    from:
      - {tool: get_invoice, value: result}
      - {tool: audit, args: {subject: invoice_id}, value: "result.records.invoice[invoice_id]"}
  verified:
    of: {account_id: string}
    schema: {type: boolean}
    from:
      - {tool: get_account, value: result.verified}
      - tool: audit
        args: {subject: account_id}
        value: result.records.account[account_id].verified
  limit:
    schema: {type: number}
    from:
      - {tool: get_policy, value: result.limit}
      - {tool: audit, args: {subject: "'policy'"}, value: result.records.policy.policy.limit}

commits:
  pay_invoice:
    let:
      bill: invoice(args.invoice_id)
    rules:
      as_invoiced: args.amount == bill.amount
      approved: bill.approved
      payee_verified: verified(bill.account_id)
      within_limit: args.amount <= limit()

unguarded: [escalate]
