"""Runs with the release's own client, and leaves a run in each kind of wait.

A run's id is the prefix in the first argument and its first input, which the script acts on.
"""

import asyncio
import os
import sys

from temporalio.client import Client as TemporalClient

import perdure

CONTEXT = {"customer": "Ada"}


async def until(run, condition):
    while not condition(status := await run.status()):
        await asyncio.sleep(0.1)
    return status


async def main(prefix):
    temporal = await TemporalClient.connect(os.environ["TEMPORAL_ADDRESS"])
    agent = (await perdure.connect()).agent("agent")

    async def start(name, *more):
        return await agent.start([name, *more], id=prefix + name, context=CONTEXT)

    async def waiting(name, *more):
        run = await start(name, *more)
        await until(run, lambda status: status.pending_approvals)
        return run

    async def paused(name):
        run = await waiting(name)
        await run.pause()
        await run.approve((await run.status()).pending_approvals[0].call_id)
        await until(run, lambda status: status.state == "paused")
        return run

    async def refused():
        run = await paused("refused")
        handle = temporal.get_workflow_handle(run.id)
        await handle.signal("resume", {"options": {"top_k": 5}})
        await handle.signal("inject", {"input": "refused input", "mode": "whisper"})
        await handle.signal("no_such_signal", {"input": "refused input"})
        await until(run, lambda status: len(status.notices) == 3)

    async def large():
        run = await waiting("large", "a" * 2_500_000)
        await run.send("b" * 2_500_000)
        for letter in "cde":
            await temporal.get_workflow_handle(run.id).signal("inject", {"input": letter * 800_000})
        await until(run, lambda status: status.queued == 4)

    async def messages():
        run = await waiting("messages")
        await run.send("queued", mode="queue")
        await run.send("steered", id="once")

    async def sessions():
        await agent.run("hello", session=prefix + "idle session")
        await agent.run("hello", session=prefix + "session")
        run = await agent.start("session", session=prefix + "session", context=CONTEXT)
        await until(run, lambda status: status.pending_approvals)

    async def finished():
        await (await start("finished")).result()

    async def long_wait():
        await until(await start("long wait"), lambda status: status.state == "sleeping")

    async def timer(name):
        handle = temporal.get_workflow_handle((await start(name)).id)
        async for event in handle.fetch_history_events(wait_new_event=True):
            if event.HasField("timer_started_event_attributes"):
                return

    await asyncio.gather(
        *map(waiting, ("approval", "denial", "cancel", "sub-agent")),
        *map(start, ("activity", "workflow", "unsafe", "safe", "model")),
        *(paused("paused"), refused(), large(), messages(), sessions(), finished(), long_wait()),
    )
    # These come last, so that their timers fire only after the release's worker has gone.
    await asyncio.gather(timer("retry"), timer("wait"))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
