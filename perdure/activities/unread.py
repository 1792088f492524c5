"""Input that is only in Temporal's history: too large for the workflow, or left by a terminate."""

import asyncio

from temporalio import activity
from temporalio.service import RPCError

from perdure.activities.children import await_close, guard_children
from perdure.activities.runtime import Runtime, conversation
from perdure.histories import Histories, may_have_left_input
from perdure.log import log
from perdure.protocol import names
from perdure.protocol.activity_io import MAX_NOTICES, Caller, ExecutionEnd, Stash, Stashed
from perdure.protocol.queue import WorkflowId
from perdure.protocol.requests import Injection
from perdure.protocol.values import shorten
from perdure.store.database import StoreError
from perdure.temporal.failures import unless_not_found


async def stash_input(runtime: Runtime, stash: Stash) -> Stashed:
    """Move input from the workflow, or from its history, to the store."""
    store = runtime.store_of(stash.store)
    found = await histories().resolve(stash.injections, stash.run)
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
            request = request or (await histories(caller.id).start_of(caller.execution)).request
            if request and request.session:
                await histories(caller.id).rescue_input(runtime.store, caller.execution)
    return ending


async def await_session(runtime: Runtime, workflow: WorkflowId) -> ExecutionEnd:
    """Wait until a session's run or queued turn has closed, and keep what a terminated run left."""
    await await_close(workflow.id)
    try:
        with unless_not_found():
            last = await activity.client().get_workflow_handle(workflow.id).describe()
            # Another task queue's store may have delivered that input, or erased it.
            if may_have_left_input(last) and last.task_queue == activity.info().task_queue:
                await histories(workflow.id).rescue_turn(runtime.store, last.run_id, {})
    except (RPCError, StoreError):
        raise
    except Exception:  # A history that the codec can't read must not stop the session's turns.
        log.exception("could not read a terminated run's input")
    return ExecutionEnd()


async def rescue_earlier_runs(runtime: Runtime, run: str) -> None:
    """Keep for this run what the session's earlier runs had accepted, if they were terminated.

    The store names the execution that wrote to it last. One that was terminated before it could
    write has a guard, which keeps its input, but which may not have had a worker yet.
    """
    workflow_id = activity.info().workflow_id or ""
    follows = runtime.store.link(conversation(), run, "follows")
    for execution in dict.fromkeys(await asyncio.gather(follows, _guarded_early(workflow_id))):
        if execution:
            await histories().rescue_input(runtime.store, execution)


async def _guarded_early(workflow_id: str) -> str | None:
    """The execution of this session whose early guard has yet to finish, if there is one."""
    with unless_not_found():
        handle = activity.client().get_workflow_handle(names.early_guard_id(workflow_id))
        guard = await handle.describe()
        return None if guard.close_time else guard.parent_run_id
    return None


def histories(workflow_id: str | None = None) -> Histories:
    """Return the histories of this activity's run, or of another in its namespace."""
    return Histories(activity.client(), workflow_id or activity.info().workflow_id or "")
