"""Input that is only in Temporal's history: too large for the workflow, or left by a terminate."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from temporalio import activity
from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import WorkflowExecutionDescription
from temporalio.client import WorkflowExecutionStatus as Status

from perdure.activities.children import guard_children
from perdure.activities.runtime import Runtime, conversation
from perdure.pacing import off_loop
from perdure.protocol import names
from perdure.protocol.activity_io import MAX_NOTICES, Caller, ExecutionEnd, Stash, Stashed, Unread
from perdure.protocol.errors import PerdureError
from perdure.protocol.payloads import INLINE_BYTES
from perdure.protocol.requests import Injection, RunRequest, read_argument
from perdure.protocol.values import preview, shorten
from perdure.temporal.executions import (
    converter_of,
    decode_arguments,
    lineage,
    reset_into,
    start_event,
)
from perdure.temporal.failures import unless_not_found


class _Sent(NamedTuple):
    """The argument of a message in a history. Its `place` is as in `Unread`."""

    place: int | str
    payloads: Sequence[Payload]


class _Beginning(NamedTuple):
    """What an execution began with."""

    request: RunRequest | None
    """A rollover hands it on only until the store has it."""
    held: Sequence[Injection | Unread] = ()
    """The input that had yet to be delivered."""
    received: int = 0
    """How many messages the run had received."""


async def stash_input(runtime: Runtime, stash: Stash) -> Stashed:
    """Move input from the workflow, or from its history, to the store."""
    store = runtime.store_of(stash.store)
    found = await _resolve(stash.injections, stash.run)
    injections = [item for item in found if isinstance(item, Injection)]
    notices = [shorten(item, 500) for item in found if isinstance(item, str)]
    private = runtime.screens_any_input
    stored = await store.uploads.save(conversation(), injections, private=private)
    return Stashed(stored=stored.stored, count=stored.count, notices=notices[-MAX_NOTICES:])


async def guard_run(runtime: Runtime, caller: Caller) -> ExecutionEnd:
    """Do for a terminated execution what it could not, and say whether to go on watching it."""
    ending = await guard_children(runtime, caller)
    if not ending.is_running:
        with unless_not_found():
            request = await runtime.store.latest_request(conversation(caller.id))
            request = request or (await _start_of(caller.id, caller.execution)).request
            if request and request.session:
                await _rescue_input(runtime, caller.id, caller.execution)
    return ending


async def rescue_earlier_runs(runtime: Runtime, run: str) -> None:
    """Keep for this run what the session's earlier runs had accepted, if they were terminated.

    The store names the execution that wrote to it last. One that was terminated before it could
    write has a guard, which keeps its input, but which may not have had a worker yet.
    """
    workflow_id = activity.info().workflow_id or ""
    follows = runtime.store.link(conversation(), run, "follows")
    for execution in dict.fromkeys(await asyncio.gather(follows, _guarded_early(workflow_id))):
        if execution:
            await _rescue_input(runtime, workflow_id, execution)


async def _guarded_early(workflow_id: str) -> str | None:
    """The execution of this session whose early guard has yet to finish, if there is one."""
    with unless_not_found():
        handle = activity.client().get_workflow_handle(names.early_guard_id(workflow_id))
        guard = await handle.describe()
        return None if guard.close_time else guard.parent_run_id
    return None


async def _rescue_input(runtime: Runtime, workflow_id: str, execution: str) -> None:
    """If this execution's run was terminated, keep what it has not delivered for the next turn.

    Storing each message before its receipt would cost every `send` an activity, so the input is
    read from the history instead.
    """
    key, store = conversation(workflow_id), runtime.store
    with unless_not_found():
        executions = await lineage(activity.client(), workflow_id, execution)
        last = executions[-1]
        was_reset = any(map(reset_into, executions))
        if was_reset or last.status not in (Status.TERMINATED, Status.TIMED_OUT):
            return
        run = last.raw_info.first_run_id
        start = await _start_of(workflow_id, last.run_id)
        taken = await store.taken(key, run)
        # The store may never have checked the run's labels, so the next turn has to.
        labels = start.request.labels if start.request else {}
        left = [
            item.model_copy(update={"labels": {**labels, **item.labels}})
            for item in await _accepted_by(last, run, start)
            if item.id not in taken
        ]
        if left:
            await store.uploads.leave(key, last.run_id, left, run=run, labels=labels)


async def ranks_by_lane(execution: str) -> list[dict[str | None, int]]:
    """For each lane of the inbox, the ids that an execution was sent, with their ranks in time."""
    workflow_id, places = activity.info().workflow_id or "", _Places()
    lanes: dict[str, dict[str | None, int]] = {}
    with unless_not_found():
        async for event in _events(workflow_id, execution):
            sent = places.message_in(event)
            if sent and isinstance(item := await _injection(workflow_id, sent, "", 0), Injection):
                ranks = lanes.setdefault("steer" if item.mode == "interrupt" else item.mode, {})
                ranks.setdefault(item.id, len(ranks))
    return list(lanes.values())


async def _accepted_by(
    execution: WorkflowExecutionDescription, run: str, start: _Beginning
) -> list[Injection]:
    """The input that an execution began with or was sent, under the ids that it gave them."""
    events = [event async for event in _events(execution.id, execution.run_id)]
    found, received = await _resolve(start.held, run, execution.id), start.received
    places = _Places()
    for sent in filter(None, map(places.message_in, events)):
        item = await _injection(execution.id, sent, run, received + 1)
        found.append(item)
        # The workflow counts a large message without looking at it.
        is_large = sum(payload.ByteSize() for payload in sent.payloads) > INLINE_BYTES
        received += isinstance(item, Injection) or is_large
    return [item for item in found if isinstance(item, Injection)]


async def _start_of(workflow_id: str, execution: str) -> _Beginning:
    """Read an execution's argument, which is a request or the state from a rollover."""
    temporal = activity.client()
    started = await start_event(temporal, workflow_id, execution)
    arguments = await decode_arguments(temporal, workflow_id, started.input.payloads)
    if arguments and arguments[0].payload.data.startswith(b'{"carried":'):
        state = json.loads(arguments[0].payload.data)["carried"]
        lanes = (state["inbox"].get(name, []) for name in ("taken", "added", "steer", "queue"))
        held = Stash.model_validate({"injections": [item for lane in lanes for item in lane]})
        settings = RunRequest.model_validate(state["request"]) if state.get("request") else None
        return _Beginning(settings, held.injections, state["received"])
    with suppress(PerdureError):
        converter = converter_of(temporal, workflow_id).payload_converter
        request = read_argument(RunRequest, arguments, converter)
        # A turn that may be refused, or that was to follow a fork, is not for any other turn.
        if not request.input or request.allowed_agents or request.fork_from:
            return _Beginning(request)
        input_id = request.input_id or started.first_execution_run_id
        return _Beginning(request, [Injection(input=request.input, id=input_id)])
    return _Beginning(None)


async def _resolve(
    items: Sequence[Injection | Unread], run: str, workflow_id: str | None = None
) -> list[Injection | str]:
    """Each message as the workflow would have accepted it, or else a notice of what is wrong."""
    workflow_id = workflow_id or activity.info().workflow_id or ""
    found: list[Injection | str] = []
    for item in items:
        found += await _read(workflow_id, item, run) if isinstance(item, Unread) else [item]
    return found


async def _read(workflow_id: str, unread: Unread, run: str) -> list[Injection | str]:
    wanted, places = {place for place, _ in unread.messages}, _Places()
    sent: dict[int | str, _Sent] = {}
    with unless_not_found():
        async for event in _events(workflow_id, unread.execution):
            if (message := places.message_in(event)) and message.place in wanted:
                sent[message.place] = message
            if len(sent) == len(wanted):
                break

    lost = "a message was lost, because Temporal no longer has the history with it"
    return [
        await _injection(workflow_id, sent[place], run, number) if place in sent else lost
        for place, number in unread.messages
    ]


async def _injection(workflow_id: str, sent: _Sent, run: str, number: int) -> Injection | str:
    await asyncio.sleep(0)  # Thousands of messages must not hold the other runs up.
    converter = converter_of(activity.client(), workflow_id)
    arguments = await decode_arguments(activity.client(), workflow_id, sent.payloads)
    try:
        read = partial(read_argument, Injection, arguments, converter.payload_converter)
        injection = await off_loop(read, size=sum(each.payload.ByteSize() for each in arguments))
    except PerdureError as error:
        return f"ignored the signal 'inject': {error.message}"
    default_id = preview(sent.place) if isinstance(sent.place, str) else f"{run}-{number}"
    return injection.model_copy(update={"id": injection.id or default_id})


class _Places:
    """Finds the messages among a history's events, which it must be shown in order."""

    def __init__(self) -> None:
        self._signals = 0

    def message_in(self, event: HistoryEvent) -> _Sent | None:
        signal = event.workflow_execution_signaled_event_attributes
        if signal.signal_name == "inject":
            self._signals += 1
            return _Sent(self._signals, signal.input.payloads)
        # A reset applies an update again as an admitted one, which then has the argument.
        accepted = event.workflow_execution_update_accepted_event_attributes.accepted_request
        admitted = event.workflow_execution_update_admitted_event_attributes.request
        for request in (admitted, accepted):
            if request.input.name == "send" and request.input.args.payloads:
                return _Sent(request.meta.update_id, request.input.args.payloads)
        return None


def _events(workflow_id: str, execution: str) -> AsyncIterator[HistoryEvent]:
    handle = activity.client().get_workflow_handle(workflow_id, run_id=execution)
    return handle.fetch_history_events()
