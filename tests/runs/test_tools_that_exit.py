"""A tool that tries to end the process costs its own call, and the application can still end it."""

import asyncio
import signal
import sys
from typing import Annotated

import anyio
import pytest
from pydantic import AfterValidator, BaseModel

from perdure import RunError, tool
from perdure.testing import Reply, ToolCall
from support import agent, kill


async def leave(how):
    if how == "exit":
        sys.exit(2)
    raise KeyboardInterrupt


@tool
async def on_the_loop(how: str, where: str) -> None:
    match where:
        case "itself":
            await leave(how)
        case "wait_for":
            await asyncio.wait_for(leave(how), 60)
        case "gather":
            await asyncio.gather(asyncio.sleep(0), leave(how))
        case "nested":
            await asyncio.create_task(asyncio.wait_for(leave(how), 60))
        case "to_thread":
            await asyncio.to_thread(lambda: leave(how).send(None))
        case "group":
            async with asyncio.TaskGroup() as group:
                group.create_task(leave(how))
        case "anyio":
            async with anyio.create_task_group() as group:
                group.start_soon(leave, how)


@tool
def in_a_thread(how: str) -> None:
    leave(how).send(None)


@pytest.fixture
async def application_tasks():
    """The tasks that the application's own factory has made."""
    loop, made = asyncio.get_running_loop(), []

    def factory(loop, coroutine, **options):
        made.append(asyncio.Task(coroutine, loop=loop, **options))
        return made[-1]

    loop.set_task_factory(factory)
    yield made
    loop.set_task_factory(None)


@pytest.mark.parametrize(
    ("how", "told"), [("exit", "called exit(2)"), ("interrupt", "raised KeyboardInterrupt")]
)
async def test_only_the_call_fails(rig, application_tasks, how, told):
    places = ["itself", "wait_for", "gather", "nested", "to_thread", "group", "anyio"]
    calls = [ToolCall("on_the_loop", {"how": how, "where": where}) for where in places]
    script = [Reply(calls=[ToolCall("in_a_thread", {"how": how}), *calls]), "Done."]
    handle = await rig.serve(script, agent(on_the_loop, in_a_thread))

    assert (await handle.run("Go")).answer == "Done."
    *plain, group, anyio_group = rig.provider.requests[-1].tool_results
    assert len(plain) == 6 and all(told in result for result in plain)
    assert "ExceptionGroup" in group and "ExceptionGroup" in anyio_group
    await (task := asyncio.create_task(work := asyncio.sleep(0)))
    assert task in application_tasks and task.get_coro() is work


async def test_an_exit_in_a_model_or_a_validator_fails_only_its_run(rig):
    class Unconfigured:
        name = "own:m"

        async def stream(self, request):
            sys.exit("no key")
            yield

    class Answer(BaseModel):
        value: Annotated[int, AfterValidator(sys.exit)]

    own = agent(name="own", model=Unconfigured())
    checked = agent(name="checked", default_options={"response_format": Answer})
    handle = await rig.serve(lambda request: '{"value": 2}', agent(), own, checked)
    for name in ("own", "checked"):
        with pytest.raises(RunError, match="called exit"):
            await rig.client.agent(name).run("Go")
    assert (await handle.run("Go")).answer == '{"value": 2}'


APPLICATION = """
import asyncio, signal, sys, time
from perdure.calling import call_user

async def block():
    print("blocking", flush=True)
    while True:
        time.sleep(0.01)

async def tool():
    await asyncio.create_task(block())

async def leave():
    sys.exit(7)

async def main():
    if sys.argv[1] == "own task":
        await call_user(lambda: print("called", flush=True), name="tool")
        asyncio.create_task(leave())
        await asyncio.Event().wait()
    await call_user(tool, name="tool")

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
asyncio.new_event_loop().run_until_complete(main())
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "code"), [("SIGINT", -signal.SIGINT), ("SIGTERM", 7), ("own task", 7)]
)
async def test_the_application_can_still_stop(how, code):
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", APPLICATION, how, stdout=asyncio.subprocess.PIPE
    )
    try:
        assert await process.stdout.readline()
        if how.startswith("SIG"):
            process.send_signal(getattr(signal, how))
        assert await process.wait() == code
    finally:
        await kill(process)
