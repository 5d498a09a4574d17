"""Journal entries made without an agent, and direct access to a journal's tables."""

import time
import uuid
from datetime import UTC, datetime

from sqlalchemy import NullPool, create_engine, text

from episem_guard.journal.base import Entry
from episem_guard.journal.receipt import Inputs, PolicyStamp, Receipt
from episem_guard.policy.compile import compile_policy

RULEBOOK = compile_policy("{version: 1, name: open, commits: {pay: {}, refund: {}}}", "<test>")


def entry(*, run_key=None, changes=None, **fields):
    now = datetime.now(UTC)
    usual = {
        "id": uuid.uuid4().hex,
        "thread_id": "t",
        "call_id": "c",
        "at": now,
        "tool": "pay",
        "args": {"amount": 1},
        "policy": PolicyStamp(name=RULEBOOK.name, digest=RULEBOOK.digest),
        "verdict": "allow",
        "outcome": "in_doubt",
        "mode": "enforce",
        "rules": [],
        "facts": [],
        "missing": [],
        "inputs": Inputs(now=now, history={}),
    }
    return Entry(Receipt(**usual | fields), RULEBOOK.text, run_key, changes)


def commit(journal, scopes=("s",), outcome="executed", reply=None, **fields):
    """Run one commit to its end; with `outcome=None`, release without finishing."""
    made = entry(**fields)
    hold = hold_soon(journal, scopes)
    try:
        hold.begin(made)
        if outcome is not None:
            hold.finish(outcome, reply)
    finally:
        hold.release()
    return made.receipt


def hold_soon(journal, scopes=("s",)):
    deadline = time.monotonic() + 30
    while (hold := journal.try_hold(scopes)) is None:
        assert time.monotonic() < deadline, "the scope was never freed"
        time.sleep(0.005)
    return hold


def sql(url, *statements, **parameters):
    """Run statements behind the journal's back, and return the rows of the last."""
    engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool)
    with engine.begin() as connection:
        for statement in statements:
            result = connection.execute(text(statement), parameters)
        return result.all() if result.returns_rows else None
