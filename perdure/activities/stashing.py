"""The activity that moves input from the workflow, and from its history, to the store."""

import asyncio
from collections.abc import Sequence

from temporalio import activity
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.converter import WorkflowSerializationContext
from temporalio.service import RPCError, RPCStatusCode

from perdure.activities.runtime import Runtime, conversation
from perdure.protocol.errors import PerdureError
from perdure.protocol.history import Stash, Stashed, Unread
from perdure.protocol.requests import Injection, read_argument
from perdure.protocol.values import preview, shorten

MAX_NOTICES = 10


async def stash_input(runtime: Runtime, stash: Stash) -> Stashed:
    store = runtime.store_of(stash.store)
    injections: list[Injection] = []
    notices: list[str] = []
    for item in stash.injections:
        for found in await _read(item, stash.run) if isinstance(item, Unread) else [item]:
            if isinstance(found, Injection):
                injections.append(found)
            else:
                notices.append(shorten(found, 500))
    stored = await store.upload(conversation(), injections)
    return Stashed(stored=stored.stored, count=stored.count, notices=notices[-MAX_NOTICES:])


async def _read(unread: Unread, run: str) -> list[Injection | str]:
    """Each message as the workflow would have accepted it, or else a notice of what is wrong."""
    info = activity.info()
    context = WorkflowSerializationContext(
        namespace=info.namespace, workflow_id=info.workflow_id or ""
    )
    converter = activity.client().data_converter.with_context(context)
    sent = await _arguments_in_history(unread)
    found: list[Injection | str] = []
    for place, number in unread.messages:
        if place not in sent:
            found.append("a message was lost, because Temporal no longer has the history with it")
            continue
        arguments: list[RawValue] = await converter.decode(sent[place], [RawValue])
        try:
            injection = read_argument(Injection, arguments, converter.payload_converter)
        except PerdureError as error:
            found.append(f"ignored the signal 'inject': {error.message}")
            continue
        default_id = preview(place) if isinstance(place, str) else f"{run}-{number}"
        found.append(injection.model_copy(update={"id": injection.id or default_id}))
        await asyncio.sleep(0)  # Thousands of messages must not hold the other runs up.
    return found


async def _arguments_in_history(unread: Unread) -> dict[int | str, Sequence[Payload]]:
    workflow_id = activity.info().workflow_id or ""
    handle = activity.client().get_workflow_handle(workflow_id, run_id=unread.execution)
    wanted, signals = {place for place, _ in unread.messages}, 0
    sent: dict[int | str, Sequence[Payload]] = {}
    try:
        async for event in handle.fetch_history_events():
            signal = event.workflow_execution_signaled_event_attributes
            update = event.workflow_execution_update_accepted_event_attributes.accepted_request
            admitted = event.workflow_execution_update_admitted_event_attributes.request
            signals += signal.signal_name == "inject"
            if signal.signal_name == "inject" and signals in wanted:
                sent[signals] = signal.input.payloads
            # A reset applies an update again as an admitted one, which then has the argument.
            for request in (admitted, update):
                if request.meta.update_id in wanted and request.input.args.payloads:
                    sent[request.meta.update_id] = request.input.args.payloads
            if len(sent) == len(wanted):
                break
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
    return sent
