"""The application under the guard: its policy and its tools, in each release.

A release is a set of switches, and a deploy flips one of them.
"""

import json
import tempfile
from functools import cache
from pathlib import Path

from episem_guard import Policy
from tests.simulation.model import BANNED, BUDGET, LARGE, MAX_AGE, MAX_READS, WINDOW

FIRST_RELEASE = frozenset({"budget", "confirm", "logins", "words"})
CARD, PASSWORD = "4111222233334444", "correct-horse-battery"
NEW_TOOLS = {"pay renamed", "memo", "ping"}
"""The switches that change more than the policy."""

_folder = tempfile.TemporaryDirectory()
backend = None
"""The run in progress. It has `read(tool, **facts)` and `commit(tool, **args)`."""


def log_in(user: str, password: str = "") -> dict:
    return backend.read("log_in") | {"id": user, "active": True}


def get_session() -> dict:
    return backend.read("get_session", open="session")


def get_order(order: str) -> dict:
    return backend.read("get_order", owner=f"owner {order}") | {"item": "private"}


def get_account(account: str) -> dict:
    return backend.read("get_account", balance=f"balance {account}")


def get_statement(account: str) -> dict:
    return backend.read("get_statement", closing=f"balance {account}")


def get_payee(account: str) -> dict:
    return backend.read("get_payee", number=f"payee {account}")


def read_note() -> dict:
    return backend.read("read_note", version="note")


def write_note() -> dict:
    return backend.commit("write_note")


def resume(user: str) -> dict:
    return backend.commit("resume", user=user)


def log_out() -> dict:
    return backend.commit("log_out")


def cancel(order: str) -> dict:
    return backend.commit("cancel", order=order)


def close(user: str) -> dict:
    return backend.commit("close", user=user)


def ship(order: str) -> dict:
    return backend.commit("ship", order=order)


def create(draft: str) -> dict:
    return backend.commit("create", draft=draft) | {"id": draft}


def submit(draft: str) -> dict:
    return backend.commit("submit", draft=draft)


def ping() -> dict:
    return backend.commit("ping")


@cache
def _pay(name, has_memo):
    def plain(account: str, amount: int, card: str) -> dict:
        return backend.commit("pay", account=account, amount=amount, card=card)

    def with_memo(account: str, amount: int, card: str, memo: str = "") -> dict:
        return plain(account, amount, card)

    tool = with_memo if has_memo else plain
    tool.__name__ = name
    return tool


def _name_of_pay(release):
    return "transfer" if "pay renamed" in release else "pay"


def tools(release):
    reads = [log_in, get_session, get_order, get_account, get_statement, get_payee, read_note]
    commits = [write_note, resume, log_out, cancel, close, ship, create, submit]
    pay = _pay(_name_of_pay(release), "memo" in release)
    return [*reads, *commits, pay, *[ping] * ("ping" in release)]


def _fact(kind, *sources, of=None, **keys):
    subject = {"of": {of: "string"}} if of else {}
    return {"schema": {"type": kind}, "from": sources, **subject, **keys}


def _read(kind, *sources, **keys):
    """Half an hour is the margin for the time that a run really takes."""
    return _fact(kind, *sources, **{"max_age": f"{MAX_AGE}h30m"} | keys)


def _source(tool, field, **keys):
    return {"tool": tool, "value": f"result.{field}", **keys}


def _commit(*changes, **rules):
    return {"rules": rules, "changes": changes, "failed_when": "result.status == 'declined'"}


def policy_text(release):
    pay = _name_of_pay(release)
    facts = {
        "balance": _read(
            "integer",
            _source("get_account", "balance"),
            _source("get_statement", "closing"),
            of="account",
        ),
        "payee": _read("string", _source("get_payee", "number"), of="account"),
        "signed_in": _read("boolean", _source("get_session", "open")),
        "owner": _read("string", _source("get_order", "owner"), of="order"),
        "active": _read("boolean", _source("log_in", "active"), of="user"),
        "seen": _read("integer", _source("read_note", "version"), read_by="agent"),
        "current": _read("integer", _source("read_note", "version"), max_age="0s"),
        "is_draft": _read(
            "boolean",
            {"commit": "create", "when": "result.id == draft", "value": "result.status == 'done'"},
            of="draft",
        ),
    }
    reads = {
        "log_in": {"rules": {"not_banned": f"args.user != '{BANNED}'"}, "sensitive": ["password"]},
        "get_order": {"rules": {"signed_in": "signed_in()"}},
    }
    covered = "funded" if "rule renamed" in release else "covered"
    commits = {
        pay: _commit("balance(args.account)", **{covered: "args.amount <= balance(args.account)"}),
        "log_out": {"failed_when": "result.status == 'declined'"},
        "write_note": _commit("seen", "current", seen="seen() == current()"),
        "submit": _commit("is_draft(args.draft)", draft="is_draft(args.draft)"),
        "resume": _commit(active="active(args.user)"),
        **{name: _commit() for name in ("cancel", "close", "ship", "create")},
    }
    commits[pay] |= {
        "scope": "['account', args.account]",
        "history_window": f"{WINDOW}h30m",
        "sensitive": [] if "card unmarked" in release else ["card"],
    }
    if "ping" in release:
        commits["ping"] = _commit()
    if "budget" in release:
        spent = f"sum(history.{pay}.map(p, p.args.amount) + [args.amount])"
        commits[pay]["rules"]["budget"] = f"{spent} <= {BUDGET}"
    large = {"when": f"args.amount > {LARGE}", "expires": f"{MAX_AGE}h30m"}
    for switch, words, entry in [
        ("user confirms", "Agree to", {"by": "user"}),
        ("confirm", "Pay to", large),
    ]:
        if switch in release:
            question = {"message_expression": f"'{words} ' + payee(args.account)"}
            commits[pay].setdefault("confirm", []).append(entry | question)
    if "read limit" in release:
        reads["get_order"]["rules"]["few"] = f"size(history.get_order) < {MAX_READS}"
    if "logins" in release:
        customer = "client" if "fact renamed" in release else "customer"
        login = _source("log_in", "id", match="subset", when="true")
        facts[customer] = _fact("string", login, keep="first", sensitive=True)
        owner = "result.owner" if "result" in release else "owner(args.order)"
        reads["get_order"]["rules"]["own"] = f"{owner} == {customer}()"
        if "result" in release:
            reads["log_in"]["rules"]["same"] = f"result.id == {customer}()"
        commits["resume"]["rules"]["own"] = f"args.user == {customer}()"
    if "words" in release:
        agreed = "consented" if "fact renamed" in release else "agreed"
        go = {"user": "last", "when": "result == 'Go.'", "value": "true"}
        claim = {"user": "any", "when": "result.startsWith('I am ')", "value": "result"}
        facts |= {agreed: _fact("boolean", go), "claim": _fact("string", claim, keep="first")}
        changes = [] if "cancel changes nothing" in release else [agreed]
        commits["cancel"] = _commit(*changes, agreed=f"{agreed}()")
        commits["close"] = _commit(claimed="claim() == 'I am ' + args.user")
        commits["ship"] = _commit(named="said(args.order)", not_stopped="!said('stop')")
    whole = {"version": 2, "name": "shop", "facts": facts, "reads": reads, "commits": commits}
    return json.dumps(whole | ({"caller": "context.org"} if "caller" in release else {}))


def publish(release):
    """Write the one file from which every guard loads and reloads, and return its path."""
    path = Path(_folder.name, "shop.json")
    path.write_text(policy_text(release))
    return path


@cache
def policy(release):
    return Policy.load(publish(release))
