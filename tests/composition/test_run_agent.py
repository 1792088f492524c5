import asyncio
import uuid

import pytest
from bare_workflow import Bare
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import CancelledError
from temporalio.worker import Worker
from triage_workflow import Triage

from perdure import RunError
from perdure.testing import Fault, Reply
from perdure.worker import PerdurePlugin
from support import agent, eventually


@pytest.fixture(params=["with the plugin", "without"])
async def start(rig, request):
    await rig.serve([])
    plugins = [PerdurePlugin([agent()], store=rig.store)] if request.param != "without" else []
    queue = f"{rig.task_queue}-own"

    async def start(**settings):
        settings = {"task_queue": rig.task_queue, **settings}
        return await rig.temporal.start_workflow(
            Triage.run, settings, id=str(uuid.uuid4()), task_queue=queue
        )

    async with Worker(rig.temporal, task_queue=queue, workflows=[Triage], plugins=plugins):
        yield start


@pytest.mark.slow
async def test_a_workflow_gets_the_response(rig, start):
    session, long = str(uuid.uuid4()), Reply(["x" * 500_000])
    rig.provider.script = ["One.", "Two.", '{"urgent": true}', long]
    cases = [
        ({"session": session}, "One."),
        ({"session": session}, "Two."),
        ({"special": "typed"}, "Verdict(urgent=True)"),
        ({}, "x" * 66_666),
    ]
    for settings, expected in cases:
        assert await (await start(**settings)).result() == expected
    assert rig.provider.requests[1].user_texts == ["Go", "Go"]


async def test_failures_have_their_kind(rig, start):
    rig.provider.script = [Fault(401)]
    cases = [
        ({}, "auth"),
        ({"agent": "absent"}, "unknown_agent"),
        ({"agent": 7}, "invalid_input"),
        ({"limitz": {}}, "invalid_input"),
        ({"id": ""}, "invalid_input"),
        ({"id": "x" * 2000}, "invalid_input"),
        ({"task_queue": 7}, "invalid_input"),
        ({"special": "large"}, "invalid_input"),
        ({"special": "object"}, "invalid_input"),
    ]
    for settings, kind in cases:
        with pytest.raises(WorkflowFailureError) as caught:
            await (await start(**settings)).result()
        error = caught.value.cause
        assert (error.cause or error).type == kind, settings


async def test_cancelling_the_workflow_cancels_the_run(rig, start):
    rig.provider.script = [Reply("Never ends", hold=asyncio.Event())]
    handle = await start(id=(run_id := str(uuid.uuid4())))
    await eventually(lambda: rig.provider.requests)
    await handle.cancel()
    with pytest.raises(WorkflowFailureError) as caught:
        await handle.result()
    assert isinstance(caught.value.cause, CancelledError)
    with pytest.raises(RunError, match="cancelled"):
        await rig.client.get_run(run_id).result()


async def test_the_plugin_lets_perdure_through_the_sandbox(rig):
    rig.provider.script, queue = ["Done."], rig.task_queue
    plugin = PerdurePlugin([agent()], store=rig.store)
    async with Worker(rig.temporal, task_queue=queue, workflows=[Bare], plugins=[plugin]):
        answer = await rig.temporal.execute_workflow(Bare.run, queue, id=queue, task_queue=queue)
    assert answer == "Done."
