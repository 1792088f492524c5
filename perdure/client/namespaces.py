"""Giving new ids to the conversations that an earlier format stored under ambiguous ones.

There, `team/prod/x` was the id `x` in the namespace `team/prod`, and `prod/x` in `team` too.
"""

from functools import partial

from temporalio.api.workflowservice.v1 import ListNamespacesRequest
from temporalio.client import Client as TemporalClient
from temporalio.service import RPCError, RPCStatusCode

from perdure.protocol.names import conversation_key
from perdure.store import renaming
from perdure.store.database import Database
from perdure.temporal.executions import describe
from perdure.temporal.failures import translated

_REFUSED = (RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNIMPLEMENTED)


async def separate_namespaces(temporal: TemporalClient, database: Database) -> None:
    """Move each such conversation to its namespace. Once that is done, this costs one query."""
    if not await database.read(renaming.is_due):
        return
    with translated(temporal.namespace):
        listed = await _namespaces(temporal)
    namespaces = sorted(listed or [temporal.namespace], key=len, reverse=True)
    for namespace in (name for name in namespaces if "/" in name):
        for key, execution in await database.read(partial(renaming.ambiguous, prefix=namespace)):
            candidates = [name for name in namespaces if key.startswith(f"{name}/")]
            owner = await _owner(temporal, candidates, key, execution)
            if (new := conversation_key(owner, key.removeprefix(f"{owner}/"))) != key:
                await database.write(partial(renaming.rename, old=key, new=new))
    if listed:
        await database.write(renaming.finish)


async def _namespaces(temporal: TemporalClient) -> list[str]:
    """The server's namespaces, or none if this caller may not list them."""
    found: list[str] = []
    request = ListNamespacesRequest(page_size=100)
    try:
        while True:
            page = await temporal.workflow_service.list_namespaces(request, retry=True)
            found += [namespace.namespace_info.name for namespace in page.namespaces]
            if not page.next_page_token:
                return found
            request.next_page_token = page.next_page_token
    except RPCError as error:
        if error.status not in _REFUSED:
            raise
        return []


async def _owner(temporal: TemporalClient, candidates: list[str], key: str, execution: str) -> str:
    """The namespace that has the execution. If Temporal has forgotten it, the longest name."""
    for namespace in candidates[1:]:
        other = TemporalClient(temporal.service_client, namespace=namespace)
        if await describe(other, key.removeprefix(f"{namespace}/"), execution or None):
            return namespace
    return candidates[0]
