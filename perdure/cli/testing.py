"""The commands that make a regression test of a run."""

import asyncio
import json
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from temporalio.common import RawValue

from perdure import Client
from perdure.cli.command import QueueClient, command
from perdure.cli.options import AsJson, Model, ResponseId, RunId
from perdure.cli.terminal import note, say, say_json
from perdure.protocol import names
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.payloads import pack, unpack
from perdure.protocol.recording import Recording, ReplayReport, ReplayRequest, Spending
from perdure.protocol.usage import cost_text
from perdure.store import catalog
from perdure.temporal.executions import is_polled
from perdure.temporal.failures import translated

Sources = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[FILE_OR_MODULE]...",
        help="Replay here with these agents, such as agents.py, and not on a worker.",
    ),
]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="The file to write.", show_default="standard output"),
]


@command
async def replay(
    client: QueueClient,
    id: RunId,
    sources: Sources = None,
    response_id: ResponseId = None,
    model: Model = None,
    as_json: AsJson = False,
) -> None:
    """Run today's agent on a run's input, with tools answered from the record.

    It reports the first difference and both costs, and exits with 1 if there is a difference.
    """
    run = await client.get_run(id, response_id=response_id)._locate()
    with invalid_input("replay"):
        request = ReplayRequest(id=run.id, response_id=run.run, model=model)
    report = await (_here(client, request, sources) if sources else _on_worker(client, request))
    if as_json:
        say_json(report.to_dict())
    else:
        say("\n".join(_report_lines(report)))
    if report.difference:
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
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        raise PerdureError("invalid_input", f"can't write {output}: {error.strerror}") from None
    note(f"Wrote {output}. It holds the whole conversation, unencrypted.")


async def _recording(client: Client, id: str, run: str) -> Recording:
    from perdure.replay.reading import read_recording

    store = await client._connection.require_store()
    return await read_recording(store, client.temporal.namespace, id, run)


async def _here(client: Client, request: ReplayRequest, sources: list[str]) -> ReplayReport:
    from perdure.activities.runtime import Runtime
    from perdure.cli.loading import load_agents
    from perdure.replay import player
    from perdure.worker.logging import configure_logging
    from perdure.worker.settings import with_named_middleware

    configure_logging(json=False, level="warning")
    recording = await _recording(client, request.id, request.response_id)
    with invalid_input("agents"):
        worker = Runtime(load_agents(sources), {}, middleware=with_named_middleware())
    await _check_middleware(client, recording.settings.agent, worker.catalog())
    codec = client.temporal.data_converter.payload_codec
    return await player.replay(recording, worker, model=request.model, codec=codec)


async def _check_middleware(client: Client, agent: str, here: list[catalog.AgentEntry]) -> None:
    """Refuse to call the model without a hook of the workers, which may redact what it is sent."""
    database = (await client._connection.require_store()).database
    served = await catalog.read(database, client.temporal.namespace, client.task_queue)
    needed = served[agent].worker_middleware if agent in served else []
    present = {name for entry in here for name in entry.worker_middleware}
    if missing := [name for name in needed if name not in present]:
        raise PerdureError(
            "guard_unavailable",
            f"the workers pass each model call through {', '.join(missing)}, which this process "
            "lacks; name it in PERDURE_MIDDLEWARE, or leave out the file to replay on a worker",
        )


async def _on_worker(client: Client, request: ReplayRequest) -> ReplayReport:
    if not await is_polled(client.temporal, client.task_queue):
        advice = "start one, or name the agents' file after the id"
        reason = f"no worker polls the task queue {client.task_queue!r}; {advice}"
        raise PerdureError("unavailable", reason)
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


def _report_lines(report: ReplayReport) -> Iterator[str]:
    yield f"The first difference: {report.difference}" if report.difference else "No difference."
    yield ""
    yield f"recorded   {_spent(report.recorded)}"
    yield f"replayed   {_spent(report.replayed)}"
    if report.whole_run.steps > report.recorded.steps:
        yield f"whole run  {_spent(report.whole_run)}"
    if report.changed:
        yield f"changed    {', '.join(report.changed)}"
    yield from (f"notice     {notice}" for notice in report.notices)


def _spent(spending: Spending) -> str:
    usage = spending.usage
    tokens = [f"{usage.input_token_count:,} tokens in", f"{usage.output_token_count:,} out"]
    facts = [
        cost_text(spending),
        f"{spending.steps:,} step{'s' * (spending.steps != 1)}",
        *(tokens if usage.total_token_count else []),
        *spending.models,
    ]
    return ", ".join(facts)
