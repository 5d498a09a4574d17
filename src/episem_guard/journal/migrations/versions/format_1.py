"""Format 1. `records` is the truth; `receipts` and `commits` repeat parts of it for look-ups."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, Text, inspect

revision, down_revision = "1", None

_Key = Text().with_variant(Text(collation="C"), "postgresql")
_Position = BigInteger().with_variant(Integer(), "sqlite")


def upgrade() -> None:
    # The release that wrote this format made its tables without Alembic.
    if inspect(op.get_bind()).has_table("episem_head"):
        return
    head = op.create_table(
        "episem_head",
        Column("format", Integer, primary_key=True, autoincrement=False),
        Column("position", BigInteger, nullable=False),
        Column("hash", Text, nullable=False),
    )
    op.bulk_insert(head, [{"format": 1, "position": 0, "hash": "0" * 64}])
    op.create_table(
        "episem_records",
        Column("position", _Position, primary_key=True, autoincrement=False),
        Column("receipt_id", _Key, nullable=False, index=True),
        Column("hash", Text, nullable=False),
        Column("body", Text, nullable=False),
    )
    op.create_table(
        "episem_policies",
        Column("digest", _Key, primary_key=True),
        Column("text", Text, nullable=False),
    )
    op.create_table(
        "episem_receipts",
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
    # A row for each scope of each commit that was begun.
    op.create_table(
        "episem_commits",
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
        Column("change_position", BigInteger, nullable=False),  # of the last record to change it
        Column("ended", BigInteger, nullable=False),  # on the database's clock
        Column("ended_tick", BigInteger),  # on the worker's own
        Index("ix_episem_commits_history", "scope", "tool", "at"),
        Index("ix_episem_commits_change", "scope", "change_position"),
        Index("ix_episem_commits_ended", "scope", "ended"),
    )
    op.create_table(
        "episem_holds",
        Column("scope", _Key, primary_key=True),
        Column("worker", BigInteger, nullable=False),
        Column("token", BigInteger, nullable=False),
        Column("overtaken", Boolean, nullable=False),
    )
