version: 2
name: refunds
placeholders: ["", "N/A", "[REDACTED]"]

facts:
  order:
    of: {order_id: string}
    schema:
      type: object
      properties:
        paid: {type: number}
        refunded: {type: number}
        disputed: {type: boolean}
    from:
      - tool: get_order
        when: result.order_id == order_id
        value: result

commits:
  refund:
    let:
      bought: order(args.order_id)
    rules:
      positive: args.amount > 0
      within_paid: bought.refunded + args.amount <= bought.paid
      not_disputed:
        require: "!bought.disputed"
        message: The bank has opened a chargeback, so a refund would pay the customer twice.
