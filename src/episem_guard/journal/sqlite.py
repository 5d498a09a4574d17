"""A journal in one SQLite file, shared by the processes of one host."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import URL, BigInteger, Connection, Insert, NullPool, Table, create_engine, func
from sqlalchemy.dialects.sqlite import insert

from episem_guard.journal.base import JournalError
from episem_guard.journal.database import Database, Mode, Presence

_BUSY_SECONDS = 5.0
_ABANDONED_SECONDS = 60


class SQLite(Database):
    """One connection, which threads take in turn: SQLite has only one writer anyway."""

    now = func.episem_now(type_=BigInteger)
    driver_error = sqlite3.Error

    def __init__(self, url: URL, *, create: bool) -> None:
        super().__init__(str(url), create=create)
        self._path = _file(url, create=create)
        self._workers = self._path.with_name(f"{self._path.name}-workers")
        self._engine = create_engine(
            "sqlite://",
            creator=_Opener(self._path, create=create),
            poolclass=NullPool,
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
        )
        self._turn = threading.Lock()
        self._connection: Connection | None = None
        self.watch_forks()

    @contextmanager
    def _connect(self, mode: Mode) -> Iterator[Connection]:
        if not self._turn.acquire(timeout=2 * _BUSY_SECONDS):
            raise TimeoutError("database is busy")
        try:
            connection = self._connection = self._connection or self._engine.connect()
            try:
                if mode == "snapshot":
                    connection.exec_driver_sql("BEGIN")
                elif mode != "read":
                    level = "FULL" if mode == "durable" else "NORMAL"
                    connection.exec_driver_sql(f"PRAGMA synchronous = {level}")
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
            finally:
                connection.rollback()
        finally:
            self._turn.release()

    def _lock_schema(self, connection: Connection) -> None:
        """The transaction already excludes every other writer."""

    def disconnect(self) -> None:
        self.pause()
        self.resume()

    def pause(self) -> None:
        # A child that inherits an open database believes that it has its parent's file locks.
        self._turn.acquire()
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def resume(self) -> None:
        self._turn.release()

    def start_afresh(self) -> None:
        super().start_afresh()
        self._turn = threading.Lock()

    def _appear(self) -> Presence:
        with self._turn:
            self._workers.mkdir(exist_ok=True)
            for file in self._workers.iterdir():
                with suppress(OSError, sqlite3.Error):
                    is_old = time.time() - file.stat().st_mtime > _ABANDONED_SECONDS
                    if is_old and not _is_locked(file):
                        file.unlink()
            return _LockedFile(self._workers)

    def is_alive(self, connection: Connection, worker: int) -> bool:
        return _is_locked(self._workers / str(worker))

    def insert_if_absent(self, table: Table) -> Insert:
        return insert(table).on_conflict_do_nothing()


def _file(url: URL, *, create: bool) -> Path:
    if url.host or url.username or url.query or url.database in (None, "", ":memory:"):
        raise JournalError(
            "a SQLite journal is a file, with no options: write sqlite:///receipts.db,"
            " or sqlite:////var/lib/receipts.db for an absolute path"
        )
    path = Path(str(url.database)).resolve()
    if not create and not path.is_file():
        raise JournalError(f"there is no journal at {path}")
    if not path.parent.is_dir():
        raise JournalError(f"the journal's folder {path.parent} does not exist; create it")
    return path


class _Opener:
    def __init__(self, path: Path, *, create: bool) -> None:
        self._path, self._create = path, create

    def __call__(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?mode={'rwc' if self._create else 'rw'}",
            uri=True,
            timeout=_BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            connection.create_function("episem_now", 0, lambda: time.time_ns() // 1000)
            connection.execute("PRAGMA fullfsync = ON")
            if self._create:
                _use_write_ahead_log(connection)
        except sqlite3.Error as error:
            connection.close()
            if _is_busy(error):
                raise
            raise JournalError(f"{self._path} cannot be a journal: {error}") from None
        self._create = False
        return connection


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    # Workers that switch at the same moment are refused at once, whatever their timeout.
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").close()
            return
        except sqlite3.Error as error:
            if not _is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _is_busy(error: sqlite3.Error) -> bool:
    return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY


class _LockedFile(Presence):
    """An empty database. SQLite's lock on it is portable, and no child process inherits it."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._file = folder / str(self.id)
        self._lock = sqlite3.connect(self._file, isolation_level=None, check_same_thread=False)
        self._lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")

    def end(self) -> None:
        self._lock.close()
        if not self.is_inherited:
            with suppress(OSError):
                self._file.unlink()


def _is_locked(file: Path) -> bool:
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True, timeout=0)) as probe:
            probe.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        if _is_busy(error):
            return True
        if file.exists():
            raise
    return False
