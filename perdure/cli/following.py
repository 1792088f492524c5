"""Waiting on a run from the command line."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from temporalio.service import RPCError

from perdure import Client, PerdureError, Run
from perdure.cli.hints import Hints
from perdure.cli.questions import Asker
from perdure.cli.render import RunView
from perdure.cli.reports import spending
from perdure.cli.terminal import note, say_json
from perdure.client.relay import is_polled

PATIENCE = 2.0
"""Seconds before a missing worker is mentioned. One that is just starting gets that long."""


async def follow(
    client: Client,
    run: Run,
    *,
    as_json: bool,
    address: str | None,
    after: int = 0,
    sub_agents: bool = False,
    asks: bool = False,
) -> None:
    """Print a run's updates until it ends. Ctrl-C leaves the run going.

    With `asks`, the run's questions are answered at the terminal.
    """
    hints = Hints(run.id, address)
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
async def minding_workers(client: Client, run: Run) -> AsyncIterator[None]:
    """If the block takes a while and no worker serves the run, say that this is why."""

    async def mind() -> None:
        await asyncio.sleep(PATIENCE)
        await warn_if_unserved(client, run)

    minding = asyncio.create_task(mind())
    try:
        yield
    finally:
        minding.cancel()


async def warn_if_unserved(client: Client, run: Run) -> None:
    temporal = client.temporal
    with suppress(RPCError):  # Temporal may have forgotten the run.
        queue = (await temporal.get_workflow_handle(run.id).describe()).task_queue
        if not await is_polled(temporal, queue):
            note(
                f"warning: no worker is polling the task queue {queue!r}, so the run waits. "
                "Start one with `perdure worker FILE`.",
                "yellow",
            )
