"""A query that waited for a worker brings it events for which no workflow task has started."""

import asyncio

import pytest
from temporalio.worker import Replayer

from perdure.testing import Fault
from perdure.workflows.run import AgentRun
from support import eventually, status_when

RUNS = 5  # Temporal decides whether a run's query or its task comes first.


@pytest.mark.parametrize("messages", [[], ["More"]], ids=["alone", "with an update"])
async def test_a_timer_that_fires_during_a_query_leaves_the_history_replayable(rig, messages):
    rig.provider.script = [Fault(429, headers={"retry-after": "4"})] * RUNS + ["Done"] * RUNS * 2
    async with rig.worker():
        runs = [await rig.client.agent("agent").start("Hi") for _ in range(RUNS)]
        for run in runs:
            await status_when(run, lambda status: status.state == "retrying")
    queries = asyncio.gather(*(run.status() for run in runs))

    async def timers_fired():
        histories = [(await rig.histories(run.id))[0] for run in runs]
        return all(
            any(e.HasField("timer_fired_event_attributes") for e in h.events) for h in histories
        )

    await eventually(timers_fired)
    sends = asyncio.gather(*(run.send(text) for run in runs for text in messages))
    async with rig.worker():
        assert {status.agent for status in await queries} == {"agent"}
        await sends
        for run in runs:
            assert (await run.result()).answer == "Done"
    for run in runs:
        await Replayer(workflows=[AgentRun]).replay_workflow((await rig.histories(run.id))[0])
