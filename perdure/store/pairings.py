"""What the store knows of the Temporal namespaces and task queues that use it."""

from perdure.protocol.names import conversation_key
from perdure.store.conversations import ConversationRow
from perdure.store.database import Database, Transaction, insert, query
from perdure.store.labels import Selection
from perdure.store.removal import TABLES

_ENCODED_QUEUE = "FROM encoded_queues WHERE namespace = ? AND task_queue = ?"


class Pairings:
    """The store's side of its pairing with Temporal."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def namespace(self, name: str) -> tuple[str, str] | None:
        """Return Temporal's id of the namespace that is paired under this name, and its address."""
        select = "SELECT id, address FROM namespaces WHERE name = ?"
        return next(iter(await query(self._database, select, name)), None)

    async def record(
        self, name: str, namespace: tuple[str, str], *, replace: bool = False
    ) -> tuple[str, str]:
        """Record a namespace's id and address. Return another's record if that came first."""
        kept = "excluded" if replace else "namespaces"
        upsert = (
            "INSERT INTO namespaces (name, id, address) VALUES (?, ?, ?) ON CONFLICT (name) "
            f"DO UPDATE SET id = {kept}.id, address = {kept}.address RETURNING id, address"
        )
        [(id, address)] = await self._database.write(
            lambda tx: tx.execute(upsert, name, *namespace)
        )
        return id, address

    async def has_runs(self, namespace: str) -> bool:
        where, values = Selection(conversation_key(namespace, ""), {}).where("conversation")
        select = f"SELECT 1 FROM runs WHERE {where} LIMIT 1"
        rows = await self._database.read(lambda tx: tx.execute(select, *values), long=True)
        return bool(rows)

    async def needs_codec(self, namespace: str, task_queue: str) -> bool:
        """Whether a worker of this task queue has had a payload codec."""
        select = f"SELECT 1 {_ENCODED_QUEUE}"
        return bool(await query(self._database, select, namespace, task_queue))

    async def require_codec(self, namespace: str, task_queue: str) -> None:
        into, row = "encoded_queues (namespace, task_queue)", (namespace, task_queue)
        await self._database.write(lambda tx: insert(tx, into, [row], "ON CONFLICT DO NOTHING"))

    async def waive_codec(self, namespace: str, task_queue: str) -> bool:
        """Let the task queue's workers do without a codec. Return whether they needed one."""
        delete = f"DELETE {_ENCODED_QUEUE} RETURNING 1"
        return bool(
            await self._database.write(lambda tx: tx.execute(delete, namespace, task_queue))
        )


class Renaming:
    """Gives new ids to old conversations whose namespace has a slash in its name."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def is_due(self) -> bool:
        return bool(await query(self._database, "SELECT 1 FROM ambiguous_ids"))

    async def ambiguous(self, namespace: str) -> list[tuple[str, str]]:
        """List the id and the latest execution of each one that this namespace could own."""
        select = """
            SELECT id, execution FROM conversations c, ambiguous_ids
            WHERE substr(id, 1, ?) = ? AND until > COALESCE(
                (SELECT MIN(began_at) FROM runs WHERE conversation = c.id), touched_at
            )
        """
        prefix = f"{namespace}/"
        return await self._database.read(
            lambda tx: tx.execute(select, len(prefix), prefix), long=True
        )

    async def rename(self, old: str, new: str) -> None:
        """Give a conversation its new id, unless another worker has been quicker."""
        await self._database.write(lambda tx: _rename(tx, old, new), long=True)

    async def finish(self) -> None:
        await self._database.write(lambda tx: tx.execute("DELETE FROM ambiguous_ids"))


def _rename(tx: Transaction, old: str, new: str) -> None:
    if not ConversationRow.is_locked(tx, old):
        return
    if tx.execute("SELECT 1 FROM runs WHERE conversation = ? LIMIT 1", new):
        return
    # A caller may have uploaded input under the new id already. That input stays.
    tx.execute("DELETE FROM conversations WHERE id = ?", new)
    tx.execute("DELETE FROM labels WHERE conversation = ?", new)
    columns = [(table, "conversation") for table in (*TABLES, "blob_uses")]
    columns += [("forks", "source"), ("conversations", "owner"), ("conversations", "id")]
    for table, column in columns:
        tx.execute(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", new, old)
