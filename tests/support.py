"""A task queue with a store, a scripted provider, and whichever workers a test starts."""

import asyncio
import os
import sys
import textwrap
import uuid
from contextlib import AsyncExitStack
from datetime import timedelta

import pytest
from temporalio.worker import Worker

from perdure import Agent, AgentResponse, Client, RunError
from perdure.testing import ScriptedProvider
from perdure.worker import PerdurePlugin
from perdure.workspace import Bubblewrap
from programs import require_program

MODEL = "openai:scripted"
PATIENCE = 150
"""Seconds to wait for a condition: a little less than pytest gives a whole test."""
on_both_stores = pytest.mark.parametrize("store_url", ["sqlite", "postgres"], indirect=True)


def agent(*tools, name="agent", model=MODEL, **settings):
    return Agent(name, model=model, tools=tools, **settings)


async def eventually(check, *, seconds=PATIENCE, explain=None):
    """Wait until an async or plain function returns something true, and return that."""
    value = "nothing yet"
    try:
        async with asyncio.timeout(seconds) as deadline:
            while True:
                result = check()
                if value := (await result if asyncio.iscoroutine(result) else result):
                    return value
                await asyncio.sleep(0.02)
    except TimeoutError:
        if not deadline.expired():
            raise
    reason = explain() if explain else f"{_name_of(check)} returned {value!r}"
    pytest.fail(f"still waiting after {seconds:g} s: {reason}")


def _name_of(function):
    code = getattr(function, "__code__", None)
    return f"the check at {code.co_filename}:{code.co_firstlineno}" if code else repr(function)


async def status_when(run, condition):
    status = None

    async def check():
        nonlocal status
        status = await run.status()
        return status if condition(status) else None

    return await eventually(check, explain=lambda: f"{_name_of(condition)} refused {status!r}")


async def waiting(run):
    return await status_when(run, lambda status: status.state == "waiting")


async def paused(run):
    return await status_when(run, lambda status: status.state == "paused")


async def collect(stream):
    """All of a stream's updates, however its run ends."""
    updates = []
    try:
        async for update in stream:
            updates.append(update)
    except RunError:
        assert updates[-1].event.type == "end"
    return updates


async def read_until(stream, condition):
    updates = []
    async for update in stream:
        updates.append(update)
        if condition(update):
            return updates
    raise AssertionError(f"the stream ended first: {updates}")


def events(updates, kind):
    return [update.event for update in updates if update.event and update.event.type == kind]


def assert_folds_to(updates, response):
    assert AgentResponse.from_updates(updates) == response.model_copy(update={"head": None})


class ReadyWorker(Worker):
    """A worker whose `async with` begins once it has published its agents and polls."""

    async def __aenter__(self):
        await super().__aenter__()
        try:
            await eventually(lambda: self.is_running)
        except BaseException as error:
            await self.__aexit__(type(error), error, None)
            raise
        return self


class Rig:
    def __init__(self, temporal, task_queue, store, folder):
        self.server, self.temporal = temporal, temporal.client
        self.task_queue, self.store, self.folder = task_queue, store, folder
        self.client = Client(self.temporal, task_queue=task_queue, store=store)
        self.remote = Client(self.temporal, task_queue=task_queue, store=False)
        self.provider = ScriptedProvider([])
        self._stack = AsyncExitStack()

    async def __aenter__(self):
        await self._stack.enter_async_context(self.provider)
        await self._stack.enter_async_context(self.client)
        return self

    async def __aexit__(self, *exception):
        await self._stack.aclose()

    def worker(self, *agents, **settings):
        settings = {"store": self.store, "retry": {"backoff": {"initial": 0.01}}, **settings}
        plugin = PerdurePlugin(agents or [agent()], **settings)
        return ReadyWorker(
            self.temporal,
            task_queue=self.task_queue,
            plugins=[plugin],
            max_concurrent_activities=1000,
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        )

    async def serve(self, script, *agents, **settings):
        """Run a worker in this process until the test ends, and return its first agent."""
        if any(
            isinstance(each.workspace and each.workspace.sandbox, Bubblewrap) for each in agents
        ):
            require_program("bwrap")
        self.provider.script = script
        await self._stack.enter_async_context(self.worker(*agents, **settings))
        return self.client.agent(agents[0].name if agents else "agent")

    @property
    def env(self):
        return {
            **os.environ,
            **self.provider.env,
            "TEMPORAL_ADDRESS": self.server.address,
            "PERDURE_TASK_QUEUE": self.task_queue,
            "PERDURE_STORE": self.store,
        }

    async def spawn(self, source=f"agent = Agent('agent', model='{MODEL}')"):
        """Start `perdure worker` on this source, as a process that a test can kill."""
        file = self.folder / f"agents_{uuid.uuid4().hex}.py"
        file.write_text("from perdure import *\n" + textwrap.dedent(source))
        command = (sys.executable, "-m", "perdure", "worker", str(file))
        process = await asyncio.create_subprocess_exec(*command, env=self.env, cwd=self.folder)
        self._stack.push_async_callback(kill, process)
        return process

    async def start_json(self, *arguments, id=None, **options):
        """Start a run as a service in another language would."""
        return await self.temporal.start_workflow(
            "AgentRun",
            args=arguments,
            id=id or str(uuid.uuid4()),
            task_queue=self.task_queue,
            **options,
        )

    async def histories(self, run_id):
        """The history of each execution of the latest run with this id, oldest first."""
        found, execution = [], None
        while execution != "":
            handle = self.temporal.get_workflow_handle(run_id, run_id=execution)
            found.insert(0, await handle.fetch_history())
            started = found[0].events[0].workflow_execution_started_event_attributes
            execution = started.continued_execution_run_id
        return found


async def kill(process):
    if process.returncode is None:
        process.kill()
    await process.wait()
