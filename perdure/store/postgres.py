"""PostgreSQL, for workers on many hosts."""

import asyncio
import threading
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from perdure.protocol.errors import PerdureError
from perdure.store.database import Transaction
from perdure.store.errors import StoreError

T = TypeVar("T")

POOL_SIZE = 8
POLL_SECONDS = 1.0
"""Readers look this often in any case, so a missed notification only delays them."""
NOTIFICATION_BYTES = 7000

_NETWORK = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 20_000}
# A frozen worker must not hold a conversation's lock for longer than Temporal waits for it.
_SESSION = """
    SET search_path = perdure;
    SET idle_in_transaction_session_timeout = '5s';
    SET lock_timeout = '30s';
    SET default_transaction_isolation = 'read committed';
    SET jit = off
"""


class _Session:
    for_update = "FOR UPDATE"

    def __init__(self, settings: dict[str, Any]) -> None:
        self.connection = psycopg.connect(**settings, autocommit=True)
        self._cursor = self.connection.cursor(binary=True)
        self.connection.execute(_SESSION)

    def execute(self, sql: str, *parameters: Any) -> list[Any]:
        self._cursor.execute(sql.replace("?", "%s"), parameters or None)
        return [] if self._cursor.rownumber is None else self._cursor.fetchall()

    def lock_schema(self) -> None:
        self.execute("SET LOCAL lock_timeout = 0")
        self.execute("SELECT pg_advisory_xact_lock(hashtext('perdure'))")
        # Asking first lets a role do without the right to create schemas.
        if not self.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'perdure'"):
            self.execute("CREATE SCHEMA perdure")

    def announce(self, conversations: Collection[str]) -> None:
        names = "\n".join(conversations)
        fits = len(names.encode()) <= NOTIFICATION_BYTES
        self.execute("SELECT pg_notify('perdure', ?)", names if fits else "")


class PostgresDatabase:
    """Each thread of a pool has a connection, and one more connection listens."""

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:
            # Its message would repeat the URL, with its password.
            raise PerdureError("invalid_input", "the store's PostgreSQL URL is malformed") from None
        self._settings: dict[str, Any] = {"application_name": "perdure", **_NETWORK, **given}
        host, port, name = (given.get(key, "") for key in ("host", "port", "dbname"))
        self.location = f"postgresql://{host}{port and f':{port}'}/{name}"
        self._threads = ThreadPoolExecutor(POOL_SIZE, thread_name_prefix="perdure-postgres")
        self._sessions: dict[int, _Session] = {}
        self._listener: asyncio.Task[None] | None = None
        self._watched: Collection[str] = ()
        self._heard = asyncio.Event()

    async def read(self, work: Callable[[Transaction], T]) -> T:
        return await self._run(work)

    async def write(self, work: Callable[[Transaction], T], *, durable: bool = True) -> T:
        """Always durable: subscribers outlive the server, and must never see an offset twice."""
        committing = False

        def transact(session: _Session) -> T:
            nonlocal committing
            with session.connection.transaction():
                result = work(session)
                committing = True
            return result

        return await self._run(transact, may_repeat=lambda: not committing)

    async def changed(self, conversations: Collection[str]) -> None:
        self._watched = conversations
        self._listener = self._listener or asyncio.create_task(self._listen())
        with suppress(TimeoutError):
            async with asyncio.timeout(POLL_SECONDS):
                await self._heard.wait()
        self._heard.clear()

    async def close(self) -> None:
        if self._listener:
            self._listener.cancel()
            await asyncio.wait([self._listener])
        await asyncio.to_thread(self._threads.shutdown)
        for session in self._sessions.values():
            session.connection.close()

    async def _run(
        self, work: Callable[[_Session], T], may_repeat: Callable[[], bool] = lambda: True
    ) -> T:
        def run() -> T:
            thread = threading.get_ident()
            if (session := self._sessions.get(thread)) and not session.connection.closed:
                try:
                    return work(session)
                except psycopg.Error:
                    # The server may have restarted while this connection lay idle.
                    if not (session.connection.closed and may_repeat()):
                        raise
            session = self._sessions[thread] = _Session(self._settings)
            return work(session)

        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, run)
        except (psycopg.IntegrityError, psycopg.DataError):
            raise
        except psycopg.Error as error:
            if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
                self._sessions.clear()  # After a failover they lead to a replica.
            reason = " ".join(str(error).split())
            raise StoreError("store_unavailable", f"{self.location}: {reason}") from None

    async def _listen(self) -> None:
        while True:
            with suppress(psycopg.Error):
                connect = psycopg.AsyncConnection.connect(**self._settings, autocommit=True)
                async with await connect as connection:
                    await connection.execute("LISTEN perdure")
                    self._heard.set()
                    async for notification in connection.notifies():
                        names = notification.payload.split("\n")
                        if any(not name or name in self._watched for name in names):
                            self._heard.set()
            await asyncio.sleep(POLL_SECONDS)
