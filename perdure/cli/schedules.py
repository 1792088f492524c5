"""Start runs at set times.

Temporal's own CLI and UI can manage the same schedules.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any

import typer
from temporalio.client import ScheduleHandle
from temporalio.service import RPCError, RPCStatusCode

import perdure
from perdure import Client
from perdure.cli.command import QueueConnect, command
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
    WorkspaceFiles,
    duration_option,
    json_option,
    labels_from,
    user_input,
    with_model,
)
from perdure.cli.terminal import say, say_json
from perdure.cli.workspaces import local_files
from perdure.client.schedules import WORKFLOWS
from perdure.protocol.values import plain, preview

app = typer.Typer(help="Start runs at set times.", no_args_is_help=True)

ScheduleId = Annotated[str, typer.Argument(metavar="ID", help="The schedule's id.")]


@app.command()
@command
async def create(
    connect: QueueConnect,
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
    files: WorkspaceFiles = None,
    model: Model = None,
    instructions: Annotated[str | None, typer.Option(help="Instructions for each run.")] = None,
    options: Options = None,
    limits: Limits = None,
    context: Annotated[Any, json_option("Data for the agent's tools.")] = None,
    label: Labels = None,
    priority: Priority = None,
    fairness_key: FairnessKey = None,
) -> None:
    """Run an agent on a schedule. A tick is skipped while the previous one is still going."""
    if (cron is None) == (every is None):
        raise typer.BadParameter("give either --cron or --every")
    input, labels = user_input(text, file), labels_from(label)
    found = local_files(files)
    client = await connect()
    handle = await client.agent(agent).schedule(
        id,
        input,
        cron=cron,
        every=every,
        time_zone=time_zone,
        replace=replace,
        session=session,
        files=found,
        instructions=instructions,
        options=with_model(options, model),
        limits=limits,
        context=context,
        labels=labels,
        priority=priority,
        fairness_key=fairness_key,
    )
    ticks = (await handle.describe()).info.next_action_times
    say(f"Scheduled {id}: {_next(ticks)}.")


@app.command("list")
@command
async def list_schedules(client: Client, as_json: AsJson = False) -> None:
    """List the schedules that start runs. Temporal's list can be a moment behind."""
    rows = [
        (entry.id, entry.schedule.state.paused, entry.info.next_action_times)
        async for entry in await client.temporal.list_schedules()
        if entry.schedule and entry.info and entry.raw_entry.info.workflow_type.name in WORKFLOWS
    ]
    if as_json:
        listed = [{"id": id, "paused": paused, "next_ticks": ticks} for id, paused, ticks in rows]
        say_json(plain(listed))
        return
    for id, paused, ticks in rows:
        say(f"{preview(id, 1000)}: {'paused' if paused else _next(ticks)}")


@app.command()
@command
async def trigger(client: Client, id: ScheduleId) -> None:
    """Start a tick now."""
    handle = await _schedule(client, id)
    await handle.trigger()
    say(f"Triggered {id}.")


@app.command()
@command
async def pause(client: Client, id: ScheduleId) -> None:
    """Start no more ticks until the schedule is resumed."""
    handle = await _schedule(client, id)
    await handle.pause()
    say(f"Paused {id}.")


@app.command()
@command
async def resume(client: Client, id: ScheduleId) -> None:
    """Let a paused schedule start ticks again."""
    handle = await _schedule(client, id)
    await handle.unpause()
    say(f"Resumed {id}.")


@app.command()
@command
async def delete(client: Client, id: ScheduleId) -> None:
    """Delete a schedule. Its runs and their conversations stay."""
    handle = await _schedule(client, id)
    await handle.delete()
    say(f"Deleted {id}.")


async def _schedule(client: Client, id: str) -> ScheduleHandle:
    """Return the handle of a schedule that starts runs."""
    handle = client.temporal.get_schedule_handle(id)
    try:
        action = (await handle.describe()).raw_description.schedule.action
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        raise perdure.PerdureError("not_found", f"no schedule {id!r}") from None
    if action.start_workflow.workflow_type.name not in WORKFLOWS:
        raise perdure.PerdureError("not_found", f"the schedule {id!r} starts no Perdure run")
    return handle


def _next(ticks: Sequence[datetime]) -> str:
    return f"the next tick is at {ticks[0]:%Y-%m-%d %H:%M:%S} UTC" if ticks else "no tick is due"
