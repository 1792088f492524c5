"""The commands that check a change on recorded runs, and that make a regression test of one."""

import asyncio
import json
import os
import shlex
import uuid
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from temporalio.common import RawValue

from perdure import Client, Run
from perdure.cli.command import QueueConnect, command
from perdure.cli.options import (
    AsJson,
    Labels,
    Model,
    ResponseId,
    RunId,
    duration,
    json_option,
    labels_from,
)
from perdure.cli.terminal import note, say, say_json
from perdure.client.pairing import release
from perdure.protocol import names
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.payloads import pack, unpack
from perdure.protocol.queue import session_of_turn
from perdure.protocol.recording import Recording, ReplayReport, ReplayRequest
from perdure.store import catalog
from perdure.temporal.executions import is_polled
from perdure.temporal.failures import translated

if TYPE_CHECKING:
    from perdure.client.replays import ReplaySummary

CANCEL_SECONDS = 15


def _last(text: str) -> int | timedelta:
    with suppress(typer.BadParameter, ValueError):
        if last := int(text) if text.strip().isdecimal() else duration(text):
            return last
    raise typer.BadParameter("expected a count such as 50, or an age such as 7d, 12h or 30min")


Targets = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[ID]... [FILE_OR_MODULE]...",
        help="The runs. With agents, such as agents.py, they are replayed here, not on a worker.",
    ),
]
OfAgent = Annotated[str | None, typer.Option(help="Replay the runs of this agent.")]
Version = Annotated[str | None, typer.Option(help="Only runs that this version of it made.")]
Last = Annotated[
    Any, typer.Option(parser=_last, metavar="COUNT_OR_AGE", help="The newest, such as 50 or 7d.")
]
Compare = Annotated[
    str | None,
    typer.Option(
        metavar="AGENT_OR_FUNCTION",
        help="Who says whether other words are as good: an agent, or as in checks.py:same.",
    ),
]
JobLimits = Annotated[Any, json_option('Such as {"max_cost": 5}, which is for all replays.')]
Concurrency = Annotated[int | None, typer.Option(min=1, help="How many are replayed at once.")]
JobId = Annotated[str | None, typer.Option(help="Name the job, or report on the one of this name.")]
Page = Annotated[Path | None, typer.Option(help="Write a page with the answers side by side.")]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="The file to write.", show_default="standard output"),
]


@command
async def replay(
    connect: QueueConnect,
    targets: Targets = None,
    agent: OfAgent = None,
    last: Last = None,
    label: Labels = None,
    version: Version = None,
    response_id: ResponseId = None,
    model: Model = None,
    compare: Compare = None,
    limits: JobLimits = None,
    concurrency: Concurrency = None,
    job_id: JobId = None,
    html: Page = None,
    as_json: AsJson = False,
) -> None:
    """Run today's agent on recorded runs, with tools answered from the record.

    It reports each first difference and both costs, and exits with 0 only if all are the same.
    """
    from perdure.cli import replay_reports

    filters = {"agent": agent, "last": last, "labels": labels_from(label), "version": version}
    is_filtered = any(filters.values()) or bool(job_id)
    if not (targets or is_filtered):
        raise typer.BadParameter("name the runs: by ID, --agent, --last, --label or --version")
    judge, function = _comparer(compare)
    if html:
        _write(html, "")  # A path that can't be written is named before anything is spent.
    client = await connect()
    ids, sources = await _split(client, targets or [], is_filtered)
    if response_id and len(ids) != 1:
        raise typer.BadParameter("--response-id needs exactly one ID")
    async with _served(client, sources, agent, judge) as client:
        if len(ids) == 1 and not any((is_filtered, compare, limits, concurrency, html)):
            report = await _one(client, client.get_run(ids[0], response_id=response_id), model)
            data, lines = report.to_dict(), replay_reports.report_lines(report)
            passed = not report.difference
        else:
            runs = [_named(client, id, response_id) for id in ids] or None
            settings = {"model": model, "limits": limits, "concurrency": concurrency, **filters}
            settings |= {"ids": runs, "compare": function or judge}
            summary = await _many(client, job_id, settings, is_here=bool(sources))
            passed, lines = summary.passed, replay_reports.summary_lines(summary)
            data = {"passed": passed, **summary.to_dict()}
            if html:
                _write(html, replay_reports.page(summary))
    if as_json:
        say_json(data)
    else:
        say("\n".join(lines))
    if not passed:
        raise typer.Exit(1)


@command
async def export(
    client: Client, id: RunId, response_id: ResponseId = None, output: Output = None
) -> None:
    """Write a run as a file that `perdure.testing.replay` replays with no model."""
    run = await client.get_run(id, response_id=response_id)._locate()
    recording = await _recording(client, run.id, run.run)
    text = json.dumps(recording.to_dict(), indent=2)
    if output is None:
        say(text)
        return
    _write(output, text + "\n")
    note(f"Wrote {output}. It holds the whole conversation, unencrypted.")


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise PerdureError("invalid_input", f"can't write {path}: {error.strerror}") from None


async def _recording(client: Client, id: str, run: str) -> Recording:
    from perdure.replay.reading import read_recording

    store = await client._connection.require_store()
    return await read_recording(store, client.temporal.namespace, id, run)


def _comparer(option: str | None) -> tuple[str | None, Any]:
    """Return the judging agent's name, or else the function."""
    source, _, name = (option or "").rpartition(":")
    if not source:
        return option, None
    from perdure.cli.loading import load_function

    return None, load_function(source, name)


async def _split(
    client: Client, targets: list[str], is_filtered: bool
) -> tuple[list[str], list[str]]:
    """Tell the runs' ids from the agents' files and modules."""
    ids, sources = ([], []) if is_filtered else (targets[:1], [])
    for target in targets[len(ids) :]:
        top = target.partition(".")[0]
        is_module = top.isidentifier() and (
            os.path.isdir(top) or os.path.isfile(f"{top}.py") or find_spec(top)
        )
        if target.endswith(".py") or is_module:
            store = await client._connection.require_store()
            if not await store.has_any_run(client._connection.conversation(target)):
                sources.append(target)
                continue
        ids.append(target)
    return ids, sources


def _named(client: Client, id: str, response_id: str | None) -> str | Run:
    is_one_run = response_id is not None or session_of_turn(id)
    return client.get_run(id, response_id=response_id) if is_one_run else id


@asynccontextmanager
async def _served(
    client: Client, sources: list[str], agent: str | None, judge: str | None
) -> AsyncIterator[Client]:
    """Yield a client of workers: the task queue's, or one in this process with these agents."""
    if not sources:
        yield client
        return
    from temporalio.worker import Worker

    from perdure.cli.loading import load_agents
    from perdure.worker.logging import configure_logging
    from perdure.worker.plugin import PerdurePlugin

    configure_logging(json=False, level="warning")
    with invalid_input("agents"):
        plugin = PerdurePlugin(load_agents(sources))
    runtime, queue = plugin._runtime, f"perdure-replay-{uuid.uuid4()}"
    # Only a judge can run a command here, so no other agent needs a sandbox that works.
    runtime.runs_tools = bool(judge and runtime.workspace_for(judge))
    await _check_middleware(client, agent, runtime.catalog())
    database = (await client._connection.require_store()).database
    async with AsyncExitStack() as stack:
        stack.push_async_callback(catalog.withdraw, database, client.temporal.namespace, queue)
        stack.push_async_callback(release, client.temporal, queue)
        worker = Worker(client.temporal, task_queue=queue, plugins=[plugin])
        await stack.enter_async_context(worker)
        while not (worker.is_running and await is_polled(client.temporal, queue)):
            await asyncio.sleep(0.05)
        yield await stack.enter_async_context(Client(client.temporal, task_queue=queue))


async def _check_middleware(
    client: Client, agent: str | None, here: list[catalog.AgentEntry]
) -> None:
    """Refuse to call the model without a hook of the workers, which may redact what it is sent."""
    database = (await client._connection.require_store()).database
    served = await catalog.read(database, client.temporal.namespace, client.task_queue)
    agents = [agent] if agent else [entry.name for entry in here]
    needed = {hook for name in agents if name in served for hook in served[name].worker_middleware}
    if missing := sorted(needed - {hook for entry in here for hook in entry.worker_middleware}):
        raise PerdureError(
            "guard_unavailable",
            f"the workers pass each step through {', '.join(missing)}, which this process "
            "lacks; name it in PERDURE_MIDDLEWARE, or leave out the file to replay on a worker",
        )


async def _require_worker(client: Client) -> None:
    if not await is_polled(client.temporal, client.task_queue):
        advice = "start one, or name the agents' file after the id"
        reason = f"no worker polls the task queue {client.task_queue!r}; {advice}"
        raise PerdureError("unavailable", reason)


async def _many(
    client: Client, id: str | None, settings: dict[str, Any], *, is_here: bool
) -> "ReplaySummary":
    from perdure.client.replays import new_job_id

    await _require_worker(client)
    job = client.get_job(id or new_job_id())
    try:
        summary = await client.replay(id=job.id, **settings)
    except asyncio.CancelledError:
        if not is_here:
            note(f"The job goes on. For its report: perdure replay --job-id {shlex.quote(job.id)}")
        raise
    finally:
        if is_here:  # The job's only worker ends with this process.
            with suppress(PerdureError, TimeoutError):
                async with asyncio.timeout(CANCEL_SECONDS):
                    if (await job.status()).state in ("running", "paused"):
                        await job.cancel()
                        await job.wait()
    return summary


async def _one(client: Client, run: Run, model: str | None) -> ReplayReport:
    address = await run._locate()
    with invalid_input("replay"):
        request = ReplayRequest(id=address.id, response_id=address.run, model=model)
    await _require_worker(client)
    with translated(request.id):
        handle = await client.temporal.start_workflow(
            names.REPLAY_WORKFLOW,
            pack(request),
            # The report quotes the conversation, so erasing that must find this workflow.
            id=f"{names.reader_prefix(request.id)}replay-{uuid.uuid4()}",
            task_queue=client.task_queue,
            result_type=RawValue,
        )
        try:
            return unpack(await handle.result(), ReplayReport)
        except asyncio.CancelledError:
            await handle.cancel()  # Nobody would read the report, and the model costs money.
            raise
