"""A workflow that imports Perdure with no regard for the sandbox."""

from temporalio import workflow

import perdure


@workflow.defn
class Bare:
    @workflow.run
    async def run(self, task_queue: str) -> str:
        return (await perdure.run_agent("agent", "Go", task_queue=task_queue)).answer
