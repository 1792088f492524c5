"""Waiting on a run from the command line."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from temporalio.api.enums.v1 import PendingWorkflowTaskState
from temporalio.client import WorkflowExecutionDescription
from temporalio.service import RPCError

from perdure import Client, PerdureError, Run
from perdure.cli.command import hints_for
from perdure.cli.questions import Asker
from perdure.cli.render import RunView
from perdure.cli.reports import spending
from perdure.cli.terminal import note, say_json
from perdure.client.unserved import without_warning
from perdure.temporal.executions import is_polled

PATIENCE = 2.0
"""How many seconds a worker that Temporal lists may take before its silence is mentioned."""
MAX_PAUSE = 30.0
"""The most seconds between two looks for a worker."""


async def follow(
    client: Client,
    run: Run,
    *,
    as_json: bool,
    after: int = 0,
    sub_agents: bool = False,
    asks: bool = False,
) -> None:
    """Print a run's updates until it ends. Ctrl-C leaves the run going.

    With `asks`, the run's questions are answered at the terminal.
    """
    hints = hints_for(run.turn_id or run.id)
    try:
        async with (
            minding_workers(client, run),
            run.stream(after, sub_agents=sub_agents) as updates,
        ):
            with RunView(hints) as view, Asker(run, hints) as asker:
                async for update in updates:
                    if as_json:
                        say_json(update.to_dict())
                        after = update.offset or after
                    elif not (asks and asker.takes(update)):
                        view.show(update)
    except asyncio.CancelledError:
        resume = ["--json", "--after", str(after)] if as_json else []
        note(
            f"\nDetached. The run goes on.\n"
            f"  Come back:  {hints.command('watch', options=resume)}\n"
            f"  Stop it:    {hints.command('cancel')}",
            "none",
        )
        raise
    if not as_json:
        # A worker that has gone since the run ended is no reason to wait or to fail.
        with suppress(PerdureError, TimeoutError):
            note(spending(await asyncio.wait_for(run.status(), PATIENCE)))


@asynccontextmanager
async def minding_workers(
    client: Client, run: Run, *, is_quick: bool = False
) -> AsyncIterator[None]:
    """Say so if the block waits because no worker serves the run.

    A block that `is_quick` only asks a worker, so being slow is itself worth a warning.
    """

    async def mind() -> None:
        if await warn_if_unserved(client, run):
            return
        pause = PATIENCE
        while True:
            await asyncio.sleep(pause)
            if await warn_if_unserved(client, run, even_if_ended=True):
                return
            if is_quick:
                note("warning: no answer yet. Is a worker running?", "yellow")
                return
            pause = min(2 * pause, MAX_PAUSE)

    minding = asyncio.create_task(mind())
    try:
        with without_warning():
            yield
    finally:
        minding.cancel()


async def warn_if_unserved(client: Client, run: Run, *, even_if_ended: bool = False) -> bool:
    """Return whether it has warned. A run that has ended can usually be read without a worker."""
    try:
        description = await client.temporal.get_workflow_handle(run.turn_id or run.id).describe()
    except RPCError:  # Temporal may have forgotten the run.
        return False
    queue = description.task_queue
    if description.close_time and not even_if_ended:
        return False
    if not await is_polled(client.temporal, queue):
        problem = f"no worker is polling the task queue {queue!r}"
    elif _is_overdue(description):
        problem = f"no worker on the task queue {queue!r} has taken the run's task"
    else:
        return False
    note(f"warning: {problem}, so the run waits. Start one with `perdure worker FILE`.", "yellow")
    return True


def _is_overdue(description: WorkflowExecutionDescription) -> bool:
    """Temporal lists a worker that has died for five more minutes, but nobody takes its tasks."""
    task = description.raw_description.pending_workflow_task
    is_untaken = task.state == PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_SCHEDULED
    return is_untaken and time.time() - task.scheduled_time.ToMilliseconds() / 1000 >= PATIENCE
