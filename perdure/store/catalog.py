"""What workers publish of their agents, for callers who must know it before a run begins."""

from collections.abc import Iterable, Mapping

from pydantic import Field

from perdure.protocol.errors import PerdureError
from perdure.protocol.jobs import JobRequest
from perdure.protocol.requests import RunRequest
from perdure.protocol.values import Wire
from perdure.store.database import Database, Transaction, insert, query

_SELECT = "SELECT agent, entry FROM catalog WHERE namespace = ? AND task_queue = ?"


class AgentEntry(Wire):
    """One agent in the catalog."""

    name: str
    description: str | None = None
    version: str | None = None
    screens_input: bool = False
    """Whether an `input` hook can see what is sent to it, also after a handoff."""
    handoffs: list[str] = Field(default_factory=list)
    """The agents that it can hand off to directly."""
    worker_middleware: list[str] = Field(default_factory=list)
    """The class names of the worker's own middleware with an `input`, `model` or `tool` hook."""
    has_guards: bool = True
    """Whether it has middleware or gates of its own. An entry that doesn't say may have some."""
    has_format: bool | None = None
    """Whether it has a `response_format` of its own, if the entry says so."""
    tools: list[str] = Field(default_factory=list)
    """The tools that it offers by name, with those that it offered before a deploy."""
    sub_agents: list[str] = Field(default_factory=list)
    """The agents that it can call as tools."""
    unbatched: list[str] = Field(default_factory=list)
    """Those of its models that have no batch API, with fallbacks and the one for summaries."""
    unpriced: str | None = None
    """Its model, if neither that nor any fallback has a known price."""


Catalog = Mapping[str, AgentEntry]
"""A task queue's agents by name."""


async def publish(
    database: Database, namespace: str, task_queue: str, agents: Iterable[AgentEntry]
) -> None:
    """Save a worker's agents. Others stay listed, since another worker may still serve them."""
    entries = sorted(agents, key=lambda entry: entry.name)
    upsert = "ON CONFLICT (namespace, task_queue, agent) DO UPDATE SET entry = excluded.entry"
    into = "catalog (namespace, task_queue, agent, entry)"

    def write(tx: Transaction) -> None:
        earlier, rows = dict(tx.execute(_SELECT, namespace, task_queue)), []
        for entry in entries:
            before = AgentEntry.model_validate_json(earlier.get(entry.name) or entry.to_json())
            merged = entry.model_copy(update={"tools": sorted({*before.tools, *entry.tools})})
            rows.append((namespace, task_queue, entry.name, merged.to_json().decode()))
        insert(tx, into, rows, upsert)

    if entries:
        await database.write(write)


async def withdraw(database: Database, namespace: str, task_queue: str) -> None:
    """Remove the catalog of a task queue that will not be used again."""
    delete = "DELETE FROM catalog WHERE namespace = ? AND task_queue = ?"
    await database.write(lambda tx: tx.execute(delete, namespace, task_queue))


async def read(database: Database, namespace: str, task_queue: str) -> Catalog:
    """Read a task queue's catalog, which is empty until a worker has served it from this store."""
    rows = await query(database, _SELECT, namespace, task_queue)
    return {name: AgentEntry.model_validate_json(entry) for name, entry in rows}


def reachable(catalog: Catalog, agent: str) -> list[str]:
    """List the agent, and all that it can hand off to at any distance."""
    return follow_links([agent], {name: entry.handoffs for name, entry in catalog.items()})


def check_batches(catalog: Catalog, request: RunRequest) -> None:
    """Refuse a run with `batch` that could come to a model without a batch API."""
    if not request.batch:
        return
    owners = reachable(catalog, request.agent)
    called = [sub for name in owners if name in catalog for sub in catalog[name].sub_agents]
    links = {name: entry.handoffs + entry.sub_agents for name, entry in catalog.items()}
    # A model that the caller names takes the place of the owners' models, and not of sub-agents'.
    for name in follow_links(called if request.options.get("model") else owners, links):
        for model in catalog[name].unbatched if name in catalog else ():
            raise PerdureError(
                "invalid_input",
                f"batch: the agent {name!r} uses {model}, which has no batch API; "
                "leave out batch, or use a model of OpenAI's or Anthropic's own API",
            )


def check_job(catalog: Catalog, request: JobRequest) -> None:
    """Refuse a job of which the catalog shows that each item would fail."""
    check_batches(catalog, request)
    entry = catalog.get(request.agent)
    # A model that the caller names, or a fork's owner, can take the place of the agent's model.
    is_own_model = not (request.options.get("model") or request.fork_from)
    if request.max_cost and is_own_model and entry and entry.unpriced:
        raise PerdureError(
            "invalid_input",
            f"max_cost needs the price of {entry.unpriced}, which the agent {entry.name!r} uses; "
            "state it with Agent(prices=...) and restart the workers, or leave out max_cost",
        )


def follow_links(agents: Iterable[str], links: Mapping[str, Iterable[str]]) -> list[str]:
    """List the agents, and all that any number of links lead to."""
    found = list(agents)
    for name in found:
        found += [target for target in dict.fromkeys(links.get(name, ())) if target not in found]
    return found
