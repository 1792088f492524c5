"""The course of the demo."""

import asyncio
import signal
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

from perdure import Client, Run
from perdure.cli.demo.script import demo_script
from perdure.cli.demo.workers import WorkerProcess
from perdure.cli.hints import Hints
from perdure.cli.render import RunView
from perdure.cli.terminal import note
from perdure.protocol.errors import PerdureError
from perdure.protocol.response import Fold
from perdure.providers.registry import check_model_name
from perdure.store.store import Store
from perdure.testing import ScriptedProvider
from perdure.worker.dev_server import dev_server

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
