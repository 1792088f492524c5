"""`perdure pair` and `perdure dev --pair` make a deliberate move."""

import asyncio
import socket
from asyncio.subprocess import PIPE

import pytest
from commands import PERDURE, perdure

from support import MODEL, kill

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _agents(rig):
    source = f"from perdure import Agent\nagent = Agent('agent', model='{MODEL}')"
    (rig.folder / "agents.py").write_text(source)


async def test_a_refused_worker_starts_after_the_move(rig):
    rig.provider.script = ["Hello", "Moved"]
    async with rig.worker():
        await rig.client.agent("agent").run("Hi")
    rig.store = f"sqlite:///{rig.folder}/other.db"
    assert "run `perdure pair`" in await perdure(rig, "worker", "agents.py", code=1)

    left, paired = (await perdure(rig, "pair")).splitlines()
    assert "store.db" in left and "other.db is paired" in paired
    async with rig.worker():
        assert (await rig.remote.agent("agent").run("Hi")).answer == "Moved"


async def test_dev_takes_over_a_store_only_when_asked(rig, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(rig.folder))
    await perdure(rig, "pair")
    probes = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
    dev = ["dev", "agents.py"]
    for flag, probe in zip(("--port", "--ui-port", "--gateway-port"), probes, strict=True):
        with probe:
            dev += [flag, str(probe.getsockname()[1])]
    assert "add --pair" in await perdure(rig, *dev, code=1)

    process = await asyncio.create_subprocess_exec(
        PERDURE, *dev, "--pair", stdout=PIPE, stderr=PIPE, env=rig.env, cwd=rig.folder
    )
    try:
        assert b"The store has left the namespace" in await process.stdout.readuntil(b"Gateway")
        await process.stderr.readuntil(b"serving")
        process.terminate()
        await process.wait()
    finally:
        await kill(process)
