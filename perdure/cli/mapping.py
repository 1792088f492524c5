"""The command that runs an agent over a file or a folder, as a job."""

import asyncio
import codecs
import functools
import hashlib
import json
import os
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import nullcontext, suppress
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from temporalio.service import RPCError

from perdure import Client, Job, JobInput, JobItem, JobStatus, PerdureError
from perdure.cli.command import QueueConnect, command
from perdure.cli.following import minding_workers
from perdure.cli.jobs import MaxCost, counts_text, job_command, next_steps, with_max_cost
from perdure.cli.map_input import BadRow, InputFile, InputSummary
from perdure.cli.map_output import OutputFile, Record
from perdure.cli.options import (
    FairnessKey,
    Labels,
    Limits,
    Model,
    Options,
    Priority,
    WorkspaceFiles,
    json_option,
    labels_from,
    with_model,
)
from perdure.cli.starting import fork_point
from perdure.cli.terminal import inert, note, say, stderr
from perdure.cli.workspaces import local_files
from perdure.protocol.errors import Failure
from perdure.protocol.jobs import STOPPED_JOB_STATES
from perdure.protocol.requests import RunSettings, priority_of, request_of
from perdure.protocol.usage import cost_text
from perdure.protocol.values import preview

ITEMS_FAILED = 3
"""The exit status when the results are written, and some are errors."""
UNFINISHED = 4
"""The exit status when the job is paused or cancelled, or the results are partial."""
REFRESH_SECONDS = 1.0


def _known_encoding(name: str | None) -> str | None:
    try:
        "".encode(name or "utf-8")
        return name and codecs.lookup(name).name
    except LookupError:
        raise typer.BadParameter("expected an encoding such as windows-1252") from None


@command
async def map_inputs(
    connect: QueueConnect,
    agent: Annotated[str, typer.Argument(help="The agent's name.")],
    input: Annotated[Path, typer.Argument(help="A .jsonl, .csv or .tsv file, or a folder.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT", help="A .jsonl or .csv file to write.")
    ],
    key: Annotated[
        str | None,
        typer.Option(help="The column of the keys.", show_default="key, id or the row's number"),
    ] = None,
    column: Annotated[
        str | None, typer.Option(help="The column to send.", show_default="input or the whole row")
    ] = None,
    glob: Annotated[str | None, typer.Option(help="Only such files, as in '*.pdf'.")] = None,
    encoding: Annotated[
        str | None,
        typer.Option(callback=_known_encoding, help="The input's encoding.", show_default="UTF-8"),
    ] = None,
    id: Annotated[
        str | None, typer.Option(help="The job's id.", show_default="from the inputs and settings")
    ] = None,
    batch: Annotated[
        bool, typer.Option("--batch", help="Use the vendor's batch API: half price, within a day.")
    ] = False,
    max_cost: MaxCost = None,
    concurrency: Annotated[
        int | None,
        typer.Option(min=1, help="Items at a time.", show_default="20, or 10,000 with --batch"),
    ] = None,
    files: WorkspaceFiles = None,
    model: Model = None,
    instructions: Annotated[str | None, typer.Option(help="Instructions for each item.")] = None,
    options: Options = None,
    limits: Limits = None,
    context: Annotated[Any, json_option("Data for the agent's tools.")] = None,
    label: Labels = None,
    fork_from: Annotated[
        str | None,
        typer.Option(metavar="HEAD_OR_RUN", help="A conversation that each item goes on from."),
    ] = None,
    priority: Priority = None,
    fairness_key: FairnessKey = None,
    detach: Annotated[bool, typer.Option("--detach", help="Print the id and don't wait.")] = False,
    partial: Annotated[
        bool, typer.Option("--partial", help="Write OUT even if the job is paused or cancelled.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace OUT, whatever it holds.")
    ] = False,
) -> None:
    """Run an agent over each row of a file, or each file of a folder. Repeat it to pick up."""
    if detach and partial:
        raise typer.BadParameter("--detach writes nothing, so it takes no --partial")
    settings = RunSettings(
        instructions=instructions,
        options=with_model(options, model),
        limits=with_max_cost(limits, max_cost),
        context=context,
        labels=labels_from(label),
        batch=batch,
        priority=priority,
        fairness_key=fairness_key,
    )
    priority_of(settings)  # This and the next line check the settings before a long read.
    _, request = request_of(agent, None, settings)
    settings["files"] = local_files(files)
    out = OutputFile(output.expanduser(), overwrite)
    source = InputFile(input.expanduser(), key, column, glob, encoding, skip=out.path)
    out.check(source.path)
    summary = await source.check(functools.partial(_report, source.path))
    note(f"Read {len(summary.keys):,} items from {input}{_columns_text(summary)}.")

    client = await connect()
    work = request.to_dict() | {"task_queue": client.task_queue, "fork_from": fork_from}
    job = client.get_job(id or job_id(work, files, summary.digest))
    before = await _status_if_any(job)
    out.check_unused(job_exists=before is not None)
    settings["id"], settings["fork_from"] = job.id, await fork_point(client, fork_from, None)
    inputs = (JobInput(input=value, key=name) for name, value in source.items(summary))
    # Without the workers' store, a new job waits here for a worker to take its inputs.
    async with nullcontext() if before else minding_workers(client, client.get_run(job.id)):
        await client.agent(agent).map(inputs, concurrency=concurrency, **settings)
    note(_greeting(job.id, before))
    if before and not partial and _is_worth_resuming(await job.status()):
        await job.resume()
    if detach:
        say(job.id)
        return
    await _finish(job, await _wait(client, job), out, summary.keys, partial=partial)


def job_id(request: dict[str, Any], files: list[str] | None, inputs: str) -> str:
    """Derive an id from all that decides the results. The cost limit can change between calls."""
    limits = {k: v for k, v in (request.get("limits") or {}).items() if k != "max_cost"}
    paths = [os.path.abspath(os.path.expanduser(path)) for path in files or ()]
    work = json.dumps([{**request, "limits": limits}, paths, inputs], sort_keys=True)
    return f"{request['agent'][:100]}-{hashlib.sha256(work.encode()).hexdigest()[:16]}"


def _report(input: Path, row: BadRow) -> None:
    """Name a bad row on stderr. Rich would be slow for a file that has nothing but bad rows."""
    place = input / row.place if input.is_dir() else f"{input}, {row.place}"
    print(inert(f"{place}: {row.problem}").replace("\n", "\\n"), file=sys.stderr)


def _columns_text(summary: InputSummary) -> str:
    """Name the columns, since only the user can tell that a file's first row is no header."""
    names = preview(", ".join(map(repr, summary.columns)))
    return names and f", with the column{'s' * (len(summary.columns) > 1)} {names}"


async def _status_if_any(job: Job) -> JobStatus | None:
    try:
        return await job.status()
    except PerdureError as error:
        if error.kind != "not_found":
            raise
        return None


def _greeting(id: str, before: JobStatus | None) -> str:
    if before is None:
        return f"Started job {id}."
    if before.state == "completed":
        return f"Job {id} has run already. To run it afresh, give another --id."
    return f"Picked up job {id}: {counts_text(before)}."


def _is_worth_resuming(status: JobStatus) -> bool:
    """Whether a job that paused by itself may get further. What a person has paused stays so."""
    is_spent = status.max_cost is not None and status.known_cost >= status.max_cost
    return status.state == "paused" and status.error is not None and not is_spent


async def _wait(client: Client, job: Job) -> JobStatus:
    """Wait until the job ends or pauses. Ctrl-C leaves it going."""
    bar = asyncio.create_task(_show_progress(job))
    try:
        try:
            async with minding_workers(client, client.get_run(job.id)):
                return await _stopped(job)
        finally:
            bar.cancel()
            await asyncio.wait([bar])
    except asyncio.CancelledError:
        note(
            f"\nDetached. The job goes on. To pick it up, run the same command again.\n"
            f"  Status:   {job_command('status', job.id)}\n"
            f"  Stop it:  {job_command('cancel', job.id)}",
            "none",
        )
        raise


async def _stopped(job: Job) -> JobStatus:
    while True:
        try:
            return await job.wait()
        except PerdureError as error:
            if error.kind not in STOPPED_JOB_STATES:
                raise
        # Somebody may have resumed it.
        if (status := await job.status()).state in STOPPED_JOB_STATES:
            return status


class Pace(NamedTuple):
    """How many items had ended at a time."""

    seconds: float
    ended: int


def progress_text(status: JobStatus, first: Pace, now: float) -> str:
    """Return the counts, the cost and the time left, which goes by the pace since `first`."""
    ended = status.completed + status.failed
    parts = [f"{ended:,}/{status.total:,}"]
    parts += [f"{status.failed:,} failed"] if status.failed else []
    parts += [f"{status.waiting:,} waiting for a person"] if status.waiting else []
    parts.append(cost_text(status))
    if ended > first.ended:
        left = (status.total - ended) * (now - first.seconds) / (ended - first.ended)
        return ", ".join([*parts, f"{timedelta(seconds=round(left))} left"])
    return ", ".join([*parts, "time left unknown"])


async def _show_progress(job: Job) -> None:
    """Keep a bar on stderr until this is cancelled, if that is a terminal."""
    if not stderr.is_terminal:
        return
    from rich.progress import BarColumn, Progress, TextColumn

    columns = (BarColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=stderr, transient=True, refresh_per_second=2) as bar:
        task, first = bar.add_task("", total=None), None
        while True:
            with suppress(PerdureError, RPCError):  # The wait outlasts an outage, and so does this.
                status = await job.status()
                pace = Pace(time.monotonic(), status.completed + status.failed)
                first = first if first and first.ended <= pace.ended else pace
                text = progress_text(status, first, pace.seconds)
                bar.update(
                    task, description=text, completed=pace.ended, total=status.total, refresh=True
                )
            await asyncio.sleep(REFRESH_SECONDS)


async def _finish(
    job: Job, status: JobStatus, out: OutputFile, keys: list[str], *, partial: bool
) -> None:
    """Write the results if there are all of them or `partial` asks for it, and say how it went."""
    is_whole = status.state == "completed"
    errors: Counter[str] = Counter()
    examples: dict[str, Failure] = {}

    async def records() -> AsyncIterator[Record]:
        async for item in _every_item(job, keys, partial=partial):
            if item.error:
                errors[item.error.kind] += 1
                examples.setdefault(item.error.kind, item.error)
            yield _record(keys[item.position], item)

    if is_whole or partial:
        await out.write(records())
        note(f"Wrote {out.path}: {counts_text(status)}, {cost_text(status)}.", "none")
    else:
        note(f"Job {job.id} is {status.state}: {counts_text(status)}, {cost_text(status)}.", "red")
        note(f"{out.path} was not written. Add --partial to get the results so far.", "none")
    if status.error:
        note(f"  {status.error.kind}: {preview(status.error.message, 1000)}", "red")
    for kind, count in errors.most_common():
        note(f"  {count:,} with {kind}, such as: {preview(examples[kind].message, 300)}", "red")
    for line in next_steps(status):
        note(line, "none")
    if errors or not is_whole:
        raise typer.Exit(ITEMS_FAILED if is_whole else UNFINISHED)


async def _every_item(job: Job, keys: list[str], *, partial: bool) -> AsyncIterator[JobItem]:
    """Yield the items in the input's order. One without a result has the error `unfinished`."""
    done = 0

    def unfinished(until: int) -> Iterator[JobItem]:
        error = Failure(kind="unfinished", message="the job stopped before this item had ended")
        for position in range(done, until):
            yield JobItem(key=keys[position], position=position, cursor=0, error=error)

    try:
        async for item in job.results(ordered=True):
            for missing in unfinished(item.position):
                yield missing
            yield item
            done = item.position + 1
    except PerdureError as error:
        if not (partial and error.kind in STOPPED_JOB_STATES):
            raise
    for missing in unfinished(len(keys)):
        yield missing


def _record(key: str, item: JobItem) -> Record:
    return {
        "key": key,
        "answer": item.response and item.response.answer,
        "value": item.response and item.response.value,
        "error": item.error and {"kind": item.error.kind, "message": item.error.message},
        "cost": item.cost and round(item.cost, 10),
        "run_id": item.run_id,
    }
