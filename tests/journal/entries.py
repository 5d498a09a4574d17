"""Journal entries made without an agent, and direct access to a journal's tables."""

import json
import sqlite3
import time
import uuid
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import NullPool, create_engine, text
from typer.testing import CliRunner

from episem_guard.cli.main import app
from episem_guard.journal import tables
from episem_guard.journal.base import Entry
from episem_guard.journal.opening import open_journal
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
    with _engine(url).begin() as connection:
        for statement in statements:
            result = connection.execute(text(statement), parameters)
        return result.all() if result.returns_rows else None


def _engine(url):
    return create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool)


def restored(url):
    """Fill a new journal with the rows of the format 1 sample."""
    open_journal(url).close()
    with closing(sqlite3.connect(":memory:")) as sample, _engine(url).begin() as connection:
        sample.row_factory = sqlite3.Row
        sample.executescript((Path(__file__).parents[1] / "compatibility/journal.sql").read_text())
        connection.execute(tables.head.delete())
        for table in tables.metadata.sorted_tables:
            if rows := list(map(dict, sample.execute(f"SELECT * FROM {table.name}"))):
                connection.execute(table.insert(), rows)
    return url


def receipts(url, *arguments):
    """Run `episem-guard receipts`."""
    command = ["receipts", *map(str, arguments), "--journal", url]
    return CliRunner().invoke(app, command, catch_exceptions=False)


def listed(url, *options):
    return list(map(json.loads, receipts(url, "list", "--json", *options).stdout.splitlines()))


def id_of(url, thread):
    return listed(url, "--thread", thread)[0]["id"]
