"""Histories on disk: Temporal's own JSON, an event to a line."""

import json
from collections.abc import Mapping
from contextlib import suppress

from google.protobuf.message import Message
from temporalio.api.common.v1 import Payload
from temporalio.api.enums.v1 import TaskQueueKind
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.client import WorkflowFailureError, WorkflowHistory

from compatibility import SAVED

HISTORIES = SAVED / "histories"
LOCAL_FIELDS = ("identity", "stack_trace")


async def family(rig, id):
    """Wait until a workflow and its children have ended, and return all their histories."""
    with suppress(WorkflowFailureError):
        await rig.temporal.get_workflow_handle(id).result()
    found = await rig.histories(id)
    for event in [event for history in found for event in history.events]:
        started = event.child_workflow_execution_started_event_attributes
        if child := started.workflow_execution.workflow_id:
            found += await family(rig, child)
    return found


def parts(message):
    """A protobuf message, and all those inside it."""
    yield message
    for _, value in message.ListFields():
        values = value.values() if isinstance(value, Mapping) else value
        for inner in [value] if isinstance(value, Message) else _repeated(values):
            if isinstance(inner, Message):
                yield from parts(inner)


def _repeated(value):
    return () if isinstance(value, str | bytes | int | float) else value


def payloads(history):
    return [p.data for event in history.events for p in parts(event) if isinstance(p, Payload)]


def dumps(histories):
    """Without what tells of the machine that made them."""
    entries = []
    for history in histories:
        for part in (part for event in history.events for part in parts(event)):
            for name in LOCAL_FIELDS:
                if name in part.DESCRIPTOR.fields_by_name:
                    part.ClearField(name)
            if isinstance(part, TaskQueue) and part.kind == TaskQueueKind.TASK_QUEUE_KIND_STICKY:
                part.name = "sticky"
        events = history.to_json_dict()["events"]
        lines = ",\n".join(json.dumps(event, separators=(",", ":")) for event in events)
        entries.append(f'{{"id": {json.dumps(history.workflow_id)}, "events": [\n{lines}\n]}}')
    return "[" + ",\n".join(entries) + "]\n"


def load(file):
    entries = json.loads(file.read_text("utf-8"))
    return [WorkflowHistory.from_json(entry.pop("id"), entry) for entry in entries]
