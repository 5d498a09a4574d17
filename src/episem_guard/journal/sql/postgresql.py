"""A journal in PostgreSQL, shared by any number of hosts."""

import math
import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import Any, cast

import psycopg
import sqlalchemy as sa
from sqlalchemy import URL, Connection, NullPool, QueuePool, create_engine, func
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.dialects.postgresql.base import PGDialect
from sqlalchemy.exc import ArgumentError, DisconnectionError
from sqlalchemy.ext.compiler import compiles

from episem_guard.journal.base import JournalError
from episem_guard.journal.sql.backend import Backend, Mode, RefusedError
from episem_guard.journal.sql.database import cause_of
from episem_guard.journal.sql.pipeline import Pipeline
from episem_guard.journal.sql.tables import DatabaseFunction, Dialect, Rows, SqlStep, given

_POOL_SIZE = 16
"""A write keeps its connection until it is on disk, so this many of a process share a flush."""
_STATEMENT_SECONDS, _OPERATOR_SECONDS = 5, 600
_SCHEMA_LOCK = int.from_bytes(b"episem")
_CLIENT_DEFAULTS = {
    "application_name": "episem-guard",
    "connect_timeout": "3",
    "keepalives_idle": "2",
    "keepalives_interval": "1",
    "keepalives_count": "3",
    "tcp_user_timeout": "5000",
}
# These let the server see that a worker's host is gone.
_KEEPALIVES = {
    "tcp_keepalives_idle": "2",
    "tcp_keepalives_interval": "1",
    "tcp_keepalives_count": "3",
    "tcp_user_timeout": "5000",
}
_EPOCH = sa.extract("epoch", func.statement_timestamp())
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "now": lambda: sa.cast(_EPOCH * 1_000_000, sa.BigInteger),
    "tick": lambda: sa.cast(sa.null(), sa.BigInteger),
    "link": lambda a, b: func.encode(func.sha256(func.convert_to(a.concat(b), "UTF8")), "hex"),
    # Shared, so that two who ask at once do not take each other for the worker.
    "is_alive": lambda worker: sa.Grouping(~func.pg_try_advisory_xact_lock_shared(worker)),
    "take_turns": func.pg_advisory_xact_lock,
}
_DIALECT = Dialect(PGDialect(paramstyle="numeric_dollar"), insert)  # type: ignore[no-untyped-call]
_HAS_TABLE = sa.select(func.to_regclass(given("name")).is_not(None))
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"
_shared: weakref.WeakValueDictionary[tuple[str, bool], "PostgreSQL"] = weakref.WeakValueDictionary()


@compiles(DatabaseFunction, "postgresql")
def _as_its_own(function: DatabaseFunction, compiler: Any, **options: Any) -> str:
    return str(compiler.process(_FUNCTIONS[function.name](*function.clauses), **options))


def backend_for(url: URL, *, for_guard: bool) -> "PostgreSQL":
    """One for each URL in a process, so that building a guard for every run opens nothing new."""
    url = url.set(drivername="postgresql+psycopg")
    try:
        given = url.get_dialect()().create_connect_args(url)[1]
        options = {**_CLIENT_DEFAULTS, **given, "client_encoding": "utf8"}
        key = psycopg.conninfo.make_conninfo(**options), for_guard
    except ArgumentError:
        raise JournalError("the hosts in the journal's URL cannot be read") from None
    except psycopg.Error as error:
        raise JournalError(f"the journal's URL has a bad option: {cause_of(error)}") from None
    return _shared.get(key) or _shared.setdefault(key, PostgreSQL(*key))


class PostgreSQL(Backend):
    """Nothing is set or locked for longer than a transaction, if a pooler would pass it on."""

    driver_error = psycopg.Error

    def __init__(self, conninfo: str, for_guard: bool) -> None:
        super().__init__()
        self._seconds = _STATEMENT_SECONDS if for_guard else _OPERATOR_SECONDS
        self._open = partial(Pipeline.open, conninfo, self._seconds + 1)
        self._new_pool()
        self.watch_forks()

    def run(self, mode: Mode, steps: Sequence[SqlStep], then: Sequence[SqlStep] = ()) -> list[Rows]:
        statements = [*_opening("write" if then else mode, self._seconds)]
        statements += map(_DIALECT.bound, steps)
        if then:
            # The server's log is sequential, so flushing the second transaction flushes the first.
            statements += [("COMMIT AND CHAIN", []), _opening(mode, self._seconds)[1]]
            statements += map(_DIALECT.bound, then)
        borrowed = self._pool.connect()
        try:
            results = cast(Pipeline, borrowed.dbapi_connection).run(
                [*statements, ("COMMIT", [])], prepare=mode != "snapshot"
            )
        except BaseException as error:
            borrowed.invalidate()
            if isinstance(error, psycopg.IntegrityError):
                raise RefusedError from None
            raise
        borrowed.close()
        return results[2 : 2 + len(steps)]

    def has_table(self, name: str) -> bool:
        return bool(self.run("read", [(_HAS_TABLE, {"name": name})])[0][0][0])

    @contextmanager
    def migrating(self) -> Iterator[Connection]:
        engine = create_engine(
            "postgresql+psycopg://", creator=self._open, poolclass=NullPool, use_native_hstore=False
        )
        with engine.begin() as connection:
            for text, _ in _opening("durable", self._seconds):
                connection.exec_driver_sql(text)
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")
            unhurried = {"statement_timeout": "0", "idle_in_transaction_session_timeout": "1min"}
            connection.exec_driver_sql(_setting(unhurried))
            cast(Pipeline, connection.connection.dbapi_connection).patience = math.inf
            yield connection

    def disconnect(self) -> None:
        self._pool.dispose()
        self._new_pool()

    def start_afresh(self) -> None:
        super().start_afresh()
        self._closing.detach()
        self._new_pool()

    def _new_pool(self) -> None:
        self._pool = QueuePool(
            cast(Any, self._open),
            pool_size=_POOL_SIZE,
            max_overflow=0,
            use_lifo=True,
            timeout=self._seconds + 1,
            reset_on_return=None,
            events=[(_replace_if_dropped, "checkout")],
        )
        self._closing = weakref.finalize(self, self._pool.dispose)

    def _take_lock(self, worker: int) -> Callable[[bool], None]:
        """An idle connection with one advisory lock."""
        connection = self._open()
        socket, is_local = connection.fileno(), connection.is_pooled
        # Only an open transaction keeps a pooler from lending the lock's session to others.
        lock = f"{_BEGIN}; SELECT pg_advisory_xact_lock" if is_local else "SELECT pg_advisory_lock"
        try:
            connection.execute(
                f"{lock}({worker}); {_setting(_KEEPALIVES, is_local)};"
                f" SELECT set_config(name, '0', {is_local}) FROM pg_settings WHERE name IN"
                " ('idle_session_timeout', 'idle_in_transaction_session_timeout',"
                " 'transaction_timeout')"
            )
        except BaseException:
            connection.close()
            raise

        def drop(is_inherited: bool) -> None:
            if not is_inherited:
                connection.close()
                return
            # Closing the connection would end the parent's session; keeping it would prolong it.
            with suppress(OSError):
                os.close(socket)

        return drop


def _replace_if_dropped(connection: Pipeline, *_: object) -> None:
    if connection.is_dropped():
        raise DisconnectionError


def _setting(settings: dict[str, str], is_local: bool = True) -> str:
    calls = (f"set_config('{name}', '{value}', {is_local})" for name, value in settings.items())
    return f"SELECT {', '.join(calls)}"


@lru_cache
def _opening(mode: Mode, seconds: int) -> list[tuple[str, list[Any]]]:
    settings = {"statement_timeout": f"{seconds}s"}
    if mode in ("write", "durable"):
        # A worker that vanishes or freezes must not keep the end of the chain.
        settings |= _KEEPALIVES | {"idle_in_transaction_session_timeout": "4s"}
    if mode == "write":
        settings["synchronous_commit"] = "off"
    setting = _setting(settings)
    if mode == "durable":
        setting += (
            ", CASE current_setting('synchronous_commit') WHEN 'off'"
            " THEN set_config('synchronous_commit', 'on', true) END"
        )
    begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" if mode == "snapshot" else _BEGIN
    return [(begin, []), (setting, [])]
