"""Look at a job, and pause, resume, cancel, retry or delete it."""

import shlex
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from perdure import Client, JobStatus
from perdure.cli.command import Connect, command, hints_for
from perdure.cli.options import AsJson, Limits, Model, Options, with_model
from perdure.cli.terminal import say, say_json
from perdure.protocol.jobs import JOB_LABEL, STOPPED_JOB_STATES
from perdure.protocol.usage import Costed, cost_text, spending_text
from perdure.protocol.values import preview

app = typer.Typer(help=__doc__, no_args_is_help=True)

JobId = Annotated[str, typer.Argument(metavar="ID", help="The id that `perdure map` has printed.")]
MaxCost = Annotated[
    float | None,
    typer.Option(metavar="DOLLARS", help="Pause once the whole job has cost this much."),
]


def with_max_cost(limits: dict[str, Any] | None, max_cost: float | None) -> dict[str, Any] | None:
    if max_cost is None:
        return limits
    if (limits or {}).get("max_cost", max_cost) != max_cost:
        raise typer.BadParameter("--max-cost and --limits name different costs; give one")
    return {**(limits or {}), "max_cost": max_cost}


def job_command(verb: str, id: str, *options: str) -> str:
    """Return a command on this job, to be pasted into a shell."""
    return hints_for(id).command(verb, options=options).replace("perdure", "perdure job", 1)


def counts_text(status: JobStatus) -> str:
    counts = {
        "completed": status.completed,
        "failed": status.failed,
        "cancelled": status.cancelled,
        "running": status.running - status.waiting,
        "waiting or paused": status.waiting,
        "not begun": status.pending,
    }
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "none"


def next_steps(status: JobStatus) -> Iterator[str]:
    """Yield the commands that give a job what it needs."""
    is_spent = status.error and status.error.kind == "limit_exceeded"
    if status.state in STOPPED_JOB_STATES:
        advice = "  # with a higher --max-cost" if is_spent else ""
        yield f"  Resume:   {job_command('resume', status.id)}{advice}"
    elif status.failed:
        yield f"  Retry:    {job_command('retry', status.id)}"
    if status.waiting and not is_spent:  # Items that have paused at the limit need only the resume.
        label = shlex.quote(f"{JOB_LABEL}={status.id}")
        yield f"  Waiting:  perdure list --state waiting --label {label}  # or --state paused"


@app.command()
@command
async def status(client: Client, id: JobId, as_json: AsJson = False) -> None:
    """Show a job's state, its counts and its cost."""
    report = await client.get_job(id).status()
    if as_json:
        say_json(report.to_dict())
        return
    fields = {
        "state": report.state,
        "agent": report.agent,
        "items": f"{report.total:,}: {counts_text(report)}",
        "usage": spending_text(report.usage, report),
        "limit": cost_text(Costed(cost=report.max_cost)) if report.max_cost else None,
        "error": report.error and f"{report.error.kind}: {report.error.message}",
    }
    lines = [f"{name:<12} {preview(value, 2000)}" for name, value in fields.items() if value]
    say("\n".join([*lines, *next_steps(report)]))


@app.command()
@command
async def pause(client: Client, id: JobId) -> None:
    """Start no more items. Those that have begun go on."""
    await client.get_job(id).pause()
    say(f"Asked job {id} to pause.")


@app.command()
@command
async def resume(
    connect: Connect,
    id: JobId,
    max_cost: MaxCost = None,
    model: Model = None,
    options: Options = None,
    limits: Limits = None,
) -> None:
    """Continue a paused or cancelled job, perhaps with another model or higher limits."""
    limits = with_max_cost(limits, max_cost)
    client = await connect()
    await client.get_job(id).resume(limits=limits, options=with_model(options, model))
    say(f"Asked job {id} to resume.")


@app.command()
@command
async def cancel(client: Client, id: JobId) -> None:
    """Stop a job and its running items. Its results so far are kept."""
    await client.get_job(id).cancel()
    say(f"Asked job {id} to stop.")


@app.command()
@command
async def retry(client: Client, id: JobId) -> None:
    """Run the failed items again. Repeat `perdure map` to write their results."""
    say(f"Items to run again: {await client.get_job(id).retry_failed():,}.")


@app.command()
@command
async def delete(client: Client, id: JobId) -> None:
    """Erase a job that has ended, with its inputs and its items' runs."""
    await client.get_job(id).delete()
    say(f"Deleted job {id}.")
