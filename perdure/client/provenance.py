"""Whose a conversation is, from records that no caller can choose, and without a worker."""

from collections.abc import Awaitable, Callable

from perdure.client.connection import Connection
from perdure.protocol.errors import PerdureError
from perdure.store.transcripts import find_holders, source_in


async def stored_agent(connection: Connection, run_id: str) -> str | None:
    """The agent of the latest run with this id. The store knows it after Temporal has forgotten."""
    store = await connection.store()
    request = await store.latest_request(connection.conversation(run_id)) if store else None
    return request.agent if request else None


async def permitted_point(
    connection: Connection, message: str, authorize: Callable[[str], Awaitable[object]]
) -> str:
    """The message to fork from, for a caller who may read some run that holds this one.

    `authorize` takes a run's id, and raises `forbidden`. The message's tool results are taken from
    that same run, because another may have results that the caller hasn't seen.
    """
    if not (store := await connection.store()):
        raise PerdureError("invalid_input", 'fork_from: without a store, send {"id": run id}')
    for holder in await find_holders(store.database, connection.temporal.namespace, message):
        try:
            await authorize(holder.conversation.removeprefix(connection.conversation("")))
        except PerdureError as error:
            # A run that other callers started can have an id that this caller may not even name.
            if error.kind not in ("forbidden", "invalid_input"):
                raise
        else:
            return (await source_in(store.transcripts, holder, message)).head
    raise PerdureError("forbidden", f"you have no access to the message {message!r}")
