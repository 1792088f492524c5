"""What the store needs from a database, and how it fails. All SQL is written once, against this."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Protocol, TypeVar

from tenacity import AsyncRetrying, retry_if_exception_type, wait_fixed

from perdure.protocol.errors import PerdureError
from perdure.timings import TIMINGS


class StoreError(PerdureError):
    """A failure that a run waits out.

    The store or its payload codec is out of reach (`store_unavailable`), or the store is the wrong
    one (`store_mismatch`).
    """


def while_store_is_away(**options: Any) -> AsyncRetrying:
    """Return the policy that repeats work until it no longer raises StoreError.

    The `options` are tenacity's, such as `before_sleep` and `stop`. A stop raises the last error.
    """
    retry, wait = retry_if_exception_type(StoreError), wait_fixed(TIMINGS.store_retry)
    return AsyncRetrying(retry=retry, wait=wait, reraise=True, **options)


class Fenced(PerdureError):
    """A later attempt, turn or run owns the conversation now."""

    def __init__(self) -> None:
        super().__init__("fenced", "a later attempt has taken over this step")


T = TypeVar("T")

BATCH_ROWS = 1000
"""How many rows one statement takes, since both databases limit its parameters."""


class Transaction(Protocol):
    """What a piece of work can do in either database."""

    for_update: str
    """The clause that locks the rows of a SELECT, where the database needs one."""
    now: str
    """The expression for the database's time, in seconds since 1970.

    Every time that is stored or compared comes from it, because workers' clocks can disagree.
    """

    def execute(self, sql: str, *parameters: Any) -> list[Any]:
        """Run one statement with `?` placeholders, and return its rows."""

    def defer(self, sql: str, *parameters: Any) -> None:
        """Run a quick statement of a write, whose rows nobody needs.

        It may wait to share a round trip with the next statement or the commit, which then raises
        its error. Statements always run in order.
        """

    def lock_schema(self) -> None:
        """Keep other processes from migrating until this transaction ends."""

    def announce(self, conversations: Collection[str]) -> None:
        """Wake these conversations' readers, in every process, once this transaction commits.

        A wake-up can be lost, so readers also poll.
        """


class Database(Protocol):
    """SQLite or PostgreSQL. It runs work, which is a plain function, off the event loop.

    Work runs again if its connection is lost before it commits, so it must change nothing but the
    database. A database that can't be reached, or that stops answering, raises StoreError.
    """

    location: str
    """For messages: a URL without a password."""

    async def read(self, work: Callable[[Transaction], T], *, long: bool = False) -> T:
        """Run `work`. Each statement sees all that was committed before it.

        Work is `long` if one of its statements may take minutes, as a search of a whole table may.
        """

    async def write(
        self, work: Callable[[Transaction], T], *, durable: bool = True, long: bool = False
    ) -> T:
        """Run `work` in a transaction.

        Unless it is `durable`, a power cut may undo it up to the next durable commit.
        """

    async def changed(self, conversations: Collection[str]) -> None:
        """Return once one of these logs may have grown since the previous call returned."""

    async def close(self) -> None: ...


async def query(database: Database, sql: str, *parameters: Any) -> list[Any]:
    """Run one statement that only reads, and return its rows."""
    return await database.read(lambda tx: tx.execute(sql, *parameters))


def placeholders(values: Collection[object]) -> str:
    return ", ".join("?" * len(values))


def batches(rows: Sequence[T]) -> Iterator[Sequence[T]]:
    """Split rows into parts that fit one statement each."""
    return (rows[start : start + BATCH_ROWS] for start in range(0, len(rows), BATCH_ROWS))


def execute_in(tx: Transaction, sql: str, *parameters: Any, among: Sequence[Any]) -> list[Any]:
    """Run a statement whose last parameter is the list in `IN ({})`, and return all its rows."""
    rows = []
    for batch in batches(among):
        rows += tx.execute(sql.format(placeholders(batch)), *parameters, *batch)
    return rows


def insert(tx: Transaction, into: str, rows: Sequence[Sequence[Any]], suffix: str = "") -> None:
    """Insert rows `into` a table's named columns.

    It takes few statements, since each one makes the thread wait for the GIL.
    """
    for batch in batches(rows):
        values = ", ".join([f"({placeholders(batch[0])})"] * len(batch))
        tx.defer(f"INSERT INTO {into} VALUES {values} {suffix}", *(v for r in batch for v in r))
