"""`perdure demo`: one run that survives a rate limit and a killed worker.

Its workers serve the agent in this module.
"""

import asyncio
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import NoReturn, Self

from perdure import Agent, Client, Run, tool
from perdure.cli.hints import Hints
from perdure.cli.render import RunView
from perdure.cli.terminal import note
from perdure.protocol.errors import PerdureError
from perdure.protocol.response import Fold
from perdure.providers.registry import check_model_name
from perdure.store.store import Store
from perdure.testing import Fault, Reply, Request, ScriptedProvider, ToolCall
from perdure.worker.dev_server import dev_server

ORDERS = {
    7: {"item": "kettle", "status": "shipped", "parcel": "PX-204"},
    8: {"item": "teapot", "status": "packing"},
}


@tool(retry_safe=True)
async def look_up_order(order: int) -> dict[str, str]:
    """Look an order up by its number."""
    return ORDERS[order]


@tool(retry_safe=True)
def track_parcel(parcel: str) -> str:
    """Say where a parcel is."""
    return f"{parcel} is at the local depot, due tomorrow"


support = Agent(
    "support",
    model="openai:scripted",
    instructions="Answer questions about orders with your tools. End with about 150 words.",
    tools=[look_up_order, track_parcel],
)

PACE = 0.06
ANSWER = (
    "Order 7, the kettle, has shipped. Its parcel, PX-204, has reached the local depot and is due "
    "tomorrow. Order 8, the teapot, is still being packed, so it has no parcel number yet and will "
    "arrive separately."
)


def demo_script(
    injected: asyncio.Event, killed: asyncio.Event
) -> Callable[[Request], Reply | Fault]:
    """The replies wait for the demo's moves, so it plays out the same on a slow machine."""
    faults = [Fault(429, "rate_limit_exceeded", "Rate limit reached.", {"retry-after": "2"})]

    def reply(request: Request) -> Reply | Fault:
        if faults:
            return faults.pop()
        if not request.tool_results:
            calls = [ToolCall("look_up_order", {"order": 7})]
            return Reply("Let me look that up.", calls, delay=PACE, hold=injected)
        if len(request.tool_results) == 1:
            calls = [
                ToolCall("track_parcel", {"parcel": "PX-204"}),
                ToolCall("look_up_order", {"order": 8}),
            ]
            return Reply("I'll track its parcel, and check order 8 too.", calls, delay=PACE)
        return Reply(ANSWER, delay=PACE, fault=None if killed.is_set() else "stall")

    return reply


class WorkerProcess:
    """A real `perdure worker`, kept apart from the user's own Temporal and Perdure settings."""

    def __init__(self, folder: Path, settings: Mapping[str, str]) -> None:
        self._folder = folder
        self._log = folder / "worker.log"
        no_profiles = folder / "temporal.toml"
        no_profiles.touch()
        self._environment = {
            **{k: v for k, v in os.environ.items() if not k.startswith(("TEMPORAL_", "PERDURE_"))},
            "TEMPORAL_CONFIG_FILE": str(no_profiles),
            **settings,
        }

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def pid(self) -> int:
        return self._process.pid

    def start(self) -> None:
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "perdure", "worker", "perdure.cli.demo"],
                cwd=self._folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    async def raise_when_lost(self) -> NoReturn:
        """Otherwise the demo would wait forever on a worker that couldn't start."""
        while self._process.poll() is None:
            await asyncio.sleep(0.2)
        last_words = self._log.read_text(errors="replace")[-1000:]
        raise PerdureError("demo", f"the worker exited by itself: {last_words}")


TASK_QUEUE = "demo"
KILL_AFTER = 120
"""Characters into a message. Only the final answer is that long."""


async def show(model: str | None) -> None:
    if model:
        check_model_name(model)
        _narrate(f"The model is {model}. Only the scripted provider stages a rate limit.")
    else:
        _narrate(
            "The model is a scripted provider on this machine, so no key is needed. "
            "All else is real.\nIt will answer the first request with HTTP 429."
        )
    # Being terminated must clean up as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    injected, killed = asyncio.Event(), asyncio.Event()

    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="perdure-demo-")))
        server = await stack.enter_async_context(dev_server())
        store = f"sqlite:///{folder / 'store.db'}"
        # A client that finds no store reads through the worker, which is about to be killed.
        await (await Store.open(store, None)).close()
        settings = {
            "TEMPORAL_ADDRESS": server.address,
            "PERDURE_TASK_QUEUE": TASK_QUEUE,
            "PERDURE_STORE": store,
        }
        if not model:
            provider = ScriptedProvider(demo_script(injected, killed))
            settings |= (await stack.enter_async_context(provider)).env | {"no_proxy": "*"}
        client = Client(server.client, task_queue=TASK_QUEUE, store=store)
        await stack.enter_async_context(client)
        worker = stack.enter_context(WorkerProcess(folder, settings))
        _narrate(f"Started Temporal on {server.address}, and a worker with pid {worker.pid}.")

        run = await client.agent("support").start("Where is order 7?", options={"model": model})
        try:
            async with asyncio.TaskGroup() as tasks:
                minding = tasks.create_task(worker.raise_when_lost())
                await _disturb(run, worker, injected, killed)
                minding.cancel()
        except* PerdureError as errors:
            raise errors.exceptions[0] from None
    _narrate("Next, serve your own agent: perdure dev agents.py")


async def _disturb(
    run: Run, worker: WorkerProcess, injected: asyncio.Event, killed: asyncio.Event
) -> None:
    """Show the run, inject a message when the model first speaks, and kill it in mid-answer."""
    fold = Fold()
    streamed = 0
    async with run.stream() as updates:
        with RunView(Hints(run.id)) as view:
            async for update in updates:
                view.show(update)
                fold.add(update)
                if update.role != "assistant" or not update.contents:
                    continue
                streamed = 0 if update.finish_reason else streamed + len(update.text)
                if not injected.is_set() and not update.finish_reason:
                    _narrate("Injecting a message by signal, while the model is speaking.")
                    await run.inject("And what about order 8?")
                    injected.set()
                elif not killed.is_set() and streamed >= KILL_AFTER:
                    victim = worker.pid
                    worker.kill()
                    killed.set()
                    worker.start()
                    _narrate(
                        f"kill -9 {victim}, in mid-answer. A new worker, pid {worker.pid}, "
                        "takes over\nonce Temporal misses the old one's heartbeat."
                    )
    if fold.response().text != (await run.result()).text:
        raise PerdureError("demo", "the streamed text differs from the run's result")
    _narrate("The run completed, and the streamed text equals its result.")


def _narrate(text: str) -> None:
    note("\n".join(f"# {line}" for line in text.splitlines()), "magenta")
