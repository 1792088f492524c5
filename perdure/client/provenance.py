"""Whose a conversation is, from records that no caller can choose, and without a worker."""

from perdure.client.connection import Connection
from perdure.protocol.errors import PerdureError
from perdure.store.forks import find_source


async def stored_agent(connection: Connection, run_id: str) -> str | None:
    """The agent of the latest run with this id. The store knows it after Temporal has forgotten."""
    store = await connection.store()
    request = await store.latest_request(connection.conversation(run_id)) if store else None
    return request.agent if request else None


async def run_holding(connection: Connection, head: str) -> str:
    """The id of the run that a fork from this message would copy."""
    if not (store := await connection.store()):
        raise PerdureError("invalid_input", 'fork_from: without a store, send {"id": run id}')
    namespace = connection.temporal.namespace
    source = await find_source(store.database, store.transcripts, namespace, head)
    return source.conversation.removeprefix(connection.conversation(""))
