"""A journal in one SQLite file, shared by the processes of one host."""

import logging
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy import Connection, NullPool, create_engine
from sqlalchemy.dialects.sqlite import dialect, insert

from episem_guard.evidence.replies import tick
from episem_guard.journal.base import JournalError
from episem_guard.journal.private import FIXES
from episem_guard.journal.sql.backend import Backend, Mode, RefusedError
from episem_guard.journal.sql.chain import link
from episem_guard.journal.sql.tables import Dialect, Rows, SqlStep, given

_BUSY_SECONDS, _OPERATOR_SECONDS = 5.0, 60.0
_ABANDONED_SECONDS = 60
_DIALECT = Dialect(dialect(paramstyle="qmark"), insert)
_NAMES = sa.table("sqlite_master", sa.column("name"))
_HAS_TABLE = sa.select(_NAMES).where(_NAMES.c.name == given("name"))
_creating = threading.Lock()
_locked_here: dict[int, str] = {}
"""The file of each worker in this process."""


class SQLite(Backend):
    """One connection, which threads take in turn: SQLite has only one writer anyway."""

    driver_error = sqlite3.Error
    is_local = True

    def __init__(self, path: Path, *, for_guard: bool, is_default: bool) -> None:
        super().__init__()
        self._path, self._create, self._is_default = path, for_guard, is_default
        self._seconds = _BUSY_SECONDS if for_guard else _OPERATOR_SECONDS
        self._workers = Path(f"{path}-workers")
        self._turn = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        if not for_guard and not path.is_file():
            raise JournalError(f"there is no journal at {path}")
        if not is_default and not path.parent.is_dir():
            raise JournalError(f"the journal's folder {path.parent} does not exist; create it")
        self.watch_forks()

    def run(self, mode: Mode, steps: Sequence[SqlStep], then: Sequence[SqlStep] = ()) -> list[Rows]:
        with self._connected() as connection:
            try:
                _begin(connection, mode)
                bound = map(_DIALECT.bound, (*steps, *then))
                results = [connection.execute(*step).fetchall() for step in bound]
                connection.commit()
                return results[: len(steps)]
            except sqlite3.IntegrityError:
                raise RefusedError from None
            finally:
                connection.rollback()

    def has_table(self, name: str) -> bool:
        return bool(self.run("read", [(_HAS_TABLE, {"name": name})])[0])

    @contextmanager
    def migrating(self) -> Iterator[Connection]:
        with self._connected(), closing(self._open()) as own:
            engine = create_engine("sqlite://", creator=lambda: own, poolclass=NullPool)
            with engine.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
            # A file that others may write is shared on purpose. Any other was merely left open.
            if not self._path.stat().st_mode & 0o022:
                for suffix in ("", "-wal", "-shm"):
                    with suppress(FileNotFoundError):
                        Path(f"{self._path}{suffix}").chmod(0o600)

    def wipe(self, *, thoroughly: bool) -> None:
        with self._connected() as connection:
            # What is deleted is overwritten at once, but older releases left theirs behind.
            connection.execute("VACUUM" if thoroughly else "PRAGMA busy_timeout = 100")
            try:
                is_busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            finally:
                connection.execute(f"PRAGMA busy_timeout = {self._seconds * 1000:.0f}")
        if is_busy:
            raise TimeoutError("a reader keeps its write-ahead log from being emptied; try again")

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

    def __del__(self) -> None:
        if self._connection is not None:
            self._connection.close()

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        if not self._turn.acquire(timeout=2 * self._seconds):
            raise TimeoutError("database is busy")
        try:
            self._connection = self._connection or self._open()
            yield self._connection
        finally:
            self._turn.release()

    def _make(self) -> None:
        """An empty file for its owner alone. SQLite gives its side files the same mode."""
        try:
            if self._is_default:
                self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            # Closing a file drops all this process's locks on it, so no thread may open it yet.
            with _creating:
                self._path.touch(0o600, exist_ok=False)
        except OSError as error:
            if not os.path.lexists(self._path):
                raise self._unusable(f"cannot be made: {error.strerror}") from None
        else:
            if self._is_default:
                log = logging.getLogger("episem_guard.journal")
                log.warning("Starting a new journal, with no history, in %s", self._path)

    def _unusable(self, cause: str) -> JournalError:
        return JournalError(f"{self._path} {cause}" + f". {FIXES}" * self._is_default)

    def _open(self) -> sqlite3.Connection:
        if self._create:
            self._make()
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?mode=rw",
            uri=True,
            timeout=self._seconds,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            # So that a statement reads the clock once, and can look the result up in an index.
            connection.create_function("now", 0, _now, deterministic=True)
            connection.create_function("tick", 0, tick)
            connection.create_function("least", 2, min, deterministic=True)
            connection.create_function("greatest", 2, max)
            connection.create_function("link", 2, link)
            connection.create_function("take_turns", 1, bool)
            connection.create_function("is_alive", 1, partial(_is_alive, self._workers))
            connection.executescript("PRAGMA fullfsync = ON; PRAGMA secure_delete = ON")
            if self._create:
                # A commit changes a little of many pages, so small ones are less to write and sync.
                connection.execute("PRAGMA page_size = 2048")
                connection.execute("PRAGMA wal_autocheckpoint = 2000")
                _use_write_ahead_log(connection)
        except sqlite3.Error as error:
            connection.close()
            if _is_busy(error):
                raise
            raise self._unusable(f"cannot be a journal: {error}") from None
        self._create = False
        return connection

    def _take_lock(self, worker: int) -> Callable[[bool], None]:
        """An empty database. SQLite's lock on it is portable, and no child process inherits it."""
        file = self._workers / str(worker)
        with self._connected():
            # Whoever may use the journal may use these.
            mode = self._path.stat().st_mode & 0o666
            with suppress(FileExistsError):
                self._workers.mkdir(0o700)
                self._workers.chmod(mode | (mode & 0o444) >> 2)
            for other in self._workers.iterdir():
                with suppress(OSError, sqlite3.Error):
                    is_stale = time.time() - other.stat().st_mtime > _ABANDONED_SECONDS
                    if is_stale and not _is_locked(other):
                        other.unlink()
            file.touch(0o600)
            file.chmod(mode)
            lock = sqlite3.connect(file, isolation_level=None, check_same_thread=False)
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        _locked_here[worker] = str(file)

        def drop(is_inherited: bool) -> None:
            del _locked_here[worker]
            lock.close()
            if not is_inherited:
                # The collector may call this on an event loop that forbids it. It is swept later.
                with suppress(Exception):
                    file.unlink()

        return drop


def _now() -> int:
    return time.time_ns() // 1000


def _begin(connection: sqlite3.Connection, mode: Mode) -> None:
    if mode in ("read", "snapshot"):
        connection.execute("BEGIN")
    else:
        connection.execute(f"PRAGMA synchronous = {'FULL' if mode == 'durable' else 'NORMAL'}")
        connection.execute("BEGIN IMMEDIATE")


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


def _is_alive(folder: Path, worker: int) -> bool:
    own = _locked_here.get(worker)
    return _is_locked(folder / str(worker)) if own is None else os.access(own, os.F_OK)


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
