"""The official A2A client against a real gateway."""

import asyncio
import sys
import uuid

import pytest
from a2a import types as a2a
from a2a.client import A2ACardResolver, A2AClientError, ClientConfig, ClientFactory
from a2a.utils import errors
from starlette.applications import Starlette
from starlette.routing import Mount

from perdure import AgentResponseUpdate, Content, Message, ToolContext, tool
from perdure.gateway import Grant, create_app
from perdure.gateway.a2a import handlers
from perdure.gateway.a2a.encoder import TaskEncoder
from perdure.gateway.a2a.parts import data_of, data_part
from perdure.gateway.a2a.tasks import TaskLog
from perdure.gateway.a2a.waits import UNCLEAR, replies_in
from perdure.gateway.server import serving
from perdure.gateway.threads.projection import Projection
from perdure.protocol.status import PendingApproval, PendingCall
from perdure.testing import Fault, Reply, ToolCall
from perdure.tools import ask_user
from support import agent, eventually, kill

CARD = "/agents/agent/.well-known/agent-card.json"


async def connect(http, *, streaming=False, url=None, version="1.0"):
    base = str(url or http.base_url).rstrip("/")
    card = await A2ACardResolver(http, f"{base}/agents/agent").get_agent_card()
    [interface] = [each for each in card.supported_interfaces if each.protocol_version == version]
    card.ClearField("supported_interfaces")
    card.supported_interfaces.append(interface)
    return ClientFactory(ClientConfig(httpx_client=http, streaming=streaming)).create(card)


def message(*parts, id=None, **fields):
    def part(value):
        if isinstance(value, a2a.Part):
            return value
        return a2a.Part(text=value) if isinstance(value, str) else data_part(value)

    id = id or uuid.uuid4().hex
    return a2a.Message(message_id=id, role="ROLE_USER", parts=map(part, parts), **fields)


def request(*parts, wait=True, **fields):
    return a2a.SendMessageRequest(
        message=message(*parts, **fields),
        configuration={"return_immediately": not wait},
    )


async def send(client, *parts, **fields):
    [event] = [event async for event in client.send_message(request(*parts, **fields))]
    return event.task


def get(client, id, **fields):
    return client.get_task(a2a.GetTaskRequest(id=id, **fields))


def cancel(client, id):
    return client.cancel_task(a2a.CancelTaskRequest(id=id))


def subscribe(client, id):
    return client.subscribe(a2a.SubscribeToTaskRequest(id=id))


def state(task):
    return a2a.TaskState.Name(task.status.state).removeprefix("TASK_STATE_").lower()


def answer(task):
    assert state(task) == "completed"
    return task.artifacts[0].parts[0].text


def chunks(events):
    updates = [e.artifact_update for e in events if e.HasField("artifact_update")]
    return [part.text for update in updates for part in update.artifact.parts]


def history(task):
    return [each.parts[0].text for each in task.history]


ONE = [PendingApproval(call_id="a", name="pay")]
TWO = [*ONE, PendingApproval(call_id="b", name="pay")]
CUT = [PendingApproval(call_id="a", name="pay", truncated=True)]
QUESTION = [PendingCall(call_id="q", name="ask_user", is_question=True)]
YES, NO = {"call_id": "a", "approved": True}, {"call_id": "a", "approved": False}


@pytest.mark.parametrize(
    ("parts", "waiting", "replies"),
    [
        ([" Yes. "], ONE, [YES]),
        (["deny"], ONE, [NO]),
        (["yes, but only half"], ONE, None),
        (["yes", "no"], ONE, None),
        (["yes?"], ONE, None),
        (["no", {"amount": 1}], ONE, None),
        ([{"approved": True}], ONE, [YES]),
        ([{"approved": "true"}], ONE, None),
        (["yes"], TWO, None),
        ([{"approved": True}], TWO, None),
        (["deny a"], TWO, [NO]),
        (["approve c"], TWO, None),
        (["approve all"], TWO, [YES, {"call_id": "b", "approved": True}]),
        ([[YES, NO]], TWO, None),
        (["yes"], ONE + QUESTION, None),
        (["yes"], QUESTION, [{"call_id": "q", "result": "yes"}]),
        ([{"size": 2}], QUESTION, [{"call_id": "q", "result": '{"size":2}'}]),
        (["yes"], QUESTION * 2, [{"call_id": "q", "result": "yes"}] * 2),
        (["yes"], [], []),
        (["yes"], CUT, None),
        (["approve all"], CUT + TWO[1:], None),
        ([YES], CUT, None),
        ([{**YES, "arguments": {}}], CUT, [{**YES, "arguments": {}}]),
        (["no"], CUT, [NO]),
    ],
)
def test_only_a_clear_reply_decides(parts, waiting, replies):
    assert replies_in(message(*parts), waiting) == replies


def test_a_step_that_was_taken_back_is_left_out_of_a_task():
    encoder, backlog = TaskEncoder("task", "context"), TaskLog(Projection("nothing"))
    for id, text, mode in (("a", "One", "append"), ("b", "Two", "append"), ("b", "", "replace")):
        said = Message("assistant", text or [], message_id=id)
        update = AgentResponseUpdate.from_message(said, mode)
        backlog.add(update.model_copy(update={"finish_reason": "stop"}), encoder)
    assert history(encoder.task) == ["One"]


async def test_a_gateway_without_the_extra_says_what_to_install(gateway, monkeypatch):
    monkeypatch.setattr(handlers._server, "_loaded", [])
    monkeypatch.delitem(sys.modules, "perdure.gateway.a2a.server", raising=False)
    monkeypatch.setitem(sys.modules, "a2a", None)
    http = await gateway()
    refusal = await http.get(CARD)
    assert refusal.status_code == 501 and "perdure[a2a]" in refusal.json()["message"]
    assert (await http.get("/openapi.json")).status_code == 200


@pytest.mark.slow
async def test_the_card_describes_an_agent_to_those_who_may_use_it(rig, gateway):
    await rig.serve([], agent(description="Books trips", version="7"), agent(name="secret"))
    app = create_app(rig.client, token="key", authorize=lambda _, name, id: name != "secret")
    http = await gateway(Starlette(routes=[Mount("/ai", app)]))
    assert (await http.get(f"/ai{CARD}")).status_code == 401
    http.headers["authorization"] = "Bearer key"
    card = (await http.get(f"/ai{CARD}")).json()
    assert (card["description"], card["version"]) == ("Books trips", "7")
    assert card["supportedInterfaces"][0]["url"] == str(http.base_url.join("/ai/agents/agent/a2a"))
    assert card["securitySchemes"]["bearer"]["httpAuthSecurityScheme"] == {"scheme": "Bearer"}
    proxy = {"proto": "https", "host": "example.com", "prefix": "/v2"}
    behind = await http.get(f"/ai{CARD}", headers={f"x-forwarded-{k}": v for k, v in proxy.items()})
    assert behind.json()["url"] == "https://example.com/v2/ai/agents/agent/a2a"
    for name, status in (("secret", 403), ("nobody", 404)):
        found = await http.get(f"/ai/agents/{name}/.well-known/agent-card.json")
        assert found.status_code == status
    tied = await gateway(authorize=lambda request, name, id: id.startswith("ann/"))
    assert (await tied.get(CARD)).status_code == 403
    assert (await tied.get(CARD, params={"context_id": "ann/1"})).status_code == 200


@pytest.mark.slow
@pytest.mark.parametrize("version", ["1.0", "0.3"])
async def test_a_task_is_a_run_and_a_context_is_a_session(rig, gateway, version):
    await rig.serve(["One", "Two"])
    client = await connect(await gateway(), version=version)
    first = await send(client, "Hi", id="m/1")
    second = await send(client, "More", context_id=first.context_id)
    assert (answer(first), answer(second)) == ("One", "Two") and first.id != second.id
    assert len(await rig.client.runs(first.context_id)) == 2

    assert await get(client, first.id) == first and history(first) == ["Hi", "One"]
    assert history(await get(client, first.id, history_length=1)) == ["One"]
    assert answer(await get(client, first.context_id)) == "Two"
    assert await send(client, "Hi", id="m/1") == first
    assert await send(client, "Hi", id="m/1", context_id=first.context_id) == first
    with pytest.raises(errors.UnsupportedOperationError, match="has ended"):
        await send(client, "Late", task_id=first.id)
    with pytest.raises(errors.TaskNotCancelableError):
        await cancel(client, first.id)
    assert len(rig.provider.requests) == 2


@pytest.mark.slow
async def test_mistakes_get_the_protocols_own_errors(rig, gateway):
    http = await gateway(max_body_bytes=10_000)
    client = await connect(http)
    with pytest.raises(errors.TaskNotFoundError):
        await get(client, "nothing")
    with pytest.raises(errors.UnsupportedOperationError):
        await client.list_tasks(a2a.ListTasksRequest())
    with pytest.raises(errors.PushNotificationNotSupportedError):
        config = a2a.GetTaskPushNotificationConfigRequest(task_id="a", id="b")
        await client.get_task_push_notification_config(config)
    for part in (" ", a2a.Part(), a2a.Part(raw=b"", filename="a.txt"), a2a.Part(raw=b"?")):
        with pytest.raises(errors.InvalidParamsError):
            await send(client, part)
    with pytest.raises(A2AClientError, match="413"):
        await send(client, "x" * 10_000)
    json = {"content-type": "application/json"}
    for body, code in (("{", -32700), ("[1]", -32600)):
        found = await http.post("/agents/agent/a2a", content=body, headers=json)
        assert found.json().get("error", {}).get("code") == code, found.text


@pytest.mark.slow
async def test_parts_go_in_and_artifacts_come_out_of_any_run(rig, gateway):
    @tool
    def draw(context: ToolContext) -> str:
        context.attach(Content.from_data(b"a,b", "text/csv", name="table.csv"))
        return "Drawn"

    ours = await rig.serve([Reply("Wait", [ToolCall("draw")]), "Done", '{"total": 3}'], agent(draw))
    client = await connect(await gateway())
    task = await send(client, "Hi", {"n": 1}, a2a.Part(raw=b"Notes", filename="notes.txt"))
    asked = (await rig.client.get_run(task.context_id).transcript())[0]
    assert asked.text == 'Hi{"n":1}' and asked.contents[2].data == b"Notes"
    assert answer(task) == "Done" and history(task) == ["Hi", "Wait", "Done"]
    [file] = task.artifacts[1].parts
    assert (file.filename, file.media_type, file.raw) == ("table.csv", "text/csv", b"a,b")

    schema = {"type": "object", "properties": {"total": {"type": "integer"}}}
    run = await ours.start("Add", options={"response_format": schema})
    await run.result()
    assert data_of((await get(client, run.id)).artifacts[1].parts[0]) == {"total": 3}


@pytest.mark.slow
async def test_questions_and_approvals_need_input_and_a_resent_yes_approves_once(rig, gateway):
    paid = []

    @tool(approval=True)
    def pay(amount: int) -> str:
        paid.append(amount)
        return "Paid"

    calls = [ToolCall("ask_user", {"question": "How much?"})]
    calls += [ToolCall("pay", {"amount": amount}) for amount in (1, 2)]
    await rig.serve([*(Reply(calls=[call]) for call in calls), "Done"], agent(pay, ask_user))
    client, other = await connect(await gateway()), await connect(await gateway())
    task = await send(client, "Pay")
    assert (state(task), task.status.message.parts[0].text) == ("input_required", "How much?")
    assert (await get(other, task.id)).status == task.status

    task = await send(other, "Three", task_id=task.id)
    assert 'pay with {"amount":1}' in task.status.message.parts[0].text
    task = await send(client, "yes, but later", task_id=task.id)
    assert state(task) == "input_required" and UNCLEAR in task.status.message.parts[0].text
    for replica in (client, other):
        task = await send(replica, "Yes", id="once", task_id=task.id)
        [approval] = data_of(task.status.message.parts[1])["approvals"]
        assert approval["arguments"] == {"amount": 2} and paid == [1]
    denial = {"call_id": approval["call_id"], "approved": False}
    for replica in (client, other):
        task = await send(replica, denial, id="last", task_id=task.id)
        assert answer(task) == "Done" and paid == [1]
    assert history(task) == ["Pay", "How much?", "Three", "Done"]


@pytest.mark.slow
async def test_withdrawn_text_is_never_an_answer(rig, gateway):
    hold = asyncio.Event()
    wrong, right = "The total is 100", "The total is 200."
    script = [Reply(wrong, fault="cut"), right, right, Reply(wrong, hold=hold, fault="cut"), right]
    await rig.serve(script)
    client = await connect(http := await gateway(), streaming=True)
    events = [event async for event in client.send_message(request("Add"))]
    assert chunks(events) == [right] and wrong not in str(events)
    assert state(events[0].task) == "submitted" and state(events[-1].status_update) == "completed"

    http.headers["Perdure-Stream"] = "live"
    events = [event async for event in client.send_message(request("Add"))]
    assert "".join(chunks(events)) == right and events[-2].artifact_update.last_chunk
    events = []
    with pytest.raises(errors.InternalError, match="withdrawn"):
        async for event in client.send_message(request("Add")):
            events.append(event)
            if chunks(events):
                hold.set()
    await rig.client.get_run(events[0].task.context_id).result()
    assert answer(await get(client, events[0].task.id)) == right


@pytest.mark.slow
async def test_queued_cancelled_paused_and_failed_tasks(rig, gateway):
    hold = asyncio.Event()
    script = [Reply("Never", hold=hold), "Next", Fault(401), "Resumed"]
    await rig.serve(script, agent(on_failure="pause"))
    client, other = await connect(await gateway()), await connect(await gateway())
    first = await send(client, "1", context_id="c", wait=False)
    await eventually(lambda: rig.provider.requests)
    second, third = [await send(client, n, id=n, context_id="c", wait=False) for n in "23"]
    assert state(await get(other, first.id)) == "working"
    assert state(await get(other, second.id)) == "submitted"
    for task in (second, first, first):
        stopped = await cancel(other, task.id)
        assert state(stopped) == "canceled" and "Never" not in str(stopped)
    assert answer(await send(other, "3", id="3", context_id="c")) == "Next"
    assert answer(await get(client, third.id)) == "Next"

    task = await send(client, "4")
    assert state(task) == "working" and data_of(task.status.message.parts[1])["paused"]["kind"]
    await rig.client.get_run(task.context_id).resume()
    await rig.client.get_run(task.context_id).result()
    assert answer(await get(other, task.id)) == "Resumed"


@pytest.mark.slow
@pytest.mark.parametrize("version", ["1.0", "0.3"])
async def test_a_stream_ends_with_a_request_or_a_failure_also_without_a_store(
    rig, gateway, version
):
    pay = tool(lambda: "Paid", name="pay", description="Pay.", approval=True)
    await rig.serve([Reply(calls=[ToolCall("pay", id="p")]), Fault(401)], agent(pay))
    http = await gateway(create_app(rig.remote, open=True))
    client = await connect(http, streaming=True, version=version)
    events = [event async for event in client.send_message(request("Pay"))]
    assert state(events[-1].status_update) == "input_required"
    id = events[0].task.id
    with pytest.raises(errors.InvalidParamsError, match="name its call"):
        await send(client, "yes", task_id=id)
    *_, last = [event async for event in client.send_message(request("approve p", task_id=id))]
    assert state(last.status_update) == "failed"
    assert data_of((await get(client, id)).status.message.parts[1])["error"]["kind"] == "auth"


@pytest.mark.slow
async def test_a_message_steers_a_working_task_once(rig, gateway):
    hold = asyncio.Event()
    await rig.serve([Reply("First", hold=hold), "Second"])
    client = await connect(await gateway())
    task = await send(client, "Go", wait=False)
    await eventually(lambda: rig.provider.requests)
    for _ in range(2):
        await send(client, "Faster", id="m", task_id=task.id, wait=False)
    hold.set()
    task = await send(client, "Faster", id="m", task_id=task.id)
    assert answer(task) == "Second" and history(task) == ["Go", "First", "Faster", "Second"]


@pytest.mark.slow
@pytest.mark.parametrize("field", ["labels", "context"])
async def test_a_caller_reaches_only_their_own_tasks_and_contexts(rig, gateway, field):
    def authorize(request, agent, run_id):
        return Grant(**{field: {"user": request.headers["x-user"]}})

    async def caller(name):
        http = await gateway(authorize=authorize)
        http.headers["x-user"] = name
        return await connect(http)

    ann, bob = await caller("ann"), await caller("bob")
    unserved = await send(ann, "Before any worker", wait=False)
    with pytest.raises(errors.TaskNotFoundError):
        await cancel(bob, unserved.id)
    await rig.serve(
        lambda _: Reply(calls=[ToolCall("ask_user", {"question": "?"})]), agent(ask_user)
    )
    task = await send(ann, "Hi", id="1")
    queued = await send(ann, "More", context_id=task.context_id, wait=False)
    assert (await send(bob, "Hi", id="1")).context_id != task.context_id
    for id in (task.id, queued.id, task.context_id):
        for attempt in (get, cancel, lambda client, id: send(client, "Mine", task_id=id)):
            with pytest.raises(errors.TaskNotFoundError):
                await attempt(bob, id)
    for id in ("1", "2"):
        with pytest.raises(A2AClientError, match="403"):
            await send(bob, "Hi", id=id, context_id=task.context_id)
    assert state(await get(ann, task.id)) == "input_required"
    assert state(await cancel(ann, queued.id)) == "canceled"


@pytest.mark.slow
async def test_a_task_outlives_its_worker_and_its_gateway(rig, gateway):
    hold = asyncio.Event()
    rig.provider.script = [Reply("The total is 100", hold=hold), "The total is 200."]
    worker = await rig.spawn()
    http = await gateway()
    async with serving(create_app(rig.client, open=True)) as url:
        stream = (await connect(http, streaming=True, url=url)).send_message(request("Add"))
        events = [await anext(stream)]
        task = events[0].task
        async with rig.client.get_run(task.context_id).stream() as updates:
            await anext(u async for u in updates if u.role == "assistant" and u.contents)
        await kill(worker)
    with pytest.raises((A2AClientError, errors.InternalError)):
        async for event in stream:
            events.append(event)

    client = await connect(http, streaming=True)
    stream = subscribe(client, task.id)
    events.append(await anext(stream))
    assert state(events[-1].task) == "working"
    async with rig.worker():
        events += [event async for event in stream]
    assert chunks(events) == ["The total is 200."] and "is 100" not in str(events)
    assert state(events[-1].status_update) == "completed"
    assert answer(await get(client, task.id)) == "The total is 200."
    with pytest.raises(errors.UnsupportedOperationError):
        await anext(subscribe(client, task.id))


@pytest.mark.slow
async def test_a_yes_approves_no_call_that_the_caller_has_not_been_shown(rig, gateway):
    paid = []

    @tool(approval=True)
    def pay(amount: int) -> str:
        paid.append(amount)
        return "Paid"

    script = [Reply(calls=[ToolCall("pay", {"amount": n}, id=f"p{n}")]) for n in (1, 900)]
    await rig.serve([*script, "Done"], agent(pay))
    client = await connect(await gateway())
    task = await send(client, "Pay")
    run = rig.client.get_run(task.context_id)
    await run.deny("p1")

    async def asks_again():
        return [each.call_id for each in (await run.status()).pending_approvals] == ["p900"]

    await eventually(asks_again)
    task = await send(client, "yes", task_id=task.id)
    assert (state(task), paid) == ("input_required", [])
    assert '{"amount":900}' in task.status.message.parts[0].text
    assert (answer(await send(client, "yes", task_id=task.id)), paid) == ("Done", [900])


@pytest.mark.slow
async def test_what_one_caller_was_shown_does_not_count_for_another(rig, gateway):
    pay = tool(lambda: "Paid", name="pay", description="Pay.", approval=True)
    await rig.serve([Reply(calls=[ToolCall("pay")]), "Done"], agent(pay))
    ann = await connect(await gateway(authorize=lambda *_: Grant(by="ann")))
    bob = await connect(await gateway(authorize=lambda *_: Grant(by="bob")))
    task = await send(ann, "Pay")
    assert state(await send(bob, "yes", task_id=task.id)) == "input_required"
    assert answer(await send(bob, "yes", task_id=task.id)) == "Done"


@pytest.mark.slow
@pytest.mark.parametrize("is_delegated", [False, True])
async def test_large_arguments_are_shown_before_they_are_approved(rig, gateway, is_delegated):
    text, saved = "x" * 300_000, []

    @tool(approval=True)
    def save(text: str) -> str:
        saved.append(text)
        return "Saved"

    script, agents = [Reply(calls=[ToolCall("save", {"text": text})]), "Done"], agent(save)
    if is_delegated:
        script = [Reply(calls=[ToolCall("clerk", {"input": "Save"})]), *script, "Done"]
        agents = agent(agent(save, name="clerk"))
    await rig.serve(script, agents)
    client = await connect(await gateway())
    task = await send(client, "Save")
    if is_delegated:
        task = await send(client, "yes", task_id=task.id)
        assert "only be denied" in task.status.message.parts[0].text and not saved
        task = await get(client, data_of(task.status.message.parts[1])["approvals"][0]["run_id"])
    assert text in task.status.message.parts[0].text
    assert (answer(await send(client, "yes", task_id=task.id)), saved) == ("Done", [text])


@pytest.mark.slow
async def test_an_answer_that_was_cut_off_completes_no_task(rig, gateway):
    await rig.serve([Reply("The total is 1", finish_reason="length")])
    task = await send(await connect(await gateway()), "Sum")
    error = data_of(task.status.message.parts[1])["error"]
    assert (state(task), list(task.artifacts)) == ("failed", [])
    assert (error["kind"], error["partial_text"]) == ("cut_off", "The total is 1")
