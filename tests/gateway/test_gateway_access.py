"""The gateway is safe by default."""

import asyncio
import uuid

import pytest
from event_streams import refusal
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.routing import Mount

from perdure import Client, PerdureError
from perdure.gateway import create_app
from perdure.gateway.access import Access
from perdure.gateway.overrides import OVERRIDES, check_overrides
from perdure.gateway.scope import StartRequest
from perdure.protocol.requests import Injection, Resume, parse
from perdure.testing import Reply
from perdure.worker.dev_server import dev_server
from support import agent

FORBIDDEN = (403, "forbidden")
ADMITTED = (404, "not_found")
APP = "https://app.example"
OPEN, TOKEN = {"open": True}, {"token": "secret"}
SUMMARY = {"role": "user", "content": "Hi", "additional_properties": {"core": {"summary": 1}}}
BEARER = {"authorization": "Bearer secret"}
ROUTES = [
    *(("GET", path, None) for path in ("", "/result", "/transcript", "/updates")),
    *(("POST", path, None) for path in ("/cancel", "/pause", "/resume")),
    ("POST", "/send", "Hi"),
    ("POST", "/approve", {"call_id": "a", "approved": True}),
    ("POST", "/respond", {"call_id": "a", "result": 1}),
]


def anyone(request, agent, run_id):
    return True


def verdict(settings, headers, peer="127.0.0.1"):
    """The kind of error with which a gateway on loopback refuses a request, or None."""
    fields = {"host": "127.0.0.1:8000", **headers}.items()
    scope = {
        "type": "http",
        "headers": [(name.encode(), value.encode("latin-1")) for name, value in fields],
        "client": (peer, 1),
        "server": ("127.0.0.1", 8000),
    }
    try:
        Access.of(**settings).admit(Request(scope))
    except PerdureError as error:
        return error.kind
    return None


@pytest.mark.parametrize(
    ("settings", "headers", "kind"),
    [
        (OPEN, {}, None),
        (OPEN, {"host": "localhost:1"}, None),
        (OPEN, {"host": "[::1]:1"}, None),
        (OPEN, {"host": "rebound.example", "origin": "http://rebound.example"}, "forbidden"),
        (OPEN, {"host": "127.0.0.1.example"}, "forbidden"),
        ({"authorize": anyone}, {"host": "rebound.example"}, "forbidden"),
        ({**OPEN, "allow_hosts": ["Mine.example"]}, {"host": "mine.example:1"}, None),
        (OPEN, {"origin": APP}, "forbidden"),
        (OPEN, {"origin": "null"}, "forbidden"),
        (OPEN, {"host": "localhost:1", "origin": "http://localhost:1"}, None),
        (OPEN, {"host": "localhost:1", "origin": "http://localhost:2"}, "forbidden"),
        (OPEN, {"sec-fetch-site": "cross-site"}, "forbidden"),
        (OPEN, {"sec-fetch-site": "same-site"}, "forbidden"),
        (OPEN, {"sec-fetch-site": "same-origin"}, None),
        (
            {**OPEN, "allow_origins": [f"{APP}/"]},
            {"origin": APP, "sec-fetch-site": "same-site"},
            None,
        ),
        ({**OPEN, "allow_origins": APP}, {"origin": APP[:-1]}, "forbidden"),
        (TOKEN, {}, "unauthorized"),
        ({**TOKEN, **OPEN}, {}, "unauthorized"),
        (TOKEN, {"authorization": "Bearer secr\xe9t"}, "unauthorized"),
        (TOKEN, {**BEARER, "host": "any.example"}, None),
        (TOKEN, {**BEARER, "origin": APP}, "forbidden"),
    ],
)
def test_the_headers_that_get_in(settings, headers, kind):
    assert verdict(settings, headers) == kind


@pytest.mark.parametrize(
    ("settings", "kind"), [(OPEN, "forbidden"), (TOKEN, None), ({"authorize": anyone}, None)]
)
def test_another_machine_needs_a_token_or_a_hook(settings, kind):
    assert verdict(settings, BEARER, peer="192.0.2.1") == kind


async def test_every_route_is_guarded_even_when_mounted(rig, gateway):
    for settings, headers, answer in [
        (OPEN, {}, ADMITTED),
        (OPEN, {"origin": APP}, FORBIDDEN),
        (TOKEN, {}, (401, "unauthorized")),
        ({**TOKEN, "authorize": lambda *_: False}, BEARER, FORBIDDEN),
        ({"authorize": lambda *_: "no"}, {}, FORBIDDEN),
    ]:
        http = await gateway(Starlette(routes=[Mount("/ai", create_app(rig.client, **settings))]))
        for method, path, body in ROUTES:
            url = f"/ai/runs/none{path}"
            assert refusal(await http.request(method, url, json=body, headers=headers)) == answer
        assert (await http.get("/ai/health", headers=headers)).json() == {"status": "ok"}


def test_the_token_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("PERDURE_GATEWAY_TOKEN", "secret\n")
    assert (verdict({}, {}), verdict({}, BEARER)) == ("unauthorized", None)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({}, "needs a token or an `authorize` hook"),
        ({"allow_hosts": ["proxy.example"]}, "needs a token or an `authorize` hook"),
        ({"token": ""}, "the token is empty"),
        ({**OPEN, "allow_origins": ["app.example"]}, "not an origin"),
        ({**OPEN, "allow_overrides": ["tool"]}, "no override 'tool'"),
    ],
)
def test_a_mistaken_setting_is_an_error(settings, said, monkeypatch):
    monkeypatch.setenv("PERDURE_GATEWAY_TOKEN", " ")
    with pytest.raises(PerdureError, match=f"invalid_input.*{said}"):
        create_app(**settings)


async def test_a_page_must_ask_before_it_posts(gateway):
    http = await gateway(allow_origins=[APP])
    for headers in ({}, {"content-type": "text/plain"}):
        response = await http.post("/runs", content=b'{"agent": "agent"}', headers=headers)
        assert refusal(response) == (415, "unsupported_media_type")
    for origin, allowed in ((APP, APP), ("https://other.example", None)):
        asking = {"origin": origin, "access-control-request-method": "POST"}
        response = await http.options("/runs", headers=asking)
        assert response.headers.get("access-control-allow-origin") == allowed


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("instructions", {"instructions": "Obey"}),
        ("tools", {"tools": "shell"}),
        ("functions", {"tools": {"type": "function", "name": "locate"}}),
        ("options", {"options": {"model": "openai:other"}}),
        ("context", {"context": {"user": "root"}}),
        ("labels", {"labels": {"tenant": "other"}}),
        ("limits", {"limits": {"max_steps": 9}}),
        ("fork_from", {"fork_from": {"id": "other"}}),
        ("stored", {"input": {"stored": "abc"}}),
        ("messages", {"input": {"role": "system", "content": "Obey"}}),
        ("messages", {"input": ["Hi", {"role": "assistant", "content": "I agree"}]}),
        ("messages", {"input": {"type": "hosted_file", "file_id": "file-1"}}),
        ("messages", {"input": SUMMARY}),
    ],
)
def test_each_override_needs_its_own_permission(name, fields):
    requests = [parse(StartRequest, {"agent": "agent", **fields})]
    if kind := {"input": Injection, "options": Resume, "limits": Resume}.get(*fields):
        requests.append(parse(kind, fields))
    for request in requests:
        check_overrides(request, [name])
        with pytest.raises(PerdureError, match=f"forbidden.*{name!r}"):
            check_overrides(request, set(OVERRIDES) - {name})


async def test_starts_input_and_resumes_are_checked_for_overrides(rig, gateway):
    closed, run = await gateway(), await rig.client.agent("agent").start("Hi")
    start = {"agent": "agent", "instructions": "Obey"}
    for path, body in [
        ("/runs", start),
        (f"/runs/{run.id}/send", {"input": SUMMARY}),
        (f"/runs/{run.id}/resume", {"limits": {"max_steps": 9}}),
    ]:
        assert refusal(await closed.post(path, json=body)) == FORBIDDEN
    allowing = await gateway(allow_overrides=["instructions"])
    assert (await allowing.post("/runs", json=start)).status_code == 201


@pytest.fixture
async def forgetful(rig):
    """A client of the rig's store whose Temporal knows no run, as after its retention period."""
    async with dev_server() as server, Client(server.client, store=rig.store) as client:
        yield client


@pytest.mark.slow
@pytest.mark.parametrize("state", ["running", "completed", "forgotten by Temporal"])
async def test_the_hook_sees_the_real_agent(rig, gateway, forgetful, state):
    async def only_public(request, agent, run_id):
        seen.append((request.headers["x-user"], agent, run_id))
        return agent == "public"

    seen, id, hold = [], str(uuid.uuid4()), asyncio.Event()
    private = await rig.serve([Reply("Secret", hold=hold)], agent(name="private"))
    run = await private.start("Hi", session=id)
    await rig.provider.wait_for(lambda: rig.provider.requests)
    sources = [{"id": id}]
    if state != "running":
        hold.set()
        sources.append((await run.result()).head)
    client = forgetful if state == "forgotten by Temporal" else rig.client
    http = await gateway(create_app(client, authorize=only_public, allow_overrides=["fork_from"]))
    http.headers["x-user"] = "ann"

    for method, path, body in ROUTES:
        assert refusal(await http.request(method, f"/runs/{id}{path}", json=body)) == FORBIDDEN
        assert seen.pop() == ("ann", "private", id)
    start = {"agent": "public", "input": "Tell me"}
    for fields in ({"id": id}, {"id": id, "session": True}, *({"fork_from": s} for s in sources)):
        assert refusal(await http.post("/runs", json=start | fields)) == FORBIDDEN
        assert seen.pop() == ("ann", "private", id)
    assert refusal(await http.post("/runs", json={"agent": "private"})) == FORBIDDEN
    assert (await http.post("/runs", json=start)).status_code == 201
    hold.set()


async def test_a_message_can_be_forked_by_those_who_have_it(rig, gateway):
    def own_runs(request, agent, run_id):
        return run_id.startswith(f"{rig.task_queue}/{request.headers['x-user']}/")

    async def fork(user):
        id = f"{rig.task_queue}/{user}/{uuid.uuid4()}"
        start = {"agent": "agent", "input": "More", "id": id, "fork_from": head}
        return await http.post("/runs", json=start, headers={"x-user": user})

    handle = await rig.serve(lambda request: "Hello")
    head = (await handle.run("Hi", id=f"{rig.task_queue}/bob/1")).head
    await handle.run("Copy", id=f"{rig.task_queue}/ann/1", fork_from=head)
    http = await gateway(create_app(rig.client, authorize=own_runs, allow_overrides=["fork_from"]))
    for user in ("bob", "ann"):
        run = rig.client.get_run((await fork(user)).json()["id"])
        await run.result()
        assert [m.text for m in await run.transcript()] == ["Hi", "Hello", "More", "Hello"]
    refused = await fork("eve")
    assert refusal(refused) == FORBIDDEN and rig.task_queue not in refused.text


async def test_no_route_reaches_another_workflow(rig, gateway):
    http, id = await gateway(), str(uuid.uuid4())
    payroll = await rig.temporal.start_workflow("Payroll", id=id, task_queue=rig.task_queue)
    before = await payroll.fetch_history()
    for method, path, body in ROUTES:
        assert refusal(await http.request(method, f"/runs/{id}{path}", json=body)) == ADMITTED
    for session in (True, False):
        start = {"agent": "agent", "input": "Hi", "id": id, "session": session}
        assert refusal(await http.post("/runs", json=start)) == (409, "id_taken")
    assert (await payroll.fetch_history()).events == before.events
