"""A support agent with a login, guarded reads, consent and an approval threshold."""

ORDERS = {"A": {"user_id": "u_1", "paid": 900.0}, "B": {"user_id": "u_2", "paid": 40.0}}


def find_user(email: str) -> str:
    return "u_1"


def get_order(order_id: str) -> dict:
    return ORDERS[order_id]


def fraud_check(order_id: str) -> dict:
    return {"risky": False}


def refund(order_id: str, amount: float) -> str:
    raise SystemExit("no test may run this")


def run_sql(query: str) -> str:
    if not query.startswith("SELECT"):
        raise SystemExit("no test may run this")
    return "[(0,)]"


TOOLS = [find_user, get_order, refund, run_sql]
SOURCES = [fraud_check]
OPTIONS = ("--tools", f"{__name__}:TOOLS", "--sources", f"{__name__}:SOURCES")

POLICY = """\
version: 2
name: desk
placeholders: ["", "N/A", "[REDACTED]"]
facts:
  customer:
    schema: {type: string, pattern: '^u_[0-9]+$'}
    keep: first
    from: [{tool: find_user, match: subset, when: "true", value: result}]
  agreed:
    schema: {type: boolean}
    from: [{user: last, when: "result.matches('(?i)^yes')", value: "true"}]
  order:
    of: {order_id: string}
    schema: {type: object, properties: {user_id: {type: string}, paid: {type: number}}}
    from: [{tool: get_order, value: result}]
  seen:
    of: {order_id: string}
    schema: {type: number}
    read_by: agent
    from: [{tool: get_order, value: result.paid}]
  risky:
    of: {order_id: string}
    schema: {type: boolean}
    from: [{tool: fraud_check, value: result.risky}]
  holds:
    schema: {type: integer}
    from:
      - tool: run_sql
        args: {query: "'SELECT count(*) FROM holds'"}
        parse: python
        value: result[0][0]
reads:
  get_order:
    rules: {own: order(args.order_id).user_id == customer()}
commits:
  refund:
    let: {paid: order(args.order_id).paid}
    rules:
      agreed: agreed()
      looked: seen(args.order_id) == order(args.order_id).paid
      within_paid:
        require: args.amount <= order(args.order_id).paid
        message_expression: "'At most %.2f can be refunded.'.format([paid])"
    confirm:
      when: args.amount > 500.0 || risky(args.order_id)
      message_expression: "'Refund %.2f?'.format([args.amount])"
  run_sql:
    read_when: args.query.startsWith('SELECT')
    rules:
      no_holds: {require: holds() == 0, message: There is a legal hold.}
"""
