"""SQLite, for the processes of one host."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from perdure.store.database import StoreError, Transaction, while_store_is_away

T = TypeVar("T")

BUSY_SECONDS = 5.0
# SQLite can't notify another process, so readers poll: fast after a change, then ever slower.
FASTEST_POLL = 0.002
SLOWEST_POLL = 0.05
MAX_REWRITTEN_BYTES = 200_000_000
"""Every run waits while the file is rewritten, which takes a few seconds at this size."""


class _ThreadedConnection:
    """A connection with a thread of its own, so that a slow disk doesn't stall heartbeats."""

    for_update = ""
    now = "ROUND((julianday('now') - 2440587.5) * 86400, 3)"  # That Julian day began 1970.

    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="perdure-sqlite")
        self._connection: sqlite3.Connection | None = None

    def execute(self, sql: str, *parameters: Any) -> list[Any]:
        self._connection = self._connection or self._connect()
        return self._connection.execute(sql, parameters).fetchall()

    def defer(self, sql: str, *parameters: Any) -> None:
        self.execute(sql, *parameters)

    def lock_schema(self) -> None:
        """A write transaction already excludes all others."""

    def announce(self, conversations: Collection[str]) -> None:
        """Readers notice any commit."""

    async def run(self, work: Callable[["_ThreadedConnection"], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work, self)
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except (sqlite3.DatabaseError, OSError) as error:
            raise StoreError("store_unavailable", f"{self._path}: {error}") from error

    async def close(self) -> None:
        await self.run(_ThreadedConnection._disconnect)
        self._thread.shutdown(wait=False)

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if not self._path.exists():
            self._path.touch(mode=0o600)
        connection = sqlite3.connect(self._path, timeout=BUSY_SECONDS, isolation_level=None)
        # Processes that create the file together get no busy timeout on the first statement.
        retrying = Retrying(
            retry=retry_if_exception_type(sqlite3.OperationalError),
            stop=stop_after_delay(BUSY_SECONDS),
            wait=wait_fixed(0.01),
            reraise=True,
        )
        try:
            retrying(lambda: connection.execute("PRAGMA journal_mode = WAL").fetchall())
            connection.execute("PRAGMA secure_delete = ON")
        except sqlite3.Error:
            connection.close()
            raise
        return connection


class SqliteDatabase:
    """A `Database` in one file, which the processes of one machine can share."""

    def __init__(self, path: Path) -> None:
        self.location = f"sqlite:///{path}"
        self._writer, self._reader, self._watcher = (_ThreadedConnection(path) for _ in range(3))
        self._durable: bool | None = None
        self._version: int | None = None
        self._changed_at = time.monotonic()

    async def read(self, work: Callable[[Transaction], T], *, long: bool = False) -> T:
        return await self._reader.run(work)

    async def write(
        self, work: Callable[[Transaction], T], *, durable: bool = True, long: bool = False
    ) -> T:
        def transact(connection: _ThreadedConnection) -> T:
            if durable != self._durable:
                connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                self._durable = durable
            # A read lock can't wait for its upgrade, so the write lock is taken first.
            connection.execute("BEGIN IMMEDIATE")
            try:
                result = work(connection)
                connection.execute("COMMIT")
            except BaseException:
                with suppress(sqlite3.Error):
                    connection.execute("ROLLBACK")
                raise
            return result

        return await self._writer.run(transact)

    async def rewrite(self) -> None:
        """Rewrite a file that is small enough. Gaps in its pages can keep deleted rows."""

        def vacuum(connection: _ThreadedConnection) -> None:
            [(used,)] = connection.execute(
                "SELECT (page_count - freelist_count) * page_size "
                "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            )
            if used <= MAX_REWRITTEN_BYTES:
                connection.execute("VACUUM")

        await self._writer.run(vacuum)

    async def empty_log(self) -> None:
        """Empty the write-ahead log, which holds old versions of pages, and so deleted rows."""

        def checkpoint(connection: _ThreadedConnection) -> None:
            [(is_blocked, *_)] = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            if is_blocked:
                problem = "a long read keeps deleted rows in its write-ahead log; repeat the call"
                raise StoreError("store_unavailable", f"{self.location}: {problem}")

        patiently = while_store_is_away(stop=stop_after_delay(6 * BUSY_SECONDS))
        await patiently(self._writer.run, checkpoint)

    async def changed(self, conversations: Collection[str]) -> None:
        while (version := await self._watcher.run(self._poll)) == self._version:
            pass
        self._version = version
        self._changed_at = time.monotonic()

    async def close(self) -> None:
        for connection in (self._watcher, self._reader, self._writer):
            await connection.close()

    def _poll(self, connection: _ThreadedConnection) -> int:
        """Return the data's version once it has changed, or after a short while."""
        deadline = time.monotonic() + SLOWEST_POLL
        while True:
            [(version,)] = connection.execute("PRAGMA data_version")
            now = time.monotonic()
            if version != self._version or now > deadline:
                return int(version)
            time.sleep(min(max((now - self._changed_at) / 100, FASTEST_POLL), SLOWEST_POLL))
