"""Whose a conversation is, from records that no caller can choose, and without a worker."""

from perdure.client.connection import Connection
from perdure.protocol.errors import PerdureError
from perdure.protocol.requests import RunRequest
from perdure.store.bodies import Bodies
from perdure.store.forks import find_source


async def stored_agent(connection: Connection, run_id: str) -> str | None:
    """The agent of the latest run with this id. The store knows it after Temporal has forgotten."""
    if not (store := await connection.store()):
        return None
    select = "SELECT request FROM runs WHERE conversation = ? ORDER BY first_offset DESC LIMIT 1"
    rows = await store.database.read(lambda tx: tx.execute(select, connection.conversation(run_id)))
    if not rows:
        return None
    bodies = Bodies(store.database, connection.temporal.data_converter.payload_codec)
    return RunRequest.model_validate_json(await bodies.decode(rows[0][0])).agent


async def run_holding(connection: Connection, head: str) -> str:
    """The id of the run that a fork from this message would copy."""
    if not (store := await connection.store()):
        raise PerdureError("invalid_input", 'fork_from: without a store, send {"id": run id}')
    namespace = connection.temporal.namespace
    source = await find_source(store.database, store.transcripts, namespace, head)
    return source.conversation.removeprefix(connection.conversation(""))
