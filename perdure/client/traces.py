"""Finding all that Temporal has of a conversation or a tenant, even if the store has nothing."""

import asyncio
import time
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import takewhile

from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client as TemporalClient
from temporalio.client import WorkflowExecution
from temporalio.client import WorkflowExecutionDescription as Description
from temporalio.service import RPCError, RPCStatusCode

from perdure.client.connection import Connection
from perdure.client.listing import is_plain, label_query, labels_of
from perdure.client.origins import WorkOrigin, for_each, read_origin, read_schedules
from perdure.client.schedules import WORKFLOWS
from perdure.protocol import names
from perdure.protocol.errors import PerdureError
from perdure.protocol.jobs import JOB_LABEL, job_of_conversation
from perdure.protocol.queue import can_queue, queue_id, session_of_turn, turn_prefix
from perdure.protocol.requests import ForkPoint
from perdure.store.forks import holders_of
from perdure.store.labels import Selection
from perdure.store.removal import Listed
from perdure.temporal.executions import describe, reset_into
from perdure.temporal.failures import translated, unless_not_found
from perdure.timings import TIMINGS

SCHEDULER_WORKFLOW = "temporal-sys-scheduler-workflow"
"""Temporal's workflow behind a schedule. Its history keeps the input after the schedule is gone."""
HELPERS = (
    names.READER_WORKFLOW,
    names.TRANSCRIPT_WORKFLOW,
    names.NOTIFICATION_WORKFLOW,
    names.ACTIVITY_WORKFLOW,
    names.REMOTE_WORKFLOW,
    names.GUARD_WORKFLOW,
    names.REPLAY_WORKFLOW,
)
_WORK = (
    names.RUN_WORKFLOW,
    names.TURN_WORKFLOW,
    names.QUEUE_WORKFLOW,
    names.JOB_WORKFLOW,
    SCHEDULER_WORKFLOW,
)
_IS_TURN = f"WorkflowType = '{names.TURN_WORKFLOW}'"
_IS_JOB = f"WorkflowType = '{names.JOB_WORKFLOW}'"
_IS_WORK = f"WorkflowType IN {(names.RUN_WORKFLOW, names.TURN_WORKFLOW, names.JOB_WORKFLOW)}"
_IS_TICK = f"{_IS_TURN} AND WorkflowId NOT STARTS_WITH '{turn_prefix('')[:-1]}'"
_MAY_BE_UNSTORED = (
    "(ExecutionStatus IN ('Running', 'Terminated', 'TimedOut') "
    f"OR ({_IS_TURN} AND ExecutionStatus = 'Canceled') "
    f"OR ({_IS_JOB} AND ExecutionStatus = 'Failed'))"
)
"""A run that has ended in any other way has left its conversation in the store."""

Execution = tuple[str, str]
"""A workflow id and a Temporal run id. An empty run id stands for the latest."""


@dataclass
class Traces:
    """What is left of something that is to be deleted."""

    conversations: list[Listed]
    executions: list[Description]
    schedules: list[str]


async def find(connection: Connection, id: str | None, labels: Mapping[str, str]) -> Traces:
    """The traces of the conversation `id`, or else of all that has these labels."""
    temporal, prefix = connection.temporal, connection.conversation("")
    removal = (await connection.require_store()).removal
    await catch_up(temporal)
    if id and (job := job_of_conversation(id)):
        labels = {JOB_LABEL: job}
    conversations = await (
        removal.labelled(Selection(prefix, labels)) if labels else removal.family(f"{prefix}{id}")
    )
    # A job leads to its items, so it goes first, which is to be deleted last.
    conversations.sort(key=lambda each: not each.id.startswith(prefix + names.JOB_PREFIX))
    ids = {each.id.removeprefix(prefix) for each in conversations} | ({id} if id else set())

    def is_doomed(origin: WorkOrigin) -> bool:
        return origin.session in ids or bool(labels and labels.items() <= origin.labels.items())

    with translated(id or "*"):
        labelled, unread = await _by_label(connection, labels) if labels else ([], [])
        unread += await _listed(temporal, f"{_IS_TICK} AND {_MAY_BE_UNSTORED}")
        origins = await for_each(partial(read_origin, temporal), unread)
        labelled += [
            each for each, origin in zip(unread, origins, strict=True) if is_doomed(origin)
        ]
        # A label on one execution says nothing of the others with its id, so they are left alone.
        wanted = [(each.id, each.run_id) for each in labelled]
        for some in await for_each(partial(_by_id, connection), ids):
            wanted += some
        for some in await for_each(partial(_readers, connection), {e.id for e in labelled} - ids):
            wanted += some
        types = WORKFLOWS if labels else [names.TURN_WORKFLOW]
        schedules = await read_schedules(temporal, types=types)
    doomed = [schedule.id for schedule in schedules if is_doomed(schedule.origin)]
    return Traces(conversations, await describe_ours(temporal, wanted), doomed)


async def awaited(connection: Connection) -> set[str]:
    """The conversations that a waiting turn or a delayed run will continue, or will fork."""
    temporal, database = connection.temporal, (await connection.require_store()).database
    await catch_up(temporal)
    is_later = f"{_IS_TURN} OR ExecutionTime > '{datetime.now(UTC).isoformat()}'"
    with translated("*"):
        query = f"{_IS_WORK} AND ExecutionStatus = 'Running' AND ({is_later})"
        waiting = await _listed(temporal, query)
    keys = set()
    origins = await for_each(partial(read_origin, temporal), waiting)
    for execution, origin in zip(waiting, origins, strict=True):
        keys.add(connection.conversation(origin.session or session_of_turn(execution.id) or ""))
        if isinstance(point := origin.fork_from, ForkPoint):
            keys.add(connection.conversation(point.id))
        elif point:
            holders = await holders_of(database, temporal.namespace, point)
            keys.update(holder.conversation for holder in holders[:1])
    return keys


async def describe_ours(temporal: TemporalClient, wanted: Iterable[Execution]) -> list[Description]:
    """Those of the executions that exist and are Perdure's, each once."""
    found = await for_each(lambda each: describe(temporal, each[0], each[1] or None), set(wanted))
    ours = (each for each in found if each and each.workflow_type in (*HELPERS, *_WORK))
    return list({each.run_id: each for each in ours}.values())


async def relatives(temporal: TemporalClient, execution: Description) -> list[Execution]:
    """The executions before and after this one, its turn, and its children."""
    runs = [reset_into(execution)]
    others = []
    if execution.parent_id and execution.workflow_type == names.RUN_WORKFLOW:
        parent = await describe(temporal, execution.parent_id, execution.parent_run_id)
        if parent and parent.workflow_type == names.TURN_WORKFLOW:
            others.append((parent.id, parent.run_id))
    handle = temporal.get_workflow_handle(execution.id, run_id=execution.run_id)
    with translated(execution.id), unless_not_found():
        async for event in handle.fetch_history_events():
            runs += [
                event.workflow_execution_started_event_attributes.continued_execution_run_id,
                event.workflow_execution_continued_as_new_event_attributes.new_execution_run_id,
                event.workflow_task_failed_event_attributes.base_run_id,
            ]
            child = event.child_workflow_execution_started_event_attributes.workflow_execution
            if child.workflow_id:
                others.append((child.workflow_id, child.run_id))
    return others + [(execution.id, run) for run in runs if run]


async def catch_up(temporal: TemporalClient) -> None:
    """Wait until Temporal's index has what was accepted before now.

    Temporal doesn't tell its lag, so this starts a workflow that nobody serves, and looks for it.
    """
    id, began = f"perdure-probe-{uuid.uuid4()}", time.monotonic()
    with translated(id):
        probe = await temporal.start_workflow(
            names.PROBE_WORKFLOW,
            id=id,
            task_queue=names.PROBE_WORKFLOW,
            execution_timeout=timedelta(seconds=TIMINGS.index_lag + 60),
        )
        try:
            while not await _listed(temporal, f"WorkflowId = '{id}'"):
                if (waited := time.monotonic() - began) > TIMINGS.index_lag:
                    problem = f"Temporal's index of workflows is over {waited:.0f} s behind"
                    raise PerdureError("unavailable", f"{problem}; repeat the call later")
                await asyncio.sleep(min(waited / 2, 1))
            lag = time.monotonic() - began
        finally:
            with suppress(PerdureError):  # It would time out by itself.
                await delete_execution(temporal, (id, probe.result_run_id or ""))
    # Each of Temporal's shards indexes by itself, so the others get as long again.
    await asyncio.sleep(lag)


async def delete_execution(temporal: TemporalClient, execution: Execution) -> None:
    id, run_id = execution
    request = DeleteWorkflowExecutionRequest(namespace=temporal.namespace)
    request.workflow_execution.workflow_id, request.workflow_execution.run_id = id, run_id
    with translated(id), unless_not_found():
        await temporal.workflow_service.delete_workflow_execution(request, retry=True)


async def _by_label(
    connection: Connection, labels: Mapping[str, str]
) -> tuple[list[WorkflowExecution], list[WorkflowExecution]]:
    """The executions that are indexed with these labels, and those that only their start can tell.

    A caller in another language sets no search attribute, and a namespace may lack ours.
    """
    temporal, has_labels = connection.temporal, label_query(labels)
    try:
        indexed = await _listed(temporal, f"{_IS_WORK} AND {has_labels}")
        is_scheduler = "TemporalNamespaceDivision = 'TemporalScheduler'"
        indexed += await _listed(temporal, f"{is_scheduler} AND {has_labels}")
        unlabelled = f"{names.LABELS_ATTRIBUTE.name} IS NULL AND {_MAY_BE_UNSTORED}"
        others = await _listed(temporal, f"{_IS_WORK} AND {unlabelled}")
    except RPCError as error:
        if error.status != RPCStatusCode.INVALID_ARGUMENT:
            raise
        indexed, others = [], await _listed(temporal, _IS_WORK)
    keys = [connection.conversation(each.id) for each in others]
    stored = await (await connection.require_store()).removal.executions(keys)
    return (
        [each for each in indexed if labels.items() <= labels_of(each).items()],
        [each for each in others if each.run_id not in stored],
    )


async def _by_id(connection: Connection, id: str) -> list[Execution]:
    """Every execution with this id, with its readers, its queue and its turns."""
    removal = (await connection.require_store()).removal
    stored = await removal.executions([connection.conversation(id)])
    found = [(id, execution) for execution in ("", *stored)]
    found += [(queue_id(id), "")] if can_queue(id) else []
    terms = [f"WorkflowId STARTS_WITH '{names.reader_prefix(id)}'"]
    if is_plain(id):
        terms.append(f"WorkflowId IN ('{id}', '{queue_id(id)}')")
        terms.append(f"WorkflowId STARTS_WITH '{turn_prefix(id)}'")
    else:
        # This prefix fits more sessions. A turn that has completed is found through its run.
        prefix = "".join(takewhile(is_plain, turn_prefix(id)))
        terms.append(f"(WorkflowId STARTS_WITH '{prefix}' AND ExecutionStatus != 'Completed')")
    if job := job_of_conversation(id):
        latest = await describe(connection.temporal, job)
        found += [(job, "")] if latest and latest.workflow_type == names.JOB_WORKFLOW else []
        terms += [f"({_IS_JOB} AND WorkflowId = '{job}')"] if is_plain(job) else []
    listed = await _listed(connection.temporal, " OR ".join(terms))
    # The turns of the session `a/b` have the prefix of the session `a` too.
    return found + [(e.id, e.run_id) for e in listed if session_of_turn(e.id) in (None, id)]


async def _readers(connection: Connection, id: str) -> list[Execution]:
    """The readers of an id whose conversation was pruned. They hold its pages too."""
    if await (await connection.require_store()).has_any_run(connection.conversation(id)):
        return []
    query = f"WorkflowId STARTS_WITH '{names.reader_prefix(id)}'"
    return [(each.id, each.run_id) for each in await _listed(connection.temporal, query)]


async def _listed(temporal: TemporalClient, query: str) -> list[WorkflowExecution]:
    return [found async for found in temporal.list_workflows(query)]
