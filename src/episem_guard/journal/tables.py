"""The tables of a durable journal, format 1.

`records` is the truth. `receipts` and `commits` repeat parts of it so that they can be looked up.
All text is ASCII (JSON or a digest), so any database stores whatever users' text holds.
"""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, MetaData, Table, Text, true

FORMAT = 1
RUNNING = 2**62
"""The `ended` of a commit that has not. Unlike null, it falls in the range "ended after"."""

_Key = Text().with_variant(Text(collation="C"), "postgresql")
_Position = BigInteger().with_variant(Integer(), "sqlite")

metadata = MetaData()

head = Table(
    "episem_head",
    metadata,
    Column("format", Integer, primary_key=True, autoincrement=False),
    Column("position", BigInteger, nullable=False),
    Column("hash", Text, nullable=False),
)

records = Table(
    "episem_records",
    metadata,
    Column("position", _Position, primary_key=True, autoincrement=False),
    Column("receipt_id", _Key, nullable=False, index=True),
    Column("hash", Text, nullable=False),
    Column("body", Text, nullable=False),
)

policies = Table(
    "episem_policies",
    metadata,
    Column("digest", _Key, primary_key=True),
    Column("text", Text, nullable=False),
)

receipts = Table(
    "episem_receipts",
    metadata,
    Column("position", _Position, primary_key=True, autoincrement=False),
    Column("receipt_id", _Key, nullable=False, unique=True),
    Column("run_key", _Key, unique=True),
    Column("thread", _Key),
    Column("tool", _Key, nullable=False),
    Column("verdict", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("at", BigInteger, nullable=False, index=True),
    Index("ix_episem_receipts_thread", "thread", "position"),
    Index("ix_episem_receipts_outcome", "outcome", "position"),
)

# A row for each scope of each commit that was begun: all that the guard reads to judge the next.
commits = Table(
    "episem_commits",
    metadata,
    Column("receipt_id", _Key, primary_key=True),
    Column("scope", _Key, primary_key=True),
    Column("position", BigInteger, nullable=False),
    Column("tool", _Key, nullable=False),
    Column("call_id", Text, nullable=False),
    Column("args", Text, nullable=False),
    Column("at", BigInteger, nullable=False),
    Column("policy", Text, nullable=False),
    Column("changes", Text, nullable=False),
    Column("may_have_run", Boolean, nullable=False),
    # The rest is about timing, and is not chained.
    Column("worker", BigInteger, nullable=False),
    Column("change_position", BigInteger, nullable=False),
    Column("ended", BigInteger, nullable=False),  # on the database's clock
    Column("ended_tick", BigInteger),  # on the worker's own
    Index("ix_episem_commits_history", "scope", "tool", "at"),
    Index("ix_episem_commits_change", "scope", "change_position"),
    Index("ix_episem_commits_ended", "scope", "ended"),
)
MAY_HAVE_RUN = commits.c.may_have_run == true()

holds = Table(
    "episem_holds",
    metadata,
    Column("scope", _Key, primary_key=True),
    Column("worker", BigInteger, nullable=False),
    Column("token", BigInteger, nullable=False),
    Column("overtaken", Boolean, nullable=False),
)
