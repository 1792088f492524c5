"""The compose file: what Compose makes of it, and its commands as plain processes."""

import asyncio
import json
import os
import shutil
import sys
import uuid
from contextlib import AsyncExitStack
from pathlib import Path
from subprocess import DEVNULL

import httpx
import pytest
from commands import PERDURE, execute

from perdure.testing import Reply, ToolCall
from perdure.worker.dev_server import find_temporal
from programs import require_program
from servers import HOST, free_port
from support import eventually, kill

ROOT = Path(__file__).parents[2]
TOKEN = {"PERDURE_GATEWAY_TOKEN": "the-token"}


async def compose_config(env, code=0):
    command = (require_program("docker-compose"), "--env-file", os.devnull, "config")
    return await execute(*command, "--format", "json", code=code, env=env, cwd=ROOT)


async def test_the_file_is_valid_and_exposes_nothing():
    services = json.loads(await compose_config(TOKEN))["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {HOST}
    for name, service in services.items():
        assert "build" in service or "." in service["image"].partition(":")[2], name
        assert "healthcheck" in service or service["restart"].startswith("on-failure"), name
    assert "PERDURE_GATEWAY_TOKEN" in await compose_config({}, code=1)


@pytest.mark.parametrize(
    ("settings", "port", "grace"),
    [
        ({}, 9464, "45s"),
        ({"PERDURE_METRICS_PORT": "9000", "PERDURE_DRAIN_SECONDS": "120"}, 9000, "2m15s"),
    ],
)
async def test_a_workers_container_follows_its_settings(settings, port, grace):
    worker = json.loads(await compose_config(TOKEN | settings))["services"]["worker"]
    assert worker["stop_grace_period"] == grace
    assert worker["environment"]["PERDURE_METRICS_HOST"] == "0.0.0.0"
    assert worker["environment"]["PERDURE_METRICS_PORT"] == str(port)
    assert f":{port}/metrics" in worker["healthcheck"]["test"][-1]
    [published] = worker["ports"]
    # Replicas can't share one port of the host.
    assert (published["target"], published.get("published")) == (port, None)


def on_loopback(service, places, folder):
    """A service with other addresses, and nothing else changed."""
    text = json.dumps(service).replace("$$", "$")
    for theirs, ours in places.items():
        text = text.replace(theirs, ours)
    service = json.loads(text)
    env = {name: value for name, value in service["environment"].items() if value is not None}
    programs = [Path(sys.executable).parent, find_temporal().parent]
    return service, {**env, "HOME": str(folder), "PATH": os.pathsep.join(map(str, programs))}


async def start(stack, service, places, folder):
    metrics = free_port()
    own = {'"9464"': f'"{metrics}"', ":9464/": f":{metrics}/"}
    service, env = on_loopback(service, own | places, folder)
    process = await asyncio.create_subprocess_exec(
        PERDURE, *service["command"], env=env, cwd=folder
    )
    stack.push_async_callback(kill, process)

    async def is_healthy():
        assert process.returncode is None
        check = service["healthcheck"]["test"][1:]
        return not await (
            await asyncio.create_subprocess_exec(*check, env=env, stderr=DEVNULL)
        ).wait()

    await eventually(is_healthy)
    return process


@pytest.mark.parametrize("store_url", ["postgres"], indirect=True)
async def test_the_topology_as_plain_processes(rig):
    services = json.loads(await compose_config({**TOKEN, **rig.provider.env}))["services"]
    shutil.copy(ROOT / services["worker"]["build"]["args"]["APP"] / "support.py", rig.folder)
    port = free_port()
    places = {
        '"8000"': f'"{port}"',
        ":8000/": f":{port}/",
        "0.0.0.0": HOST,
        "temporal:7233": rig.server.address,
        '"default"': f'"{uuid.uuid4().hex}"',
        "postgresql://perdure@postgres:5432/perdure": rig.store,
    }
    namespace, env = on_loopback(services["temporal-namespace"], places, rig.folder)
    for _ in range(2):  # It runs at every `up`.
        await execute(*namespace["entrypoint"], *namespace["command"], env=env)

    hold = asyncio.Event()
    rig.provider.script = [
        Reply("One moment", [ToolCall("lookup", {"order": 8})], hold=hold),
        "Sent.",
    ]
    async with AsyncExitStack() as stack:
        names = ["gateway"] + ["worker"] * services["worker"]["deploy"]["replicas"]
        _, first, second = await asyncio.gather(
            *(start(stack, services[name], places, rig.folder) for name in names)
        )
        http = await stack.enter_async_context(
            httpx.AsyncClient(base_url=f"http://{HOST}:{port}", timeout=None, trust_env=False)
        )
        body = {"agent": "support", "input": "Where is order 8?", "id": "order-8"}
        assert (await http.post("/runs", json=body)).status_code == 401
        http.headers["authorization"] = "Bearer the-token"
        (await http.post("/runs", json=body)).raise_for_status()
        await eventually(lambda: rig.provider.requests)

        first.terminate()
        hold.set()
        assert await first.wait() == 0
        assert "Sent." in (await http.get("/runs/order-8/updates")).text
        assert (await http.get("/runs/order-8/result")).json()["answer"] == "Sent."
        assert second.returncode is None
    _, last = rig.provider.requests
    assert "milk jug" in last.tool_results[0]
