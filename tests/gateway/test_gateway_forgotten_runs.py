"""The gateway and the command line, for runs that Temporal has dropped."""

import asyncio
import sys
from datetime import timedelta

import pytest

from forgetting import forget, temporal  # noqa: F401
from perdure.gateway import create_app
from perdure.testing import Fault


@pytest.mark.slow
@pytest.mark.parametrize("client", ["client", "remote"])
async def test_the_routes_answer_from_the_store_under_the_real_agent(rig, gateway, client):
    handle, id, asked = await rig.serve(["One"]), rig.task_queue, set()
    await handle.run("Hi", session=id)

    def authorize(request, agent, run_id):
        asked.add(agent)
        return "x-stranger" not in request.headers

    http = await gateway(create_app(getattr(rig, client), authorize=authorize))
    paths = [f"/runs/{id}{route}" for route in ("", "/result", "/transcript", "/updates")]
    paths.append(f"/agents/agent/chat/{id}")

    async def answers(**headers):
        responses = [await http.get(path, headers=headers) for path in paths]
        return [(response.status_code, response.text) for response in responses]

    before = await answers()
    assert {status for status, _ in before} == {200}
    await forget(rig, id)
    assert await answers() == before
    assert {status for status, _ in await answers(**{"x-stranger": "1"})} == {403}
    assert asked == {"agent"}
    assert (await http.get(f"/runs/{id}/updates?after=999")).status_code == 204
    refused = await http.post(f"/runs/{id}/send", json={"input": "More"})
    assert (refused.status_code, refused.json()["kind"]) == (409, "run_ended")

    await rig.client.prune(updates_older_than=timedelta(0))
    assert (await answers())[-1] == before[-1]


@pytest.mark.slow
async def test_the_commands_answer_from_the_store(rig):
    run = await (await rig.serve([Fault(401)])).start("Hello there")
    await asyncio.gather(run.result(), return_exceptions=True)
    await forget(rig, run.id)

    async def perdure(command):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "perdure", command, run.id),
            env=rig.env,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        output, _ = await process.communicate()
        return output.decode(), process.returncode

    status, transcript, watch = await asyncio.gather(
        *map(perdure, ("status", "transcript", "watch"))
    )
    assert (status[0].split()[:2], status[1]) == (["state", "failed"], 0)
    assert ("Hello there" in transcript[0], transcript[1]) == (True, 0)
    assert ("auth" in watch[0], watch[1]) == (True, 1)
