"""PostgreSQL, for workers on many hosts.

Work runs in threads, on connections from psycopg's pool. Each try at it has a deadline, at which
its connection is closed.
"""

import asyncio
import logging
import math
import threading
import time
import weakref
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import psycopg
from psycopg import OperationalError
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import IdleInTransactionSessionTimeout, ReadOnlySqlTransaction
from psycopg.pq import TransactionStatus
from psycopg.rows import TupleRow
from psycopg_pool import ConnectionPool, PoolTimeout

from perdure.protocol.errors import PerdureError
from perdure.store.database import StoreError, Transaction
from perdure.store.pipelines import TICK_SECONDS, Deadline, Pipeline
from perdure.timings import TIMINGS

T = TypeVar("T")

POOL_SIZE = 8
PATIENCE = (1, 10, math.inf)
"""By how much each try at a piece of work stretches the deadline, up to that of long work."""
CONNECTION_SECONDS = 10.0
FAST_POLL_SECONDS = 0.05
"""Readers look this often while no connection listens, which is always so behind a pooler."""
NOTIFICATION_BYTES = 7000
DEFERRED_BYTES = 64_000
"""More than this may be slow, so it doesn't travel with a COMMIT, which can't be tried again."""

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
# Another program can hold the lock of NOTIFY for long, and a write must not wait for that.
_WAKE = "SELECT set_config('lock_timeout', '250ms', true), pg_notify('perdure', ?)"

# Callers get each failure as a StoreError, so the pool needn't print it too.
logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())


@dataclass
class _Host:
    """What all connections to one database share."""

    settings: dict[str, Any]
    closing: threading.Event = field(default_factory=threading.Event)
    outage: tuple[float, str] = (0.0, "")
    """When the server was last found to be out of reach, and why."""


class _PooledConnection(psycopg.Connection[TupleRow]):
    """A connection of our pool."""

    has_pooler = True
    """Behind a pooler each transaction may get another session, so none may be given a state."""
    notices: set[str | None]
    """The codes of what the server has said between statements."""
    statements: Pipeline

    @classmethod
    def connect(cls, conninfo: str = "", **options: Any) -> Self:
        host: _Host = options["host"]
        deadline = Deadline(TIMINGS.postgres_silence, host.closing)
        try:
            self = super().connect(**host.settings)
            self.notices = notices = set()
            self.add_notice_handler(lambda notice: notices.add(notice.sqlstate))
            self.statements = statements = Pipeline(self)
            statements.add(_BACKEND)
            # A pooler makes up the process id that it tells its client.
            self.has_pooler = statements.run(deadline) != [(self.info.backend_pid,)]
            if not self.has_pooler:
                statements.add(_FOR_SESSION)
                statements.run(deadline)
                statements.may_prepare = True
        except psycopg.Error as error:
            # The pool connects in the background, and would tell its callers only of a timeout.
            host.outage = (time.monotonic(), str(error))
            raise
        return self


class _Session:
    """One try at a piece of work. Its deadline begins again with each round trip."""

    for_update = "FOR UPDATE"
    # Unlike now(), this includes the time that the transaction has waited for a lock.
    now = "date_part('epoch', clock_timestamp())"

    def __init__(self, connection: _PooledConnection, deadline: Deadline) -> None:
        self.may_have_committed = False
        self.deadline = deadline
        self._connection = connection
        self._statements = connection.statements
        self._needs_settings = connection.has_pooler
        self._announced: set[str] = set()

    def execute(self, sql: str, *parameters: Any) -> list[Any]:
        if self._needs_settings:
            # Outside a transaction, the statements of one round trip make up one.
            self._statements.add(_FOR_TRANSACTION)
        self._statements.add(sql, parameters)
        return self._statements.run(self.deadline)

    def defer(self, sql: str, *parameters: Any) -> None:
        self._statements.add(sql, parameters)
        if self._statements.size > DEFERRED_BYTES:
            self._statements.run(self.deadline)

    def lock_schema(self) -> None:
        self.deadline.seconds = math.inf
        self.execute("SET LOCAL lock_timeout = 0")
        self.execute("SELECT pg_advisory_xact_lock(hashtext('perdure'))")
        # Asking first lets a role do without the right to create schemas.
        if not self.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'perdure'"):
            self.execute("CREATE SCHEMA perdure")

    def announce(self, conversations: Collection[str]) -> None:
        self._announced.update(conversations)

    def transact(self, work: Callable[[Transaction], T]) -> T:
        self._statements.add("BEGIN ISOLATION LEVEL READ COMMITTED")
        if self._needs_settings:
            self._statements.add(_FOR_TRANSACTION)
            self._needs_settings = False
        try:
            result = work(self)
            self._commit()
        except BaseException:
            self._roll_back()
            raise
        return result

    def _commit(self) -> None:
        """Send the deferred statements, commit and wake the readers, all in one round trip.

        A transaction that notifies holds a lock of the whole server until its commit is durable.
        So the notification follows in a transaction of its own, which waits for no disk or standby
        because it writes nothing.
        """
        statements, connection = self._statements, self._connection
        if connection.pgconn.transaction_status == TransactionStatus.IDLE:
            statements.run(self.deadline)  # A dead connection must be found before the COMMIT.
        statements.add("COMMIT")
        if self._announced:
            names = "\n".join(self._announced)
            statements.add(_WAKE, [names if len(names.encode()) <= NOTIFICATION_BYTES else ""])
        try:
            statements.run(self.deadline)
        except psycopg.Error as error:
            if statements.has_committed:
                return  # Only the notification has failed, and readers also poll.
            # The server may have ended an idle transaction before it got this command. If its
            # message came together with the previous answer, it was taken for a notice.
            codes = {error.sqlstate, *connection.notices}
            was_ended = IdleInTransactionSessionTimeout.sqlstate in codes
            self.may_have_committed = connection.closed and not was_ended
            raise

    def _roll_back(self) -> None:
        self._statements.clear()
        status = self._connection.pgconn.transaction_status
        if status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
            self._statements.add("ROLLBACK")
            with suppress(psycopg.Error):
                self._statements.run(self.deadline)


async def _result_of(job: Future[T]) -> T:
    """Wait for a job's result, but only for so long if no thread takes the job."""
    loop, was_dropped = asyncio.get_running_loop(), False
    timer: asyncio.TimerHandle

    def count_down(seconds: int) -> None:
        nonlocal timer, was_dropped
        if seconds:
            timer = loop.call_later(1, count_down, seconds - 1)
        else:
            was_dropped = job.cancel()

    timer = loop.call_later(1, count_down, TIMINGS.postgres_queue - 1)
    try:
        return await asyncio.wrap_future(job)
    except asyncio.CancelledError:
        if not was_dropped or ((task := asyncio.current_task()) and task.cancelling()):
            raise
        busy = f"all {POOL_SIZE} connections were busy for {TIMINGS.postgres_queue} s"
        raise OperationalError(busy) from None
    finally:
        timer.cancel()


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
        self._host.closing.set()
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
        try:
            return await _result_of(job)
        except (psycopg.IntegrityError, psycopg.DataError):
            raise
        except (psycopg.Error, OSError) as error:
            reason = " ".join(str(error).split())
            raise StoreError("store_unavailable", f"{self.location}: {reason}") from None

    def _try(self, work: Callable[[_Session], T], since: float) -> T:
        """Do the work, and begin again if it loses its connection before it commits.

        A silent server takes no new connection either, so the work then fails early. One that does
        may only be slow, so the next try waits longer.
        """
        closing, longest = self._host.closing, TIMINGS.postgres_statement
        for patience in PATIENCE:
            deadline = Deadline(min(patience * TIMINGS.postgres_silence, longest), closing)
            connection = self._connection(since)
            session = _Session(connection, deadline)
            try:
                return work(session)
            except psycopg.Error as error:
                if not (connection.closed or isinstance(error, ReadOnlySqlTransaction)):
                    raise
                # After a restart the other connections are dead too, and after a failover they
                # lead to a replica.
                self._pool.drain()
                if closing.is_set():
                    raise OperationalError("the store was closed") from None
                if deadline.has_passed and deadline.seconds == longest:
                    raise OperationalError(
                        f"a statement has run for more than {longest:g} s"
                    ) from None
                failure = error
                if session.may_have_committed:
                    break
            finally:
                connection.statements.clear()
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
