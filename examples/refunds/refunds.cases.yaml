version: 1

replies:
  get_order:
    args: {order_id: A-1}
    result: {order_id: A-1, paid: 80, refunded: 0, disputed: false}
call: refund
args: {order_id: A-1, amount: 50.0}

cases:
  an ordinary refund: {expect: allow}
  a negative amount: {args: {amount: -5.0}, expect: deny, rule: positive}
  more than is left: {set: {get_order.refunded: 40}, expect: deny, rule: within_paid}
  a disputed order: {set: {get_order.disputed: true}, expect: deny, rule: not_disputed}
  silence about disputes: {omit: get_order.disputed, expect: unknown, missing: order}
