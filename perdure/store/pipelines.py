"""Sending several statements to PostgreSQL in one round trip, under a deadline.

This uses libpq's pipeline mode through `psycopg.pq`. psycopg's cursors take several times the CPU
for each statement, also in a pipeline, and their waits have no deadline.
"""

import itertools
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import psycopg
from psycopg.abc import Buffer, PQGen
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ConnStatus, ExecStatus, Format
from psycopg.pq.abc import PGresult
from psycopg.rows import TupleRow
from psycopg.waiting import Wait

TICK_SECONDS = 0.1
SILENT = "the server has stopped answering"
MAX_PREPARED = 200
MAX_PREPARED_BYTES = 2000
"""A longer statement lists many rows, so it seldom comes twice, and its plan is large."""


@dataclass
class Deadline:
    """How long each round trip may wait for the server.

    Waits are counted in short ticks and not by the clock, so that a process that has stalled
    doesn't blame the server.
    """

    seconds: float
    closing: threading.Event
    """Once the store is closing, a round trip may take only one second."""
    waited: float = 0
    has_passed: bool = False

    def wait(self, event: Wait) -> PQGen[None]:
        """Wait until the socket is ready, or raise at the deadline."""
        while not (yield event):
            self.waited += TICK_SECONDS
            if self.waited > (1 if self.closing.is_set() else self.seconds):
                self.has_passed = True
                raise psycopg.OperationalError(SILENT)


class _Statement(NamedTuple):
    """A statement with its parameters, as libpq takes them."""

    sql: bytes
    values: Sequence[Buffer | None]
    types: tuple[int, ...]
    formats: Sequence[Format] | None


class Pipeline:
    """Collects one connection's statements, and sends them together.

    The server runs them in order, and skips those that follow a failure.
    """

    def __init__(self, connection: psycopg.Connection[TupleRow]) -> None:
        self.may_prepare = False
        """Whether the connection keeps its session, and so its prepared statements."""
        self.size = 0
        """The bytes of the statements that have yet to be sent."""
        self.has_committed = False
        """Whether the server confirmed a COMMIT in the last round trip, even one that failed."""
        self._connection, self._libpq = connection, connection.pgconn
        self._adapter = Transformer(connection)
        self._waiting: list[_Statement] = []
        self._prepared: dict[tuple[bytes, tuple[int, ...]], bytes] = {}
        self._has_lost_track = False

    def add(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        """Add a statement with `?` placeholders to the next round trip."""
        adapter = self._adapter
        values = adapter.dump_sequence(parameters, [PyFormat.AUTO] * len(parameters))
        self._waiting.append(
            _Statement(_numbered(sql), values, adapter.types or (), adapter.formats)
        )
        self.size += len(sql) + sum(map(len, filter(None, values)))

    def clear(self) -> None:
        """Drop the statements that have yet to be sent."""
        self._waiting, self.size = [], 0

    def run(self, deadline: Deadline) -> list[Any]:
        """Send the statements, and return the rows of the last one or raise the first error."""
        results: list[PGresult] = []
        failure: psycopg.Error | None = None
        deadline.waited, self.has_committed = 0, False
        try:
            self._connection.wait(self._exchange(deadline, results), TICK_SECONDS)
        except BaseException as error:
            self._connection.close()  # It is in the middle of a round trip.
            if not isinstance(error, psycopg.Error):
                raise
            failure = error
        finally:
            self.clear()
        for result in results:
            if result.status == ExecStatus.FATAL_ERROR:
                # The server may have skipped the preparation of any of these statements.
                self._prepared, self._has_lost_track = {}, True
                raise error_from_result(result, self._adapter.encoding)
            self.has_committed |= result.command_status == b"COMMIT"
        if failure:
            raise failure
        return self._rows(results[-1])

    def _exchange(self, deadline: Deadline, results: list[PGresult]) -> PQGen[None]:
        """Make the round trip. The `results` that came before a lost connection are kept."""
        libpq = self._libpq
        libpq.enter_pipeline_mode()
        for statement in self._waiting:
            self._send(statement)
        libpq.pipeline_sync()
        while libpq.flush():
            yield from deadline.wait(Wait.RW)
            libpq.consume_input()
        while True:
            while libpq.is_busy():
                yield from deadline.wait(Wait.R)
                libpq.consume_input()
            if (result := libpq.get_result()) is None:
                if libpq.status == ConnStatus.BAD:
                    raise psycopg.OperationalError("the connection was lost")
            elif result.status == ExecStatus.PIPELINE_SYNC:
                return libpq.exit_pipeline_mode()
            else:
                results.append(result)

    def _send(self, statement: _Statement) -> None:
        sql, values, types, formats = statement
        if self.may_prepare and values and len(sql) <= MAX_PREPARED_BYTES:
            name = self._prepared.get((sql, types)) or self._prepare(sql, types)
            self._libpq.send_query_prepared(name, values, formats, Format.BINARY)
        else:
            self._libpq.send_query_params(sql, values, types, formats, Format.BINARY)

    def _prepare(self, sql: bytes, types: tuple[int, ...]) -> bytes:
        """Have the server keep a statement, and return its name."""
        if self._has_lost_track or len(self._prepared) == MAX_PREPARED:
            self._libpq.send_query_params(b"DEALLOCATE ALL", None)
            self._prepared, self._has_lost_track = {}, False
        name = self._prepared[sql, types] = b"perdure_%d" % len(self._prepared)
        self._libpq.send_prepare(name, sql, types)
        return name

    def _rows(self, result: PGresult) -> list[Any]:
        if not result.ntuples:
            return []
        self._adapter.set_pgresult(result)
        try:
            return self._adapter.load_rows(0, result.ntuples, tuple)
        finally:
            self._adapter.set_pgresult(None)  # An idle connection must not hold a large result.


@lru_cache(MAX_PREPARED)
def _numbered(sql: str) -> bytes:
    """Replace the placeholders with PostgreSQL's."""
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode()
