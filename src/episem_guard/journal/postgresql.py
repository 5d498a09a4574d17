"""A journal in PostgreSQL, shared by any number of hosts."""

import os
import time
import weakref
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from sqlalchemy import (
    URL,
    BigInteger,
    Connection,
    Insert,
    Table,
    create_engine,
    literal_column,
    text,
)
from sqlalchemy.dialects.postgresql import insert

from episem_guard.journal.base import JournalError
from episem_guard.journal.database import Database, Mode, Presence

_POOL_SIZE = 4
_ANSWER_SECONDS = 6.0
_SCHEMA_LOCK = int.from_bytes(b"episem")
_CLIENT_DEFAULTS = {
    "application_name": "episem-guard",
    "connect_timeout": "3",
    "keepalives_idle": "2",
    "keepalives_interval": "1",
    "keepalives_count": "3",
    "tcp_user_timeout": "5000",
}
# The keepalives let the server see that a worker's host is gone; the second line, that a worker
# froze while it had the end of the chain.
_SESSION = """
SET statement_timeout = '5s';
SET idle_in_transaction_session_timeout = '4s';
SET tcp_keepalives_idle = 2;
SET tcp_keepalives_interval = 1;
SET tcp_keepalives_count = 3;
SET tcp_user_timeout = 5000;
SET default_transaction_isolation = 'read committed';
SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'idle_session_timeout';
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') = 'off'
"""
_BEGIN = {
    "snapshot": "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
    " SET LOCAL idle_in_transaction_session_timeout = '1min'",
    "write": "BEGIN; SET LOCAL synchronous_commit = off",
    "durable": "BEGIN",
}
# Shared, so that two who ask at once do not take each other for the worker.
_IS_ALIVE = text("SELECT NOT pg_try_advisory_xact_lock_shared(:worker)")


class PostgreSQL(Database):
    now = literal_column("(extract(epoch FROM clock_timestamp()) * 1000000)::bigint", BigInteger)
    driver_error = psycopg.Error

    def __init__(self, url: URL, *, create: bool) -> None:
        super().__init__(url.set(query={}).render_as_string(hide_password=True), create=create)
        url = url.set(drivername="postgresql+psycopg")
        options = {**_CLIENT_DEFAULTS, **url.get_dialect()().create_connect_args(url)[1]}
        try:
            self._conninfo = conninfo = psycopg.conninfo.make_conninfo(**options)
        except psycopg.Error as error:
            raise JournalError(f"{self.name} has a bad option: {self._cause(error)}") from None
        self._engine = create_engine(
            "postgresql+psycopg://",
            creator=lambda: _open(conninfo),
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            use_native_hstore=False,
            pool_size=_POOL_SIZE,
            max_overflow=0,
            pool_timeout=_ANSWER_SECONDS,
            pool_pre_ping=True,
        )
        weakref.finalize(self, self._engine.dispose)
        self.watch_forks()

    @contextmanager
    def _connect(self, mode: Mode) -> Iterator[Connection]:
        with self._engine.connect() as connection:
            if mode != "read":
                connection.exec_driver_sql(_BEGIN[mode])
            yield connection

    def _lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")

    def disconnect(self) -> None:
        self._engine.dispose()

    def start_afresh(self) -> None:
        super().start_afresh()
        self._engine.dispose(close=False)

    def _appear(self) -> Presence:
        return _Session(_open(self._conninfo))

    def is_alive(self, connection: Connection, worker: int) -> bool:
        return bool(connection.scalar(_IS_ALIVE, {"worker": worker}))

    def insert_if_absent(self, table: Table) -> Insert:
        return insert(table).on_conflict_do_nothing()


class _Connection(psycopg.Connection[Any]):
    """Gives up on a frozen server, whose host still answers keepalives."""

    def wait(self, gen: Any, *args: Any, **options: Any) -> Any:
        return super().wait(self._within_time(gen), *args, **options)

    def _within_time(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        deadline = time.monotonic() + _ANSWER_SECONDS
        ready = None
        while True:
            try:
                wanted = steps.send(ready)
            except StopIteration as stop:
                return stop.value
            ready = yield wanted
            if ready:
                deadline = time.monotonic() + _ANSWER_SECONDS
            elif time.monotonic() > deadline:
                self.pgconn.finish()
                raise psycopg.OperationalError("the server does not answer")


def _open(conninfo: str) -> _Connection:
    connection = _Connection.connect(conninfo, autocommit=True)
    try:
        connection.execute(_SESSION)
    except BaseException:
        connection.close()
        raise
    return connection


class _Session(Presence):
    """An idle connection with one advisory lock."""

    def __init__(self, connection: _Connection) -> None:
        super().__init__()
        self._connection = connection
        self._socket = connection.fileno()
        connection.execute("SELECT pg_advisory_lock(%s)", [self.id])

    def end(self) -> None:
        if self.is_inherited:
            # Closing the connection would end the parent's session; keeping it would prolong it.
            with suppress(OSError):
                os.close(self._socket)
        else:
            self._connection.close()
