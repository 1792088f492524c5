"""`perdure serve`, and the gateway in `perdure dev`, as real processes."""

import asyncio
import sys
from asyncio.subprocess import PIPE

import httpx
import pytest

from perdure.testing import Reply
from servers import free_port

WITHOUT_EXTRA = "import sys; sys.modules['starlette'] = None; from perdure.cli import app; app()"


@pytest.fixture
async def perdure(rig):
    processes = []

    async def start(*arguments, program=("-m", "perdure")):
        env = {**rig.env, "XDG_DATA_HOME": str(rig.folder)}
        command = (sys.executable, *program, *arguments)
        options = {"env": env, "cwd": rig.folder, "stdout": PIPE, "stderr": PIPE}
        processes.append(await asyncio.create_subprocess_exec(*command, **options))
        return processes[-1]

    yield start
    for process in processes:
        if process.returncode is None:
            process.terminate()  # Unlike a kill, it takes an embedded server along.
        await process.wait()


async def announced(process):
    await process.stdout.readuntil(b"Gateway")
    return (await process.stdout.readline()).decode().strip()


@pytest.mark.slow
async def test_serve_stops_cleanly_with_a_stream_open(rig, perdure):
    hold = asyncio.Event()
    await rig.serve([Reply("Still here", hold=hold)])
    serve = await perdure("serve", "--open", "--port", "0")
    async with httpx.AsyncClient(base_url=await announced(serve), trust_env=False) as http:
        id = (await http.post("/runs", json={"agent": "agent", "input": "Hi"})).json()["id"]
        async with http.stream("GET", f"/runs/{id}/updates"):
            serve.terminate()
            assert (await serve.communicate(), serve.returncode) == ((b"", b""), 0)
    hold.set()
    assert (await rig.client.get_run(id).result()).text == "Still here"


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("--open", "--host", "0.0.0.0")])
async def test_serve_needs_a_token_unless_it_is_open_on_loopback(perdure, options):
    serve = await perdure("serve", "--port", "0", *options)
    assert b"PERDURE_GATEWAY_TOKEN" in (await serve.communicate())[1]
    assert serve.returncode == 1


@pytest.mark.slow
@pytest.mark.parametrize("extra", [True, False])
async def test_dev_includes_the_gateway_if_it_can(rig, perdure, extra):
    rig.provider.script = ["Hello"]
    source = "from perdure import Agent\nagent = Agent('agent', model='openai:scripted')"
    (rig.folder / "agents.py").write_text(source)
    ports = (f"--port={free_port()}", f"--ui-port={free_port()}", "--gateway-port=0")
    program = ("-m", "perdure") if extra else ("-c", WITHOUT_EXTRA)
    dev = await perdure("dev", "agents.py", *ports, program=program)
    line = await announced(dev)
    await dev.stderr.readuntil(b"serving")
    if not extra:
        assert "perdure[gateway]" in line
        return
    async with httpx.AsyncClient(base_url=line, timeout=50, trust_env=False) as http:
        id = (await http.post("/runs", json={"agent": "agent", "input": "Hi"})).json()["id"]
        assert (await http.get(f"/runs/{id}/result")).json()["text"] == "Hello"
