"""A value that is sensitive anywhere in the files is printed nowhere."""

import pytest

from tests.replay.support import asks, call, lines_of, replay, reply

POLICY = """\
version: 2
name: cards
facts:
  customer:
    schema: {type: string, pattern: '^u_'}
    keep: first
    sensitive: true
    from: [{tool: log_in, match: subset, when: "true", value: result.id}]
  iban:
    of: {payee: string}
    schema: {type: string}
    sensitive: true
    from: [{tool: get_payee, value: result.iban}]
  order:
    of: {order_id: string}
    schema: {type: object}
    from: [{tool: get_order, value: result}]
commits:
  charge:
    sensitive: [card, pin]
    rules:
      own: order(args.order_id).user == customer()
      once: size(history.charge) == 0
  note:
    rules:
      short:
        require: size(args.text) < 5
        message_expression: "'Too long: ' + args.text"
"""
CARD, PIN, IBAN, USER, PASSWORD = (
    "4111222233334444",
    739104,
    "DE89370400440532",
    "u_ada7",
    "tulip-9",
)
ALL = f"{CARD} {PIN} {IBAN} {USER} {PASSWORD}"


def did(tool, result="done", **args):
    return [asks(call(tool, **args)), reply(result)]


NOTED = [["user", f"Note {ALL}"], *did("note", text=f"Mine: {ALL}")]
CHARGED = [
    *did("log_in", {"id": USER}, password=PASSWORD),
    *did("get_payee", {"iban": IBAN}, payee="Bo"),
    *did("get_order", {"user": USER, "memo": ALL}, order_id="A-1"),
    *did("charge", order_id="A-1", card=CARD, pin=PIN) * 2,
]


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_secret_of_a_later_record_is_masked_in_an_earlier_one(folder, options):
    result = replay(folder.write("cards.yaml", POLICY), folder.lines(NOTED, CHARGED), *options)
    assert [secret for secret in ALL.split() if secret in result.output] == []
    assert "Too long: Mine: " + " ".join(["<sensitive>"] * 5) in result.stdout
    assert "Note <sensitive>" in result.stdout and "A-1" in result.stdout


def test_secrets_are_shown_on_request(folder):
    result = replay(folder.write("cards.yaml", POLICY), folder.lines(CHARGED), "--show-sensitive")
    assert CARD in result.stdout


def test_masking_changes_no_verdict_and_no_place(folder):
    records = NOTED, CHARGED, did("charge", order_id="B", card="deny", pin=1)
    result = replay(folder.write("cards.yaml", POLICY), folder.lines(*records), "--json")
    assert [(line["line"], line["verdict"]) for line in lines_of(result)] == [
        (1, "deny"),
        (2, "allow"),
        (2, "deny"),
        (3, "unknown"),
    ]


def test_what_only_the_old_policy_marks_is_masked(folder):
    old = folder.write("old.yaml", POLICY)
    new = folder.write("new.yaml", "version: 2\nname: cards\ncommits: {note: {}, charge: {}}")
    result = replay(new, folder.lines(NOTED, CHARGED), "--against", old, "--json")
    assert len(lines_of(result)) == 2
    assert [secret for secret in ALL.split() if secret in result.output] == []


def test_the_words_that_a_sensitive_fact_comes_from_are_masked(folder):
    fact = "  code: {schema: {type: string}, sensitive: true, from: [{user: any, when: 'true', value: result}]}"  # noqa: E501
    policy = folder.write("cards.yaml", POLICY.replace("commits:", f"{fact}\ncommits:"))
    file = folder.lines([["user", "It is 5521"], *did("note", text="Hello")])
    assert lines_of(replay(policy, file, "--json"))[0]["user_said"] == ["<sensitive>"]
