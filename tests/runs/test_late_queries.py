"""A query that waited for a worker brings it events for which no workflow task has started."""

import asyncio

from temporalio.worker import Replayer

from perdure.testing import Fault
from perdure.workflows.run import AgentRun
from support import eventually, status_when


async def test_a_retry_timer_that_fires_during_a_query_leaves_the_history_replayable(rig):
    rig.provider.script = [Fault(429, headers={"retry-after": "4"})] * 5 + ["Done"] * 5
    async with rig.worker():
        runs = [await rig.client.agent("agent").start("Hi") for _ in range(5)]
        for run in runs:
            await status_when(run, lambda status: status.state == "retrying")
    queries = asyncio.gather(*(run.status() for run in runs), return_exceptions=True)

    async def timers_fired():
        histories = [(await rig.histories(run.id))[0] for run in runs]
        return all(
            any(e.HasField("timer_fired_event_attributes") for e in h.events) for h in histories
        )

    await eventually(timers_fired)
    async with rig.worker():
        await queries
        for run in runs:
            assert (await run.result()).text == "Done"
    for run in runs:
        await Replayer(workflows=[AgentRun]).replay_workflow((await rig.histories(run.id))[0])
