"""What Temporal's retention does, without the wait."""

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest

from perdure.temporal.executions import describe
from perdure.worker.dev_server import DYNAMIC_CONFIG, dev_server
from support import eventually


@pytest.fixture(scope="module")
async def temporal():
    """A server that deletes at once. The usual one first waits half a minute for its queues."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(DYNAMIC_CONFIG, "history.transferProcessorEnsureCloseBeforeDelete", "false")
        async with dev_server() as server:
            patch.undo()
            yield server


async def forget(rig, id, *executions):
    """Delete these executions, or else the latest with this id, and wait until they are gone."""
    executions = executions or [(await describe(rig.temporal, id)).run_id]
    for execution in executions:
        await rig.temporal.workflow_service.delete_workflow_execution(
            DeleteWorkflowExecutionRequest(
                namespace=rig.temporal.namespace,
                workflow_execution=WorkflowExecution(workflow_id=id, run_id=execution),
            )
        )

    async def are_gone():
        return not any([await describe(rig.temporal, id, each) for each in executions])

    await eventually(are_gone)


async def forget_runs(rig, *runs):
    """Delete runs that never rolled over."""
    for run in runs:
        await forget(rig, run.id, (await run._locate()).run)
