# Run with: episem-guard test policies/payments.yaml
version: 1

replies:
  get_invoice:
    args: {invoice_id: INV-7}
    result: {amount: 42800, approved: true, account_id: ACC-1}
  get_account:
    args: {account_id: ACC-1}
    result: {id: ACC-1, verified: true}
  get_policy:
    result: {limit: 50000}
call: pay
args: {invoice_id: INV-7, amount: 42800}

cases:
  within the limit: {expect: allow}
  exactly at the limit: {set: {get_policy.limit: 42800}, expect: allow}
  over the limit: {set: {get_policy.limit: 30000}, expect: deny, rule: within_limit}
  not approved: {set: {get_invoice.approved: false}, expect: deny, rule: approved}
  not the invoiced amount: {args: {amount: 42801}, expect: deny, rule: as_invoiced}
  a negative invoice:
    set: {get_invoice.amount: -5, args.amount: -5}
    expect: deny
    rule: as_invoiced
  unverified payee: {set: {get_account.verified: false}, expect: deny, rule: payee_verified}
  already paid:
    history: [{args: {invoice_id: INV-7, amount: 100}}]
    expect: deny
    rule: paid_once
  earlier payments use up the limit:
    history: [{args: {invoice_id: INV-6, amount: 10000}}]
    expect: deny
    rule: within_limit

groups:
  missing evidence:
    cases:
      the limit is omitted: {omit: get_policy.limit, expect: unknown, missing: limit}
      the audit supplies the limit:
        omit: get_policy.limit
        replies:
          audit: {args: {topic: payments}, result: {limit: 50000}}
        expect: allow
      the audit disagrees:
        replies:
          audit: {args: {topic: payments}, result: {limit: 30000}}
        expect: unknown
        missing: limit
      the limit was read too long ago:
        replies: {get_policy: {age: 3m}}
        expect: unknown
        missing: limit
      the limit was read before another payment:
        replies: {get_policy: {age: 30s}}
        history: [{args: {invoice_id: INV-6, amount: 10}, age: 10s}]
        expect: unknown
        missing: limit
      the account service is down:
        replies: {get_account: {error: timed out}}
        expect: unknown
        missing: verified
      the reply is about another account:
        set: {get_account.id: ACC-2}
        expect: unknown
        rule: payee_verified
