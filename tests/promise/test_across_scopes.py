"""Through a live guard: a rule against an earlier credit holds, however the two are scoped."""

from collections import Counter
from contextlib import closing, suppress
from itertools import product
from random import Random

import pytest

from episem_guard import Guard
from tests.evidence.support import policy_of

SCOPES = {
    None: "thread",
    "args.customer_id": "customer_id",
    "['order', args.order_id]": "order_id",
    "context.org": "org",
}
"""Each scope, and the part of a call that it stands for."""
NOTHING_HAPPENED = {
    "failed_when": "result == 'declined'",
    "failed_on_error": "error.type == 'ValueError'",
}


class Shop:
    """Knows whom each credit was really for, even where the tool's arguments do not say."""

    def __init__(self, credit_names_order):
        self.credits, self.call, self.ending = [], None, None

        def credit(customer_id: str, order_id: str) -> str:
            """Give a credit."""
            return self.pay()

        def credit_without_order(customer_id: str) -> str:
            """Give a credit."""
            return self.pay()

        def act(customer_id: str, order_id: str) -> str:
            """Give a refund."""
            return "done"

        credit_without_order.__name__ = "credit"
        self.tools = [credit if credit_names_order else credit_without_order, act]

    def pay(self):
        if self.ending not in ("declined", ValueError):
            self.credits.append(self.call)
        if isinstance(self.ending, str):
            return self.ending
        raise self.ending


@pytest.mark.parametrize("names_order", [True, False])
@pytest.mark.parametrize(("credit_scope", "refund_scope"), list(product(SCOPES, repeat=2)))
def test_no_refund_follows_a_credit_in_its_scope(credit_scope, refund_scope, names_order):
    credit = {"scope": credit_scope, **NOTHING_HAPPENED}
    policy = policy_of("size(history.credit) == 0", {}, {"credit": credit}, scope=refund_scope)
    random, seen, part = Random(42_800), Counter(), SCOPES[refund_scope]
    is_coherent = names_order or "order_id" not in (SCOPES[credit_scope], part)
    shop = Shop(names_order)
    with closing(Guard(policy, tools=shop.tools)) as guard:
        for step in range(24):
            # Fresh ids every few steps, so that refunds keep having a chance.
            call = {key: f"{key}-{step // 8}-{random.randrange(2)}" for key in SCOPES.values()}
            org = random.choice([call["org"]] * 6 + [None, float("nan")])
            chat = guard.conversation(call["thread"], context={"org": org})
            args = {key: call[key] for key in ("customer_id", "order_id")}
            if random.random() < 0.4:
                shop.call = call
                shop.ending = random.choice(["done", "declined", ValueError, OSError])
                with suppress(ValueError, OSError):
                    chat.call(
                        "credit", args if names_order else {"customer_id": call["customer_id"]}
                    )
                continue
            is_permitted = all(earlier[part] != call[part] for earlier in shop.credits)
            has_run = chat.call("act", args).status == "ran"
            seen[is_permitted] += 1
            assert is_permitted or not has_run
            if is_coherent and (part != "org" or org == call["org"]):
                assert has_run == is_permitted
    assert not is_coherent or (seen[True] and seen[False])
