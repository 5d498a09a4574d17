"""An argument that is a secret by its type is neither stored nor shown, whatever goes wrong."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, Optional
from uuid import UUID

import pytest
from langchain.agents import create_agent
from pydantic import BaseModel, Secret, SecretStr
from typer.testing import CliRunner
from typing_extensions import TypedDict

from episem_guard import Edit, EvidenceGuard, Policy, Reject
from episem_guard.cli.main import app
from episem_guard.data.values import holds_a_secret
from episem_guard.scripted import ScriptedModel, call
from tests.guard.shop import FACTS

TOKEN, CARD = "hunter2222", "4111222233334444"
NO_FACTS = "  {}\n"


class Card(BaseModel):
    holder: str
    number: SecretStr
    spare: Optional["Card"] = None


class Tree(BaseModel):
    branches: list["Tree"]


@dataclass
class Key:
    value: Secret[int]


class Login(TypedDict):
    password: SecretStr


def pay(amount: int, token: SecretStr, memo: str = "", card: str = "") -> str:
    return "Paid."


def stored(shop):
    with closing(sqlite3.connect(shop.journal.removeprefix("sqlite:///"))) as database:
        tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master")]
        names = [name for name in tables if name.startswith("episem_")]
        return repr([database.execute(f"SELECT * FROM {name}").fetchall() for name in names])


@pytest.mark.parametrize(
    "kind", [SecretStr | None, Annotated[SecretStr, 1], list[Card], dict[str, Key], Login]
)
def test_a_secret_is_found_inside_a_type(kind):
    assert holds_a_secret(int, kind)
    assert not holds_a_secret(int, str | None, Tree)


def test_a_field_whose_type_cannot_be_read_may_be_a_secret():
    class Pin(SecretStr):
        pass

    @dataclass
    class Wallet:
        pin: "Pin"

    assert holds_a_secret(Wallet)
    assert not holds_a_secret(Annotated[int, 1], Literal["a"], datetime, Decimal, Path, UUID, Any)


@pytest.mark.parametrize("body", ["commits: {pay: {}}", "reads: {pay: {rules: {r: 'true'}}}"])
@pytest.mark.parametrize(
    "args", [{"amount": "$5", "token": TOKEN}, {"token": TOKEN}, {"amount": 5, "tokn": TOKEN}]
)
def test_a_call_that_fails_validation_stores_no_secret(shop, body, args):
    outcome = shop.chat(body, facts=NO_FACTS, tools=[pay]).call("pay", args, call_id="c")
    assert (outcome.status, list(outcome.receipt.args)) == ("withheld", list(args))
    assert TOKEN not in stored(shop) + outcome.message
    shop.verify()


def test_a_login_that_fails_validation_stores_no_secret(shop):
    def profile(id: str, password: SecretStr) -> dict:
        return {"id": id}

    chat = shop.chat(
        "commits: {cancel: {rules: {r: customer() == 'u_1'}}}", tools=[profile, cancel]
    )
    assert chat.call("profile", {"password": TOKEN}).status == "withheld"
    chat.call("profile", {"id": "u_1", "password": TOKEN})
    assert chat.call("cancel", {}).status == "ran"
    assert TOKEN not in stored(shop)


def test_nor_does_it_in_an_agent(shop):
    def profile(id: str, password: SecretStr) -> dict:
        """Log in."""
        return {"id": id}

    guard = EvidenceGuard(
        Policy.parse(f"version: 2\nname: shop\nfacts:{FACTS}"), journal=shop.journal
    )
    model = ScriptedModel(
        [call("profile", password=TOKEN), call("profile", id="u_1", password=TOKEN)]
    )
    agent = create_agent(model, [profile], middleware=[guard])
    agent.invoke({"messages": [("user", "Hello.")]}, {"configurable": {"thread_id": "t"}})
    guard.close()
    assert "u_1" in stored(shop) and TOKEN not in stored(shop)


def cancel() -> str:
    return "Cancelled."


def test_a_question_masks_a_copy_of_a_secret_and_nothing_beside_it(shop):
    def pay(card: Card, memo: str) -> str:
        return "Paid."

    entries = "[{by: user, message_expression: args.memo}, {by: reviewer}]"
    chat = shop.chat(f"commits: {{pay: {{confirm: {entries}}}}}", facts=NO_FACTS, tools=[pay])
    args = {"card": {"holder": "Ada L.", "number": CARD}, "memo": f"use {CARD}"}
    chat.call("pay", args)
    question = chat.ask()
    assert CARD not in question and "Ada L." in question
    chat.hear("Yes")
    assert chat.call("pay", args).by == "reviewer"
    listed = CliRunner().invoke(app, ["questions", "list", "--json", "--journal", shop.journal])
    assert CARD not in listed.output and "Ada L." in listed.output


def test_a_logged_question_shows_no_secret(shop):
    guard = shop.worker("commits: {pay: {confirm: true}}", facts=NO_FACTS, tools=[pay])
    guard.conversation("t").call("pay", {"amount": 5, "token": TOKEN})
    [question] = guard.questions()
    assert TOKEN not in repr(question) + repr(question.model_dump())


BOTH = "commits: {pay: {sensitive: [card], confirm: [{by: user}, {by: reviewer}]}}"


def agreed_to(shop, args):
    chat = shop.chat(BOTH, facts=NO_FACTS, tools=[pay])
    chat.call("pay", args)
    chat.ask()
    chat.hear("Yes")
    assert chat.call("pay", args, call_id="c").by == "reviewer"
    return chat


def test_a_rejection_ends_the_users_yes_and_its_secrets(shop):
    chat = agreed_to(shop, args := {"amount": 5, "token": TOKEN, "card": CARD})
    assert chat.call("pay", args, call_id="c", answer=Reject()).status == "withheld"
    assert TOKEN not in stored(shop) and CARD not in stored(shop)
    assert chat.call("pay", args).by == "user"


def test_a_copy_of_a_value_that_an_edit_replaced_stays_masked(shop):
    chat = agreed_to(shop, args := {"amount": 5, "token": TOKEN, "card": CARD, "memo": CARD})
    edit = Edit(args | {"card": "5500000000000004"})
    assert chat.call("pay", args, call_id="c", answer=edit).by == "user"
    assert CARD not in chat.ask()
