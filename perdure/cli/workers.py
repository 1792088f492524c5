"""Commands that serve agents."""

import asyncio
import gc
import shlex
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from enum import StrEnum
from typing import Annotated

import platformdirs
import typer
from temporalio.client import Client as TemporalClient
from temporalio.converter import DataConverter
from temporalio.worker import Worker

import perdure
from perdure.cli import serve
from perdure.cli.command import Address, TaskQueue, command
from perdure.cli.loading import load_agents
from perdure.cli.signals import stop_signal
from perdure.cli.terminal import say
from perdure.client import pairing
from perdure.client.codec import with_codec
from perdure.log import log
from perdure.protocol.errors import PerdureError
from perdure.store.locations import store_url
from perdure.store.store import Store

TEMPORAL_PORT = 7233
UI_PORT = 8233


class Level(StrEnum):
    debug = "debug"
    info = "info"
    warning = "warning"
    error = "error"


Sources = Annotated[
    list[str],
    typer.Argument(metavar="FILE_OR_MODULE...", help="Where the agents are, such as agents.py."),
]
JsonLogs = Annotated[bool, typer.Option("--json", help="Log one JSON object per line.")]
LogLevel = Annotated[Level, typer.Option(case_sensitive=False, help="The least that is logged.")]


@command
async def worker(
    sources: Sources,
    address: Address = None,
    task_queue: TaskQueue = None,
    as_json: JsonLogs = False,
    log_level: LogLevel = Level.info,
) -> None:
    """Serve every Agent in these files or modules."""
    from perdure.worker import create_worker
    from perdure.worker.logging import configure_logging, forward_core_logs

    configure_logging(json=as_json, level=log_level.value)
    agents = load_agents(sources)
    if as_json:
        forward_core_logs()
    async with await perdure.connect(address=address, task_queue=task_queue) as client:
        serving = create_worker(client.temporal, agents, task_queue=client.task_queue)
        await _serve(serving, [agent.name for agent in agents])


@command
async def dev(
    sources: Sources,
    port: Annotated[int, typer.Option(min=1, max=65535, help="Temporal's port.")] = TEMPORAL_PORT,
    ui_port: Annotated[int, typer.Option(min=1, max=65535, help="Its UI's port.")] = UI_PORT,
    gateway_port: serve.Port = serve.PORT,
    allow_origin: serve.Origins = None,
    allow_override: serve.Overrides = None,
    retries: serve.Retries = "hold",
    pair: Annotated[
        bool,
        typer.Option("--pair", help="First do what `perdure pair` does."),
    ] = False,
    task_queue: TaskQueue = None,
    as_json: JsonLogs = False,
    log_level: LogLevel = Level.info,
) -> None:
    """Serve agents with an embedded Temporal server, its UI and the gateway. State is kept."""
    from perdure.worker import create_worker
    from perdure.worker.dev_server import dev_server
    from perdure.worker.logging import configure_logging, forward_core_logs

    configure_logging(json=as_json, level=log_level.value)
    agents = load_agents(sources)
    if as_json:
        forward_core_logs()
    converter = with_codec(DataConverter.default)
    database = platformdirs.user_data_path("perdure") / "temporal.db"
    async with (
        dev_server(port=port, ui=True, ui_port=ui_port, database=database) as server,
        perdure.Client(
            TemporalClient(server.client.service_client, data_converter=converter),
            task_queue=task_queue,
        ) as client,
        AsyncExitStack() as stack,
    ):
        await _pair_dev_server(client, move=pair)
        serving = create_worker(client.temporal, agents, task_queue=task_queue)
        try:
            gateway = await stack.enter_async_context(
                serve.gateway(
                    client,
                    gateway_port,
                    origins=allow_origin,
                    overrides=allow_override,
                    retries=retries,
                )
            )
        except PerdureError as error:
            if error.kind != "unavailable":
                raise
            gateway = f"off: {error.message}"
        example = ["perdure", "run", agents[0].name, "Hello"]
        if port != TEMPORAL_PORT:
            example += ["--address", server.address]
        if task_queue:
            example += ["--task-queue", task_queue]
        say(
            f"Temporal     {server.address}\n"
            f"Temporal UI  {server.ui_url}\n"
            f"State        {database.parent}\n"
            f"Try          {shlex.join(example)}\n"
            f"Gateway      {gateway}"
        )
        await _serve(serving, [agent.name for agent in agents])


@command
async def pair(address: Address = None, task_queue: TaskQueue = None) -> None:
    """Pair the store with this Temporal server and task queue, in place of any others."""
    async with (
        await perdure.connect(address=address, task_queue=task_queue) as client,
        _store(upgrade=False) as store,
    ):
        await _move(client, store)


async def _move(client: perdure.Client, store: Store) -> None:
    left = await pairing.move(client.temporal, client.task_queue, store)
    paired = (
        f"{store.database.location} is paired with the task queue {client.task_queue!r} "
        f"of the namespace {client.temporal.namespace!r}."
    )
    say("\n".join([*left, paired]))


async def _pair_dev_server(client: perdure.Client, *, move: bool) -> None:
    """Refuse with a cure of its own, since `perdure pair` can't reach a server that has stopped."""
    async with _store(upgrade=True) as store:
        if move:
            await _move(client, store)
        try:
            await pairing.pair(client.temporal, client.task_queue, store)
        except pairing.Refusal as error:
            problem = error.message.replace("run `perdure pair`", "add --pair")
            raise PerdureError(error.kind, problem) from None


@asynccontextmanager
async def _store(*, upgrade: bool) -> AsyncIterator[Store]:
    store = await Store.open(store_url(), upgrade=upgrade)
    try:
        yield store
    finally:
        await store.close()


async def _serve(worker: Worker, names: list[str]) -> None:
    """Serve until a signal comes, and then drain. A second signal ends the process at once."""
    stop = stop_signal()

    async def drain_when_asked() -> None:
        await stop.wait()
        log.info("finishing the calls under way; press Ctrl-C to stop at once")
        await worker.shutdown()

    # Collections stall every stream, so they skip what was imported, and young ones are rare.
    # Full ones stay as frequent as by default, since only they free evicted workflows.
    gc.freeze()
    gc.set_threshold(10_000, 1, 1)
    log.info("serving", agents=names, task_queue=worker.task_queue)
    draining = asyncio.create_task(drain_when_asked())
    try:
        await worker.run()
    finally:
        draining.cancel()
    log.info("stopped")
