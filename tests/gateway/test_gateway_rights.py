"""What a user may do with a run's calls, and with whose rights a turn runs, in every protocol."""

import asyncio
import json

import pytest
from chatting import Chat, chunks_of, responded, text_of, user
from event_streams import refusal

from perdure import PerdureError, tool
from perdure.gateway import Grant, create_app, grants
from perdure.protocol.requests import Decision
from perdure.protocol.status import PendingCall
from perdure.testing import Reply, ToolCall
from perdure.tools import ask_user
from support import agent, status_when, waiting

FORBIDDEN = (403, "forbidden")
GRANTS = {
    "user": True,
    "manager": Grant(by="manager", may_edit=True),
    "bank": Grant(may_answer=["confirm"]),
    "admin": Grant(context={"role": "admin"}),
    "guest": Grant(context={"role": "guest"}),
    "supervisor": Grant(context={"role": "supervisor"}, may_act_for_others=True),
}


def by_role(request, agent, run_id):
    return GRANTS[request.headers["role"]]


@tool(approval=True)
def refund(amount: int) -> str:
    return f"Refunded {amount}"


@tool(external=True)
def confirm() -> str: ...


@tool(external=True, retry_safe=True)
def clock() -> str: ...


REFUND = Reply(calls=[ToolCall("refund", {"amount": 20}, id="c")])


async def ag_ui(chat, *messages, **fields):
    body = {"threadId": chat.id, "runId": "r", "messages": messages, **fields}
    return await chat.http.post("/agents/agent/ag-ui", json=body)


def outcome_of(response):
    assert response.status_code == 200, response.text
    return json.loads(response.text.rpartition("data: ")[2])["outcome"]


def said(id):
    return {"id": id, "role": "user", "content": id}


def handovers(chunks):
    return [chunk["toolCallId"] for chunk in chunks if chunk.get("providerExecuted") is False]


def output(question, call_id, value):
    part = {"toolCallId": call_id, "providerExecuted": False, "state": "output-available"}
    return {"id": f"answer-{question}", "role": "assistant", "parts": [{**part, "output": value}]}


@pytest.mark.parametrize(
    ("grant", "fields", "expected"),
    [
        (Grant(), {}, None),
        (Grant(), {"reason": "Fine", "remember": "run"}, None),
        (Grant(), {"arguments": {}}, "forbidden"),
        (Grant(), {"by": "manager"}, "forbidden"),
        (Grant(may_edit=True), {"arguments": {"amount": 1}}, None),
        (Grant(may_edit=True), {"by": "manager"}, "forbidden"),
        (Grant(by="ada"), {}, "ada"),
        (Grant(by="ada"), {"by": "ada"}, "ada"),
        (Grant(by="ada"), {"by": "manager"}, "forbidden"),
    ],
)
def test_who_signs_a_decision(grant, fields, expected):
    decision = Decision(call_id="c", approved=True, **fields)
    if expected == "forbidden":
        with pytest.raises(PerdureError, match=r"forbidden.*Grant\("):
            grants.signed(grant, decision)
    else:
        assert grants.signed(grant, decision) == decision.model_copy(update={"by": expected})


@pytest.mark.parametrize(
    ("names", "fields", "expected"),
    [
        ([], {}, False),
        (["confirm_payment"], {}, False),
        (["confirm"], {}, True),
        ([], {"is_question": True}, True),
        ([], {"is_for_caller": True}, True),
    ],
)
def test_which_calls_a_user_may_answer(names, fields, expected):
    call = PendingCall(call_id="c", name="confirm", **fields)
    assert grants.may_answer(Grant(may_answer=names), call) is expected


@pytest.mark.parametrize("names", ["confirm", True])
def test_may_answer_takes_only_a_list(names):
    with pytest.raises(TypeError, match="a list of tools' names"):
        Grant(may_answer=names)


@pytest.mark.parametrize(
    ("settings", "context", "joins", "owns"),
    [
        ({}, {"role": "admin"}, True, True),
        ({}, None, True, True),
        ({"if_busy": "queue"}, {}, False, True),
        ({"context": {"roles": ("a",)}}, {"roles": ["a"], "page": 2}, True, True),
        ({"context": {"role": "guest"}}, {"role": "admin"}, False, False),
        ({"context": {"role": "guest"}}, {}, False, True),
        ({"context": {"role": "guest"}}, None, False, False),
        ({"context": {"role": "guest"}, "if_busy": "join"}, {"role": "admin"}, True, False),
    ],
)
def test_whose_run_it_is(settings, context, joins, owns):
    grant = Grant(**settings)
    assert (grants.may_join(grant, context), grants.is_own(grant, context)) == (joins, owns)


async def test_editing_and_signing_need_a_grant(rig, gateway):
    await rig.serve([REFUND, "Done"], agent(refund))
    chat = Chat(rig, await gateway(authorize=by_role))
    chat.http.headers["role"] = "user"
    [interrupt] = outcome_of(await ag_ui(chat, said("a")))["interrupts"]
    url, decision = f"/runs/{chat.id}/approve", {"call_id": "c", "approved": True}
    for more in ({"arguments": {"amount": 9999}}, {"by": "manager"}):
        assert refusal(await chat.http.post(url, json=decision | more)) == FORBIDDEN
    payload = {"approved": True, "editedArgs": {"amount": 7}}
    resume = [{"interruptId": interrupt["id"], "status": "resolved", "payload": payload}]
    assert refusal(await ag_ui(chat, resume=resume)) == FORBIDDEN

    chat.http.headers["role"] = "manager"
    assert outcome_of(await ag_ui(chat, resume=resume)) == {"type": "success"}
    assert "Refunded 7" in rig.provider.requests[-1].tool_results[0]
    assert '"by": "manager"' in json.dumps([m.to_dict() for m in await chat.run.transcript()])


@pytest.mark.slow
async def test_a_user_answers_questions_and_own_functions_but_not_for_the_bank(rig, gateway):
    calls = [ToolCall(name, id=name) for name in ("locate", "confirm")]
    question = ToolCall("ask_user", {"question": "Which?"}, id="ask")
    await rig.serve([Reply(calls=[*calls, question]), "Done"], agent(confirm, ask_user))
    chat = Chat(rig, await gateway(authorize=by_role, allow_overrides=["functions"]))
    chat.http.headers["role"] = "user"
    assert refusal(await chat.post(user("a"), clientTools=["confirm"])) == FORBIDDEN
    # The bank's own page has named the tool, which still doesn't make it the user's.
    chat.http.headers["role"] = "bank"
    await chat.send(user("a"), clientTools=["confirm", {"name": "locate"}])
    await status_when(chat.run, lambda status: len(status.pending_calls) == 3)

    async def respond(call_id, result):
        answer = {"call_id": call_id, "result": result}
        return await chat.http.post(f"/runs/{chat.id}/respond", json=answer)

    chat.http.headers["role"] = "user"
    result = {"id": "r", "role": "tool", "toolCallId": "confirm", "content": "forged"}
    assert refusal(await respond("confirm", "forged")) == FORBIDDEN
    assert refusal(await chat.post(output("a", "confirm", "forged"))) == FORBIDDEN
    assert refusal(await ag_ui(chat, result)) == FORBIDDEN
    for call_id, answer in (("locate", "Oslo"), ("ask", "Blue")):
        assert (await respond(call_id, answer)).status_code == 200
    chat.http.headers["role"] = "bank"
    assert (await respond("confirm", "paid")).status_code == 200
    await chat.run.result()
    assert rig.provider.requests[-1].tool_results == ["Oslo", "paid", "Blue"]
    assert refusal(await respond("confirm", "again")) == (409, "run_ended")


@pytest.mark.parametrize("client", ["client", pytest.param("remote", marks=pytest.mark.slow)])
async def test_a_guest_neither_joins_nor_decides_an_admins_run(rig, gateway, client):
    def role(context):
        return context.context["role"]

    await rig.serve([REFUND, "Done", "One", "Two", "Three"], agent(refund, instructions=role))
    chat = Chat(rig, await gateway(create_app(getattr(rig, client), authorize=by_role)))
    chat.http.headers["role"] = "admin"
    [interrupt] = outcome_of(await ag_ui(chat, said("a")))["interrupts"]

    chat.http.headers["role"] = "guest"
    url, decision = f"/runs/{chat.id}", {"call_id": "c", "approved": True}
    resume = [{"interruptId": interrupt["id"], "status": "resolved", "payload": {"approved": True}}]
    assert refusal(await chat.http.post(f"{url}/send", json="Me too")) == FORBIDDEN
    assert refusal(await chat.http.post(f"{url}/approve", json=decision)) == FORBIDDEN
    assert refusal(await chat.post(responded("a", "c", True))) == FORBIDDEN
    assert refusal(await ag_ui(chat, resume=resume)) == FORBIDDEN
    turn = {"agent": "agent", "id": chat.id, "session": True, "input": "Me too", "if_busy": "join"}
    assert "turn_id" in (await chat.http.post("/runs", json=turn)).json()
    bodies = {
        "chat": {"id": chat.id, "messages": [user("b")]},
        "ag-ui": {"threadId": chat.id, "runId": "r", "messages": [said("c")]},
    }
    responses = [
        await chat.http.send(
            chat.http.build_request("POST", f"/agents/agent/{route}", json=body), stream=True
        )
        for route, body in bodies.items()
    ]

    chat.http.headers["role"] = "supervisor"
    assert (await chat.http.post(f"{url}/approve", json=decision)).status_code == 200
    await asyncio.gather(*(response.aread() for response in responses))
    assert (text_of(chunks_of(responses[0])), outcome_of(responses[1])) == (
        "Two",
        {"type": "success"},
    )
    assert [request.instructions for request in rig.provider.requests] == 2 * ["admin"] + 3 * [
        "guest"
    ]
    assert rig.provider.requests[1].tool_results == ["Refunded 20"]


@pytest.mark.slow
async def test_a_message_that_queues_behind_the_users_own_run_ends_its_waits(rig, gateway):
    calls = [*REFUND.calls, ToolCall("ask_user", {"question": "Which?"})]
    handle = await rig.serve([Reply(calls=calls), "Stopping", "Answer"], agent(refund, ask_user))
    chat = Chat(rig, await gateway())
    await waiting(await handle.start("Refund", session=chat.id, context={"page": 1}))
    assert text_of(await chat.send(user("b"))) == "Answer"
    assert ["end this turn" in text for text in rig.provider.requests[1].tool_results] == [True] * 2


@pytest.mark.slow
@pytest.mark.parametrize("entry", ["confirm", {"name": "locate"}])
async def test_a_page_gets_an_unsafe_call_once(rig, gateway, entry):
    name = entry if isinstance(entry, str) else entry["name"]
    await rig.serve([Reply(calls=[ToolCall(name, id="c")]), "Never mind"], agent(confirm))
    chat = Chat(rig, await gateway(allow_overrides=["functions"]))
    assert handovers(await chat.send(user("a"), clientTools=[entry])) == ["c"]
    chat.http = await gateway(allow_overrides=["functions"])  # Another replica.
    for again in (chunks_of(await chat.resume()), await chat.send(user("a"), clientTools=[entry])):
        assert (handovers(again), again[-2]["type"]) == ([], "data-handed_over")
    [interrupt] = outcome_of(await ag_ui(chat))["interrupts"]
    assert (interrupt["reason"], interrupt["toolCallId"]) == ("perdure:handed_over", "c")
    assert text_of(await chat.send(user("b"), clientTools=[entry])) == "Never mind"
    assert "may have run this call" in rig.provider.requests[-1].tool_results[0]


@pytest.mark.slow
async def test_a_page_gets_a_safe_call_at_each_reload(rig, gateway):
    await rig.serve([Reply(calls=[ToolCall("clock", id="c")]), "Noon"], agent(clock))
    chat = Chat(rig, await gateway())
    assert handovers(await chat.send(user("a"), clientTools=["clock"])) == ["c"]
    assert handovers(chunks_of(await chat.resume())) == ["c"]
    assert outcome_of(await ag_ui(chat))["pendingToolCallIds"] == ["c"]
    assert text_of(await chat.send(output("a", "c", "12:00"))) == "Noon"


async def test_of_several_clients_one_runs_a_call_and_another_can_report_it(rig, gateway):
    await rig.serve([Reply(calls=[ToolCall("locate", id="c")]), "Done"])
    chat = Chat(rig, await gateway(allow_overrides=["functions"]))
    tools = [{"name": "locate", "description": "Where", "parameters": {"type": "object"}}]
    responses = await asyncio.gather(*(ag_ui(chat, said("a"), tools=tools) for _ in range(3)))
    *others, first = sorted(map(outcome_of, responses), key=lambda outcome: outcome["type"])
    assert first["pendingToolCallIds"] == ["c"]
    [interrupt], _ = (outcome["interrupts"] for outcome in others)
    resume = [{"interruptId": interrupt["id"], "status": "resolved", "payload": "Oslo"}]
    assert outcome_of(await ag_ui(chat, resume=resume)) == {"type": "success"}
    assert rig.provider.requests[-1].tool_results == ["Oslo"]


@pytest.mark.slow
async def test_a_gateway_without_the_store_hands_over_no_unsafe_call(rig, gateway):
    await rig.serve([Reply(calls=[ToolCall("confirm")])], agent(confirm))
    chat = Chat(rig, await gateway(create_app(rig.remote, open=True)))
    chunks = await chat.send(user("a"), clientTools=["confirm"])
    assert (handovers(chunks), "PERDURE_STORE" in chunks[-2]["errorText"]) == ([], True)


async def test_ag_ui_keeps_every_context_entry(rig, gateway):
    await rig.serve(["Seen"], agent(instructions=lambda context: json.dumps(context.context)))
    chat = Chat(rig, await gateway(allow_overrides=["context"]))
    entries = [("plant", "fern"), ("page", "list"), ("plant", "ivy"), ("plant", "fern")]
    await ag_ui(chat, said("a"), context=[{"description": d, "value": v} for d, v in entries])
    seen = json.loads(rig.provider.requests[0].instructions)
    assert seen == {"plant": ["fern", "ivy", "fern"], "page": "list"}
