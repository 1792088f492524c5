"""The most approvals that one message can ask for."""

import pytest

from perdure import tool
from perdure.testing import Reply, ToolCall
from support import agent, collect, eventually, status_when, waiting


@pytest.mark.slow
async def test_500_long_denials_of_a_paused_run_fit_a_rollover(rig):
    @tool(approval=True)
    async def pay() -> None: ...

    script = [Reply(calls=[ToolCall("pay", id=f"c{n}") for n in range(500)]), "Done"]
    run = await (await rig.serve(script, agent(pay))).start("Go")
    await waiting(run)
    await run.pause()
    handle = rig.temporal.get_workflow_handle(run.id)
    for n in range(500):
        await handle.signal(
            "approve", {"call_id": f"c{n}", "approved": False, "reason": "否" * 2000}
        )
    await eventually(lambda: has_rolled_over(rig, run))
    status = await status_when(run, lambda status: status.notices)
    assert "try later" in status.notices[-1]
    assert status.state == "paused" and 0 < len(status.pending_approvals) < 500
    await run.cancel()
    await collect(run.stream())
    assert sum(message.role == "tool" for message in await run.transcript()) == 500


async def has_rolled_over(rig, run):
    return len(await rig.histories(run.id)) > 1
