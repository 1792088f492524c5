"""The end of a conversation's life: deleting it on request, and pruning it by its age."""

import asyncio
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

from temporalio.client import Client as TemporalClient
from temporalio.client import WorkflowExecutionDescription as Description
from temporalio.client import WorkflowExecutionStatus as Status

from perdure.client import traces
from perdure.client.connection import Connection
from perdure.client.origins import for_each
from perdure.client.pairing import check_namespace, separate_namespaces
from perdure.client.schedules import WORKFLOWS
from perdure.client.traces import Execution
from perdure.protocol import names
from perdure.protocol.errors import PerdureError
from perdure.protocol.jobs import JOB_LABEL, job_conversation, job_of_conversation
from perdure.protocol.labels import check_labels
from perdure.store.jobs import StoredJob
from perdure.store.removal import Listed, Removal
from perdure.store.store import Store
from perdure.temporal.executions import address_of, describe, has_begun, is_open, was_cut_off
from perdure.temporal.failures import translated, unless_not_found
from perdure.timings import TIMINGS

MAX_ROUNDS = 5
"""How often `delete` looks again and finds more, before it blames callers who keep sending."""


@dataclass
class Pruned:
    """How many of each `prune` deleted."""

    conversations: int = 0
    updates: int = 0


@dataclass
class Deleted:
    """The ids of what `delete` removed. `pending` are runs and turns that had not begun."""

    conversations: set[str] = field(default_factory=set)
    pending: set[str] = field(default_factory=set)
    schedules: set[str] = field(default_factory=set)
    histories: set[Execution] = field(default_factory=set)
    spend: bool = False
    """Whether the labels had a budget, or spend on record."""


def check_target(id: str | None, labels: Mapping[str, str] | None) -> dict[str, str]:
    """Refuse a deletion that names both an id and labels, or neither. Return the labels."""
    checked = check_labels(labels)
    if (id is None) != bool(checked) or not (id is None or (isinstance(id, str) and id)):
        raise PerdureError("invalid_input", "give either an id or at least one label")
    return checked


async def delete(
    connection: Connection, id: str | None, labels: Mapping[str, str] | None, histories: bool
) -> Deleted:
    """Remove what there is, and look again until nothing is left."""
    checked = check_target(id, labels)
    store, deleted = await _own_store(connection), Deleted()
    if id and await store.labels(connection.conversation(job := job_conversation(id))):
        id = id if await store.has_any_run(connection.conversation(id)) else job
    for _ in range(MAX_ROUNDS):
        found = await traces.find(connection, id, checked)
        await _refuse_running_jobs(connection, found)
        if await _stop_pending(connection.temporal, found, deleted):
            continue  # A turn or a tick may just have started a run.
        if not await _remove(connection, found, deleted, histories):
            break
    else:
        raise PerdureError("already_running", "new work keeps arriving; stop its callers first")
    if checked:
        deleted.spend = await store.budgets.erase(connection.conversation(""), checked)
    await store.removal.finish(connection.conversation(""), rewrite=True)
    if id and deleted == Deleted():
        raise PerdureError("not_found", f"{store.database.location} has no conversation {id!r}")
    return deleted


async def _refuse_running_jobs(connection: Connection, found: traces.Traces) -> None:
    """Refuse a job that would start more items. One that is paused can be stopped."""
    temporal, store = connection.temporal, await connection.require_store()
    for each in found.executions:
        if each.workflow_type == names.JOB_WORKFLOW and not each.close_time:
            row = await StoredJob(store, temporal.namespace, each.id).find()
            if row and row.state == "running" and (row.running or row.last_place):
                raise _busy(each.id)


async def _stop_pending(temporal: TemporalClient, found: traces.Traces, deleted: Deleted) -> bool:
    """End all that has not begun, and return whether there was any. Refuse a run that has begun."""
    kinds = (*WORKFLOWS, names.QUEUE_WORKFLOW, names.JOB_WORKFLOW)
    pending = [e for e in found.executions if not e.close_time and e.workflow_type in kinds]
    for execution in pending:
        if await _has_begun(temporal, execution):
            raise _busy(execution.id)

    async def delete_schedule(id: str) -> None:
        with translated(id), unless_not_found():
            await temporal.get_schedule_handle(id).delete()

    async def terminate(execution: Description) -> None:
        with translated(execution.id), unless_not_found():
            handle = temporal.get_workflow_handle(execution.id, run_id=execution.run_id)
            await handle.terminate(reason="its conversation was deleted")

    await for_each(delete_schedule, found.schedules)
    deleted.schedules.update(found.schedules)
    # A queue starts the next turn as soon as the run or turn ahead has ended, so it goes first.
    for kind in reversed(kinds):
        await for_each(terminate, (each for each in pending if each.workflow_type == kind))
    deleted.pending.update(each.id for each in pending if each.workflow_type in WORKFLOWS)
    return bool(pending or found.schedules)


async def _has_begun(temporal: TemporalClient, execution: Description) -> bool:
    if execution.workflow_type != names.RUN_WORKFLOW:
        return False
    with translated(execution.id), unless_not_found():
        is_rollover = address_of(execution).run != execution.run_id
        return is_rollover or await has_begun(temporal, execution)
    return False


async def _remove(
    connection: Connection, found: traces.Traces, deleted: Deleted, histories: bool
) -> bool:
    """Delete what has ended, and return whether there was any."""
    temporal, removal = connection.temporal, (await connection.require_store()).removal
    runs = [each for each in found.executions if each.workflow_type == names.RUN_WORKFLOW]
    if cut_off := {address_of(run).run for run in runs if run.status != Status.COMPLETED}:
        await removal.note_erased(cut_off)
    erased = []
    if histories:
        schedulers = [(f"temporal-sys-scheduler:{id}", "") for id in deleted.schedules]
        erased = await _erase(temporal, [(e.id, e.run_id) for e in found.executions] + schedulers)
        deleted.histories.update(erased)
    # The store leads to the histories, so it is deleted last, and a second call can finish the job.
    for conversation in reversed(found.conversations):
        id = _id_of(connection, conversation.id)
        if is_open(await describe(temporal, id)):
            raise _busy(id)
        if await _delete_conversation(connection, conversation):
            deleted.conversations.add(id)
    await _await_removal(temporal, erased)
    # Readers don't count, since a subscriber starts a new one whenever its own is deleted.
    has_work = any(each.workflow_type in WORKFLOWS for each in found.executions)
    return bool(found.conversations or (histories and has_work))


async def _delete_conversation(connection: Connection, listed: Listed) -> bool:
    """Delete a conversation. A job's budget goes with it, so that its id can be used anew."""
    store = await connection.require_store()
    if job := job_of_conversation(_id_of(connection, listed.id)):
        await store.budgets.erase(connection.conversation(""), {JOB_LABEL: job}, keeps_spend=True)
    return await store.removal.delete(listed)


async def _erase(temporal: TemporalClient, executions: Iterable[Execution]) -> list[Execution]:
    """Ask Temporal to delete these executions and their relatives, and return all of those.

    Work that is still open stays. What was to go has been stopped, so this is someone else's.
    """
    levels: list[list[Execution]] = []
    seen: set[Execution] = set()
    wanted = set(executions)
    while wanted:
        level = [
            each
            for each in await traces.describe_ours(temporal, wanted)
            if (each.id, each.run_id) not in seen
            and (each.close_time or each.workflow_type in traces.HELPERS)
        ]
        levels.append([(each.id, each.run_id) for each in level])
        seen.update(levels[-1])
        relatives = await for_each(partial(traces.relatives, temporal), level)
        wanted = {execution for some in relatives for execution in some} - seen
    # Each goes before the one that led to it, so a second call finds whatever the first has left.
    for found in reversed(levels):
        await for_each(partial(traces.delete_execution, temporal), found)
    return list(seen)


async def _await_removal(temporal: TemporalClient, executions: Sequence[Execution]) -> None:
    """Wait until the histories are gone. Temporal serves them until its queues have moved on."""
    deadline, pause = time.monotonic() + TIMINGS.history_removal, 0.02
    while left := await traces.describe_ours(temporal, executions):
        if time.monotonic() > deadline:
            raise PerdureError(
                "unavailable",
                f"the store's data is deleted, but Temporal has yet to remove {len(left):,} of "
                f"the histories, such as that of {left[0].id!r}; repeat the call to wait for that",
            )
        executions = [(each.id, each.run_id) for each in left]
        await asyncio.sleep(pause := min(pause * 2, 2))


def _busy(id: str) -> PerdureError:
    return PerdureError("already_running", f"{id!r} is running; cancel it first")


async def prune(
    connection: Connection, conversations: timedelta | None, updates: timedelta | None
) -> Pruned:
    """Remove what is older than these ages, except what a run or a waiting turn still needs."""
    ages = [age.total_seconds() for age in (conversations, updates) if age is not None]
    if not ages or min(ages) < 0:
        raise PerdureError("invalid_input", "give an age for conversations, updates or both")
    removal, prefix = (await _own_store(connection)).removal, connection.conversation("")
    pruned, now = Pruned(), await removal.now()
    delete_before, trim_before = (
        0 if age is None else now - age.total_seconds() for age in (conversations, updates)
    )
    cutoff = max(delete_before, trim_before)
    awaited = await traces.awaited(connection) if delete_before else set()
    jobs = _KeptJobs(connection, delete_before)
    old_jobs: list[Listed] = []
    async for listed in removal.older(prefix, cutoff):
        callers = await removal.callers(listed.id)
        if any([await _is_running(connection, caller) for caller in callers]):
            continue  # A running run's stream, steps and files include those of its sub-agents.
        is_idle, id = listed.touched_at < cutoff, _id_of(connection, listed.id)
        latest = await describe(connection.temporal, id) if is_idle else None
        is_over = is_idle and not is_open(latest)
        is_awaited = not awaited.isdisjoint([listed.id, *callers])
        if (
            is_over
            and listed.touched_at < delete_before
            and not is_awaited
            and not await jobs.keep(listed.id)
        ):
            if job_of_conversation(id):
                old_jobs.append(listed)  # It leads to its items, so it goes after them.
            else:
                pruned.conversations += await _expire(removal, listed, latest)
        elif updates is not None:
            pruned.updates += await removal.prune_updates(listed, trim_before, is_over=is_over)
    for listed in old_jobs:
        await _delete_conversation(connection, listed)
    await removal.finish(prefix, rewrite=False)
    return pruned


async def _expire(removal: Removal, listed: Listed, latest: Description | None) -> bool:
    """Delete a conversation, so that its `latest` execution can't pass for one that never began."""
    cut_off = address_of(latest).run if latest and was_cut_off(latest) else None
    return await removal.delete(listed, cut_off=cut_off)


class _KeptJobs:
    """The jobs that are open or were active after a time. Their items hold their results."""

    def __init__(self, connection: Connection, time: float) -> None:
        self._connection, self._time = connection, time
        self._is_kept: dict[str, bool] = {}

    async def keep(self, key: str) -> bool:
        """Whether this conversation is one of those jobs, or belongs to one."""
        connection, store = self._connection, await self._connection.require_store()
        if not (job := (await store.labels(key)).get(JOB_LABEL)):
            return False
        if job not in self._is_kept:
            own = await store.removal.family(connection.conversation(job_conversation(job)))
            is_recent = any(each.touched_at >= self._time for each in own)
            self._is_kept[job] = is_recent or is_open(await describe(connection.temporal, job))
        return self._is_kept[job]


async def _own_store(connection: Connection) -> Store:
    """The store, if this Temporal server is the one that knows which of its runs are going."""
    store = await connection.used_store()
    await check_namespace(connection.temporal, store)
    await separate_namespaces(connection.temporal, store.database)
    return store


async def _is_running(connection: Connection, key: str) -> bool:
    return is_open(await describe(connection.temporal, _id_of(connection, key)))


def _id_of(connection: Connection, key: str) -> str:
    return key.removeprefix(connection.conversation(""))
