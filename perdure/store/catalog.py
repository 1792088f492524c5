"""What workers publish of their agents, for callers who must know it before a run begins."""

from collections.abc import Iterable, Mapping

from pydantic import Field

from perdure.protocol.values import Wire
from perdure.store.database import Database, Transaction, insert


class AgentEntry(Wire):
    """One agent in the catalog."""

    name: str
    screens_input: bool = False
    """Whether an `input` hook can see what is sent to it, also after a handoff."""
    handoffs: list[str] = Field(default_factory=list)
    """The agents that it can hand off to directly."""
    worker_middleware: list[str] = Field(default_factory=list)
    """The class names of the worker's own middleware that has a `model` hook."""


Catalog = Mapping[str, AgentEntry]
"""A task queue's agents by name."""


async def publish(
    database: Database, namespace: str, task_queue: str, agents: Iterable[AgentEntry]
) -> None:
    """Save a worker's agents. Others stay listed, since another worker may still serve them."""
    rows = sorted((namespace, task_queue, entry.name, entry.to_json().decode()) for entry in agents)
    upsert = "ON CONFLICT (namespace, task_queue, agent) DO UPDATE SET entry = excluded.entry"
    into = "catalog (namespace, task_queue, agent, entry)"
    await database.write(lambda tx: insert(tx, into, rows, upsert))


async def read(database: Database, namespace: str, task_queue: str) -> Catalog:
    """The catalog is empty until a worker has served this task queue from this store."""

    def select(tx: Transaction) -> list[tuple[str, str]]:
        query = "SELECT agent, entry FROM catalog WHERE namespace = ? AND task_queue = ?"
        return tx.execute(query, namespace, task_queue)

    rows = await database.read(select)
    return {name: AgentEntry.model_validate_json(entry) for name, entry in rows}


def reachable(catalog: Catalog, agent: str) -> list[str]:
    """The agent, and all that it can hand off to at any distance."""
    found = [agent]
    for name in found:
        targets = catalog[name].handoffs if name in catalog else ()
        found += [target for target in dict.fromkeys(targets) if target not in found]
    return found
