"""Reading a run's input from Temporal's history, and keeping what a terminated run has left."""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client as TemporalClient
from temporalio.client import WorkflowExecutionDescription as Description

from perdure.pacing import off_loop
from perdure.protocol import names
from perdure.protocol.activity_io import Stash, Unread
from perdure.protocol.errors import PerdureError
from perdure.protocol.labels import LabelConflict, merge_labels
from perdure.protocol.payloads import INLINE_BYTES
from perdure.protocol.requests import Injection, RunRequest, read_argument
from perdure.protocol.values import preview
from perdure.store.removal import KEEP_ERASED_SECONDS
from perdure.store.store import Store
from perdure.temporal.executions import (
    converter_of,
    decode_arguments,
    lineage,
    reset_into,
    start_event,
    was_cut_off,
)
from perdure.temporal.failures import unless_not_found

RESCUED_FOR = timedelta(seconds=KEEP_ERASED_SECONDS) - timedelta(days=1)
"""An older run that the store lacks may be one that was erased. The day allows for clocks."""


def may_have_left_input(last: Description) -> bool:
    """Whether this is a run that was cut off, and so lately that its erasure would be on record."""
    if not (last.close_time and was_cut_off(last) and last.workflow_type == names.RUN_WORKFLOW):
        return False
    return datetime.now(UTC) - last.close_time < RESCUED_FOR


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


@dataclass(frozen=True)
class Histories:
    """The histories of the executions with one workflow id. It raises Temporal's own errors."""

    temporal: TemporalClient
    id: str

    async def rescue_turn(self, store: Store, execution: str, labels: Mapping[str, str]) -> None:
        """Rescue the input of a session's latest run for a next turn whose labels allow it.

        Once that turn has taken the id, nothing leads to a run that the store has never seen.
        """
        with unless_not_found(), suppress(LabelConflict):
            request = (await self.start_of(execution)).request
            if request and request.session:
                merge_labels(request.labels, labels)
                await self.rescue_input(store, execution)

    async def rescue_input(self, store: Store, execution: str) -> None:
        """If this execution's run was terminated, keep what it has not delivered for the next turn.

        Storing each message before its receipt would cost every `send` an activity, so the input is
        read from the history instead.
        """
        key = names.conversation_key(self.temporal.namespace, self.id)
        with unless_not_found():
            executions = await lineage(self.temporal, self.id, execution)
            last = executions[-1]
            if any(map(reset_into, executions)) or not was_cut_off(last):
                return
            run = last.raw_info.first_run_id
            start = await self.start_of(last.run_id)
            taken = await store.taken(key, run)
            # The store may never have checked the run's labels, so the next turn has to.
            labels = start.request.labels if start.request else {}
            left = [
                item.model_copy(update={"labels": {**labels, **item.labels}})
                for item in await self._accepted_by(last.run_id, run, start)
                if item.id not in taken
            ]
            if left:
                await store.uploads.leave(
                    key, last.run_id, left, began=last.start_time, run=run, labels=labels
                )

    async def ranks_by_lane(self, execution: str) -> list[dict[str | None, int]]:
        """For each lane of the inbox, the ids that an execution was sent, ranked by time."""
        lanes: dict[str, dict[str | None, int]] = {}
        places = _Places()
        with unless_not_found():
            async for event in self._events(execution):
                sent = places.message_in(event)
                if sent and isinstance(item := await self._injection(sent, "", 0), Injection):
                    ranks = lanes.setdefault("steer" if item.mode == "interrupt" else item.mode, {})
                    ranks.setdefault(item.id, len(ranks))
        return list(lanes.values())

    async def start_of(self, execution: str) -> _Beginning:
        """Read an execution's argument, which is a request or the state from a rollover."""
        started = await start_event(self.temporal, self.id, execution)
        arguments = await decode_arguments(self.temporal, self.id, started.input.payloads)
        if arguments and arguments[0].payload.data.startswith(b'{"carried":'):
            state = json.loads(arguments[0].payload.data)["carried"]
            lanes = (state["inbox"].get(name, []) for name in ("taken", "added", "steer", "queue"))
            held = Stash.model_validate({"injections": [item for lane in lanes for item in lane]})
            settings = RunRequest.model_validate(state["request"]) if state.get("request") else None
            return _Beginning(settings, held.injections, state["received"])
        with suppress(PerdureError):
            converter = converter_of(self.temporal, self.id).payload_converter
            request = read_argument(RunRequest, arguments, converter)
            # A turn that may be refused, or that was to follow a fork, is not for any other turn.
            if not request.input or request.allowed_agents or request.fork_from:
                return _Beginning(request)
            input_id = request.input_id or started.first_execution_run_id
            return _Beginning(request, [Injection(input=request.input, id=input_id)])
        return _Beginning(None)

    async def resolve(self, items: Sequence[Injection | Unread], run: str) -> list[Injection | str]:
        """Each message as the workflow would have accepted it, or a notice of what is wrong."""
        found: list[Injection | str] = []
        for item in items:
            found += await self._read(item, run) if isinstance(item, Unread) else [item]
        return found

    async def _accepted_by(self, execution: str, run: str, start: _Beginning) -> list[Injection]:
        """The input that an execution began with or was sent, under the ids that it gave them."""
        events = [event async for event in self._events(execution)]
        found, received = await self.resolve(start.held, run), start.received
        places = _Places()
        for sent in filter(None, map(places.message_in, events)):
            item = await self._injection(sent, run, received + 1)
            found.append(item)
            # The workflow counts a large message without looking at it.
            is_large = sum(payload.ByteSize() for payload in sent.payloads) > INLINE_BYTES
            received += isinstance(item, Injection) or is_large
        return [item for item in found if isinstance(item, Injection)]

    async def _read(self, unread: Unread, run: str) -> list[Injection | str]:
        wanted, places = {place for place, _ in unread.messages}, _Places()
        sent: dict[int | str, _Sent] = {}
        with unless_not_found():
            async for event in self._events(unread.execution):
                if (message := places.message_in(event)) and message.place in wanted:
                    sent[message.place] = message
                if len(sent) == len(wanted):
                    break

        lost = "a message was lost, because Temporal no longer has the history with it"
        return [
            await self._injection(sent[place], run, number) if place in sent else lost
            for place, number in unread.messages
        ]

    async def _injection(self, sent: _Sent, run: str, number: int) -> Injection | str:
        await asyncio.sleep(0)  # Thousands of messages must not hold the other runs up.
        converter = converter_of(self.temporal, self.id)
        arguments = await decode_arguments(self.temporal, self.id, sent.payloads)
        try:
            read = partial(read_argument, Injection, arguments, converter.payload_converter)
            injection = await off_loop(
                read, size=sum(each.payload.ByteSize() for each in arguments)
            )
        except PerdureError as error:
            return f"ignored the signal 'inject': {error.message}"
        default_id = preview(sent.place) if isinstance(sent.place, str) else f"{run}-{number}"
        return injection.model_copy(update={"id": injection.id or default_id})

    def _events(self, execution: str) -> AsyncIterator[HistoryEvent]:
        handle = self.temporal.get_workflow_handle(self.id, run_id=execution)
        return handle.fetch_history_events()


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
