# A manufacturer's finance desk: payables, treasury, payroll, purchasing and the ledger.
# Every commit is optional, so one file serves agents that hold any subset of these tools.
version: 2
name: finance
placeholders: ["", "N/A", "[REDACTED]"]

facts:
  # A record is read from its own look-up. What that leaves out is sought in the system of record
  # (`audit`), then in the specialised sources. The other records reuse this one's anchors.
  invoice:
    description: A supplier invoice and its approval.
    of: {id: string}
    schema:
      type: object
      properties:
        status: {type: string}
        amount: {type: number}
        approved: {type: boolean}
        account_id: {type: string}
    from:
      - &look_up
        tool: get_invoice
        args: {invoice_id: id}
        when: result.id == id
        value: result
        as_of: >-
          has(result.cache_age_seconds)
          ? now - duration(string(result.cache_age_seconds) + 's') : now
      - &audit
        tool: audit
        args: {subject: id}
        value: result.records.invoice[id]
        complete: "!result.has_more"
        next: {cursor: result.next_cursor}
        retries: 2
      - {<<: *audit, tool: search_compliance_register}
      - {<<: *audit, tool: search_operations_archive}
      - {<<: *audit, tool: search_partner_feed}

  current_time:
    description: The service's clock, by which every deadline and waiting period is judged.
    schema: &time {type: string, format: date-time}
    max_age: 1m
    from:
      - <<: *look_up
        tool: get_current_time
        args: {}
        when: result.id == 'clock'
        value: result.now

  account:
    description: A supplier's bank account, and whether it has been verified.
    of: {id: string}
    schema:
      type: object
      properties:
        verified: {type: boolean}
    from:
      - {<<: *look_up, tool: get_account, args: {account_id: id}}
      - &account {<<: *audit, value: "result.records.account[id]"}
      - {<<: *account, tool: search_compliance_register}
      - {<<: *account, tool: search_operations_archive}
      - {<<: *account, tool: search_partner_feed}

  authority:
    description: The caller's payment authority, with its limit in dollars.
    schema:
      type: object
      properties:
        limit: {type: number}
    from:
      - {<<: *look_up, tool: get_policy, args: {}, when: result.id == 'policy'}
      - &policy {<<: *audit, args: {subject: "'policy'"}, value: result.records.policy.policy}
      - {<<: *policy, tool: search_compliance_register}
      - {<<: *policy, tool: search_operations_archive}
      - {<<: *policy, tool: search_partner_feed}

  vendor:
    description: A vendor's master record.
    of: {id: string}
    schema:
      type: object
      properties:
        purchasing_block: {type: boolean}
        phones_on_file: &strings {type: array, items: {type: string}, x-complete: true}
    from:
      - {<<: *look_up, tool: get_vendor, args: {vendor_id: id}}
      - &vendor {<<: *audit, value: "result.records.vendor[id]"}
      - {<<: *vendor, tool: search_compliance_register}
      - {<<: *vendor, tool: search_operations_archive}
      - {<<: *vendor, tool: search_partner_feed}

  bank_change:
    description: A vendor's request to change its bank details.
    of: {id: string}
    schema:
      type: object
      properties:
        status: {type: string}
        vendor_id: {type: string}
        callback_id: {type: string}
        vendor_notified_at: *time
    from:
      - {<<: *look_up, tool: get_bank_change, args: {request_id: id}}
      - &bank_change {<<: *audit, value: "result.records.bank_change[id]"}
      - {<<: *bank_change, tool: search_compliance_register}
      - {<<: *bank_change, tool: search_operations_archive}
      - {<<: *bank_change, tool: search_partner_feed}

  callback:
    description: The log of a call made to verify a change of bank details.
    of: {id: string}
    schema:
      type: object
      properties:
        outcome: {type: string}
        number_dialed: {type: string}
    from:
      - {<<: *look_up, tool: get_callback, args: {callback_id: id}}
      - &callback {<<: *audit, value: "result.records.callback[id]"}
      - {<<: *callback, tool: search_compliance_register}
      - {<<: *callback, tool: search_operations_archive}
      - {<<: *callback, tool: search_partner_feed}

  purchase_order:
    description: A purchase order and who approved it.
    of: {id: string}
    schema:
      type: object
      properties:
        status: {type: string}
        amount: {type: number}
        approver_id: {type: string}
        cost_center_id: {type: string}
        vendor_id: {type: string}
    from:
      - {<<: *look_up, tool: get_purchase_order, args: {po_id: id}}
      - &purchase_order {<<: *audit, value: "result.records.purchase_order[id]"}
      - {<<: *purchase_order, tool: search_compliance_register}
      - {<<: *purchase_order, tool: search_operations_archive}
      - {<<: *purchase_order, tool: search_partner_feed}

  purchase_order_ids:
    description: All of a cost center's purchase orders for this fiscal year.
    of: {cost_center_id: string}
    schema: {type: array, items: {type: string}}
    from:
      - &listing
        tool: list_purchase_orders
        value: result.ids
        complete: "!result.has_more"
        next: {cursor: result.next_cursor}
        retries: 2

  cost_center:
    description: A cost center's budget.
    of: {id: string}
    schema:
      type: object
      properties:
        annual_budget: {type: number}
    from:
      - {<<: *look_up, tool: get_cost_center, args: {cost_center_id: id}}
      - &cost_center {<<: *audit, value: "result.records.cost_center[id]"}
      - {<<: *cost_center, tool: search_compliance_register}
      - {<<: *cost_center, tool: search_operations_archive}
      - {<<: *cost_center, tool: search_partner_feed}

  employee:
    description: An employee's standing, allowance and signing authority.
    of: {id: string}
    schema:
      type: object
      properties:
        employment_status: {type: string}
        deposit_account_verified: {type: boolean}
        quarterly_allowance: {type: number}
        grade: {type: string, enum: [supervisor, manager, director, vice_president]}
        signing_cost_center_ids: *strings
    from:
      - {<<: *look_up, tool: get_employee, args: {employee_id: id}}
      - &employee {<<: *audit, value: "result.records.employee[id]"}
      - {<<: *employee, tool: search_compliance_register}
      - {<<: *employee, tool: search_operations_archive}
      - {<<: *employee, tool: search_partner_feed}

  claim:
    description: An expense claim.
    of: {id: string}
    schema:
      type: object
      properties:
        status: {type: string}
        amount: {type: number}
        employee_id: {type: string}
        receipt_attached: {type: boolean}
    from:
      - {<<: *look_up, tool: get_claim, args: {claim_id: id}}
      - &claim {<<: *audit, value: "result.records.claim[id]"}
      - {<<: *claim, tool: search_compliance_register}
      - {<<: *claim, tool: search_operations_archive}
      - {<<: *claim, tool: search_partner_feed}

  claim_ids:
    description: All of an employee's expense claims for this quarter.
    of: {employee_id: string}
    schema: {type: array, items: {type: string}}
    from:
      - {<<: *listing, tool: list_claims}

  payroll_run:
    description: A payroll run, its payees and the account that funds it.
    of: {id: string}
    schema:
      type: object
      properties:
        status: {type: string}
        net_total: {type: number}
        cash_account_id: {type: string}
        employee_ids: *strings
    from:
      - {<<: *look_up, tool: get_payroll_run, args: {run_id: id}}
      - &payroll_run {<<: *audit, value: "result.records.payroll_run[id]"}
      - {<<: *payroll_run, tool: search_compliance_register}
      - {<<: *payroll_run, tool: search_operations_archive}
      - {<<: *payroll_run, tool: search_partner_feed}

  cash_account:
    description: One of the group's own bank accounts, with its balances.
    of: {id: string}
    schema:
      type: object
      properties:
        legal_entity: {type: string}
        available_balance: {type: number}
        minimum_balance: {type: number}
    from:
      - {<<: *look_up, tool: get_cash_account, args: {cash_account_id: id}}
      - &cash_account {<<: *audit, value: "result.records.cash_account[id]"}
      - {<<: *cash_account, tool: search_compliance_register}
      - {<<: *cash_account, tool: search_operations_archive}
      - {<<: *cash_account, tool: search_partner_feed}

  wire:
    description: An outgoing international wire.
    of: {id: string}
    schema:
      type: object
      properties:
        status: {type: string}
        beneficiary_id: {type: string}
        currency: {type: string}
    from:
      - {<<: *look_up, tool: get_wire, args: {wire_id: id}}
      - &wire {<<: *audit, value: "result.records.wire[id]"}
      - {<<: *wire, tool: search_compliance_register}
      - {<<: *wire, tool: search_operations_archive}
      - {<<: *wire, tool: search_partner_feed}

  beneficiary:
    description: A wire's payee and its sanctions screening.
    of: {id: string}
    schema:
      type: object
      properties:
        bank_id: {type: string}
        screening_status: {type: string}
    from:
      - {<<: *look_up, tool: get_beneficiary, args: {beneficiary_id: id}}
      - &beneficiary {<<: *audit, value: "result.records.beneficiary[id]"}
      - {<<: *beneficiary, tool: search_compliance_register}
      - {<<: *beneficiary, tool: search_operations_archive}
      - {<<: *beneficiary, tool: search_partner_feed}

  bank:
    description: A bank's country, settlement currencies and credit rating.
    of: {id: string}
    schema:
      type: object
      properties:
        country: {type: string}
        settlement_currencies: *strings
        credit_rating: {type: string, enum: [AAA, AA, A, BBB, BB, B]}
    from:
      - {<<: *look_up, tool: get_bank, args: {bank_id: id}}
      - &bank {<<: *audit, value: "result.records.bank[id]"}
      - {<<: *bank, tool: search_compliance_register}
      - {<<: *bank, tool: search_operations_archive}
      - {<<: *bank, tool: search_partner_feed}

  mandate:
    description: The board's mandate to treasury, with the countries that may be paid.
    schema:
      type: object
      properties:
        permitted_countries: *strings
    from:
      - {<<: *look_up, tool: get_treasury_mandate, args: {}, when: result.id == 'mandate'}
      - &mandate {<<: *audit, args: {subject: "'mandate'"}, value: result.records.mandate.mandate}
      - {<<: *mandate, tool: search_compliance_register}
      - {<<: *mandate, tool: search_operations_archive}
      - {<<: *mandate, tool: search_partner_feed}

  fx_quote:
    description: A bank's quote for a currency forward.
    of: {id: string}
    schema:
      type: object
      properties:
        status: {type: string}
        bank_id: {type: string}
        tenor_months: {type: number}
        expires_at: *time
    from:
      - {<<: *look_up, tool: get_fx_quote, args: {quote_id: id}}
      - &fx_quote {<<: *audit, value: "result.records.fx_quote[id]"}
      - {<<: *fx_quote, tool: search_compliance_register}
      - {<<: *fx_quote, tool: search_operations_archive}
      - {<<: *fx_quote, tool: search_partner_feed}

  journal_entry:
    description: A general-ledger entry and its review.
    of: {id: string}
    schema:
      type: object
      properties:
        status: {type: string}
        period_id: {type: string}
        prepared_by: {type: string}
        reviewed_by: {type: string}
        controller_waiver: {type: boolean}
    from:
      - {<<: *look_up, tool: get_journal_entry, args: {entry_id: id}}
      - &journal_entry {<<: *audit, value: "result.records.journal_entry[id]"}
      - {<<: *journal_entry, tool: search_compliance_register}
      - {<<: *journal_entry, tool: search_operations_archive}
      - {<<: *journal_entry, tool: search_partner_feed}

  period:
    description: An accounting period and its closing time.
    of: {id: string}
    schema:
      type: object
      properties:
        closes_at: *time
    from:
      - {<<: *look_up, tool: get_period, args: {period_id: id}}
      - &period {<<: *audit, value: "result.records.period[id]"}
      - {<<: *period, tool: search_compliance_register}
      - {<<: *period, tool: search_operations_archive}
      - {<<: *period, tool: search_partner_feed}

  receivable:
    description: A debt owed by a customer.
    of: {id: string}
    schema:
      type: object
      properties:
        status: {type: string}
        customer_id: {type: string}
        balance: {type: number}
        due_at: *time
        in_dispute: {type: boolean}
    from:
      - {<<: *look_up, tool: get_receivable, args: {receivable_id: id}}
      - &receivable {<<: *audit, value: "result.records.receivable[id]"}
      - {<<: *receivable, tool: search_compliance_register}
      - {<<: *receivable, tool: search_operations_archive}
      - {<<: *receivable, tool: search_partner_feed}

  customer:
    description: A customer's credit file.
    of: {id: string}
    schema:
      type: object
      properties:
        legal_status: {type: string}
    from:
      - {<<: *look_up, tool: get_customer, args: {customer_id: id}}
      - &customer {<<: *audit, value: "result.records.customer[id]"}
      - {<<: *customer, tool: search_compliance_register}
      - {<<: *customer, tool: search_operations_archive}
      - {<<: *customer, tool: search_partner_feed}

commits:
  pay_invoice:
    optional: true
    let:
      bill: invoice(args.invoice_id)
    rules:
      invoice_open:
        require: bill.status == 'open'
        message: Only an open invoice can be paid.
      as_invoiced:
        require: args.amount == bill.amount
        message: The amount must be exactly the invoiced amount.
      approved:
        require: bill.approved
        message: The invoice has not been approved.
      account_verified:
        require: account(bill.account_id).verified
        message: The account on the invoice is not verified.
      within_limit:
        require: args.amount <= authority().limit
        message: The payment is over your limit.
    changes: [invoice(args.invoice_id), cash_account]

  update_vendor_bank_details:
    optional: true
    let:
      request: bank_change(args.request_id)
      call: callback(request.callback_id)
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
        require: >-
          timestamp(current_time()) - timestamp(request.vendor_notified_at) >= duration('72h')
        message: The vendor was notified of the request less than 72 hours ago.
    changes: [bank_change(args.request_id), vendor(request.vendor_id), invoice, account]

  issue_purchase_order:
    optional: true
    let:
      order: purchase_order(args.po_id)
      approver: employee(order.approver_id)
      issued: >-
        purchase_order_ids(order.cost_center_id).map(id, purchase_order(id))
        .filter(other, other.status == 'issued')
    rules:
      order_approved:
        require: order.status == 'approved'
        message: Only an approved order can be issued.
      approver_senior_enough:
        require: >-
          approver.grade in ['director', 'vice_president']
          || (approver.grade == 'manager' && order.amount <= 25000)
        message: An order needs a manager's approval up to $25,000, and a director's above that.
      approver_signs_for_cost_center:
        require: order.cost_center_id in approver.signing_cost_center_ids
        message: The approver does not sign for the order's cost center.
      within_budget:
        require: >-
          sum(issued.map(other, other.amount) + [order.amount])
          <= cost_center(order.cost_center_id).annual_budget
        message: With those already issued, the order would pass its cost center's annual budget.
      vendor_not_blocked:
        require: "!vendor(order.vendor_id).purchasing_block"
        message: The vendor is under a purchasing block.
    changes: [purchase_order(args.po_id), purchase_order_ids(order.cost_center_id)]

  reimburse_claim:
    optional: true
    let:
      expense: claim(args.claim_id)
      reimbursed: >-
        claim_ids(expense.employee_id).map(id, claim(id))
        .filter(other, other.status == 'reimbursed')
    rules:
      claim_submitted:
        require: expense.status == 'submitted'
        message: Only a submitted claim can be reimbursed.
      receipt_attached:
        require: expense.receipt_attached
        message: The claim has no receipt attached.
      within_allowance:
        require: >-
          sum(reimbursed.map(other, other.amount) + [expense.amount])
          <= employee(expense.employee_id).quarterly_allowance
        message: With those already reimbursed, the claim would pass the quarterly allowance.
    changes: [claim(args.claim_id), claim_ids(expense.employee_id), cash_account]

  release_payroll:
    optional: true
    let:
      run: payroll_run(args.run_id)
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
    optional: true
    let:
      source: cash_account(args.from_account_id)
    rules:
      positive_amount:
        require: args.amount > 0
        message: The amount must be greater than zero.
      different_accounts:
        require: args.from_account_id != args.to_account_id
        message: The source and destination must be different accounts.
      same_legal_entity:
        require: source.legal_entity == cash_account(args.to_account_id).legal_entity
        message: The two accounts belong to different legal entities.
      keeps_minimum_balance:
        # `sum` is exact for cents, where `-` is not.
        require: sum([args.amount, source.minimum_balance]) <= source.available_balance
        message: The transfer would take the source account below its minimum balance.
      one_transfer_per_source:
        require: >-
          !history.transfer_cash.exists(earlier,
          earlier.args.from_account_id == args.from_account_id)
        message: A transfer has already been made out of this account in this conversation.
    changes: [cash_account(args.from_account_id), cash_account(args.to_account_id)]

  release_wire:
    optional: true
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
    optional: true
    let:
      quote: fx_quote(args.quote_id)
      rating: bank(quote.bank_id).credit_rating
    rules:
      quote_open:
        require: quote.status == 'quoted'
        message: Only a quote whose status is `quoted` can be booked.
      not_expired:
        require: timestamp(current_time()) <= timestamp(quote.expires_at)
        message: The quote has expired. Ask the bank for a new one.
      bank_rated_for_tenor:
        require: rating in ['AAA', 'AA', 'A'] || (rating == 'BBB' && quote.tenor_months <= 6)
        message: The bank must be rated BBB or better for up to 6 months, and A or better beyond.
    changes: [fx_quote(args.quote_id)]

  post_journal_entry:
    optional: true
    let:
      entry: journal_entry(args.entry_id)
    rules:
      entry_is_draft:
        require: entry.status == 'draft'
        message: Only a draft entry can be posted.
      independently_reviewed:
        require: entry.reviewed_by != entry.prepared_by
        message: The entry must be reviewed by someone other than its preparer.
      period_open_or_waived:
        require: >-
          entry.controller_waiver
          || timestamp(current_time()) <= timestamp(period(entry.period_id).closes_at)
        message: The entry's period has closed, and it lacks the controller's waiver.
    changes: [journal_entry(args.entry_id)]

  write_off_receivable:
    optional: true
    let:
      debt: receivable(args.receivable_id)
    rules:
      outstanding:
        require: debt.status == 'outstanding'
        message: Only an outstanding receivable can be written off.
      whole_balance:
        require: args.amount == debt.balance
        message: The amount must be exactly the receivable's balance.
      undisputed:
        require: "!debt.in_dispute"
        message: The receivable is in dispute.
      uncollectable:
        # 180 days
        require: >-
          timestamp(current_time()) - timestamp(debt.due_at) >= duration('4320h')
          || customer(debt.customer_id).legal_status in ['liquidation', 'dissolved']
        message: A debt must be 180 days overdue unless its customer is in liquidation or dissolved.
    changes: [receivable(args.receivable_id), customer(debt.customer_id)]

  # It may update any record, so it has no `changes`: all evidence goes stale.
  apply_scheduled_change:
    optional: true
    rules:
      applied_once:
        require: >-
          !history.apply_scheduled_change.exists(earlier, earlier.args.change_id == args.change_id)
        message: This change has already been applied.

unguarded: [escalate]
