"""Each private name of Temporal's SDK that we use still does what we need."""

import asyncio
import gc
import re
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest
from temporalio import activity, workflow
from temporalio.api.sdk.v1 import WorkflowMetadata
from temporalio.client import WithStartWorkflowOperation
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner, Worker

import perdure
from perdure.temporal import internals as internals
from support import eventually

USE_EXISTING = WorkflowIDConflictPolicy.USE_EXISTING
instances = []
patch_answers = []


@activity.defn(name="renamed")
async def look_up() -> None: ...


@workflow.defn(name="Probe")
class ProbeWorkflow:
    def __init__(self):
        self.saw_cancel = None
        instances.append(workflow.info().run_id)
        internals.answer_metadata_query(lambda: WorkflowMetadata(current_details="Ours"))

    @workflow.run
    async def run(self, mode: str) -> str:
        if mode == "continued":
            return mode
        if mode in ("patched", "unpatched"):
            patch_answers.append(internals.would_patch("probe"))
            return str(mode == "patched" and workflow.patched("probe"))
        if mode == "roll over":
            self.task = asyncio.create_task(self.roll_over())
        try:
            await workflow.wait_condition(lambda: False)
        except asyncio.CancelledError:
            await workflow.wait_condition(lambda: self.saw_cancel is not None)
        return f"the signal saw the cancel: {self.saw_cancel}"

    async def roll_over(self):
        try:
            workflow.continue_as_new("continued")
        except workflow.ContinueAsNewError as error:
            internals.apply_continue_as_new(error)

    @workflow.signal
    def look(self):
        self.saw_cancel = workflow.cancellation_reason() is not None

    @workflow.query
    def count(self) -> int:
        return instances.count(workflow.info().run_id)


@dataclass
class Probes:
    client: object
    id: str

    def start(self, mode="wait"):
        return self.client.start_workflow(
            "Probe", mode, id=self.id, task_queue=self.id, id_conflict_policy=USE_EXISTING
        )

    def worker(self, runner=UnsandboxedWorkflowRunner):
        return Worker(
            self.client, task_queue=self.id, workflows=[ProbeWorkflow], workflow_runner=runner()
        )


@pytest.fixture
def probes(temporal):
    return Probes(temporal.client, f"probe-{uuid.uuid4().hex}")


def test_activity_name():
    assert internals.activity_name(look_up) == "renamed"


def test_workflow_definition():
    assert internals.workflow_definition(ProbeWorkflow) == ("Probe", ProbeWorkflow.run)


async def test_close_event_converter(probes):
    async with probes.worker():
        handle = await probes.start("continued")
        await handle.result()
    events = handle.fetch_history_events()
    *_, last = [event async for event in events]
    result = last.workflow_execution_completed_event_attributes.result
    converter = internals.close_event_converter(handle, events)
    assert await converter.decode_wrapper(result, [str]) == ["continued"]


async def test_start_of(probes):
    first, second = await probes.start(), await probes.start()
    execution = (await first.describe()).run_id
    assert internals.start_of(first) == (execution, True)
    assert internals.start_of(second) == (execution, False)


@pytest.mark.slow
@pytest.mark.parametrize("collects", [True, False])
async def test_collect_failure(probes, caplog, collects):
    async def fail():
        start = WithStartWorkflowOperation(
            "Probe", id="x" * 2000, task_queue=probes.id, id_conflict_policy=USE_EXISTING
        )
        try:
            await probes.client.execute_update_with_start_workflow(
                "read", start_workflow_operation=start
            )
        except RPCError:
            if collects:
                internals.collect_failure(start)

    gc.collect()
    caplog.clear()
    await fail()
    await probes.client.count_workflows()  # The event loop holds the error until its next call.
    gc.collect()
    assert ("never retrieved" in caplog.text) is not collects


async def test_apply_continue_as_new(probes):
    async with probes.worker():
        assert await (await probes.start("roll over")).result() == "continued"


async def test_with_single_batch(probes):
    class SingleBatch(UnsandboxedWorkflowRunner):
        def create_instance(self, details):
            return super().create_instance(internals.with_single_batch(details))

    handle = await probes.start()
    async with probes.worker(SingleBatch):
        await handle.query("count")
    await handle.signal("look")
    await handle.cancel()
    async with probes.worker(SingleBatch):
        assert await handle.result() == "the signal saw the cancel: True"


async def test_answer_metadata_query(probes):
    async with probes.worker():
        handle = await probes.start()
        metadata = await handle.query("__temporal_workflow_metadata", result_type=WorkflowMetadata)
    assert metadata.current_details == "Ours"


async def test_evict(probes):
    async with probes.worker() as worker:
        handle = await probes.start()
        await handle.query("count")
        cached = await handle.query("count")
        assert await handle.query("count") == cached
        internals.evict(worker, handle.result_run_id)

        async def is_replayed():
            return await handle.query("count") > cached

        await eventually(is_replayed)


@pytest.mark.parametrize("mode", ["patched", "unpatched"])
async def test_would_patch(probes, mode):
    patch_answers.clear()
    async with probes.worker():
        await (handle := await probes.start(mode)).result()
    replayer = Replayer(workflows=[ProbeWorkflow], workflow_runner=UnsandboxedWorkflowRunner())
    await replayer.replay_workflow(await handle.fetch_history())
    assert patch_answers == [True, mode == "patched"]


async def test_discard_worker(probes):
    discarded = probes.worker()
    internals.discard_worker(discarded)
    await discarded.shutdown()
    async with probes.worker():
        assert await (await probes.start("continued")).result() == "continued"


def test_no_other_file_imports_a_private_name():
    private = re.compile(r"(from|import) temporalio\S*(\._| import _)|\b(activity|workflow)\._\w")
    files = Path(perdure.__file__).parent.rglob("*.py")
    users = [file.name for file in files if private.search(file.read_text())]
    assert users == ["internals.py"]
