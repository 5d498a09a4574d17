"""An `allow` stays `allow` whatever values the missing facts turn out to have.

Each generated rule is written twice: as CEL, and as a Python function of a complete world. The
Python side shares no code with the guard, and is run on every world that the replies leave open.
"""

import json
import operator
from collections import Counter
from itertools import product

from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from episem_guard import Ledger
from tests.evidence.support import Scene, fact, source

BOOLEANS = (False, True)
DOMAINS = {
    "flag": BOOLEANS,
    "limit": (0, 1, 2),
    "tags": ([], ["a"], ["b"], ["a", "b"]),
    "status": ("open", "frozen"),
    "owner": ("a", "b"),
    "a": BOOLEANS,
    "b": BOOLEANS,
}
"""`status` and `owner` are fields of `account()`; `a` and `b` are the subjects of `ok`."""
FACTS = {
    "flag": fact("boolean", source("flag", "result.value")),
    "limit": fact("integer", source("limit", "result.value"), source("audit", "result.value")),
    "tags": fact(
        {"type": "array", "items": {"type": "string"}},
        source("tags", "result.value", complete="!result.more"),
    ),
    "account": fact("object"),
    "ok": fact(
        "boolean", source("ok", "result.value", when="result.id == id"), of={"id": "string"}
    ),
}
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
conditions = st.recursive(
    st.one_of(
        term("flag()", lambda w: w["flag"]),
        term("(account().status != 'frozen')", lambda w: w["status"] != "frozen"),
        term("account().status.startsWith('f')", lambda w: w["status"] == "frozen"),
        term("ok(account().owner)", lambda w: w[w["owner"]]),
        term("tags().all(t, ok(t))", lambda w: all(w[t] for t in w["tags"])),
        term("tags().exists(t, ok(t))", lambda w: any(w[t] for t in w["tags"])),
        term("['a', 'b'].exists_one(t, ok(t))", lambda w: w["a"] != w["b"]),
        term("('status' in account())", lambda w: True),
        term("(size(account()) < 2)", lambda w: False),
        term("account().all(k, account()[k] != 'frozen')", lambda w: w["status"] != "frozen"),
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

FAULTS = {
    "unread": lambda note, shown, other: None,
    "omitted": lambda note, shown, other: note({}),
    "null": lambda note, shown, other: note({"value": None}),
    "mistyped": lambda note, shown, other: note({"value": str(shown)}),
    "nan": lambda note, shown, other: note({"value": float("nan")}),
    "old": lambda note, shown, other: note({"value": shown}, at=-301),
    "overtaken": lambda note, shown, other: note({"value": shown}, at=-20),
    "replaced": lambda note, shown, other: (note({"value": shown}), note({})),
    "failed": lambda note, shown, other: (note({"value": shown}), note(OSError())),
    "particular": lambda note, shown, other: other(),
}


def situation(random):
    """Calls to record, and the part of the world that they establish."""
    calls, known = [("write", "done", -10, {})], {}

    def report(part, tool, extra, particular, **args):
        def note(reply, at=0):
            reply = json.dumps({**extra, **reply}) if isinstance(reply, dict) else reply
            calls.append((tool, reply, at, args))

        shown = random.choice(DOMAINS[part])
        fault = random.choice([None, random.choice(list(FAULTS))])
        if fault is None:
            known[part] = shown
            note({"value": shown})
        else:
            FAULTS[fault](note, shown, lambda: particular(note, shown))

    def dispute(note, shown):
        note({"value": shown})
        calls.append(("audit", {"value": shown + 1}, 0, {}))

    report("flag", "flag", {}, lambda note, shown: note("Error: try again"))
    report("limit", "limit", {}, dispute)
    report("tags", "tags", {"more": False}, lambda note, v: note({"value": v, "more": True}))
    for id in "ab":
        report(id, "ok", {"id": id}, lambda note, v: note({"value": v, "id": "c"}), id=id)
    account = {}
    for field in ("status", "owner"):
        value = random.choice([*DOMAINS[field], *DOMAINS[field], None, 7, "absent"])
        account |= {} if value == "absent" else {field: value}
        known |= {field: value} if value in DOMAINS[field] else {}
    return [*calls, ("read", account, 0, {})], known


def verdicts_in_every_world(rules, known):
    choices = [[known[part]] if part in known else DOMAINS[part] for part in DOMAINS]
    worlds = (dict(zip(DOMAINS, values, strict=True)) for values in product(*choices))
    return {all(meaning(world) for _, meaning in rules) for world in worlds}


def test_no_value_of_a_missing_fact_could_overturn_an_allow():
    seen = Counter()

    @seed(42_800)
    @settings(max_examples=120, deadline=None, database=None, suppress_health_check=HealthCheck)
    @given(st.lists(conditions, min_size=1, max_size=2), st.randoms(use_true_random=True))
    def check(rules, random):
        texts = {f"rule{number}": text for number, (text, _) in enumerate(rules)}
        scene = Scene(texts, FACTS, {"write": {}})
        for calls, known in (situation(random) for _ in range(10)):
            scene.ledger = Ledger()
            for tool, reply, at, args in sorted(calls, key=lambda call: call[2]):
                scene.record(tool, reply, at, **args)
            decision = scene.decide(amount=1)
            possible = verdicts_in_every_world(rules, known)
            seen[decision.verdict, len(possible)] += 1
            if decision.verdict == "allow":
                assert possible == {True}
            elif decision.verdict == "deny":
                assert possible == {False}
            elif decision.verdict == "unknown":
                needs_every_key = "size(account" in str(texts) or "account().all" in str(texts)
                assert needs_every_key or known.keys() != DOMAINS.keys()

    check()
    assert min(seen["allow", 1], seen["deny", 1], seen["unknown", 2]) >= 100
