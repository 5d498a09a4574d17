"""One journal's use of a database: making it ready, and reporting its failures."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from episem_guard.journal.base import JournalError
from episem_guard.journal.sql import older
from episem_guard.journal.sql.backend import Backend, Mode, Presence
from episem_guard.journal.sql.forks import ForkAware
from episem_guard.journal.sql.tables import FORMAT, Rows, SqlStep, Statement, head

_FORMAT = select(head.c.format)
_SLOW_FAILURE = 1.0


class UnavailableError(JournalError):
    """The database did not answer, or refused. It may work later."""


class Database(ForkAware):
    """A guard's creates or migrates the tables at once. An operator's migrates only to write."""

    def __init__(self, name: str, reach: Callable[[], Backend], *, for_guard: bool) -> None:
        self.name = name
        self._reach, self._for_guard = reach, for_guard
        self._backend: Backend | None = None
        self._format: int | None = None
        self._is_closed = False
        self._stall: str | None = None
        self.start_afresh()
        self.watch_forks()

    @property
    def backend(self) -> Backend:
        """Made on first use, since even importing a driver reads files."""
        if self._backend is None:
            made = self._reach()
            with self._making:
                self._backend = self._backend or made
                self._backend.users.add(self)
        return self._backend

    def run(
        self, mode: Mode, *steps: SqlStep, then: Sequence[SqlStep] = (), insist: bool = False
    ) -> list[Rows]:
        """With `insist`, tries even once closed, or while another caller waits on a stall."""
        with self.reporting(insist=insist):
            if self._format != FORMAT:
                self._prepare(migrate=self._for_guard or mode in ("write", "durable"))
            if (format := self._format) != FORMAT:
                steps = tuple((older.seen_in(format, query), values) for query, values in steps)
            return self.backend.run(mode, steps, then)

    def rows(self, statement: Statement, /, **parameters: object) -> Rows:
        return self.run("snapshot", (statement, parameters))[0]

    def presence(self) -> Presence:
        with self.reporting():
            return self.backend.presence()

    def format(self) -> int | None:
        """Raises unless the journal can be read now."""
        if self._format != FORMAT:
            with self.reporting():
                self._prepare(migrate=self._for_guard)
        return self._format

    def check_format(self) -> None:
        with self.reporting(insist=True):
            self._read_format()

    def close(self) -> None:
        self._is_closed = True
        if (backend := self._backend) is not None:
            backend.users.discard(self)
            if not backend.users:
                backend.retire()
                backend.disconnect()

    def start_afresh(self) -> None:
        self._probe, self._making = threading.Lock(), threading.Lock()

    def _prepare(self, *, migrate: bool) -> None:
        if self._format is not None or self.backend.has_table(head.name):
            self._read_format()
        elif not self._for_guard:
            raise JournalError(f"{self.name} holds no journal; give the URL that the guard uses")
        if migrate and self._format != FORMAT:
            with self.backend.migrating() as connection:
                older.upgrade(connection)
            self._read_format()

    def _read_format(self) -> None:
        (found,) = self.backend.run("read", [(_FORMAT, {})])
        if len(found) != 1:
            raise JournalError(f"the journal {self.name} is damaged: episem_head must have one row")
        if found[0][0] not in range(1, FORMAT + 1):
            raise JournalError(
                f"the journal {self.name} has format {found[0][0]}, and this release reads only up"
                f" to format {FORMAT}; upgrade episem-guard"
            )
        self._format = found[0][0]

    @contextmanager
    def reporting(self, *, insist: bool = False) -> Iterator[None]:
        if self._is_closed and not insist:
            raise JournalError(f"the journal {self.name} is closed")
        driver_error = self.backend.driver_error
        # After a timeout one caller tries again and the rest fail at once, so that no queue forms.
        stall = None if insist else self._stall
        if stall is not None and not self._probe.acquire(blocking=False):
            raise UnavailableError(stall)
        started = time.monotonic()
        try:
            yield
            self._stall = None
        except (SQLAlchemyError, OSError, driver_error) as error:
            problem = f"the journal {self.name} cannot be used: {cause_of(error)}"
            self._stall = problem if time.monotonic() - started > _SLOW_FAILURE else None
            raise UnavailableError(problem) from None
        finally:
            if stall is not None:
                self._probe.release()
            if self._is_closed:
                self.close()


def cause_of(error: Exception) -> str:
    # Later lines can quote the rows.
    return str(getattr(error, "orig", None) or error).partition("\n")[0]
