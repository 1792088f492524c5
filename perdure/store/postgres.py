"""PostgreSQL, for workers on many hosts.

Work runs in threads, on connections from psycopg's pool. Its waits are counted in short ticks and
not by the clock, so that a process that has stalled doesn't blame the server.
"""

import asyncio
import logging
import secrets
import time
import weakref
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import IdleInTransactionSessionTimeout, ReadOnlySqlTransaction
from psycopg.rows import TupleRow
from psycopg_pool import ConnectionPool, PoolTimeout

from perdure.protocol.errors import PerdureError
from perdure.store.database import StoreError, Transaction
from perdure.timings import TIMINGS

T = TypeVar("T")

POOL_SIZE = 8
TRIES = 3
"""How often work is begun, if it keeps losing its connection before it commits."""
TICK_SECONDS = 0.1
CONNECTION_SECONDS = 10.0
FAST_POLL_SECONDS = 0.05
"""They look this often while no connection listens, which is always so behind a pooler."""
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
_AT_WORK = (
    "SELECT 1 FROM pg_stat_activity WHERE state = 'active' AND starts_with(query, %s) "
    "AND COALESCE(wait_event, '') NOT IN ('ClientRead', 'ClientWrite', 'SyncRep')"
)

# Callers get each failure as a StoreError, so the pool needn't print it too.
logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())


class _GivenUp(psycopg.OperationalError):
    """A wait has ended without an answer, and repeating the work would only wait again."""


@dataclass
class _Server:
    """What all connections to one database know about it."""

    settings: dict[str, Any]
    is_closing: bool = False
    outage: tuple[float, str] = (0.0, "")
    """When the server was last found to be out of reach, and why."""

    def note_outage(self, error: psycopg.Error) -> None:
        self.outage = (time.monotonic(), str(error))

    def is_at_work(self, tag: str) -> bool:
        """Ask on a new connection whether a statement with this tag is running."""
        try:
            with _Connection.connect(**self.settings) as connection:
                return bool(connection.execute(_AT_WORK, [tag]).fetchall())
        except psycopg.Error as cause:
            error = _GivenUp(f"the server has stopped answering ({cause})")
            self.note_outage(error)
            raise error from None


class _Connection(psycopg.Connection[TupleRow]):
    """A connection that closes itself when the server falls silent."""

    def on_silence(self, seconds: float) -> None:
        """Raise to end a wait. It is called on each tick, with the silence so far."""
        if seconds >= TIMINGS.postgres_silence:
            raise _GivenUp(f"no answer in {TIMINGS.postgres_silence:g} s")

    def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        return super().wait(self._watched(gen), TICK_SECONDS)

    def _watched(self, gen: PQGen[T]) -> PQGen[T]:
        ticks = 0
        try:
            wanted = next(gen)
            while True:
                ready = yield wanted
                ticks = 0 if ready else ticks + 1
                if ticks:
                    self._tick(ticks)
                wanted = gen.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result

    def _tick(self, ticks: int) -> None:
        try:
            self.on_silence(ticks * TICK_SECONDS)
        except psycopg.Error:
            self.pgconn.finish()
            raise


class _PooledConnection(_Connection):
    """A connection of our pool. It keeps waiting while the server runs its statement."""

    server: _Server
    tag: str
    """A comment that begins each statement, by which it is found in `pg_stat_activity`."""
    has_pooler = True
    """Behind a pooler each transaction may get another session, so none may be given a state."""
    is_migrating = False
    notices: set[str | None]
    """The codes of what the server has said between statements."""
    _next_check = 0.0
    _is_suspect = False

    @classmethod
    def connect(cls, conninfo: str = "", **options: Any) -> Self:
        server: _Server = options["server"]
        try:
            self = super().connect(**server.settings)
            self.server = server
            self.tag = f"/* {secrets.token_hex(8)} */ "
            self.notices = notices = set()
            self.add_notice_handler(lambda notice: notices.add(notice.sqlstate))
            # A pooler makes up the process id that it tells its client.
            self.has_pooler = self.execute(_BACKEND).fetchall() != [(self.info.backend_pid,)]
            if not self.has_pooler:
                self.execute(_FOR_SESSION)
                self.prepare_threshold = 5
        except psycopg.Error as error:
            # The pool connects in the background, and would tell its callers only of a timeout.
            server.note_outage(error)
            raise
        return self

    def on_silence(self, seconds: float) -> None:
        if seconds <= TICK_SECONDS:
            self._next_check = TIMINGS.postgres_silence
            self._is_suspect = False
        if self.server.is_closing and seconds >= 1:
            raise _GivenUp("the store was closed")
        if seconds < self._next_check:
            return
        if self._is_suspect:
            raise psycopg.OperationalError("the connection has stopped answering")
        if seconds >= TIMINGS.postgres_statement and not self.is_migrating:
            raise _GivenUp(f"a statement has run for more than {TIMINGS.postgres_statement:g} s")
        # A statement that has just ended gets a moment for its answer to arrive.
        self._is_suspect = not self.server.is_at_work(self.tag)
        self._next_check = seconds + TIMINGS.postgres_silence / (5 if self._is_suspect else 1)


class _Session:
    """One try at a piece of work."""

    for_update = "FOR UPDATE"

    def __init__(self, connection: _PooledConnection) -> None:
        self.may_have_committed = False
        self._connection = connection
        self._cursor = connection.cursor(binary=True)
        self._needs_settings = connection.has_pooler
        connection.is_migrating = False

    def execute(self, sql: str, *parameters: Any) -> list[Any]:
        statement = self._connection.tag + sql.replace("?", "%s")
        if self._needs_settings:
            # A pipeline is one transaction and one round trip.
            with self._connection.pipeline():
                self._connection.execute(_FOR_TRANSACTION)
                self._cursor.execute(statement, parameters or None)
        else:
            self._cursor.execute(statement, parameters or None)
        return [] if self._cursor.rownumber is None else self._cursor.fetchall()

    def lock_schema(self) -> None:
        self._connection.is_migrating = True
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
        self.may_have_committed = True
        try:
            self._command("COMMIT")
        except psycopg.Error as error:
            # The server may have ended an idle transaction before it got this command. If its
            # message came together with the previous answer, it was taken for a notice.
            codes = {error.sqlstate, *self._connection.notices}
            self.may_have_committed = IdleInTransactionSessionTimeout.sqlstate not in codes
            raise
        return result

    def _command(self, sql: str) -> None:
        self._connection.execute(self._connection.tag + sql, prepare=False)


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
        self._server = _Server({"application_name": "perdure", **_NETWORK, **given, **ours})
        # The pool connects on demand and never backs off, because its callers do that.
        self._pool = ConnectionPool(
            connection_class=_PooledConnection,
            kwargs={"server": self._server},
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
        return await self._run(work)

    async def write(
        self, work: Callable[[Transaction], T], *, durable: bool = True, long: bool = False
    ) -> T:
        """Always durable: subscribers outlive the server, and must never see an offset twice."""
        return await self._run(lambda session: session.transact(work))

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
        self._server.is_closing = True
        # On the first cancellation psycopg waits for the server to confirm it.
        while self._listener and self._listener.cancel():
            await asyncio.wait([self._listener], timeout=TICK_SECONDS)
        await asyncio.to_thread(self._close_pool)
        await asyncio.to_thread(self._threads.shutdown)

    async def _run(self, work: Callable[[_Session], T]) -> T:
        job = self._threads.submit(self._try, work, time.monotonic())
        result = asyncio.wrap_future(job)
        try:
            for _ in range(TIMINGS.postgres_queue):
                await asyncio.wait([result], timeout=1)
                if job.running() or job.done():
                    break
            if job.cancel():
                raise _GivenUp(
                    f"all {POOL_SIZE} connections were busy for {TIMINGS.postgres_queue} s"
                )
            return await result
        except (psycopg.IntegrityError, psycopg.DataError):
            raise
        except psycopg.Error as error:
            reason = " ".join(str(error).split())
            raise StoreError("store_unavailable", f"{self.location}: {reason}") from None
        finally:
            result.cancel()

    def _try(self, work: Callable[[_Session], T], since: float) -> T:
        tries = 0
        while True:
            tries += 1
            connection = self._connection(since)
            session = _Session(connection)
            try:
                return work(session)
            except psycopg.Error as error:
                # After a restart the other connections are dead too, and after a failover they
                # lead to a replica.
                is_lost = connection.closed or isinstance(error, ReadOnlySqlTransaction)
                if is_lost:
                    self._pool.drain()
                is_final = session.may_have_committed or isinstance(error, _GivenUp)
                if is_final or not is_lost or tries == TRIES:
                    raise
            finally:
                self._pool.putconn(connection)

    def _connection(self, since: float) -> _PooledConnection:
        for _ in range(round(CONNECTION_SECONDS / TICK_SECONDS)):
            # Work that was waiting when an outage was found takes an open connection or fails.
            found_at, reason = self._server.outage
            with suppress(PoolTimeout):
                return self._pool.getconn(0.005 if found_at > since else TICK_SECONDS)
            if found_at > since:
                raise _GivenUp(reason)
        raise _GivenUp(f"no connection could be made in {CONNECTION_SECONDS:g} s")

    async def _listen_forever(self) -> None:
        while True:
            with suppress(psycopg.Error, TimeoutError):
                connection = await psycopg.AsyncConnection.connect(**self._server.settings)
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
