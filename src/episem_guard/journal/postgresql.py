"""A journal in PostgreSQL, shared by any number of hosts."""

import math
import os
import re
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import Any, cast

import psycopg
from sqlalchemy import URL, Connection, NullPool, QueuePool, create_engine
from sqlalchemy.exc import ArgumentError, DisconnectionError

from episem_guard.journal.backend import Backend, Mode, RefusedError, Rows, Step, bound
from episem_guard.journal.base import JournalError
from episem_guard.journal.database import cause_of
from episem_guard.journal.pipeline import Pipeline

_POOL_SIZE = 4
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
_FUNCTIONS = {
    r"NOW\(\)": "CAST(extract(epoch FROM statement_timestamp()) * 1000000 AS bigint)",
    r"LINK\((.*?), (.*?)\)": r"encode(sha256(convert_to(\1 || \2, 'UTF8')), 'hex')",
    # Shared, so that two who ask at once do not take each other for the worker.
    r"IS_ALIVE\((.*?)\)": r"(NOT pg_try_advisory_xact_lock_shared(\1))",
    r"SERIALIZE\(": "pg_advisory_xact_lock(",
}
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"
_shared: weakref.WeakValueDictionary[tuple[str, bool], "PostgreSQL"] = weakref.WeakValueDictionary()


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

    def run(self, mode: Mode, steps: Sequence[Step]) -> list[Rows]:
        opening = _opening(mode, self._seconds)
        statements = [bound(step, _translated) for step in steps]
        borrowed = self._pool.connect()
        try:
            results = cast(Pipeline, borrowed.dbapi_connection).run(
                [*opening, *statements, ("COMMIT", [])], prepare=mode != "snapshot"
            )
        except BaseException as error:
            borrowed.invalidate()
            if isinstance(error, psycopg.IntegrityError):
                raise RefusedError from None
            raise
        borrowed.close()
        return results[len(opening) : -1]

    def has_table(self, name: str) -> bool:
        query = "SELECT 1 WHERE to_regclass(:name) IS NOT NULL"
        return bool(self.run("read", [(query, {"name": name})])[0])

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

    def wipe(self) -> None:
        """The files are the server's, which vacuums them in its own time."""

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


def _translated(text: str) -> str:
    for function, translation in _FUNCTIONS.items():
        text = re.sub(function, translation, text)
    return text
