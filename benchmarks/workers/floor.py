"""What Temporal itself costs: as many activities as an agent has, which do nothing."""

import asyncio

from temporalio import activity, workflow

from benchmarks.script import Job, note_step
from benchmarks.workers.serving import CALL_TIMEOUT, HEARTBEAT, serve


@activity.defn
async def model(held: bool) -> None:
    while held and activity.info().attempt == 1:
        activity.heartbeat()
        await asyncio.sleep(1)


@activity.defn
async def tool(step: int) -> None:
    note_step(step)


@workflow.defn(name="Run")
class Run:
    @workflow.run
    async def run(self, prompt: str) -> str:
        job = Job.find(prompt.encode())
        for step in range(job.steps + 1):
            if step:
                await workflow.execute_activity(tool, step, start_to_close_timeout=CALL_TIMEOUT)
            await workflow.execute_activity(
                model, job.held, start_to_close_timeout=CALL_TIMEOUT, heartbeat_timeout=HEARTBEAT
            )
        return "".join(job.words)


if __name__ == "__main__":
    serve([Run], [model, tool])
