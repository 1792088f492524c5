"""The AG-UI route, asked by the real `@ag-ui/client`."""

import asyncio
import json
import sys
import uuid
from asyncio.subprocess import PIPE

import pytest
from ai_client import FOLDER, chats, parts
from chatting import REMIND, Chat, remind, text_of
from chatting import user as ui_user

from perdure import ToolContext, tool
from perdure.gateway.threads.session import MAY_HAVE_RUN, SUPERSEDED
from perdure.testing import Fault, Reply, ToolCall
from perdure.tools import ask_user
from programs import npm_install, require_program
from support import agent, eventually, kill

API = "/agents/agent/ag-ui"
LOCATE = {"name": "locate", "description": "Where the user is", "parameters": {"type": "object"}}
QUICKLY_MISSED = """
    import datetime, perdure.workflows.execute
    perdure.workflows.execute.HEARTBEAT_TIMEOUT = datetime.timedelta(seconds=4)
    agent = Agent("agent", model="openai:scripted")
"""


def user(id, content=None):
    return {"id": id, "role": "user", "content": content or id}


def resolved(interrupt, payload):
    return {"interruptId": interrupt["id"], "status": "resolved", "payload": payload}


class Front:
    """A front end. Each `tab` is an `HttpAgent` of its own on the same thread."""

    def __init__(self, node):
        self.node, self.id, self.url = node, f"thread-{uuid.uuid4().hex}", None

    def begin(self, *add, tab="first", **parameters):
        self.events = []
        request = {"tab": tab, "url": self.url, "threadId": self.id, "add": add, **parameters}
        self.node.stdin.write(json.dumps(request).encode() + b"\n")

    async def read(self, until=None):
        """Read to the end of the response, or `until` an event of this type."""
        while "event" in (line := json.loads(await self.node.stdout.readline())):
            self.events.append(line["event"])
            if line["event"]["type"] == until:
                return
        assert until is None, self.events
        self.messages, self.error = line["messages"], line["error"]

    async def run(self, *add, **parameters):
        """Make a request, and return its outcome."""
        self.begin(*add, **parameters)
        await self.read()
        assert self.error is None
        return self.events[-1].get("outcome", self.events[-1])

    def of(self, type):
        return [event for event in self.events if event["type"] == type]

    @property
    def said(self):
        """Each message as its role, its content and the ids of its calls."""
        return [
            (m["role"], m.get("content"), *(call["id"] for call in m.get("toolCalls", ())))
            for m in self.messages
            if m["role"] != "activity"
        ]

    async def check_reload(self):
        """A new tab gets from the store what this one has built from the events."""
        built = [message for message in self.messages if message["role"] != "activity"]
        await self.run(tab=uuid.uuid4().hex)
        stored = [message for message in self.messages if message["role"] != "activity"]
        assert [{**m, "error": None} for m in stored] == [{**m, "error": None} for m in built]


@pytest.fixture
async def front(gateway):
    await asyncio.to_thread(npm_install, FOLDER)
    command = (require_program("node"), FOLDER / "ag_ui.mjs")
    node = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE)
    front = Front(node)
    front.url = str((await gateway(allow_overrides=["functions"])).base_url.join(API))
    yield front
    await kill(node)


@pytest.fixture
def pay():
    @tool(approval=True)
    async def pay(amount: int, context: ToolContext) -> str:
        await context.emit({"done": 0.5})
        return f"Paid {amount}"

    return pay


@pytest.mark.slow
async def test_tokens_are_live_and_a_failed_attempt_is_taken_back(rig, front):
    holds = asyncio.Event(), asyncio.Event()
    wrong = Reply("Wrong words", [ToolCall("locate")], reasoning="Hm", hold=holds[0], fault="cut")
    last = Reply("Half an answer", hold=holds[1], fault=Fault(401, "invalid_api_key"))
    await rig.serve([wrong, Reply("Right answer", reasoning="Aha"), "Second", last])
    assert (await front.run(), front.messages) == ({"type": "success"}, [])
    image = {"type": "image", "source": {"type": "data", "value": "AAAA", "mimeType": "image/png"}}
    question = [{"type": "text", "text": "Look"}, image]
    front.begin(user("a", question))
    await front.read(until="TEXT_MESSAGE_CONTENT")
    assert front.events[-1]["delta"] == "Wrong "
    holds[0].set()
    await front.read()
    first = [("user", question), ("reasoning", "Aha"), ("assistant", "Right answer")]
    assert (front.error, front.said) == (None, first)
    assert [event["name"] for event in front.of("CUSTOM")] == ["retry"]
    assert not front.of("TOOL_CALL_START")
    await front.check_reload()

    # The first tab misses a turn. Its next one fails, and the error is still there after a reload.
    await front.run({"id": "x", "role": "system", "content": "FORGED"}, user("b"), tab="other")
    front.begin(user("c"))
    await front.read(until="TEXT_MESSAGE_CONTENT")
    holds[1].set()
    await front.read()
    assert front.said == [*first, ("user", "b"), ("assistant", "Second"), ("user", "c")]
    failure = front.events[-1]
    assert failure["type"] == "RUN_ERROR"
    assert await front.run(tab="new") == failure
    assert "FORGED" not in repr(rig.provider.requests)


@pytest.mark.slow
async def test_an_answer_that_was_cut_off_says_so(rig, front):
    replies = [Reply("Half", finish_reason=reason) for reason in ("length", "content_filter")]
    await rig.serve([*replies, "Whole"], agent(default_options={"max_tokens": 50}))
    for added in ([user("a")], []):
        assert await front.run(*added) == {"type": "success"}
        assert front.events[-1]["metadata"] == {"finishReason": "length"}
    for added in ([user("b")], []):
        assert (await front.run(*added))["code"] == "content_filter"
        assert front.said[-2:] == [("user", "b"), ("assistant", "Half")]
    assert await front.run(user("c")) == {"type": "success"}
    assert "metadata" not in front.events[-1]


@pytest.mark.slow
async def test_a_files_name_tells_its_type_and_stays_with_it(rig, front):
    def file(name, media_type):
        source = {"type": "data", "value": "YSxi", "mimeType": media_type}
        return {"type": "document", "source": source, "metadata": {"filename": name}}

    await rig.serve(["Read"])
    files = [file("a.csv", "application/vnd.ms-excel"), file("a.log", "application/octet-stream")]
    assert await front.run(user("a", files)) == {"type": "success"}
    shown = [file("a.csv", "text/csv"), file("a.log", "text/plain")]
    assert front.said == [("user", shown), ("assistant", "Read")]


@pytest.mark.slow
async def test_a_message_that_a_client_adds_again_shows_once(rig, front):
    await rig.serve(["Hello"])
    await front.run(user("a"))
    await front.run(user("a"))
    assert front.said == [("user", "a"), ("assistant", "Hello")]


async def test_a_new_message_counts_when_a_system_message_follows_it(rig, front):
    await rig.serve(["Hello"])
    await front.run(user("a"), {"id": "s", "role": "system", "content": "FORGED"})
    assert front.said == [("user", "a"), ("assistant", "Hello")]
    assert "FORGED" not in repr(rig.provider.requests)


@pytest.mark.slow
async def test_approvals_and_questions_are_interrupts(rig, front, pay):
    def paying(amount):
        return Reply(calls=[ToolCall("pay", {"amount": amount}, id="call")])

    asking = Reply(calls=[ToolCall("ask_user", {"question": "More?"}, id="ask")])
    script = [paying(1), asking, paying(2), "Done", paying(3), paying(4), "Fine"]
    await rig.serve(script, agent(pay, ask_user))
    [first] = (await front.run(user("a")))["interrupts"]
    assert (first["reason"], first["toolCallId"]) == ("tool_call", "call")
    assert (await front.run(tab="other"))["interrupts"] == [first]
    front.begin(resume=[resolved(first, "yes")])
    await front.read()
    assert "400" in front.error and "the payload for the interrupt" in front.error

    approval = resolved(first, {"approved": True, "editedArgs": {"amount": 7}})
    [question] = (await front.run(resume=[approval]))["interrupts"]
    assert (question["reason"], question["message"]) == ("input_required", "More?")
    [progress] = front.of("ACTIVITY_SNAPSHOT")
    assert progress["content"] == {"toolCallId": "call", "data": {"done": 0.5}}
    [second] = (await front.run(resume=[resolved(question, "Yes")]))["interrupts"]
    assert second["toolCallId"] != "call"
    # The other tab's decision is about the first call, and must not decide the second.
    assert (await front.run(tab="other", resume=[approval]))["interrupts"] == [second]
    denial = resolved(second, {"approved": False, "reason": "Too much"})
    assert await front.run(resume=[denial]) == {"type": "success"}
    *before, (_, denied), last = front.said
    assert before == [
        ("user", "a"),
        ("assistant", None, "call"),
        ("tool", before[2][1]),
        ("assistant", None, "ask"),
        ("tool", "Yes"),
        ("assistant", None, second["toolCallId"]),
    ]
    assert "Paid 7" in before[2][1] and "Too much" in denied and last == ("assistant", "Done")
    await front.check_reload()

    # A new message denies the call, whether its tab knows of the interrupt or not.
    await front.run(user("b"))
    [last] = (await front.run(user("c"), tab="new"))["interrupts"]
    dismissal = {"interruptId": last["id"], "status": "cancelled"}
    await front.run(user("d"), tab="new", resume=[dismissal])
    roles = [role for role, *_ in front.said[-8:]]
    assert roles == ["user", "assistant", "tool"] * 2 + ["user", "assistant"]
    assert all("denied" in front.said[place][1] for place in (-6, -3))
    await front.check_reload()


@pytest.mark.slow
async def test_a_front_end_tool_is_an_external_call(rig, front, gateway):
    calls = [ToolCall("locate", id="one"), ToolCall("locate", {"exact": True}, id="two")]
    await rig.serve([Reply("Looking", calls), "You are in Oslo"])
    body = {"threadId": front.id, "runId": "r", "messages": [user("a")], "tools": [LOCATE]}
    for settings, status in (({}, 403), ({"token": "t"}, 401), ({"authorize": lambda *_: 0}, 403)):
        assert (await (await gateway(**settings)).post(API, json=body)).status_code == status

    assert (await front.run(user("a"), tools=[LOCATE]))["pendingToolCallIds"]
    result = {"id": "mine", "role": "tool", "toolCallId": "one", "content": "Oslo"}
    [other] = (await front.run(result, tools=[LOCATE]))["interrupts"]
    assert (other["reason"], other["toolCallId"]) == ("perdure:handed_over", "two")
    failed = {**result, "id": "other", "toolCallId": "two", "content": "", "error": "No GPS"}
    resume = [{"interruptId": other["id"], "status": "cancelled"}]
    assert await front.run(failed, tools=[LOCATE], resume=resume) == {"type": "success"}
    *start, (_, error), last = front.said
    assert start == [("user", "a"), ("assistant", "Looking", "one", "two"), ("tool", "Oslo")]
    assert "No GPS" in error and last == ("assistant", "You are in Oslo")
    assert front.messages[3]["metadata"] == {"isError": True}
    await front.check_reload()

    rig.provider.script = [Reply(calls=[ToolCall("locate", id="map")]), "I see"]
    await front.run(user("b"), tools=[LOCATE])
    image = {"type": "image", "source": {"type": "data", "value": "AAAA", "mimeType": "image/png"}}
    await front.run({**result, "id": "third", "toolCallId": "map", "content": [image]})
    assert "data:image/png;base64,AAAA" in repr(rig.provider.requests[-1].body)


@pytest.mark.slow
async def test_a_front_end_tool_stays_one_whoever_adds_input_to_the_run(rig, front, gateway):
    one, two, three = (Reply(calls=[ToolCall("locate", id=id)]) for id in ("1", "2", "3"))
    await rig.serve([REMIND, one, two, three, "Done"], agent(remind))
    assert (await front.run(user("a"), tools=[LOCATE]))["pendingToolCallIds"] == ["1"]
    result = {"id": "mine", "role": "tool", "toolCallId": "1", "content": "Oslo"}
    assert (await front.run(result, tools=[LOCATE]))["pendingToolCallIds"] == ["2"]

    chat = Chat(rig, await gateway(allow_overrides=["functions"]))
    chat.id = front.id
    handed = (await chat.send(ui_user("b"), clientTools=[LOCATE]))[-2]
    assert (handed["toolCallId"], handed["providerExecuted"]) == ("3", False)
    assert [each["toolCallId"] for each in (await front.run(tools=[LOCATE]))["interrupts"]] == ["3"]
    assert text_of(await chat.send(ui_user("c"), clientTools=[LOCATE])) == "Done"
    superseded = f"Error: {SUPERSEDED} {MAY_HAVE_RUN}"
    assert rig.provider.requests[-1].tool_results == ["Reminded", "Oslo", superseded, superseded]


@pytest.mark.slow
async def test_a_sub_agent_is_suspended_while_it_waits_for_approval(rig, front, pay):
    clerk = agent(pay, name="clerk")
    delegating = Reply(calls=[ToolCall("clerk", {"input": "Pay"}, id="job")])
    script = [delegating, Reply(calls=[ToolCall("pay", {"amount": 1})]), "Settled", "All done"]
    await rig.serve(script, agent(clerk.as_tool()), clerk)
    [interrupt] = (await front.run(user("a")))["interrupts"]
    assert interrupt["metadata"]["arguments"] == {"amount": 1}
    [started], [finished] = front.of("SUBAGENT_STARTED"), front.of("SUBAGENT_FINISHED")
    assert (started["name"], started["parentToolCallId"]) == ("clerk", "job")
    assert finished["outcome"] == {"type": "suspended"}
    await front.run(resume=[resolved(interrupt, {"approved": True})])
    assert ["outcome" in event for event in front.of("SUBAGENT_FINISHED")] == [False]
    assert "progress" in [event["activityType"] for event in front.of("ACTIVITY_SNAPSHOT")]
    assert front.said[2:] == [("tool", "Settled"), ("assistant", "All done")]


@pytest.mark.slow
async def test_a_killed_worker_and_a_killed_gateway_lose_nothing(rig, front):
    hold = asyncio.Event()
    rig.provider.script = [Reply("Lost words", fault="stall")]
    replica, command = front.url, (sys.executable, "-m", "perdure", "serve", "--open", "--port=0")
    serve = await asyncio.create_subprocess_exec(*command, env=rig.env, cwd=rig.folder, stdout=PIPE)
    try:
        worker = await rig.spawn(QUICKLY_MISSED)
        await serve.stdout.readuntil(b"Gateway")
        front.url = (await serve.stdout.readline()).decode().strip() + API
        front.begin(user("a"))
        await front.read(until="TEXT_MESSAGE_CONTENT")
        await kill(worker)
        await rig.serve([Reply("The whole answer", hold=hold)])
        await front.read(until="MESSAGES_SNAPSHOT")
        await front.read(until="TEXT_MESSAGE_CONTENT")
    finally:
        await kill(serve)
    await front.read()
    assert front.error and front.said == [("user", "a"), ("assistant", "The ")]

    front.url = replica
    front.begin()
    await front.read(until="TEXT_MESSAGE_CONTENT")
    hold.set()
    await front.read()
    assert (front.error, front.said) == (None, [("user", "a"), ("assistant", "The whole answer")])
    assert len(rig.provider.requests) == 2


async def test_a_gateway_that_stops_says_so(rig, front, monkeypatch):
    await rig.serve([Reply("Never mind", fault="stall")])
    front.begin(user("a"))
    await front.read(until="TEXT_MESSAGE_CONTENT")
    monkeypatch.setattr("sse_starlette.sse.AppStatus.should_exit", True)
    await front.read()
    assert (front.events[-1]["type"], front.events[-1]["code"]) == ("RUN_ERROR", "unavailable")


@pytest.mark.slow
async def test_a_cancel_takes_back_the_text_and_two_new_messages_both_arrive(rig, front):
    await rig.serve([Reply("Never mind", fault="stall")])
    front.begin(user("a"))
    await front.read(until="TEXT_MESSAGE_CONTENT")
    await rig.client.get_run(front.id).cancel()
    await front.read()
    assert (front.events[-1]["outcome"], front.said) == ({"type": "cancelled"}, [("user", "a")])
    rig.provider.script = lambda request: " ".join(request.user_texts)
    await front.run(user("b"), user("c"))
    assert front.said[-1] == ("assistant", "a b c")
    await front.check_reload()

    rig.provider.script = [Reply("Keep this", reasoning="Hm", fault="stall")]
    front.begin(user("d"))
    await front.read(until="TEXT_MESSAGE_CONTENT")
    await rig.client.get_run(front.id).cancel(keep_text=True)
    await front.read()
    question, (role, kept) = front.said[-2:]
    assert (question, role) == (("user", "d"), "assistant") and kept.startswith("Keep")
    assert front.messages[-1]["metadata"] == {"interrupted": True}
    await front.check_reload()


@pytest.mark.slow
async def test_a_repeated_call_id_and_a_message_that_answers_a_question(rig, front):
    @tool
    def look() -> str:
        return "Seen"

    looking = Reply(calls=[ToolCall("look", id="call")])
    asking = Reply(calls=[ToolCall("ask_user", {"question": "More?"}, id="call")])
    await rig.serve([looking, asking, "Done"], agent(look, ask_user))
    [question] = (await front.run(user("a")))["interrupts"]
    assert question["toolCallId"] == "call~2"
    await front.run(user("b", "No"), tab="other")
    assert front.said[1:] == [
        ("assistant", None, "call"),
        ("tool", "Seen"),
        ("assistant", None, "call~2"),
        ("tool", "The user has sent a message, which follows. Ask again if it is not the answer."),
        ("user", "No"),
        ("assistant", "Done"),
    ]
    await front.check_reload()


async def test_a_bad_request_is_refused_and_starts_nothing(rig, gateway):
    def file(**source):
        return {"messages": [user("a", [{"type": "image", "source": source}])]}

    await rig.serve([])
    http, id = await gateway(), uuid.uuid4().hex
    for fields, status, reason in [
        ({"messages": "Hello"}, 400, "messages"),
        ({"threadId": ""}, 400, "id"),
        ({"messages": [user("a"), user("b", " ")]}, 400, "'b' is empty"),
        ({"messages": [user("a" * 301)]}, 400, "a message's id"),
        ({"messages": [user(str(n)) for n in range(21)]}, 413, "at most 20"),
        ({"context": [{"description": "role", "value": "admin"}]}, 403, "context"),
        (file(type="data", value="", mimeType="image/png"), 400, "empty"),
        (file(type="file", value="file-1"), 400, "`data` or by its `url`"),
    ]:
        body = {"threadId": id, "runId": "r", "messages": [user("a")], **fields}
        response = await http.post(API, json=body)
        assert response.status_code == status and reason in response.json()["message"], fields
    assert (await http.get(f"/runs/{id}")).status_code == 404


@pytest.mark.slow
@pytest.mark.parametrize("approver", ["useChat", "AG-UI"])
async def test_a_run_from_the_temporal_client_is_watched_by_both(
    rig, front, gateway, pay, approver
):
    hold, may_decide, paths = asyncio.Event(), asyncio.Event(), []
    paying = Reply("Paying now", [ToolCall("pay", {"amount": 5}, id="call")], hold=hold)
    await rig.serve([paying, "It is paid"], agent(pay))
    handle = await rig.start_json({"agent": "agent", "input": "Pay"}, id=front.id)

    async def authorize(request, *_):
        """The page's requests after its first wait until both clients have been asked."""
        paths.append(request.url.path)
        if request.method == "POST" or request.query_params.get("answer_to"):
            await may_decide.wait()
        return True

    api = str((await gateway(authorize=authorize)).base_url.join("/agents/agent/chat"))
    job = {"version": 7, "api": api, "id": front.id, "resume": True}
    page = asyncio.create_task(chats({**job, "decisions": {"call": approver == "useChat"}}))
    front.begin()
    await front.read(until="TEXT_MESSAGE_CONTENT")
    await eventually(lambda: any(path.endswith("/stream") for path in paths))
    hold.set()
    await front.read()
    [interrupt] = front.events[-1]["outcome"]["interrupts"]
    await eventually(lambda: "/agents/agent/chat" in paths)

    # The approver is first. The other's denial comes too late, and it gets what really happened.
    decision = [resolved(interrupt, {"approved": approver == "AG-UI"})]
    if approver == "AG-UI":
        await front.run(resume=decision)
    may_decide.set()
    [chat] = await page
    if approver == "useChat":
        await front.run(resume=decision)
    assert (await handle.result())["answer"] == "It is paid"
    assert front.said == [
        ("user", "Pay"),
        ("assistant", "Paying now", "call"),
        ("tool", "Paid 5"),
        ("assistant", "It is paid"),
    ]
    shown = [part.get("text") or part.get("output") for part in parts(chat)]
    assert (chat["error"], chat["asked"]) == (None, [["call"]])
    assert list(filter(None, shown)) == ["Paying now", "Paid 5", "It is paid"]
