"""A worker inside an application that has chosen its event loop, as uvicorn does."""

import asyncio
import sys

import pytest

APPLICATION = """
import asyncio, uvloop, perdure
from perdure.worker import create_worker

async def main():
    agent = perdure.Agent("agent", model="openai:scripted")
    async with await perdure.connect() as client, create_worker(client.temporal, [agent]):
        print((await client.agent("agent").run("Hi")).text)

{loop}.run(main())
"""


@pytest.mark.slow
@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
async def test_a_worker_calls_its_model(rig, loop):
    rig.provider.script = ["Hello"]
    command = (sys.executable, "-c", APPLICATION.format(loop=loop))
    process = await asyncio.create_subprocess_exec(
        *command, env=rig.env, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT
    )
    printed, _ = await process.communicate()
    assert (process.returncode, b"Hello" in printed.splitlines()) == (0, True), printed
    assert b"Unclosed" not in printed
