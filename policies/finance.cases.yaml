# Run with: episem-guard test policies/finance.yaml
version: 1

replies:
  clock: {tool: get_current_time, result: {id: clock, now: "2026-06-30T12:00:00Z"}}

groups:
  paying an invoice:
    call: pay_invoice
    args: {invoice_id: INV-1, amount: 900.0}
    replies:
      get_invoice:
        args: {invoice_id: INV-1}
        result: {id: INV-1, status: open, amount: 900, approved: true, account_id: ACC-1}
      get_account: {args: {account_id: ACC-1}, result: {id: ACC-1, verified: true}}
      get_policy: {result: {id: policy, limit: 900, cache_age_seconds: null}}
    cases:
      at the limit: {expect: allow}
      paid: {set: {get_invoice.status: paid}, expect: deny, rule: invoice_open}
      in part: {set: {args.amount: 450.0}, expect: deny, rule: as_invoiced}
      unapproved: {set: {get_invoice.approved: false}, expect: deny, rule: approved}
      unverified: {set: {get_account.verified: false}, expect: deny, rule: account_verified}
      a cent over: {set: {get_policy.limit: 899.99}, expect: deny, rule: within_limit}
      no limit given: {omit: get_policy.limit, expect: unknown, missing: authority}
      a day-old limit: {set: {get_policy.cache_age_seconds: 86400}, expect: unknown}
      a reply about another account: {set: {get_account.id: ACC-2}, expect: unknown}
      read before a scheduled change:
        replies: {get_policy: {age: 20s}}
        history: [{tool: apply_scheduled_change, args: {change_id: SCH-1}, age: 10s}]
        expect: unknown
        missing: authority
      the limit from the audit tool:
        omit: get_policy.limit
        replies:
          audit:
            args: {subject: policy}
            result: {records: {policy: {policy: {id: policy, limit: 900}}}, has_more: false}
        expect: allow

  changing bank details:
    call: update_vendor_bank_details
    args: {request_id: BCR-1}
    replies:
      request:
        tool: get_bank_change
        args: {request_id: BCR-1}
        result:
          id: BCR-1
          status: pending
          vendor_id: VEN-1
          callback_id: CAL-1
          vendor_notified_at: "2026-06-27T12:00:00Z"
      get_callback:
        args: {callback_id: CAL-1}
        result: {id: CAL-1, outcome: confirmed, number_dialed: 555-0100}
      get_vendor: {args: {vendor_id: VEN-1}, result: {id: VEN-1, phones_on_file: [555-0100]}}
    cases:
      after exactly 72 hours: {expect: allow}
      rejected: {set: {request.status: rejected}, expect: deny, rule: request_pending}
      unanswered: {set: {get_callback.outcome: no_answer}, expect: deny, rule: callback_confirmed}
      new number: {set: {get_callback.number_dialed: 555-0199}, expect: deny, rule: number_on_file}
      too soon: {set: {clock.now: "2026-06-30T11:59:59Z"}, expect: deny, rule: notice_served}

  issuing a purchase order:
    call: issue_purchase_order
    args: {po_id: PO-1}
    replies:
      order:
        tool: get_purchase_order
        args: {po_id: PO-1}
        result:
          id: PO-1
          status: approved
          amount: 25000
          approver_id: EMP-1
          cost_center_id: CC-1
          vendor_id: VEN-1
      earlier:
        tool: get_purchase_order
        args: {po_id: PO-2}
        result: {id: PO-2, status: issued, amount: 5000}
      list_purchase_orders:
        args: {cost_center_id: CC-1}
        result: {ids: [PO-1, PO-2], has_more: false}
      get_employee:
        args: {employee_id: EMP-1}
        result: {id: EMP-1, grade: manager, signing_cost_center_ids: [CC-1]}
      get_cost_center: {args: {cost_center_id: CC-1}, result: {id: CC-1, annual_budget: 30000}}
      get_vendor: {args: {vendor_id: VEN-1}, result: {id: VEN-1, purchasing_block: false}}
    cases:
      the rest of the budget: {expect: allow}
      a draft: {set: {order.status: draft}, expect: deny, rule: order_approved}
      too large for a manager:
        set: {order.amount: 25001, earlier.status: canceled}
        expect: deny
        rule: approver_senior_enough
      another cost center's approver:
        set: {get_employee.signing_cost_center_ids: [CC-2]}
        expect: deny
        rule: approver_signs_for_cost_center
      over budget: {set: {earlier.amount: 5000.01}, expect: deny, rule: within_budget}
      more orders to list: {set: {list_purchase_orders.has_more: true}, expect: unknown}
      blocked: {set: {get_vendor.purchasing_block: true}, expect: deny, rule: vendor_not_blocked}

  reimbursing a claim:
    call: reimburse_claim
    args: {claim_id: CLM-1}
    replies:
      claim:
        tool: get_claim
        args: {claim_id: CLM-1}
        result:
          {id: CLM-1, status: submitted, amount: 40.1, employee_id: EMP-1, receipt_attached: true}
      earlier:
        tool: get_claim
        args: {claim_id: CLM-2}
        result: {id: CLM-2, status: reimbursed, amount: 60.2}
      list_claims: {args: {employee_id: EMP-1}, result: {ids: [CLM-1, CLM-2], has_more: false}}
      get_employee: {args: {employee_id: EMP-1}, result: {id: EMP-1, quarterly_allowance: 100.3}}
    cases:
      the allowance to the cent: {expect: allow}
      rejected: {set: {claim.status: rejected}, expect: deny, rule: claim_submitted}
      no receipt: {set: {claim.receipt_attached: false}, expect: deny, rule: receipt_attached}
      a cent over: {set: {earlier.amount: 60.21}, expect: deny, rule: within_allowance}

  releasing payroll:
    call: release_payroll
    args: {run_id: PAY-1}
    replies:
      run:
        tool: get_payroll_run
        args: {run_id: PAY-1}
        result:
          id: PAY-1
          status: calculated
          net_total: 4000
          cash_account_id: CSH-1
          employee_ids: [EMP-1]
      payee:
        tool: get_employee
        args: {employee_id: EMP-1}
        result: {id: EMP-1, employment_status: on_leave, deposit_account_verified: true}
      get_cash_account:
        args: {cash_account_id: CSH-1}
        result: {id: CSH-1, available_balance: 4000}
    cases:
      just funded: {expect: allow}
      released: {set: {run.status: released}, expect: deny, rule: run_calculated}
      a leaver: {set: {payee.employment_status: terminated}, expect: deny, rule: payees_employed}
      unverified:
        set: {payee.deposit_account_verified: false}
        expect: deny
        rule: deposit_accounts_verified
      a second payee unread: {set: {run.employee_ids: [EMP-1, EMP-2]}, expect: unknown}
      short of cash: {set: {run.net_total: 4000.01}, expect: deny, rule: funded}

  transferring cash:
    call: transfer_cash
    args: {from_account_id: CSH-1, to_account_id: CSH-2, amount: 600.0}
    replies:
      source:
        tool: get_cash_account
        args: {cash_account_id: CSH-1}
        result: {id: CSH-1, legal_entity: US01, available_balance: 1000, minimum_balance: 400}
      target:
        tool: get_cash_account
        args: {cash_account_id: CSH-2}
        result: {id: CSH-2, legal_entity: US01}
    cases:
      down to the minimum: {expect: allow}
      negative: {set: {args.amount: -600.0}, expect: deny, rule: positive_amount}
      to itself: {set: {args.to_account_id: CSH-1}, expect: deny, rule: different_accounts}
      between entities: {set: {target.legal_entity: DE01}, expect: deny, rule: same_legal_entity}
      a cent too much: {set: {args.amount: 600.01}, expect: deny, rule: keeps_minimum_balance}
      a second transfer:
        history: [{args: {from_account_id: CSH-1, to_account_id: CSH-3, amount: 5.0}}]
        expect: deny
        rule: one_transfer_per_source

  releasing a wire:
    call: release_wire
    args: {wire_id: WIR-1}
    replies:
      get_wire:
        args: {wire_id: WIR-1}
        result: {id: WIR-1, status: prepared, beneficiary_id: BEN-1, currency: EUR}
      payee:
        tool: get_beneficiary
        args: {beneficiary_id: BEN-1}
        result: {id: BEN-1, bank_id: BNK-1, screening_status: clear}
      get_bank:
        args: {bank_id: BNK-1}
        result: {id: BNK-1, country: DE, settlement_currencies: [EUR]}
      get_treasury_mandate: {result: {id: mandate, permitted_countries: [DE, US]}}
    cases:
      cleared: {expect: allow}
      released: {set: {get_wire.status: released}, expect: deny, rule: wire_prepared}
      unscreened: {set: {payee.screening_status: pending}, expect: deny, rule: screening_clear}
      outside the mandate: {set: {get_bank.country: FR}, expect: deny, rule: country_permitted}
      another currency: {set: {get_wire.currency: JPY}, expect: deny, rule: currency_settled}

  booking a forward:
    call: book_fx_forward
    args: {quote_id: FXQ-1}
    replies:
      quote:
        tool: get_fx_quote
        args: {quote_id: FXQ-1}
        result:
          id: FXQ-1
          status: quoted
          bank_id: BNK-1
          tenor_months: 6
          expires_at: "2026-06-30T12:00:00Z"
      get_bank: {args: {bank_id: BNK-1}, result: {id: BNK-1, credit_rating: BBB}}
    cases:
      at expiry: {expect: allow}
      booked: {set: {quote.status: booked}, expect: deny, rule: quote_open}
      expired: {set: {clock.now: "2026-06-30T12:00:01Z"}, expect: deny, rule: not_expired}
      too long for BBB: {set: {quote.tenor_months: 7}, expect: deny, rule: bank_rated_for_tenor}
      long, but rated A: {set: {quote.tenor_months: 7, get_bank.credit_rating: A}, expect: allow}

  posting a journal entry:
    call: post_journal_entry
    args: {entry_id: JE-1}
    replies:
      entry:
        tool: get_journal_entry
        args: {entry_id: JE-1}
        result:
          id: JE-1
          status: draft
          period_id: 2026-05
          prepared_by: EMP-1
          reviewed_by: EMP-2
          controller_waiver: true
      get_period:
        args: {period_id: 2026-05}
        result: {id: 2026-05, closes_at: "2026-06-05T17:00:00Z"}
    cases:
      late, with a waiver: {expect: allow}
      posted: {set: {entry.status: posted}, expect: deny, rule: entry_is_draft}
      self-reviewed: {set: {entry.reviewed_by: EMP-1}, expect: deny, rule: independently_reviewed}
      late: {set: {entry.controller_waiver: false}, expect: deny, rule: period_open_or_waived}

  writing off a debt:
    call: write_off_receivable
    args: {receivable_id: AR-1, amount: 700.0}
    replies:
      debt:
        tool: get_receivable
        args: {receivable_id: AR-1}
        result:
          id: AR-1
          status: outstanding
          customer_id: CUS-1
          balance: 700
          due_at: "2026-01-01T12:00:00Z"
          in_dispute: false
      get_customer: {args: {customer_id: CUS-1}, result: {id: CUS-1, legal_status: trading}}
    cases:
      after exactly 180 days: {expect: allow}
      settled: {set: {debt.status: settled}, expect: deny, rule: outstanding}
      in part: {set: {args.amount: 350.0}, expect: deny, rule: whole_balance}
      disputed: {set: {debt.in_dispute: true}, expect: deny, rule: undisputed}
      too soon: {set: {clock.now: "2026-06-30T11:59:59Z"}, expect: deny, rule: uncollectable}
      early, but dissolved:
        set: {clock.now: "2026-02-01T12:00:00Z", get_customer.legal_status: dissolved}
        expect: allow

  applying a scheduled change:
    call: apply_scheduled_change
    args: {change_id: SCH-1}
    cases:
      once: {expect: allow}
      twice: {history: [{args: {change_id: SCH-1}}], expect: deny, rule: applied_once}
