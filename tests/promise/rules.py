"""Random rules, each written twice: as CEL, and as a Python function of a complete world.

The Python side shares no code with the guard.
"""

import operator

from hypothesis import strategies as st

from tests.promise.situations import ID

COMPARISONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, ">=": operator.ge}


def term(text, meaning):
    return st.just((text, meaning))


def combined(template, meaning, *parts):
    def build(chosen):
        text = template.format(*(text for text, _ in chosen))
        return f"({text})", lambda world: meaning(*(value(world) for _, value in chosen))

    return st.tuples(*parts).map(build)


def compared(part):
    return st.one_of(
        combined(f"{{}} {symbol} {{}}", test, part, part) for symbol, test in COMPARISONS.items()
    )


names = st.one_of(
    term("account().owner", lambda w: w["owner"]),
    term("account()['owner']", lambda w: w["owner"]),
    term("'a'", lambda w: "a"),
    term("'b'", lambda w: "b"),
)
lists = st.one_of(
    term("tags()", lambda w: w["tags"]),
    term("tags().filter(t, ok(t))", lambda w: [t for t in w["tags"] if w[t]]),
    term("['a', 'b'].filter(t, !ok(t))", lambda w: [t for t in "ab" if not w[t]]),
    term("(tags() + [account().owner])", lambda w: [*w["tags"], w["owner"]]),
)
numbers = st.recursive(
    st.one_of(
        term("limit()", lambda w: w["limit"]),
        term("args.amount", lambda w: 1),
        term("(flag() ? 2 : 0)", lambda w: 2 if w["flag"] else 0),
        term("sum(tags().map(t, limit()))", lambda w: len(w["tags"]) * w["limit"]),
        combined("size({})", len, lists),
    ),
    lambda inner: st.one_of(
        combined("{} - {}", operator.sub, inner, inner),
        combined("{} * {}", operator.mul, inner, inner),
        combined("math.greatest({}, {})", max, inner, inner),
    ),
    max_leaves=2,
)
TESTS = {
    "flag()": lambda w: w["flag"],
    "limit() >= args.amount": lambda w: w["limit"] >= 1,
    "size(tags()) == 0": lambda w: not w["tags"],
    "size(holds()) == 0": lambda w: not w["holds"],
    "cap() == null || args.amount <= cap()": lambda w: w["cap"] is None or w["cap"] >= 1,
    "account().status != 'frozen'": lambda w: w["status"] != "frozen",
    "account().status.startsWith('f')": lambda w: w["status"] == "frozen",
    "account().hold == null": lambda w: w["hold"] is None,
    "ok(account().owner)": lambda w: w[w["owner"]],
    "tags().all(t, ok(t))": lambda w: all(w[t] for t in w["tags"]),
    "tags().exists(t, ok(t))": lambda w: any(w[t] for t in w["tags"]),
    "['a', 'b'].exists_one(t, ok(t))": lambda w: w["a"] != w["b"],
    "state() != 'frozen'": lambda w: w["state"] != "frozen",
    "!note().contains('KEEP')": lambda w: "KEEP" not in w["note"],
    "length() < 10": lambda w: w["length"] < 10,
    "args.id != protected()": lambda w: w["protected"] != ID,
    "!(args.id in [protected()])": lambda w: w["protected"] != ID,
    "price() <= 5000": lambda w: w["price"] <= 5000,
    "!has(context.cap) || args.amount <= context.cap": lambda w: w["context"] in (None, 2),
    "customer() == 'u_1'": lambda w: w["customer"] == "u_1",
    "seen() == limit()": lambda w: w["seen"] == w["limit"],
    "agreed()": lambda w: w["agreed"],
}
OVER_EVERY_KEY = {
    "'status' in account()": lambda w: True,
    "size(account()) < 3": lambda w: False,
    "flags().all(k, k != 'frozen')": lambda w: not w["frozen"],
    "flags() == {'active': true}": lambda w: not w["frozen"],
    "[flags()] == [{'active': true}]": lambda w: not w["frozen"],
    "!('frozen' in flags())": lambda w: not w["frozen"],
}
"""These may stay unknown however much the replies say, since an object may lack keys."""

conditions = st.recursive(
    st.one_of(
        st.sampled_from([(f"({text})", test) for text, test in (TESTS | OVER_EVERY_KEY).items()]),
        combined("{} in {}", lambda name, held: name in held, names, lists),
        combined("{} == {}", operator.eq, lists, lists),
        compared(numbers),
        compared(names),
    ),
    lambda inner: st.one_of(
        combined("!{}", operator.not_, inner),
        combined("{} && {}", operator.and_, inner, inner),
        combined("{} || {}", operator.or_, inner, inner),
        combined("{} == {}", operator.eq, inner, inner),
        combined("{} ? {} : {}", lambda test, yes, no: yes if test else no, inner, inner, inner),
    ),
    max_leaves=4,
)


def answers(meaning, possible, world=None):
    """What a rule comes to in each world that is possible, trying only the parts that it reads."""
    world = world or {}
    try:
        return {meaning(world)}
    except KeyError as unset:
        [part] = unset.args
    return set().union(*(answers(meaning, possible, world | {part: v}) for v in possible[part]))
