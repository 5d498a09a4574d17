"""A value that is sensitive in one receipt is masked in all that the commands print."""

import itertools
import random

import pytest

from episem_guard import Guard, Policy
from episem_guard.audit import masking
from episem_guard.evidence.secrets import MASK, Secrets
from tests.journal.entries import listed, receipts

ACCOUNT, CARD = "DE44500105175407324931", "4111222233334444"
TEXT = """\
version: 2
name: payouts
facts:
  account:
    sensitive: true
    schema: {type: string}
    from: [{tool: get_account, value: result.iban}]
commits:
  pay:
    sensitive: [card]
    rules:
      small: args.amount <= 100
      own: args.to == account()
      visa: args.card.startsWith('4')
  note:
    confirm: {when: args.text == 'ask'}
    rules:
      few: size(history.pay) + size(history.note) < 50
"""
UNMARKED = TEXT.replace("    sensitive: true\n", "").replace("    sensitive: [card]\n", "")
PAY = {"to": ACCOUNT, "amount": 5, "card": CARD}


def guard_of(url, text=TEXT):
    def get_account() -> dict:
        return {"iban": ACCOUNT}

    def pay(to: str, amount: int, card: str) -> str:
        return "Paid."

    def note(text: str) -> str:
        if "fail" in text:
            raise ValueError(text)
        return "Noted."

    return Guard(Policy.parse(text), [get_account, pay, note], journal=url)


def everything_printed(url, *options):
    """With `options`, by the commands that take filters, and for the receipts that those keep."""
    commands = [[name, *options] for name in ("list", "report", "summary")]
    commands += [["list", "--json", *options], ["verify"]]
    for receipt in listed(url, *options):
        commands += [["show", receipt["id"]], ["show", receipt["id"], "--json"]]
    # A terminal may fold a line inside a value.
    return "".join(receipts(url, *command).output for command in commands).replace("\n", "")


def test_a_value_is_masked_wherever_another_receipt_repeats_it(durable_url):
    guard = guard_of(durable_url)
    early, chat = guard.conversation("early"), guard.conversation(f"of-{ACCOUNT}")
    assert early.call("pay", PAY | {"amount": 500}).receipt.facts == []
    assert chat.call("pay", PAY).status == "ran"
    chat.call("note", {"text": "ask"}, call_id=CARD)
    rejection = {"type": "reject", "message": f"Not to {ACCOUNT}."}
    chat.call("note", {"text": "ask"}, call_id=CARD, answer=rejection)
    with pytest.raises(ValueError, match="fail"):
        chat.call("note", {"text": f"fail for {CARD}"})
    doubtful = guard.receipts()[-1].id
    printed = receipts(durable_url, "settle", doubtful, "--ran", "--note", ACCOUNT, "--json").stdout
    for options in ([], ["--thread", "early"], ["--tool", "note"], ["--thread", f"of-{ACCOUNT}"]):
        printed += everything_printed(durable_url, *options)
    assert "Not to <sensitive>." in printed
    assert [secret for secret in (ACCOUNT, CARD) if secret in printed] == []
    assert listed(durable_url, "--show-sensitive")[0]["args"] == PAY | {"amount": 500}


@pytest.mark.parametrize("policies", [(UNMARKED, TEXT), (TEXT, UNMARKED)], ids=["added", "removed"])
def test_a_mark_holds_under_every_policy_of_that_name(sqlite_url, policies):
    for text in policies:
        chat = guard_of(sqlite_url, text).conversation("t")
        chat.call(*(("pay", PAY) if text is UNMARKED else ("note", {"text": "hello"})))
    printed = everything_printed(sqlite_url)
    assert "hello" in printed
    assert [secret for secret in (ACCOUNT, CARD) if secret in printed] == []


def test_past_the_limit_every_value_is_masked(sqlite_url, monkeypatch, caplog):
    monkeypatch.setattr(masking, "MAX_SECRETS", 1)
    guard_of(sqlite_url).conversation("t").call("pay", PAY)
    assert listed(sqlite_url)[0]["args"] == dict.fromkeys(PAY, MASK)
    assert "too many sensitive values" in caplog.text
    assert ACCOUNT not in everything_printed(sqlite_url)


def test_a_card_is_masked_whole_beside_its_last_digits(sqlite_url):
    """With many cards, so that no order of a set of secrets passes by luck."""

    def pay(card: str, last4: str, memo: str) -> str:
        return "Paid."

    commit = "{sensitive: [card, last4], rules: {same: args.card.endsWith(args.last4)}}"
    policy = Policy.parse(f"version: 2\nname: cards\ncommits: {{pay: {commit}}}")
    chat = Guard(policy, [pay], journal=sqlite_url).conversation("t")
    for last4 in map(str, range(4440, 4460)):
        card = CARD[:-4] + last4
        chat.call("pay", {"card": card, "last4": last4, "memo": f"card {card}"})
    assert {receipt["args"]["memo"] for receipt in listed(sqlite_url)} == {f"card {MASK}"}


@pytest.mark.parametrize("secrets", list(itertools.permutations([CARD, "4444", "33334444-ab"])))
def test_secrets_that_overlap_are_masked_whole(secrets):
    assert Secrets(list(secrets)).scrub(f"card {CARD}-ab, ending 4444") == (
        f"card {MASK}, ending {MASK}"
    )


@pytest.mark.parametrize(
    ("secret", "value", "expected"),
    [
        (5200, "It is $5,200.00, not 52001.", f"It is ${MASK}, not 52001."),
        (5200.0, [5200, "5200", 52], [MASK, MASK, 52]),
        ("5200", 5200, MASK),
        (1, ["A-1", "1 of 10", True], ["A-1", f"{MASK} of 10", True]),
        ("737", "cvv=737 on a B737", f"cvv={MASK} on a B737"),
        ('pä"ss', '{"p": "p\\u00e4\\"ss"}', f'{{"p": "{MASK}"}}'),
        ({"a": ["secret"]}, {"secret": "my secrets"}, {MASK: f"my {MASK}s"}),
        (["", " ", None, True], ["", "a b", None, True], ["", "a b", None, True]),
    ],
)
def test_a_secret_is_found_however_it_is_spelt(secret, value, expected):
    assert Secrets(secret).scrub(value) == expected


@pytest.mark.parametrize("count", [3, 300])
def test_no_secret_is_left_in_any_text(count):
    rng = random.Random(count)
    secrets = ["".join(rng.choices("abcd -", k=rng.randint(4, 9))) + "x" for _ in range(count)]
    scrub = Secrets(secrets).scrub
    for _ in range(200):
        text = scrub("".join(rng.choice(secrets)[rng.randint(0, 1) :] for _ in range(5)))
        assert not any(secret in text for secret in secrets)
