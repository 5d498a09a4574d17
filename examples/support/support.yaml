# A customer sees only their own orders. Each change needs their yes, and a large refund a reviewer's.
version: 2
name: support

facts:
  customer:
    description: Ask for the user's email and the code that we sent them, and call log_in.
    schema: {type: string, pattern: '^u_\d+$'}
    keep: first
    sensitive: true
    from:
      - {tool: log_in, match: subset, when: "true", value: result.user_id}
  order:
    of: {order_id: string}
    schema:
      type: object
      properties:
        user_id: {type: string}
        item: {type: string}
        paid: {type: number}
        status: {enum: [pending, delivered, cancelled]}
    from:
      - {tool: get_order, value: result}

reads:
  get_order:
    rules:
      own_order:
        require: order(args.order_id).user_id == customer()
        message: That order is not this customer's.

commits:
  cancel_order:
    scope: "['order', args.order_id]"
    let:
      bought: order(args.order_id)
    rules:
      own_order:
        require: bought.user_id == customer()
        message: That order is not this customer's.
      pending:
        require: bought.status == 'pending'
        message: Only a pending order can be cancelled.
    confirm:
      by: user
      message_expression: "'Cancel the %s, and give back $%.2f?'.format([bought.item, bought.paid])"
  refund:
    scope: "['order', args.order_id]"
    let:
      bought: order(args.order_id)
      total: sum(history.refund.map(r, r.args.amount) + [args.amount])
    rules:
      own_order:
        require: bought.user_id == customer()
        message: That order is not this customer's.
      delivered:
        require: bought.status == 'delivered'
        message: Only a delivered order is refunded. A pending one can be cancelled.
      within_paid:
        require: args.amount > 0 && total <= bought.paid
        message: An order's refunds cannot pass what was paid for it.
    confirm:
      - by: user
        message_expression: "'Refund $%.2f on the %s?'.format([args.amount, bought.item])"
      # By the total, so that two smaller refunds do not slip under it.
      - when: total > 500
        message_expression: "'Refunds on order %s would come to $%.2f.'.format([args.order_id, total])"
