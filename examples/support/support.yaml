# A customer sees only their own orders. A refund needs their yes, and a large one needs a person.
version: 2
name: support
placeholders: ["", "N/A", "[REDACTED]"]

facts:
  customer:
    description: Ask for the user's email and the code that we sent them, and call log_in.
    schema: {type: string, pattern: '^u_\d+$'}
    keep: first
    from:
      - {tool: log_in, match: subset, when: "true", value: result.user_id}
  order:
    of: {order_id: string}
    schema:
      type: object
      properties:
        user_id: {type: string}
        paid: {type: number}
    from:
      - {tool: get_order, value: result}
  agreed:
    description: Tell the user what you will refund, and wait for their yes.
    schema: {type: boolean}
    from:
      - user: last
        when: result.matches(r'(?i)^yes\b')
        value: "true"

reads:
  get_order:
    rules:
      own_order:
        require: order(args.order_id).user_id == customer()
        message: That order is not this customer's.

commits:
  refund:
    scope: "['order', args.order_id]"
    let:
      bought: order(args.order_id)
      total: sum(history.refund.map(r, r.args.amount) + [args.amount])
    rules:
      own_order:
        require: bought.user_id == customer()
        message: That order is not this customer's.
      within_paid:
        require: args.amount > 0 && total <= bought.paid
        message: An order's refunds cannot pass what was paid for it.
      agreed: agreed()
    confirm:
      when: args.amount > 500
      message_expression: "'Refund %.2f on order %s?'.format([args.amount, args.order_id])"
