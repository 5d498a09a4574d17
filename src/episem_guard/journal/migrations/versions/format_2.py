"""Format 2: contents that can be dropped, memos, and the scopes that commits were recorded under.

It only adds tables. No record is rewritten, so a head that was noted earlier stays in the chain.
"""

from alembic import op
from sqlalchemy import BigInteger, Column, Index, Integer, Text, text

from episem_guard.journal import scoping
from episem_guard.journal.archive import rulebook_from

revision, down_revision = "2", "1"

_Key = Text().with_variant(Text(collation="C"), "postgresql")
_Position = BigInteger().with_variant(Integer(), "sqlite")


def upgrade() -> None:
    # First, so that no worker of format 1 appends from here on.
    op.execute("UPDATE episem_head SET format = 2")
    op.create_table(
        "episem_contents",
        Column("position", _Position, primary_key=True, autoincrement=False),
        Column("text", Text, nullable=False),
    )
    # A receipt of format 1 holds its own contents. An empty row says that they are still there.
    op.execute("INSERT INTO episem_contents SELECT position, '' FROM episem_receipts")
    has_body = text("body IS NOT NULL")
    op.create_table(
        "episem_memos",
        Column("thread", _Key, primary_key=True),
        Column("kind", _Key, primary_key=True),
        Column("key", _Key, primary_key=True),
        Column("position", BigInteger, nullable=False),
        Column("body", Text),
        Column("at", BigInteger, nullable=False),
        Index("ix_episem_memos_position", "thread", "position"),
        Index("ix_episem_memos_at", "at", sqlite_where=has_body, postgresql_where=has_body),
    )
    scopings = op.create_table(
        "episem_scopings",
        Column("key", _Key, primary_key=True),
        Column("policy", _Key, nullable=False),
        Column("scoping", Text, nullable=False),
        Column("latest", BigInteger, nullable=False),
    )
    read = op.get_bind().exec_driver_sql
    policies = {row.digest: row.text for row in read("SELECT digest, text FROM episem_policies")}
    usage = [tuple(row) for row in read(scoping.USAGE)]
    op.bulk_insert(scopings, scoping.rows_from(usage, lambda d: rulebook_from(policies.get(d), d)))
