"""The store's side of giving new ids to conversations whose namespace has a slash in its name."""

from perdure.store.conversations import ConversationRow
from perdure.store.database import Transaction
from perdure.store.removal import TABLES


def is_due(tx: Transaction) -> bool:
    return bool(tx.execute("SELECT 1 FROM ambiguous_ids"))


def finish(tx: Transaction) -> None:
    tx.execute("DELETE FROM ambiguous_ids")


def ambiguous(tx: Transaction, prefix: str) -> list[tuple[str, str]]:
    """The id and the latest execution of each old conversation that this namespace could own."""
    select = """
        SELECT id, execution FROM conversations c, ambiguous_ids WHERE substr(id, 1, ?) = ? AND
        COALESCE((SELECT MIN(began_at) FROM runs WHERE conversation = c.id), touched_at) < until
    """
    return tx.execute(select, len(prefix) + 1, f"{prefix}/")


def rename(tx: Transaction, old: str, new: str) -> None:
    """Do nothing if another worker has been quicker."""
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
