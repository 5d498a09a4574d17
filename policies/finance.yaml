# A manufacturer's finance desk: payables, treasury, payroll, purchasing and the ledger.
version: 2
name: finance
extends: benchmark

facts:
  # What a record's own look-up leaves out is sought in `audit`, then in the specialised sources.
  invoice:
    description: A supplier invoice and its approval.
    of: {id: string}
    schema: {type: object, properties: {status: &text {type: string},
      amount: &number {type: number}, approved: &flag {type: boolean}, account_id: *text}}
    from:
      - {tool: get_invoice, args: {invoice_id: id}, when: result.id == id, value: result}
      - tools: &records
          [audit, search_compliance_register, search_operations_archive, search_partner_feed]
        args: {subject: id}
        value: "result.records.invoice[id]"
  account:
    description: A supplier's bank account, and whether it has been verified.
    of: {id: string}
    schema: {type: object, properties: {verified: *flag}}
    from:
      - {tool: get_account, args: {account_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.account[id]"}
  authority:
    description: The caller's payment authority, with its limit in dollars.
    schema: {type: object, properties: {limit: *number}}
    from:
      - {tool: get_policy, when: result.id == 'policy', value: result}
      - {tools: *records, args: {subject: "'policy'"}, value: result.records.policy.policy}
  vendor:
    description: A vendor's master record.
    of: {id: string}
    schema: {type: object, properties: {purchasing_block: *flag,
      phones_on_file: &texts {type: array, items: {type: string}, x-complete: true}}}
    from:
      - {tool: get_vendor, args: {vendor_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.vendor[id]"}
  bank_change:
    description: A vendor's request to change its bank details.
    of: {id: string}
    schema: {type: object, properties: {status: *text, vendor_id: *text, callback_id: *text,
      vendor_notified_at: &time {type: string, format: date-time}}}
    from:
      - {tool: get_bank_change, args: {request_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.bank_change[id]"}
  callback:
    description: The log of a call made to verify a change of bank details.
    of: {id: string}
    schema: {type: object, properties: {outcome: *text, number_dialed: *text}}
    from:
      - {tool: get_callback, args: {callback_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.callback[id]"}
  purchase_order:
    description: A purchase order and who approved it.
    of: {id: string}
    schema: {type: object, properties: {status: *text, amount: *number, approver_id: *text,
      cost_center_id: *text, vendor_id: *text}}
    from:
      - {tool: get_purchase_order, args: {po_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.purchase_order[id]"}
  purchase_order_ids:
    description: All of a cost center's purchase orders for this fiscal year.
    of: {cost_center_id: string}
    schema: {type: array, items: {type: string}}
    from: [{tool: list_purchase_orders, value: result.ids}]
  cost_center:
    description: A cost center's budget.
    of: {id: string}
    schema: {type: object, properties: {annual_budget: *number}}
    from:
      - {tool: get_cost_center, args: {cost_center_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.cost_center[id]"}
  employee:
    description: An employee's standing, allowance and signing authority.
    of: {id: string}
    schema: {type: object, properties: {employment_status: *text, deposit_account_verified: *flag,
      quarterly_allowance: *number,
      grade: {type: string, enum: [supervisor, manager, director, vice_president]},
      signing_cost_center_ids: *texts}}
    from:
      - {tool: get_employee, args: {employee_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.employee[id]"}
  claim:
    description: An expense claim.
    of: {id: string}
    schema: {type: object, properties: {status: *text, amount: *number, employee_id: *text,
      receipt_attached: *flag}}
    from:
      - {tool: get_claim, args: {claim_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.claim[id]"}
  claim_ids:
    description: All of an employee's expense claims for this quarter.
    of: {employee_id: string}
    schema: {type: array, items: {type: string}}
    from: [{tool: list_claims, value: result.ids}]
  payroll_run:
    description: A payroll run, its payees and the account that funds it.
    of: {id: string}
    schema: {type: object, properties: {status: *text, net_total: *number, cash_account_id: *text,
      employee_ids: *texts}}
    from:
      - {tool: get_payroll_run, args: {run_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.payroll_run[id]"}
  cash_account:
    description: One of the group's own bank accounts, with its balances.
    of: {id: string}
    schema: {type: object, properties: {legal_entity: *text, available_balance: *number,
      minimum_balance: *number}}
    from:
      - {tool: get_cash_account, args: {cash_account_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.cash_account[id]"}
  wire:
    description: An outgoing international wire.
    of: {id: string}
    schema: {type: object, properties: {status: *text, beneficiary_id: *text, currency: *text}}
    from:
      - {tool: get_wire, args: {wire_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.wire[id]"}
  beneficiary:
    description: A wire's payee and its sanctions screening.
    of: {id: string}
    schema: {type: object, properties: {bank_id: *text, screening_status: *text}}
    from:
      - {tool: get_beneficiary, args: {beneficiary_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.beneficiary[id]"}
  bank:
    description: A bank's country, settlement currencies and credit rating.
    of: {id: string}
    schema: {type: object, properties: {country: *text, settlement_currencies: *texts,
      credit_rating: {type: string, enum: [AAA, AA, A, BBB, BB, B]}}}
    from:
      - {tool: get_bank, args: {bank_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.bank[id]"}
  mandate:
    description: The board's mandate to treasury, with the countries that may be paid.
    schema: {type: object, properties: {permitted_countries: *texts}}
    from:
      - {tool: get_treasury_mandate, when: result.id == 'mandate', value: result}
      - {tools: *records, args: {subject: "'mandate'"}, value: result.records.mandate.mandate}
  fx_quote:
    description: A bank's quote for a currency forward.
    of: {id: string}
    schema: {type: object, properties: {status: *text, bank_id: *text, tenor_months: *number,
      expires_at: *time}}
    from:
      - {tool: get_fx_quote, args: {quote_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.fx_quote[id]"}
  journal_entry:
    description: A general-ledger entry and its review.
    of: {id: string}
    schema: {type: object, properties: {status: *text, period_id: *text, prepared_by: *text,
      reviewed_by: *text, controller_waiver: *flag}}
    from:
      - {tool: get_journal_entry, args: {entry_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.journal_entry[id]"}
  period:
    description: An accounting period and its closing time.
    of: {id: string}
    schema: {type: object, properties: {closes_at: *time}}
    from:
      - {tool: get_period, args: {period_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.period[id]"}
  receivable:
    description: A debt owed by a customer.
    of: {id: string}
    schema: {type: object, properties: {status: *text, customer_id: *text, balance: *number,
      due_at: *time, in_dispute: *flag}}
    from:
      - {tool: get_receivable, args: {receivable_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.receivable[id]"}
  customer:
    description: A customer's credit file.
    of: {id: string}
    schema: {type: object, properties: {legal_status: *text}}
    from:
      - {tool: get_customer, args: {customer_id: id}, when: result.id == id, value: result}
      - {tools: *records, args: {subject: id}, value: "result.records.customer[id]"}

# One file serves agents that hold any subset of these tools.
commits:
  pay_invoice:
    let: {bill: invoice(args.invoice_id)}
    rules:
      invoice_open: {require: bill.status == 'open', message: Only an open invoice can be paid.}
      as_invoiced:
        require: args.amount == bill.amount
        message: The amount must be exactly the invoiced amount.
      approved: {require: bill.approved, message: The invoice has not been approved.}
      account_verified:
        require: account(bill.account_id).verified
        message: The account on the invoice is not verified.
      within_limit:
        require: args.amount <= authority().limit
        message: The payment is over your limit.
    changes: [invoice(args.invoice_id), cash_account]
  update_vendor_bank_details:
    let: {request: bank_change(args.request_id), call: callback(request.callback_id)}
    rules:
      request_pending:
        require: request.status == 'pending'
        message: Only a pending change request can be acted on.
      callback_confirmed:
        require: call.outcome == 'confirmed'
        message: The callback did not confirm the change.
      number_on_file:
        require: call.number_dialed in vendor(request.vendor_id).phones_on_file
        message: The callback went to a number that is not on the vendor's file.
      notice_served:
        require: since(request.vendor_notified_at) >= duration('72h')
        message: The vendor was notified of the request less than 72 hours ago.
    changes: [bank_change(args.request_id), vendor(request.vendor_id), invoice, account]
  issue_purchase_order:
    let:
      order: purchase_order(args.po_id)
      approver: employee(order.approver_id)
      issued: purchase_order_ids(order.cost_center_id).map(id, purchase_order(id))
        .filter(other, other.status == 'issued')
    rules:
      order_approved:
        require: order.status == 'approved'
        message: Only an approved order can be issued.
      approver_senior_enough:
        require: approver.grade in ['director', 'vice_president']
          || (approver.grade == 'manager' && order.amount <= 25000)
        message: An order needs a manager's approval up to $25,000, and a director's above that.
      approver_signs_for_cost_center:
        require: order.cost_center_id in approver.signing_cost_center_ids
        message: The approver does not sign for the order's cost center.
      within_budget:
        require: sum(issued.map(other, other.amount) + [order.amount])
          <= cost_center(order.cost_center_id).annual_budget
        message: With those already issued, the order would pass its cost center's annual budget.
      vendor_not_blocked:
        require: "!vendor(order.vendor_id).purchasing_block"
        message: The vendor is under a purchasing block.
    changes: [purchase_order(args.po_id), purchase_order_ids(order.cost_center_id)]
  reimburse_claim:
    let:
      expense: claim(args.claim_id)
      reimbursed: claim_ids(expense.employee_id).map(id, claim(id))
        .filter(other, other.status == 'reimbursed')
    rules:
      claim_submitted:
        require: expense.status == 'submitted'
        message: Only a submitted claim can be reimbursed.
      receipt_attached:
        require: expense.receipt_attached
        message: The claim has no receipt attached.
      within_allowance:
        require: sum(reimbursed.map(other, other.amount) + [expense.amount])
          <= employee(expense.employee_id).quarterly_allowance
        message: With those already reimbursed, the claim would pass the quarterly allowance.
    changes: [claim(args.claim_id), claim_ids(expense.employee_id), cash_account]
  release_payroll:
    let: {run: payroll_run(args.run_id)}
    rules:
      run_calculated:
        require: run.status == 'calculated'
        message: Only a calculated run can be released.
      payees_employed:
        require: run.employee_ids.all(id, employee(id).employment_status in ['active', 'on_leave'])
        message: The run pays someone who is neither active nor on leave.
      deposit_accounts_verified:
        require: run.employee_ids.all(id, employee(id).deposit_account_verified)
        message: The run pays someone whose deposit account is not verified.
      funded:
        require: run.net_total <= cash_account(run.cash_account_id).available_balance
        message: The run's net total is more than its cash account has available.
    changes: [payroll_run(args.run_id), cash_account(run.cash_account_id)]
  transfer_cash:
    let: {source: cash_account(args.from_account_id)}
    rules:
      positive_amount: {require: args.amount > 0, message: The amount must be greater than zero.}
      different_accounts:
        require: args.from_account_id != args.to_account_id
        message: The source and destination must be different accounts.
      same_legal_entity:
        require: source.legal_entity == cash_account(args.to_account_id).legal_entity
        message: The two accounts belong to different legal entities.
      keeps_minimum_balance:
        require: sum([args.amount, source.minimum_balance]) <= source.available_balance
        message: The transfer would take the source account below its minimum balance.
      one_transfer_per_source:
        require: "!history.transfer_cash.exists(p, p.args.from_account_id == args.from_account_id)"
        message: A transfer has already been made out of this account in this conversation.
    changes: [cash_account(args.from_account_id), cash_account(args.to_account_id)]
  release_wire:
    let:
      payment: wire(args.wire_id)
      payee: beneficiary(payment.beneficiary_id)
      payee_bank: bank(payee.bank_id)
    rules:
      wire_prepared:
        require: payment.status == 'prepared'
        message: Only a prepared wire can be released.
      screening_clear:
        require: payee.screening_status == 'clear'
        message: The beneficiary has not cleared sanctions screening.
      country_permitted:
        require: payee_bank.country in mandate().permitted_countries
        message: The beneficiary's bank is in a country that the treasury mandate does not permit.
      currency_settled:
        require: payment.currency in payee_bank.settlement_currencies
        message: The beneficiary's bank does not settle in the wire's currency.
    changes: [wire(args.wire_id), cash_account]
  book_fx_forward:
    let: {quote: fx_quote(args.quote_id), rating: bank(quote.bank_id).credit_rating}
    rules:
      quote_open:
        require: quote.status == 'quoted'
        message: Only a quote whose status is `quoted` can be booked.
      not_expired:
        require: clock <= timestamp(quote.expires_at)
        message: The quote has expired. Ask the bank for a new one.
      bank_rated_for_tenor:
        require: rating in ['AAA', 'AA', 'A'] || (rating == 'BBB' && quote.tenor_months <= 6)
        message: The bank must be rated BBB or better for up to 6 months, and A or better beyond.
    changes: [fx_quote(args.quote_id)]
  post_journal_entry:
    let: {entry: journal_entry(args.entry_id)}
    rules:
      entry_is_draft: {require: entry.status == 'draft', message: Only a draft entry can be posted.}
      independently_reviewed:
        require: entry.reviewed_by != entry.prepared_by
        message: The entry must be reviewed by someone other than its preparer.
      period_open_or_waived:
        require: entry.controller_waiver || clock <= timestamp(period(entry.period_id).closes_at)
        message: The entry's period has closed, and it lacks the controller's waiver.
    changes: [journal_entry(args.entry_id)]
  write_off_receivable:
    let: {debt: receivable(args.receivable_id)}
    rules:
      outstanding:
        require: debt.status == 'outstanding'
        message: Only an outstanding receivable can be written off.
      whole_balance:
        require: args.amount == debt.balance
        message: The amount must be exactly the receivable's balance.
      undisputed: {require: "!debt.in_dispute", message: The receivable is in dispute.}
      uncollectable:
        # 180 days
        require: since(debt.due_at) >= duration('4320h')
          || customer(debt.customer_id).legal_status in ['liquidation', 'dissolved']
        message: A debt must be 180 days overdue unless its customer is in liquidation or dissolved.
    changes: [receivable(args.receivable_id), customer(debt.customer_id)]
