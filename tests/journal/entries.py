"""Journal entries made without an agent, and direct access to a journal's tables."""

import json
import sqlite3
import time
import uuid
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import psycopg
from sqlalchemy import NullPool, create_engine, inspect, text
from typer.testing import CliRunner

from episem_guard.audit.verification import Verification
from episem_guard.cli.main import app
from episem_guard.evidence.records import RuleResult
from episem_guard.journal.base import Claim, Entry
from episem_guard.journal.opening import open_existing
from episem_guard.journal.receipt import Inputs, PolicyStamp, Receipt
from episem_guard.policy.compile import compile_policy

RULEBOOK = compile_policy(
    """
version: 1
name: open
commits:
  pay: {}
  refund: {}
  count: {rules: {any: size(history.pay) + size(history.refund) >= 0}}
  count_recent: {history_window: 1h, rules: {any: size(history.pay) >= 0}}
""",
    "<test>",
)
HOUR = 3600


def entry(*, run_key=None, changes=None, events=(), log_position=None, **fields):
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
    return Entry(
        Receipt(**usual | fields), RULEBOOK.text, run_key, changes, None, events, log_position
    )


def claim(scopes=("s",), tool="pay", **options):
    """History is read in the first scope, by the tools `count` and `count_recent`."""
    return Claim(scopes, RULEBOOK, RULEBOOK.commits[tool], scopes[0], **options)


def counting(hold, tool="count", **fields):
    """An entry whose rules read the hold's history."""
    inputs = Inputs.of(now=hold.now(), context=None, history=hold.history)
    rules = [RuleResult(name="any", verdict="allow")]
    return entry(tool=tool, inputs=inputs, rules=rules, **fields)


def commit(journal, scopes=("s",), outcome="executed", reply=None, error=None, **fields):
    """Run one commit to its end; with `outcome=None`, release without finishing."""
    made = entry(**fields)
    hold = hold_soon(journal, scopes)
    try:
        hold.begin(made)
        if outcome is not None:
            hold.finish(outcome, reply, error)
    finally:
        hold.release()
    return made.receipt


def hold_soon(journal, scopes=("s",), tool="pay", **options):
    deadline = time.monotonic() + 30
    while (hold := journal.claim(claim(scopes, tool, **options))) is None:
        assert time.monotonic() < deadline, "the scope was never freed"
        time.sleep(0.005)
    return hold


def history(journal, scope="s", tool="count"):
    hold = hold_soon(journal, [scope], tool)
    hold.release()
    return hold.history


def changes(journal, scope="s", after=0, within=HOUR):
    hold = hold_soon(journal, ["onlooker"], watched={scope: after}, within=within)
    hold.release()
    return hold.changes[scope]


def sql(url, *statements, **parameters):
    """Run statements behind the journal's back, and return the rows of the last."""
    with _engine(url).begin() as connection:
        for statement in statements:
            result = connection.execute(text(statement), parameters)
        return result.all() if result.returns_rows else None


def _engine(url):
    return create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool)


def restored(url, format=1, name="journal"):
    """Fill a new database with the sample journal of a format."""
    kind = url.partition(":")[0]
    sample = Path(__file__).parents[1] / "compatibility" / f"{name}-{format}.{kind}.sql"
    script = sample.read_text(encoding="utf-8")
    if kind == "sqlite":
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as database:
            database.executescript(f"PRAGMA journal_mode = WAL; {script}")
    else:
        with psycopg.connect(url) as database:
            database.execute(script)
    return url


def dump(url):
    """Every row of every table, as text."""
    with _engine(url).connect() as connection:
        tables = sorted(inspect(connection).get_table_names())
    return {
        table: sorted(map(str, map(tuple, sql(url, f"SELECT * FROM {table}")))) for table in tables
    }


def layout(url):
    """The names of each table's columns, and of its indexes."""
    with _engine(url).connect() as connection:
        found = inspect(connection)
        return {
            table: (
                {column["name"] for column in found.get_columns(table)},
                {i["name"] for i in found.get_indexes(table) if not i["unique"]},
            )
            for table in found.get_table_names()
        }


def verified(url):
    """The finished check of a journal that has no problems."""
    with closing(open_existing(url)) as journal:
        verification = Verification(journal.archive)
        assert list(verification.problems()) == []
    return verification


def receipts(url, *arguments):
    """Run `episem-guard receipts`."""
    command = ["receipts", *map(str, arguments), "--journal", url]
    return CliRunner().invoke(app, command, catch_exceptions=False)


def listed(url, *options):
    return list(map(json.loads, receipts(url, "list", "--json", *options).stdout.splitlines()))


def id_of(url, thread):
    return listed(url, "--thread", thread)[0]["id"]
