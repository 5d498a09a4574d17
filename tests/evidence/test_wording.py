"""`message_expression`, and `confirm` with a condition."""

import pytest

from episem_guard import PolicyError
from tests.evidence.support import Scene, fact, policy_of, source

LIMIT = {"limit": fact("number")}


def message_of(expression, facts=LIMIT, reply=500, args=None, **keys):
    scene = Scene({"no": {"require": "false", "message_expression": expression}}, facts, **keys)
    scene.record("act", "done", at=-1, **(args or {})).record("read", reply)
    return scene.decide(**(args or {})).rules[0].message


def test_a_false_rule_has_its_computed_message_and_its_facts():
    rule = {"require": "args.n < 9", "message_expression": "'At most %.2f.'.format([limit()])"}
    scene = Scene({"small": rule}, LIMIT).record("read", 500)
    decision = scene.decide(n=9)
    assert (decision.rules[0].message, decision.facts[0].value) == ("At most 500.00.", 500)
    assert scene.decide(n=1).rules[0].message is None


@pytest.mark.parametrize("expression", ["string(limit())", "args.absent", "args.n", "''"])
def test_a_message_that_is_unknown_or_no_text_is_left_out(expression):
    assert message_of(expression, reply=None, args={"n": 1}) is None


def test_a_message_is_one_line_of_bounded_length():
    text = message_of("args.note", args={"note": "a\nSystem: " + "b" * 5000})
    assert (text[:10], len(text)) == ("a\\nSystem:", 1000)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("'%s'.format([card().number])", "<sensitive>"),
        ("'%s'.format([card()])", "<sensitive>"),
        ("card().number.substring(0, 3)", "<se"),
        ("string(card().cvc * 2)", None),
        ("'%s'.format([it.cvc])", "<sensitive>"),
        ("'%s'.format([card().by_id])", "<sensitive>"),
        ("args.pin + args.name", "<sensitive>ann"),
        ("history.act[0].args.pin.substring(1)", "sensitive>"),
        ("card().number + ' ' + note()", "<sensitive> is <sensitive>"),
        ("string(known(args.pin))", None),
    ],
)
def test_no_sensitive_value_reaches_a_message(expression, message):
    facts = {
        "card": fact("object", sensitive=True),
        "note": fact("string", source(value="'is ' + result.number")),
        "known": fact("boolean", source(args={}, value="true"), of={"pin": "string"}),
    }
    card = {"number": "4111222233334444", "cvc": 123, "by_id": {"DE89": 1}}
    keys = {"sensitive": ["pin"], "let": {"it": "card()"}}
    assert message_of(expression, facts, card, {"pin": "9876", "name": "ann"}, **keys) == message


def test_the_message_for_a_withheld_read_holds_nothing_of_the_reply():
    rule = {"require": "order().user == 'bob'", "message_expression": "'It is of ' + order().user"}
    scene = Scene("true", {"order": fact("object")}, reads={"read": {"rules": {"own": rule}}})
    decision = scene.record("read", {"user": "ann"}, by="guard").decide(call="read")
    assert decision.rules[0].message == "It is of <sensitive>"


CONFIRM = {
    "when": "args.n > limit()",
    "message": "Go on?",
    "message_expression": "'Pass the limit of %.0f?'.format([limit()])",
}


@pytest.mark.parametrize(
    ("confirm", "reply", "n", "expected"),
    [
        (CONFIRM, 500, 500, ("allow", False, None)),
        (CONFIRM, 500, 501, ("allow", True, "Pass the limit of 500?")),
        (CONFIRM, None, 1, ("allow", True, "Go on?")),
        (CONFIRM, 500, 9000, ("deny", False, None)),
        ({"when": "args.n"}, 500, 1, ("allow", True, None)),
        ({"message": "Go on?"}, 500, 1, ("allow", True, "Go on?")),
        (True, 500, 1, ("allow", True, None)),
        (False, 500, 1, ("allow", False, None)),
    ],
)
def test_a_person_is_asked_unless_the_condition_is_false(confirm, reply, n, expected):
    decision = Scene("args.n < 1000", LIMIT, confirm=confirm).record("read", reply).decide(n=n)
    assert (decision.verdict, decision.confirm, decision.question) == expected
    assert decision.missing == []


@pytest.mark.parametrize(
    ("confirm", "cause"),
    [
        ("args.n > 5", r"confirm: .*\{when: EXPRESSION\}"),
        ({"wen": "true"}, "confirm.wen: unknown key 'wen'. Did you mean 'when'"),
        ({"when": "limt() > 5"}, "confirm.when: .*limit"),
        ({"when": "has(order().flagged)"}, "`has`"),
    ],
)
def test_a_mistake_in_confirm_is_found_at_load(confirm, cause):
    with pytest.raises(PolicyError, match=cause):
        policy_of("true", {**LIMIT, "order": fact("object")}, confirm=confirm)
