"""A secret that nothing reads is nowhere in the journal, and cannot be guessed from it."""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from pydantic import SecretStr

from episem_guard import Guard, Policy, idempotency_key
from episem_guard.audit.verification import Verification
from episem_guard.journal.opening import open_existing

CARD, PASSWORD = "4111222233334444", 'hünter"2-and-more'
SHOP = """\
version: 2
name: shop
facts:
  customer:
    sensitive: true
    keep: first
    schema: {type: string}
    from: [{tool: login, match: subset, when: has(result.id), value: result.id}]
commits:
  pay:
    sensitive: [card, pin]
    rules:
      known: customer() != ''
      small: args.amount <= 100
"""


def stored(url):
    """Every byte of a SQLite journal's files, or every row of a PostgreSQL one."""
    if url.startswith("sqlite"):
        path = Path(url.removeprefix("sqlite:///"))
        files = (file for file in path.parent.glob(f"{path.name}*") if file.is_file())
        return "".join(file.read_bytes().decode("latin-1") for file in files)
    with psycopg.connect(url) as connection:
        listing = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
        tables = [name for (name,) in connection.execute(listing)]
        return "".join(
            r for t in tables for (r,) in connection.execute(f"SELECT t::text FROM {t} t")
        )


def assert_verified(url):
    with closing(open_existing(url)) as journal:
        result = Verification(journal.archive)
        assert list(result.problems()) == []
    assert not result.underived


class Shop:
    def __init__(self, url, policy=SHOP, **options):
        self.keys = []

        def login(user: str, password: str) -> str:
            return json.dumps({"id": user, "password": password})

        def pay(amount: int, card: str, pin: int | None = None, memo: str = "") -> str:
            self.keys.append(idempotency_key())
            if amount == 13:
                raise ValueError(f"{card!r} with PIN {pin} was declined")
            return f"Paid {amount} with {card}."

        self.guard = Guard(Policy.parse(policy), [login, pay], journal=url, **options)
        self.chat = self.guard.conversation("t")

    def log_in(self, password=PASSWORD):
        self.chat.call("login", {"user": "u_1001", "password": password}, call_id="l")
        return self

    def pay(self, amount=5, call_id="c", answer=None, **args):
        args = {"amount": amount, "card": CARD} | args
        return self.chat.call("pay", args, call_id=call_id, answer=answer)


def test_no_unread_secret_or_echo_of_one_is_stored(durable_url):
    shop = Shop(durable_url).log_in()
    assert shop.pay(memo=f"for card {CARD}").result == f"Paid 5 with {CARD}."
    assert shop.pay(500, "denied").status == "withheld"
    assert shop.pay("many", "invalid").status == "withheld"
    with pytest.raises(ValueError, match=CARD):
        shop.pay(13, "failing", pin=90817263)
    text = stored(durable_url)
    assert "u_1001" in text
    assert [secret for secret in (CARD, "2-and-more", "90817263") if secret in text] == []
    first, *_, failed = shop.guard.receipts()
    assert (first.args["card"], first.args["memo"]) == ("<not stored>", "for card <not stored>")
    assert failed.error.message == "'<not stored>' with PIN <not stored> was declined"
    assert_verified(durable_url)


def test_another_worker_knows_the_login_and_answers_a_retry(durable_url):
    first = Shop(durable_url).log_in()
    first.pay()
    second = Shop(durable_url)
    again = second.pay()
    assert (again.status, again.result) == ("repeated", "Paid 5 with [REDACTED].")
    outcome = second.pay(call_id="d")
    assert (outcome.status, outcome.receipt.facts[0].value) == ("ran", "u_1001")


def test_no_stored_key_depends_on_a_secret(tmp_path):
    def keys(name, card, password):
        shop = Shop(f"sqlite:///{tmp_path / name}").log_in(password)
        shop.pay(card=card, memo=f"for {card}")
        with closing(sqlite3.connect(tmp_path / name)) as database:
            dump = "\n".join(database.iterdump())
        return shop.keys, set(re.findall(r"\b[0-9a-f]{64}\b", dump))

    # Salts and times make some digests differ on every run. None of the others may differ.
    (key, one), (_, same) = keys("a", CARD, PASSWORD), keys("b", CARD, PASSWORD)
    other_key, other = keys("c", "5500000000000004", "another-password")
    assert key == other_key
    assert one & same == one & other != set()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (SHOP.replace("sensitive: [card, pin]", "sensitive: []"), SHOP),
        (SHOP, SHOP + "      visa: args.card.startsWith('4')\n"),
        (SHOP + "      visa: args.card.startsWith('4')\n", SHOP),
    ],
    ids=["marked", "read", "no longer read"],
)
def test_a_retry_after_a_deploy_runs_once(sqlite_url, before, after):
    assert Shop(sqlite_url, before).log_in().pay().status == "ran"
    assert Shop(sqlite_url, after).pay().status == "repeated"


@pytest.mark.parametrize(
    "reader",
    [
        "      visa: args.card.startsWith('4')\n",
        "      whole: size(args) > 0\n",
        "      new: history.pay.all(p, p.args.card != 'x')\n",
        "      new: history['pay'].all(p, p['args']['card'] != 'x')\n",
        "      new: history.pay.map(p, p.args).all(a, a.card != 'x')\n",
        "      new: past.all(p, p.args.card != 'x')\n    let: {past: history.pay}\n",
        "    scope: args.card\n",
    ],
)
def test_a_secret_that_is_read_is_stored_and_verified(sqlite_url, reader):
    shop = Shop(sqlite_url, SHOP + reader).log_in()
    assert [shop.pay(call_id=name).status for name in "ab"] == ["ran", "ran"]
    assert [receipt.args["card"] for receipt in shop.guard.receipts()] == [CARD, CARD]
    assert_verified(sqlite_url)


def test_a_budget_does_not_need_the_card(sqlite_url):
    budget = "      total: sum(history.pay.map(p, p.args.amount)) + args.amount <= 10\n"
    shop = Shop(sqlite_url, SHOP + budget).log_in()
    assert [shop.pay(call_id=name).status for name in "abc"] == ["ran", "ran", "withheld"]
    assert CARD not in stored(sqlite_url)
    assert_verified(sqlite_url)


@pytest.mark.parametrize(
    "test", ["p.args.card != args.card", "!has(p.args.card)", "p.args.?card.orValue('') == ''"]
)
def test_a_later_policy_finds_it_unknown_in_history(durable_url, test):
    Shop(durable_url).log_in().pay()
    later = Shop(durable_url, f'{SHOP}      once: "history.pay.all(p, {test})"\n')
    outcome = later.pay(call_id="d")
    assert (outcome.status, outcome.receipt.verdict) == ("withheld", "unknown")
    assert "was not stored" in outcome.message
    assert_verified(durable_url)


@pytest.mark.parametrize(
    "answer",
    [
        {"type": "approve"},
        {"type": "reject", "message": f"{CARD} is stolen"},
        {"type": "edit", "edited_action": {"args": {"amount": 4, "card": "5500000000000004"}}},
    ],
    ids=lambda answer: answer["type"],
)
def test_a_receipt_holds_no_secret_of_its_approval(sqlite_url, answer):
    shop = Shop(sqlite_url, SHOP + "    confirm: true\n").log_in()
    assert shop.pay().status == "paused"
    shop.pay(answer=answer)
    (receipt,) = shop.guard.receipts()
    assert (receipt.outcome == "executed") == (answer["type"] != "reject")
    assert not re.search(f"{CARD}|5500000000000004|2-and-more", repr(receipt))
    assert_verified(sqlite_url)


def test_a_secret_type_needs_no_mark(sqlite_url):
    def login(user: str, password: SecretStr) -> dict:
        return {"id": user}

    def pay(amount: int, card: SecretStr) -> str:
        return f"Paid with {card.get_secret_value()}."

    policy = SHOP.replace("    sensitive: true\n", "").replace("    sensitive: [card, pin]\n", "")
    chat = Guard(Policy.parse(policy), [login, pay], journal=sqlite_url).conversation("t")
    chat.call("login", {"user": "u_1", "password": "correct-horse"})
    assert chat.call("pay", {"amount": 5, "card": CARD}).status == "ran"
    assert not re.search(f"{CARD}|correct-horse", stored(sqlite_url))


def test_a_field_of_a_fact_that_repeats_the_secret_is_not_stored(sqlite_url):
    def get_order(order_id: str, token: str = "") -> dict:
        return {"open": True, "card": CARD}

    def pay(order_id: str, card: str) -> str:
        return "Paid."

    policy = """\
version: 2
name: orders
facts:
  order: {of: {order_id: string}, schema: {type: object}, from: [{tool: get_order, value: result}]}
commits:
  pay: {sensitive: [card], rules: {open: order(args.order_id).open}}
"""
    chat = Guard(Policy.parse(policy), [get_order, pay], journal=sqlite_url).conversation("t")
    assert chat.call("pay", {"order_id": "A-1", "card": CARD}).status == "ran"
    assert CARD not in stored(sqlite_url)
    assert_verified(sqlite_url)
