"""Commands for schedules. Temporal's own CLI and UI can manage the same ones."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Annotated, Any

import typer
from temporalio.client import ScheduleHandle
from temporalio.service import RPCError, RPCStatusCode

import perdure
from perdure.cli.command import Address, TaskQueue, command
from perdure.cli.options import (
    INPUT,
    AsJson,
    FairnessKey,
    Files,
    Labels,
    Limits,
    Model,
    Options,
    Priority,
    duration_option,
    json_option,
    labels_from,
    user_input,
    with_model,
)
from perdure.cli.terminal import say, say_json
from perdure.client.schedules import WORKFLOWS
from perdure.protocol.values import plain, preview

app = typer.Typer(help="Start runs at set times.", no_args_is_help=True)

ScheduleId = Annotated[str, typer.Argument(metavar="ID", help="The schedule's id.")]


@app.command()
@command
async def create(
    id: ScheduleId,
    agent: Annotated[str, typer.Argument(help="The agent's name.")],
    text: Annotated[str | None, INPUT] = None,
    cron: Annotated[str | None, typer.Option(help="As in a crontab: '0 9 * * MON-FRI'.")] = None,
    time_zone: Annotated[
        str | None, typer.Option(help="For --cron, such as Europe/Oslo.", show_default="UTC")
    ] = None,
    every: Annotated[Any, duration_option("An interval instead, such as 15min.")] = None,
    session: Annotated[
        str | None, typer.Option(help="A conversation that each tick continues.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace the schedule if it exists.")
    ] = False,
    file: Files = None,
    model: Model = None,
    instructions: Annotated[str | None, typer.Option(help="Instructions for each run.")] = None,
    options: Options = None,
    limits: Limits = None,
    context: Annotated[Any, json_option("Data for the agent's tools.")] = None,
    label: Labels = None,
    priority: Priority = None,
    fairness_key: FairnessKey = None,
    address: Address = None,
    task_queue: TaskQueue = None,
) -> None:
    """Run an agent on a schedule. A tick is skipped while the previous one is still going."""
    if (cron is None) == (every is None):
        raise typer.BadParameter("give either --cron or --every")
    async with await perdure.connect(address=address, task_queue=task_queue) as client:
        handle = await client.agent(agent).schedule(
            id,
            user_input(text, file),
            cron=cron,
            every=every,
            time_zone=time_zone,
            replace=replace,
            session=session,
            instructions=instructions,
            options=with_model(options, model),
            limits=limits,
            context=context,
            labels=labels_from(label),
            priority=priority,
            fairness_key=fairness_key,
        )
        ticks = (await handle.describe()).info.next_action_times
    say(f"Scheduled {id}: {_next(ticks)}.")


@app.command("list")
@command
async def list_schedules(as_json: AsJson = False, address: Address = None) -> None:
    """List the schedules that start runs. Temporal's list can be a moment behind."""
    async with await perdure.connect(address=address) as client:
        rows = [
            (entry.id, entry.schedule.state.paused, entry.info.next_action_times)
            async for entry in await client.temporal.list_schedules()
            if entry.schedule
            and entry.info
            and entry.raw_entry.info.workflow_type.name in WORKFLOWS
        ]
    if as_json:
        listed = [{"id": id, "paused": paused, "next_ticks": ticks} for id, paused, ticks in rows]
        say_json(plain(listed))
        return
    for id, paused, ticks in rows:
        say(f"{preview(id, 1000)}: {'paused' if paused else _next(ticks)}")


@app.command()
@command
async def trigger(id: ScheduleId, address: Address = None) -> None:
    """Start a tick now."""
    async with _schedule(id, address) as handle:
        await handle.trigger()
    say(f"Triggered {id}.")


@app.command()
@command
async def pause(id: ScheduleId, address: Address = None) -> None:
    """Start no more ticks until the schedule is resumed."""
    async with _schedule(id, address) as handle:
        await handle.pause()
    say(f"Paused {id}.")


@app.command()
@command
async def resume(id: ScheduleId, address: Address = None) -> None:
    """Let a paused schedule start ticks again."""
    async with _schedule(id, address) as handle:
        await handle.unpause()
    say(f"Resumed {id}.")


@app.command()
@command
async def delete(id: ScheduleId, address: Address = None) -> None:
    """Delete a schedule. Its runs and their conversations stay."""
    async with _schedule(id, address) as handle:
        await handle.delete()
    say(f"Deleted {id}.")


@asynccontextmanager
async def _schedule(id: str, address: str | None) -> AsyncIterator[ScheduleHandle]:
    async with await perdure.connect(address=address) as client:
        handle = client.temporal.get_schedule_handle(id)
        try:
            action = (await handle.describe()).raw_description.schedule.action
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            raise perdure.PerdureError("not_found", f"no schedule {id!r}") from None
        if action.start_workflow.workflow_type.name not in WORKFLOWS:
            raise perdure.PerdureError("not_found", f"the schedule {id!r} starts no Perdure run")
        yield handle


def _next(ticks: Sequence[datetime]) -> str:
    return f"the next tick is at {ticks[0]:%Y-%m-%d %H:%M:%S} UTC" if ticks else "no tick is due"
