"""PostgreSQL, for workers on many hosts.

Work runs in threads, on connections from psycopg's pool. Each try at it has a deadline, at which
its socket is shut. Waits are counted in short ticks and not by the clock, so that a process that
has stalled doesn't blame the server.
"""

import asyncio
import logging
import math
import socket
import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import psycopg
from psycopg import OperationalError
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import IdleInTransactionSessionTimeout, ReadOnlySqlTransaction
from psycopg.pq import Format
from psycopg.rows import TupleRow
from psycopg_pool import ConnectionPool, PoolTimeout

from perdure.protocol.errors import PerdureError
from perdure.store.database import StoreError, Transaction
from perdure.timings import TIMINGS

T = TypeVar("T")

POOL_SIZE = 8
PATIENCE = (1, 10, math.inf)
"""By how much each try at a piece of work stretches the deadline, up to that of long work."""
TICK_SECONDS = 0.1
CONNECTION_SECONDS = 10.0
FAST_POLL_SECONDS = 0.05
"""Readers look this often while no connection listens, which is always so behind a pooler."""
NOTIFICATION_BYTES = 7000

_NETWORK = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 20_000}
_SETTINGS = {
    "search_path": "perdure",
    # A frozen worker must not hold a conversation's lock for longer than Temporal waits for it.
    "idle_in_transaction_session_timeout": "5s",
    "lock_timeout": "30s",
    "jit": "off",
}
_CONFIGURE = "SELECT " + ", ".join(
    f"set_config('{name}', '{value}', {{is_local}})" for name, value in _SETTINGS.items()
)
_FOR_SESSION = _CONFIGURE.format(is_local="false")
_FOR_TRANSACTION = _CONFIGURE.format(is_local="true")
_BACKEND = "SELECT pg_backend_pid()"
_SILENT = "the server has stopped answering"

# Callers get each failure as a StoreError, so the pool needn't print it too.
logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())


@dataclass(eq=False)
class _Deadline:
    """How long a connection may wait for an answer."""

    seconds: float
    waited: float = 0
    has_passed: bool = False


class _Deadlines:
    """Shuts each socket whose deadline has passed, which ends any wait on it with an error.

    Its thread lives only while there are deadlines, and needs no event loop.
    """

    def __init__(self) -> None:
        self.is_closing = False
        """Once the store is closing, an answer may take only one more second."""
        self._lock = threading.Lock()
        self._open: dict[_Deadline, socket.socket] = {}
        self._is_ticking = False

    @contextmanager
    def enforce(
        self, deadline: _Deadline, connection: psycopg.Connection[TupleRow]
    ) -> Iterator[None]:
        """Hold the connection to the deadline during the block."""
        # libpq may close its own descriptor at any time, and another file would get that number.
        with socket.socket(fileno=socket.dup(connection.fileno())) as duplicate:
            with self._lock:
                if not self._is_ticking:
                    threading.Thread(
                        target=self._tick, name="perdure-deadlines", daemon=True
                    ).start()
                    self._is_ticking = True
                self._open[deadline] = duplicate
            try:
                yield
            finally:
                with self._lock:
                    del self._open[deadline]
                if deadline.has_passed:
                    connection.close()

    def _tick(self) -> None:
        while True:
            time.sleep(TICK_SECONDS)
            with self._lock:
                if not self._open:
                    self._is_ticking = False
                    return
                for deadline, duplicate in self._open.items():
                    deadline.waited += TICK_SECONDS
                    if deadline.waited > (1 if self.is_closing else deadline.seconds):
                        deadline.has_passed = True
                        with suppress(OSError):
                            duplicate.shutdown(socket.SHUT_RDWR)


@dataclass
class _Host:
    """What all connections to one database share."""

    settings: dict[str, Any]
    deadlines: _Deadlines = field(default_factory=_Deadlines)
    outage: tuple[float, str] = (0.0, "")
    """When the server was last found to be out of reach, and why."""


class _PooledConnection(psycopg.Connection[TupleRow]):
    """A connection of our pool."""

    has_pooler = True
    """Behind a pooler each transaction may get another session, so none may be given a state."""
    notices: set[str | None]
    """The codes of what the server has said between statements."""

    @classmethod
    def connect(cls, conninfo: str = "", **options: Any) -> Self:
        host: _Host = options["host"]
        deadline = _Deadline(TIMINGS.postgres_silence)
        try:
            self = super().connect(**host.settings)
            self.notices = notices = set()
            self.add_notice_handler(lambda notice: notices.add(notice.sqlstate))
            with host.deadlines.enforce(deadline, self):
                # A pooler makes up the process id that it tells its client.
                self.has_pooler = self.execute(_BACKEND).fetchall() != [(self.info.backend_pid,)]
                if not self.has_pooler:
                    self.execute(_FOR_SESSION)
                    self.prepare_threshold = 5
        except psycopg.Error as error:
            # The pool connects in the background, and would tell its callers only of a timeout.
            host.outage = (time.monotonic(), _SILENT if deadline.has_passed else str(error))
            raise
        return self


class _Session:
    """One try at a piece of work. Its deadline begins again with each statement."""

    for_update = "FOR UPDATE"
    # Unlike now(), this includes the time that the transaction has waited for a lock.
    now = "date_part('epoch', clock_timestamp())"

    def __init__(self, connection: _PooledConnection, deadline: _Deadline) -> None:
        self.may_have_committed = False
        self.deadline = deadline
        self._connection = connection
        self._cursor = psycopg.Cursor(connection)
        self._cursor.format = Format.BINARY
        self._needs_settings = connection.has_pooler

    def execute(self, sql: str, *parameters: Any) -> list[Any]:
        self.deadline.waited = 0
        statement = sql.replace("?", "%s")
        if self._needs_settings:
            # A pipeline is one transaction and one round trip.
            with self._connection.pipeline():
                self._connection.execute(_FOR_TRANSACTION)
                self._cursor.execute(statement, parameters or None)
        else:
            self._cursor.execute(statement, parameters or None)
        return [] if self._cursor.rownumber is None else self._cursor.fetchall()

    def lock_schema(self) -> None:
        self.deadline.seconds = math.inf
        self.execute("SET LOCAL lock_timeout = 0")
        self.execute("SELECT pg_advisory_xact_lock(hashtext('perdure'))")
        # Asking first lets a role do without the right to create schemas.
        if not self.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'perdure'"):
            self.execute("CREATE SCHEMA perdure")

    def announce(self, conversations: Collection[str]) -> None:
        names = "\n".join(conversations)
        fits = len(names.encode()) <= NOTIFICATION_BYTES
        self.execute("SELECT pg_notify('perdure', ?)", names if fits else "")

    def transact(self, work: Callable[[Transaction], T]) -> T:
        settings = _FOR_TRANSACTION if self._needs_settings else ""
        self._needs_settings = False
        try:
            self._command(f"BEGIN ISOLATION LEVEL READ COMMITTED; {settings}")
            result = work(self)
        except BaseException:
            with suppress(psycopg.Error):
                self._connection.rollback()
            raise
        self.may_have_committed = not self.deadline.has_passed
        try:
            self._command("COMMIT")
        except psycopg.Error as error:
            # The server may have ended an idle transaction before it got this command. If its
            # message came together with the previous answer, it was taken for a notice.
            codes = {error.sqlstate, *self._connection.notices}
            self.may_have_committed &= IdleInTransactionSessionTimeout.sqlstate not in codes
            raise
        return result

    def _command(self, sql: str) -> None:
        self.deadline.waited = 0
        self._connection.execute(sql, prepare=False)


class PostgresDatabase:
    """A pool of connections with a thread for each, and one more connection that listens."""

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:
            # Its message would repeat the URL, with its password.
            raise PerdureError("invalid_input", "the store's PostgreSQL URL is malformed") from None
        host, port, name = (given.get(key, "") for key in ("host", "port", "dbname"))
        self.location = f"postgresql://{host}{port and f':{port}'}/{name}"
        ours = {"autocommit": True, "prepare_threshold": None}
        self._host = _Host({"application_name": "perdure", **_NETWORK, **given, **ours})
        # The pool connects on demand and never backs off, because its callers do that.
        self._pool = ConnectionPool(
            connection_class=_PooledConnection,
            kwargs={"host": self._host},
            name="perdure",
            min_size=0,
            max_size=POOL_SIZE,
            reconnect_timeout=0,
            open=True,
        )
        # A pool that is still open would delay the exit of a program that didn't close its client.
        self._close_pool = weakref.finalize(self, self._pool.close, TICK_SECONDS)
        self._threads = ThreadPoolExecutor(POOL_SIZE, thread_name_prefix="perdure-postgres")
        self._listener: asyncio.Task[None] | None = None
        self._is_listening = False
        self._watched: Collection[str] = ()
        self._heard = asyncio.Event()

    async def read(self, work: Callable[[Transaction], T], *, long: bool = False) -> T:
        return await self._run(work, long)

    async def write(
        self, work: Callable[[Transaction], T], *, durable: bool = True, long: bool = False
    ) -> T:
        # It is always durable: subscribers outlive the server, and must not see an offset twice.
        return await self._run(lambda session: session.transact(work), long)

    async def changed(self, conversations: Collection[str]) -> None:
        self._watched = conversations
        self._listener = self._listener or asyncio.create_task(self._listen_forever())
        with suppress(TimeoutError):
            async with asyncio.timeout(
                TIMINGS.postgres_poll if self._is_listening else FAST_POLL_SECONDS
            ):
                await self._heard.wait()
        self._heard.clear()

    async def close(self) -> None:
        self._host.deadlines.is_closing = True
        # On the first cancellation psycopg waits for the server to confirm it.
        while self._listener and self._listener.cancel():
            await asyncio.wait([self._listener], timeout=TICK_SECONDS)
        await asyncio.to_thread(self._close_pool)
        await asyncio.to_thread(self._threads.shutdown)

    async def _run(self, work: Callable[[_Session], T], long: bool) -> T:
        def with_long_deadline(session: _Session) -> T:
            session.execute("SELECT 1")  # A dead connection must still be found early.
            session.deadline.seconds = TIMINGS.postgres_statement
            return work(session)

        job = self._threads.submit(
            self._try, with_long_deadline if long else work, time.monotonic()
        )
        result = asyncio.wrap_future(job)
        try:
            for _ in range(TIMINGS.postgres_queue):
                await asyncio.wait([result], timeout=1)
                if job.running() or job.done():
                    break
            if job.cancel():
                raise OperationalError(
                    f"all {POOL_SIZE} connections were busy for {TIMINGS.postgres_queue} s"
                )
            return await result
        except (psycopg.IntegrityError, psycopg.DataError):
            raise
        except (psycopg.Error, OSError) as error:
            reason = " ".join(str(error).split())
            raise StoreError("store_unavailable", f"{self.location}: {reason}") from None
        finally:
            result.cancel()

    def _try(self, work: Callable[[_Session], T], since: float) -> T:
        """Do the work, and begin again if it loses its connection before it commits.

        A silent server takes no new connection either, so the work then fails early. One that does
        may only be slow, so the next try waits longer.
        """
        deadlines, longest = self._host.deadlines, TIMINGS.postgres_statement
        for patience in PATIENCE:
            deadline = _Deadline(min(patience * TIMINGS.postgres_silence, longest))
            connection = self._connection(since)
            session = _Session(connection, deadline)
            try:
                with deadlines.enforce(deadline, connection):
                    return work(session)
            except psycopg.Error as error:
                if not (connection.closed or isinstance(error, ReadOnlySqlTransaction)):
                    raise
                # After a restart the other connections are dead too, and after a failover they
                # lead to a replica.
                self._pool.drain()
                if deadlines.is_closing:
                    raise OperationalError("the store was closed") from None
                if deadline.has_passed and deadline.seconds == longest:
                    raise OperationalError(
                        f"a statement has run for more than {longest:g} s"
                    ) from None
                failure = OperationalError(_SILENT) if deadline.has_passed else error
                if session.may_have_committed:
                    break
            finally:
                self._pool.putconn(connection)
        raise failure

    def _connection(self, since: float) -> _PooledConnection:
        for _ in range(round(CONNECTION_SECONDS / TICK_SECONDS)):
            # Work that was waiting when an outage was found takes an open connection or fails.
            found_at, reason = self._host.outage
            with suppress(PoolTimeout):
                return self._pool.getconn(0.005 if found_at > since else TICK_SECONDS)
            if found_at > since:
                raise OperationalError(reason)
        raise OperationalError(f"no connection could be made in {CONNECTION_SECONDS:g} s")

    async def _listen_forever(self) -> None:
        while True:
            with suppress(psycopg.Error, TimeoutError):
                connection = await psycopg.AsyncConnection.connect(**self._host.settings)
                try:
                    return await self._listen(connection)
                finally:
                    self._is_listening = False
                    await connection.close()
            await asyncio.sleep(TIMINGS.postgres_poll)

    async def _listen(self, connection: psycopg.AsyncConnection[TupleRow]) -> None:
        """Listen until the connection fails. Behind a pooler, return at once."""
        async with asyncio.timeout(TIMINGS.postgres_silence):
            cursor = await connection.execute(_BACKEND)
        if await cursor.fetchall() != [(connection.info.backend_pid,)]:
            return
        while True:
            # Repeating this shows whether the connection is still alive.
            async with asyncio.timeout(TIMINGS.postgres_silence):
                await connection.execute("LISTEN perdure")
            self._is_listening = True
            self._heard.set()
            async for notification in connection.notifies(timeout=TIMINGS.postgres_silence):
                names = notification.payload.split("\n")
                if any(not name or name in self._watched for name in names):
                    self._heard.set()
