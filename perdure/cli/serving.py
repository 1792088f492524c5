"""The commands that serve agents and the gateway."""

import asyncio
import gc
import shlex
import signal
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from enum import StrEnum
from typing import Annotated, Literal

import platformdirs
import typer
from temporalio.client import Client as TemporalClient
from temporalio.converter import DataConverter
from temporalio.worker import Worker

import perdure
from perdure.cli.command import Address, QueueClient, TaskQueue, command, serving_command
from perdure.cli.loading import load_agents
from perdure.cli.terminal import say
from perdure.client import pairing
from perdure.client.codec import with_codec
from perdure.log import log
from perdure.pacing import LazyImport
from perdure.protocol.errors import PerdureError
from perdure.store.locations import store_url
from perdure.store.store import Store

TEMPORAL_PORT = 7233
UI_PORT = 8233


class Level(StrEnum):
    """A log level."""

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

HOST = "127.0.0.1"
PORT = 8000
Port = Annotated[int, typer.Option(min=0, max=65535, help="The gateway's port; 0 for any.")]
Origins = Annotated[
    list[str] | None, typer.Option(help="A web origin that may call the gateway. Repeatable.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option(help="What HTTP callers may set, such as instructions or options. Repeatable."),
]
Retries = Annotated[
    Literal["hold", "reset"],
    typer.Option(help="With reset, chats stream tokens. With hold, they get each step whole."),
]
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@command
async def demo(
    model: Annotated[
        str | None, typer.Option(help="A real model, such as openai:gpt-5.4. It needs its key.")
    ] = None,
) -> None:
    """Watch a run survive a rate limit and a killed worker. Needs no key and no set-up."""
    from perdure.cli.demo import show

    await show(model)


@serving_command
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
        stop = stop_signal()  # A health check passes as soon as the worker's metrics are served.
        serving = create_worker(client.temporal, agents, task_queue=client.task_queue)
        await _serve(serving, [agent.name for agent in agents], stop)


@serving_command
async def dev(
    sources: Sources,
    port: Annotated[int, typer.Option(min=1, max=65535, help="Temporal's port.")] = TEMPORAL_PORT,
    ui_port: Annotated[int, typer.Option(min=1, max=65535, help="Its UI's port.")] = UI_PORT,
    gateway_port: Port = PORT,
    allow_origin: Origins = None,
    allow_override: Overrides = None,
    retries: Retries = "hold",
    pair: Annotated[
        bool, typer.Option("--pair", help="First do what `perdure pair` does.")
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
            url = await stack.enter_async_context(
                gateway(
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
            url = f"off: {error.message}"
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
            f"Gateway      {url}"
        )
        await _serve(serving, [agent.name for agent in agents], stop_signal())


@command
async def pair(client: QueueClient) -> None:
    """Pair the store with this Temporal server and task queue, in place of any others."""
    async with _store(upgrade=False) as store:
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


async def _serve(worker: Worker, names: list[str], stop: asyncio.Event) -> None:
    """Serve until `stop` is set, and then drain."""

    async def drain_when_asked() -> None:
        await stop.wait()
        log.info("finishing the calls under way; press Ctrl-C to stop at once")
        await worker.shutdown()

    _tune_collector()
    log.info("serving", agents=names, task_queue=worker.task_queue)
    draining = asyncio.create_task(drain_when_asked())
    try:
        await worker.run()
    finally:
        draining.cancel()
    log.info("stopped")


def _tune_collector() -> None:
    """Make garbage collections skip what was imported, since they stall every stream."""
    gc.freeze()
    # Young collections are rare. Full ones stay as frequent, as only they free evicted workflows.
    gc.set_threshold(10_000, 1, 1)


@serving_command
async def serve(
    client: QueueClient,
    port: Port = PORT,
    host: Annotated[
        str, typer.Option(help="Beyond loopback it needs PERDURE_GATEWAY_TOKEN.")
    ] = HOST,
    is_open: Annotated[
        bool,
        typer.Option(
            "--open", help="Serve all local callers without PERDURE_GATEWAY_TOKEN, even a proxy's."
        ),
    ] = False,
    allow_origin: Origins = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(help="A Host name to accept without a token. Repeatable.")
    ] = None,
    allow_override: Overrides = None,
    retries: Retries = "hold",
) -> None:
    """Start, steer and stream runs over HTTP. The agents run on workers."""
    async with gateway(
        client, port, host, allow_origin, allow_host, allow_override, retries, is_open
    ) as url:
        stop = stop_signal()
        _tune_collector()
        LazyImport.freezes = True
        say(f"Gateway  {url}")
        await stop.wait()


def gateway(
    client: perdure.Client,
    port: int,
    host: str = HOST,
    origins: list[str] | None = None,
    hosts: list[str] | None = None,
    overrides: list[str] | None = None,
    retries: Retries = "hold",
    is_open: bool = True,
) -> AbstractAsyncContextManager[str]:
    """Serve the gateway during a block. The defaults are those of `perdure dev`."""
    try:
        from perdure.gateway import access, create_app
        from perdure.gateway.server import serving
    except ModuleNotFoundError as error:
        reason = f"the gateway needs {error.name}: pip install 'perdure[gateway]'"
        raise PerdureError("unavailable", reason) from None
    if not (access.is_loopback(host) or access.environment_token()):
        reason = f"other machines can reach {host!r}; set PERDURE_GATEWAY_TOKEN to a secret"
        raise PerdureError("invalid_input", reason)
    app = create_app(
        client,
        open=is_open,
        allow_origins=origins or (),
        allow_hosts=hosts or (),
        allow_overrides=overrides or (),
        retries=retries,
    )
    return serving(app, host, port)


def stop_signal() -> asyncio.Event:
    """An event that the first signal sets. A second one ends the process at once."""
    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def handle(*_: object) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(stop.set)

    for number in STOP_SIGNALS:
        signal.signal(number, handle)
    return stop
