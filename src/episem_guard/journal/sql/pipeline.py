"""A PostgreSQL connection that sends a whole transaction in one round trip.

It uses libpq's pipeline directly: psycopg's own makes a cursor for each statement, and costs about
fifteen times the processor time.
"""

import time
from collections.abc import Generator, Sequence
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.adapt import Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGresult
from psycopg.waiting import Wait

_NAMES = {int: "int8", bool: "bool", str: "text"}
_TYPES = {kind: psycopg.postgres.types[name].oid for kind, name in _NAMES.items()}
_INFERRED = 0
_ONE_WRITE = 32_768


class Pipeline(psycopg.Connection[Any]):
    patience: float
    """Seconds of silence before it gives up on a frozen server, whose host answers keepalives."""
    is_pooled: bool
    """A pooler stands between, so each transaction may reach another of the server's sessions."""
    _statements: dict[str, bytes]

    @classmethod
    def open(cls, conninfo: str, patience: float) -> "Pipeline":
        self = cls.connect(conninfo, autocommit=True, prepare_threshold=None)
        self.patience, self._statements = patience, {}
        try:
            (process,) = self.execute("SELECT pg_backend_pid()").fetchall()[0]
        except BaseException:
            self.close()
            raise
        self.is_pooled = process != self.info.backend_pid
        return self

    def is_dropped(self) -> bool:
        """Whether the server has hung up. It takes no round trip."""
        with suppress(psycopg.OperationalError):
            # The first read may get only its farewell.
            self.pgconn.consume_input()
            self.pgconn.consume_input()
        return self.closed

    def run(
        self, statements: Sequence[tuple[str, list[Any]]], *, prepare: bool
    ) -> list[list[tuple[Any, ...]]]:
        """The rows of each statement. After an error, the connection has to be closed."""
        server, answers, count, syncs, size = self.pgconn, [], 0, 1, 0
        server.enter_pipeline_mode()
        for text, values in statements:
            sent = [None if value is None else str(value).encode() for value in values]
            size += sum(map(len, filter(None, sent)))
            if size > _ONE_WRITE:
                # The server times out a client that stalls with a lock only after a sync.
                server.pipeline_sync()
                syncs += 1
            name = self._statements.get(text)
            if name is None:
                types = [_TYPES.get(type(value), _INFERRED) for value in values]
                name = b""
                if prepare and not self.is_pooled:
                    name = self._statements[text] = b"episem_%d" % len(self._statements)
                server.send_prepare(name, text.encode(), types)
                count += 1
            server.send_query_prepared(name, sent)
            answers.append(count)
            count += 1
        server.pipeline_sync()
        results = self.wait(self._exchange(syncs))
        server.exit_pipeline_mode()
        return [self._rows(results[answer]) for answer in answers]

    def _exchange(self, syncs: int) -> Generator[Any, Any, list[PGresult]]:
        server, results = self.pgconn, []
        while server.flush():
            if (yield Wait.RW):
                server.consume_input()
        while syncs:
            while server.is_busy():
                if (yield Wait.R):
                    server.consume_input()
            if (result := server.get_result()) is None:
                continue
            if result.status == ExecStatus.FATAL_ERROR:
                raise error_from_result(result)
            if result.status == ExecStatus.PIPELINE_SYNC:
                syncs -= 1
            else:
                results.append(result)
        return results

    def _rows(self, result: PGresult) -> list[tuple[Any, ...]]:
        if not result.ntuples:
            return []
        reader = Transformer(self)
        reader.set_pgresult(result)
        return reader.load_rows(0, result.ntuples, tuple)

    def wait(self, gen: Any, *args: Any, **options: Any) -> Any:
        return super().wait(self._within_time(gen), *args, **options)

    def _within_time(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        deadline = time.monotonic() + self.patience
        ready = None
        while True:
            try:
                wanted = steps.send(ready)
            except StopIteration as stop:
                return stop.value
            ready = yield wanted
            if ready:
                deadline = time.monotonic() + self.patience
            elif time.monotonic() > deadline:
                self.pgconn.finish()
                raise psycopg.OperationalError("the server does not answer")
