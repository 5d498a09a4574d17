"""Dogwood's reference engine beside the guard: on a daily budget, and on a missing limit."""

from collections.abc import Iterator

from dogwood import native
from timing import Row, compare

from episem_guard import Guard, Policy

SCHEMA = """
entity Agent;
entity Bank;
action pay appliesTo { principal: Agent, resource: Bank, context: { input: { amount: Long } } };
action get_policy appliesTo {
    principal: Agent, resource: Bank, context: { input: {}, output?: { limit?: Long } }
};
"""
PAY = '(principal, action == Action::"pay", resource)'
WHO = 'Agent::"clerk"', 'Bank::"bank"'
BUDGET = 1_000_000
THEIR_BUDGET = f"""
permit {PAY} when temporal {{
    (sum amount for (amount: Long), (t: Timepoint). where (
        formerly within 24h (Action::"pay"::request{{ input.amount: amount }} && tp(t))
    )) <= {BUDGET}
}};
"""
OUR_BUDGET = f"""
version: 2
name: daily-budget
commits:
  pay:
    scope: "'clerk'"
    history_window: 24h
    rules:
      within_budget: sum(history.pay.map(p, p.args.amount) + [args.amount]) <= {BUDGET}
"""


def pay(amount: int) -> str:
    return "Paid."


def daily_budget() -> Iterator[Row]:
    """Dogwood only decides. The guard also locks, runs the tool and writes a receipt."""
    engine = native.NativeAuthorizer(THEIR_BUDGET, SCHEMA)
    chat = Guard(Policy.parse(OUR_BUDGET), tools=[pay], journal="memory://").conversation("day")
    paid = 0

    def theirs(amount: int = 1, expected: str = "Allow") -> None:
        assert engine.authorize_request("Action::pay", *WHO, {"amount": amount}) == expected

    def ours(amount: int = 1, expected: str = "ran") -> None:
        nonlocal paid
        paid += 1
        assert chat.call("pay", {"amount": amount}).status == expected

    for earlier in (10, 1_000, 3_000):
        while paid < earlier:
            ours(), theirs()
        name = f"a payment in a daily budget after {earlier:,}, against Dogwood's decision"
        yield compare(name, ours, theirs, rounds=15)
    too_much = BUDGET - paid + 1
    ours(too_much, "withheld"), theirs(too_much, "Deny")


def missing_limit() -> Iterator[Row]:
    """A payment of 42,800, after a reply with a higher limit, a lower one, and none."""
    read = 'formerly within 1h Action::"get_policy"::response{ output.limit: limit }'
    test = f"when temporal {{ exists (limit: Long). ({read} && context.input.amount %s limit) }};"
    policies = {
        "permit": f"permit {PAY} {test % '<='}",
        "forbid": f"permit {PAY}; forbid {PAY} {test % '>'}",
    }
    for form, policy in policies.items():
        assert native.validate_policy(policy, SCHEMA)["passed"]
        replies = {"50,000": "limit: 50000", "30,000": "limit: 30000", "missing": ""}
        verdicts = (f"{name}: {_verdict(policy, reply)}" for name, reply in replies.items())
        yield Row(f"Dogwood's {form} on the limit", ", ".join(verdicts))


def _verdict(policy: str, reply: str) -> str:
    scope = "scope(principal: {}, resource: {})".format(*WHO)
    caller = 'callerPrincipal: {}, callerResource: {}, requestId: "1"'.format(*WHO)
    payment = "input: { amount: 42800 }"
    trace = (
        f'@1 {scope} Action::"get_policy"::response(input: {{}}, output: {{{reply}}}, {caller})\n'
        f'@2 {scope} request_context({payment}) Action::"pay"::request({payment}, {caller})'
    )
    verdict = native.replay(policy, SCHEMA, trace).split(": ")[-1].split()[0]
    return {"true": "allow", "false": "deny"}[verdict]


def measure() -> Iterator[Row]:
    yield from missing_limit()
    yield from daily_budget()
