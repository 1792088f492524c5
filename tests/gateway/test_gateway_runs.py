"""Starting, steering and reading runs over HTTP."""

import asyncio
import base64
import os
import uuid
from urllib.parse import quote

import pytest
from event_streams import read_updates, refusal
from starlette.applications import Starlette
from starlette.routing import Mount

from perdure import tool
from perdure.gateway import create_app
from perdure.testing import Reply, ToolCall
from support import agent, paused, waiting

JSON = {"content-type": "application/json"}


@pytest.mark.parametrize("name", ["plain", "team/a.b/c.json", "é ?#%2F", "a/result", "a/updates"])
async def test_a_run_is_started_and_read_under_any_id(rig, gateway, name):
    await rig.serve(["Hello there"])
    http, id = await gateway(), f"{uuid.uuid4()}/{name}"
    started = await http.post("/runs", json={"agent": "agent", "input": "Hi", "id": id})
    assert (started.status_code, started.json()) == (201, {"id": id, "joined": False})
    path = quote(id, safe="")
    assert (await http.get(f"/runs/{quote(id)}/result")).json()["text"] == "Hello there"
    assert (await http.get(f"/runs/{path}")).json()["state"] == "completed"
    transcript = (await http.get(f"/runs/{path}/transcript")).json()
    assert [message["role"] for message in transcript] == ["user", "assistant"]
    assert (await read_updates(http, path))[-1]["event"]["kind"] == "completed"


async def test_a_session_is_joined_and_a_plain_id_is_not(rig, gateway):
    hold = asyncio.Event()
    await rig.serve([Reply("One", hold=hold), "Two"])
    http, id = await gateway(), str(uuid.uuid4())
    turn = {"agent": "agent", "input": "Hi", "id": id}
    await http.post("/runs", json={**turn, "session": True})
    await rig.provider.wait_for(lambda: rig.provider.requests)
    assert (await http.post("/runs", json={**turn, "session": True})).json()["joined"]
    assert refusal(await http.post("/runs", json=turn)) == (400, "invalid_input")
    assert refusal(await http.get(f"/runs/{id}/result?wait=0.01")) == (202, "still_running")
    hold.set()
    assert (await http.get(f"/runs/{id}/result")).json()["answer"] == "Two"
    assert refusal(await http.post(f"/runs/{id}/send", json="More")) == (409, "run_ended")


async def test_a_run_is_steered(rig, gateway):
    @tool(approval=True)
    def pay(amount: int) -> str:
        return f"paid {amount}"

    calls = [ToolCall("pay", {"amount": 5}, id=id) for id in "ab"]
    handle = await rig.serve([Reply(calls=calls[:1]), Reply(calls=calls[1:])], agent(pay))
    http, run = await gateway(), await handle.start("Pay")

    async def post(verb, body=None):
        return await http.post(f"/runs/{run.id}/{verb}", json=body)

    await waiting(run)
    assert (await post("send", {"input": "Quickly", "id": "m"})).json() == {"id": "m", "queued": 1}
    wrong = await post("approve", {"call_id": "x", "approved": True})
    assert refusal(wrong) == (400, "invalid_input")
    assert (await post("pause")).status_code == 202
    assert (await post("approve", {"call_id": "a", "approved": True})).json()["approved"]
    await paused(run)
    assert (await post("resume")).status_code == 202
    await waiting(run)
    assert (await post("cancel")).status_code == 202
    assert refusal(await http.get(f"/runs/{run.id}/result")) == (424, "cancelled")
    transcript = (await http.get(f"/runs/{run.id}/transcript")).text
    assert "paid 5" in transcript and "Quickly" in transcript


async def test_it_works_mounted_without_a_lifespan_or_a_client(rig, gateway, monkeypatch):
    await rig.serve(["Hello"])
    for name in ("TEMPORAL_ADDRESS", "PERDURE_TASK_QUEUE", "PERDURE_STORE"):
        monkeypatch.setenv(name, rig.env[name])
    http = await gateway(Starlette(routes=[Mount("/ai", create_app(open=True))]))
    id = (await http.post("/ai/runs", json={"agent": "agent", "input": "Hi"})).json()["id"]
    assert (await http.get(f"/ai/runs/{id}/result")).json()["text"] == "Hello"
    assert (await http.get("/ai/openapi.json")).json()["servers"] == [{"url": "/ai"}]
    assert refusal(await http.get("/ai/nothing")) == (404, "not_found")
    assert refusal(await http.delete("/ai/runs")) == (405, "method_not_allowed")


async def test_bad_bodies_are_refused_with_the_cause(gateway):
    http = await gateway()

    async def chunks():
        for _ in range(33):
            yield b" " * 2**20

    for body, status, cause in [
        (b"{", 400, "not JSON"),
        (b"\xff", 400, "not JSON"),
        (b'{"agent": NaN}', 400, "NaN"),
        (b"1" * 10_000, 400, "not JSON"),
        (b'"\\' * 1_000_000, 400, "not JSON"),
        (b"[]", 400, "expected an object"),
        (b'{"agent": "a", "imput": "Hi"}', 400, "imput"),
        (b'{"agent": "a", "session": true}', 400, "needs an `id`"),
        (b'{"agent": "a", "id": "a\\u0000"}', 400, "printable"),
        (b"[" * 1_000_000, 413, "nested"),
        (b"[" + b"[]," * 1_000_000 + b"0]", 413, "brackets"),
        (b" " * (32 * 2**20 + 1), 413, "limit"),
        (chunks(), 413, "limit"),
    ]:
        response = await http.post("/runs", content=body, headers=JSON)
        assert (response.status_code, cause in response.json()["message"]) == (status, True), cause


async def test_text_is_taken_as_browsers_and_editors_write_it(rig, gateway):
    await rig.serve(["Hello"])
    http = await gateway()
    body = b'\xef\xbb\xbf{"agent": "agent", "input": "' + b'[\\"' * 100 + b'\\ud83d"}\r\n'
    headers = {"content-type": "Application/JSON; charset=utf-8"}
    run = rig.client.get_run((await http.post("/runs", content=body, headers=headers)).json()["id"])
    await run.result()
    assert (await run.transcript())[0].text == '["' * 100 + "\ufffd"


@pytest.mark.slow
async def test_a_pdf_of_20_mb_reaches_the_transcript(rig, gateway):
    await rig.serve(["Read it"])
    http = await gateway()
    uri = "data:application/pdf;base64," + base64.b64encode(os.urandom(20 * 2**20)).decode()
    body = {"agent": "agent", "input": [{"type": "data", "uri": uri, "name": "a.pdf"}]}
    run = rig.client.get_run((await http.post("/runs", json=body)).json()["id"])
    assert (await run.result()).text == "Read it"
    assert ((await run.transcript())[0].contents[0].uri == uri) is True
