import json
import re

import pytest
from temporalio import workflow
from temporalio.worker import Replayer

from compatibility import SAVED
from compatibility.histories import HISTORIES, load, payloads
from compatibility.scenarios import SCENARIOS
from perdure import Usage
from perdure.protocol import names
from perdure.protocol.activity_io import (
    Announcement,
    Caller,
    ClosingTurn,
    Delegation,
    Delivery,
    ModelTurn,
    Notification,
    Stash,
    ToolInput,
)
from perdure.protocol.inputs import InputIds
from perdure.protocol.jobs import JobCall
from perdure.protocol.pages import PageRequest
from perdure.protocol.pools import PoolState
from perdure.protocol.queue import WorkflowId
from perdure.protocol.remote_calls import RemoteCall
from perdure.protocol.usage import Recount
from perdure.workflows.children import AgentRunActivity, AgentRunGuard, AgentRunNotification
from perdure.workflows.job import AgentJob
from perdure.workflows.loop import Loop
from perdure.workflows.pool import AgentBatchPool
from perdure.workflows.queue import AgentRunQueue, AgentRunTurn
from perdure.workflows.reader import AgentRunReader
from perdure.workflows.remote import AgentRunRemote
from perdure.workflows.run import AgentRun

FILES = sorted(HISTORIES.glob("*/*.json"))
each_file = pytest.mark.parametrize("file", FILES, ids=lambda f: f"{f.parent.name}/{f.stem}")
ARGUMENTS = {
    names.FIND_RESENDS: InputIds,
    names.ORDER_JOB: JobCall,
    names.RUN_JOB: JobCall,
    names.TEND_POOL: PoolState,
    names.RECOUNT: Recount,
    names.CALL_MODEL: ModelTurn,
    names.CALL_TOOL: ToolInput,
    names.CALL_REMOTE: RemoteCall,
    names.CLOSE_RUN: ClosingTurn,
    names.PUBLISH_EVENTS: Announcement,
    names.STASH_INPUT: Stash,
    names.AWAIT_CHILD: Delegation,
    names.AWAIT_CLOSE: WorkflowId,
    names.CANCEL_ORPHANS: Caller,
    names.READ_PAGE: PageRequest,
    names.READ_ENDING: Notification,
    names.SEND_WEBHOOK: Delivery,
}
LOCAL = re.compile(
    r"Traceback|stackTrace|\.py\b|site-packages|/(tmp|home|root|Users|var)/|\b\d+@\w|127\.0\.0\.1"
)


async def replay(file):
    replayer = Replayer(
        workflows=[
            AgentRun,
            AgentRunActivity,
            AgentRunGuard,
            AgentRunRemote,
            AgentRunNotification,
            AgentRunReader,
            AgentRunTurn,
            AgentRunQueue,
            AgentBatchPool,
            AgentJob,
        ]
    )
    for history in load(file):
        await replayer.replay_workflow(history)


def test_each_scenario_is_saved():
    assert {s.__name__ for s in SCENARIOS} <= {file.stem for file in FILES}, "run `make record`"


@each_file
async def test_it_replays(file):
    await replay(file)


@each_file
def test_activities_can_read_the_arguments_in_it(file):
    events = [event for history in load(file) for event in history.events]
    tasks = [event.activity_task_scheduled_event_attributes for event in events]
    tasks = [task for task in tasks if task.activity_id]
    assert tasks
    for task in tasks:
        # A field that is no longer known would be dropped without a word.
        kind = ARGUMENTS[task.activity_type.name]
        argument = json.loads(task.input.payloads[0].data)
        usage = argument.pop("usage", {})  # It takes counts of any name, and must keep them.
        assert usage.items() <= Usage.model_validate(usage).to_dict().items()
        kind.model_validate(argument, extra="forbid")


@pytest.mark.parametrize("patched", [False, True])
async def test_a_new_command_fails_replay_unless_it_is_patched(patched, monkeypatch):
    call_tools = Loop._call_tools

    async def sleep_first(self):
        if not patched or workflow.patched("sleep-first"):
            await workflow.sleep(1)
        await call_tools(self)

    monkeypatch.setattr(Loop, "_call_tools", sleep_first)
    file = next(file for file in FILES if file.stem == "tools")
    if patched:
        await replay(file)
    else:
        with pytest.raises(workflow.NondeterminismError):
            await replay(file)


def test_nothing_saved_tells_of_the_machine_that_recorded_it():
    texts = [(file, file.read_text("utf-8")) for file in SAVED.rglob("*") if file.is_file()]
    for file in FILES:
        bodies = [body for history in load(file) for body in payloads(history)]
        assert bodies
        texts += [(file, body.decode(errors="replace")) for body in bodies]
    assert {(file.name, found[0]) for file, text in texts if (found := LOCAL.search(text))} == set()
