"""A run that one protocol has started is followed by the others, and all agree on its answer.

Each function reads the wire itself, so that no client can hide what was sent.
"""

import asyncio
import json
import uuid
from dataclasses import dataclass, field

import httpx
import pytest

from perdure import AgentResponse, AgentResponseUpdate, tool
from perdure.testing import Reply, ToolCall
from support import agent, eventually, read_until, waiting

QUESTION, WITHDRAWN, ANSWER = "What is the total?", "Withdrawn", "The total is 200."


@dataclass
class Caller:
    """One use of a protocol, with all that the gateway has sent to it."""

    http: httpx.AsyncClient
    received: list[str] = field(default_factory=list)
    is_connected: bool = False
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    """For a protocol in which the caller names the conversation."""

    async def events(self, path, body=None):
        """The JSON of a stream's events, or else the JSON body as the only event."""
        method, headers = "GET" if body is None else "POST", {"A2A-Version": "1.0"}
        async with self.http.stream(method, path, json=body, headers=headers) as response:
            self.is_connected = True
            self.received.append(text := (await response.aread()).decode())
        assert response.is_success, text
        if "event-stream" not in response.headers["content-type"]:
            return [json.loads(text)]
        return [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: {")]

    async def a2a(self, method, **params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        events = await self.events("/agents/agent/a2a", body)
        assert all("result" in event for event in events), events
        return [event["result"] for event in events]

    async def ag_ui(self, id, *messages):
        """The assistant's messages, as a client holds them after the response."""
        body = {"threadId": id, "runId": "1", "messages": messages, "state": {}}
        body |= {"tools": [], "context": [], "forwardedProps": {}}
        said = {}
        for event in await self.events("/agents/agent/ag-ui", body):
            if event["type"] == "MESSAGES_SNAPSHOT":
                said = {m["id"]: m["content"] for m in event["messages"] if m["role"] != "user"}
            elif event["type"] == "TEXT_MESSAGE_CONTENT":
                said[event["messageId"]] = said.get(event["messageId"], "") + event["delta"]
        assert event["type"] == "RUN_FINISHED", event
        return "".join(said.values())


def deltas(events, kind):
    return "".join(event["delta"] for event in events if event["type"] == kind)


def streamed_response(events):
    assert events[-1]["type"] == "response.completed"
    return deltas(events, "response.output_text.delta")


def text_in(items, key):
    return "".join(part.get("text", "") for item in items for part in item[key])


def streamed_task(events):
    assert events[-1]["statusUpdate"]["status"]["state"] == "TASK_STATE_COMPLETED"
    updates = [event["artifactUpdate"] for event in events if "artifactUpdate" in event]
    return text_in([update["artifact"] for update in updates], "parts")


# Each of these starts a run, and returns its answer.


async def post_run(caller):
    [run] = await caller.events("/runs", {"agent": "agent", "input": QUESTION})
    return await read_result(caller, run["id"])


async def post_chat(caller):
    message = {"id": "question", "role": "user", "parts": [{"type": "text", "text": QUESTION}]}
    body = {"id": caller.id, "messages": [message]}
    return deltas(await caller.events("/agents/agent/chat", body), "text-delta")


async def post_ag_ui(caller):
    message = {"id": "question", "role": "user", "content": QUESTION}
    return await caller.ag_ui(caller.id, message)


async def post_completion(caller):
    body = {"model": "agent", "messages": [{"role": "user", "content": QUESTION}], "stream": True}
    chunks = await caller.events("/v1/chat/completions", body)
    return "".join(c["delta"].get("content") or "" for chunk in chunks for c in chunk["choices"])


async def post_response(caller):
    body = {"model": "agent", "input": QUESTION, "stream": True}
    return streamed_response(await caller.events("/v1/responses", body))


async def post_task(caller):
    message = {"messageId": uuid.uuid4().hex, "role": "ROLE_USER", "parts": [{"text": QUESTION}]}
    return streamed_task(await caller.a2a("SendStreamingMessage", message=message))


# Each of these finds a run by its id, and returns its answer.


async def follow_updates(caller, id):
    events = await caller.events(f"/runs/{id}/updates")
    return AgentResponse.from_updates(map(AgentResponseUpdate.model_validate, events)).text


async def follow_chat(caller, id):
    return deltas(await caller.events(f"/agents/agent/chat/{id}/stream"), "text-delta")


async def follow_ag_ui(caller, id):
    return await caller.ag_ui(id)


async def follow_response(caller, id):
    return streamed_response(await caller.events(f"/v1/responses/{id}?stream=true"))


async def follow_task(caller, id):
    return streamed_task(await caller.a2a("SubscribeToTask", id=id))


async def read_result(caller, id):
    [result] = await caller.events(f"/runs/{id}/result")
    return result["answer"]


async def read_chat(caller, id):
    [[question, *answers]] = await caller.events(f"/agents/agent/chat/{id}")
    assert text_in([question], "parts") == QUESTION
    return text_in(answers, "parts")


async def read_response(caller, id):
    [response] = await caller.events(f"/v1/responses/{id}")
    assert response["status"] == "completed"
    return text_in(response["output"], "content")


async def read_task(caller, id):
    [task] = await caller.a2a("GetTask", id=id)
    assert task["status"]["state"] == "TASK_STATE_COMPLETED"
    return text_in(task["artifacts"], "parts")


STARTERS = [post_run, post_chat, post_ag_ui, post_completion, post_response, post_task]
WHILE_GOING = [follow_updates, follow_chat, follow_ag_ui, follow_response, follow_task]
AFTERWARDS = [read_result, read_chat, read_response, read_task]
AFTERWARDS += [follow_updates, follow_ag_ui, follow_response]
CAN_TAKE_BACK = [post_ag_ui, follow_ag_ui, follow_updates]
"""These stream each attempt, and then withdraw it. No other may be sent any of its text."""


@pytest.mark.slow
@pytest.mark.parametrize("start", STARTERS)
async def test_all_protocols_agree_on_a_run_with_a_retry(rig, gateway, start):
    first, second = asyncio.Event(), asyncio.Event()
    await rig.serve(
        [Reply(f"{WITHDRAWN} 100", hold=first, fault="cut"), Reply(ANSWER, hold=second)]
    )
    replica, uses = await gateway(), []

    async def begin(function, http, *arguments):
        caller = Caller(http)
        uses.append((function, caller, task := asyncio.create_task(function(caller, *arguments))))
        await eventually(lambda: caller.is_connected or task.done())
        return caller

    starter = await begin(start, await gateway())
    [conversation] = await eventually(rig.client.conversations)
    async with rig.client.get_run(conversation.id).stream() as updates:
        # One set of followers comes during the attempt that fails, and one during the next.
        for hold, word in ((first, WITHDRAWN), (second, "The")):
            await read_until(updates, lambda update, word=word: update.text.startswith(word))
            for follow in WHILE_GOING:
                await begin(follow, replica, conversation.id)
            hold.set()
    await rig.client.get_run(conversation.id).result()
    for read in AFTERWARDS:
        await begin(read, replica, conversation.id)

    answers = await asyncio.gather(*(task for _, _, task in uses), return_exceptions=True)
    named = [(use[0].__name__, answer) for use, answer in zip(uses, answers, strict=True)]
    assert not (wrong := [f"{n}: {answer!r}" for n, answer in named if answer != ANSWER]), wrong
    leaks = [function for function, caller, _ in uses if WITHDRAWN in "".join(caller.received)]
    assert set(leaks) <= set(CAN_TAKE_BACK)
    assert len(rig.provider.requests) == 2
    assert conversation.id == starter.id or f'"{conversation.id}"' in starter.received[0]


@pytest.mark.slow
@pytest.mark.parametrize("start", [post_chat, post_completion, post_response])
async def test_a_call_that_one_protocol_leaves_waiting_is_approved_by_another(rig, gateway, start):
    @tool(approval=True)
    def pay() -> str:
        return "Paid"

    await rig.serve([Reply(calls=[ToolCall("pay")]), ANSWER], agent(pay))
    caller = Caller(await gateway())
    await start(caller)
    [conversation] = await rig.client.conversations()
    await waiting(rig.client.get_run(id := conversation.id))
    [task] = await caller.a2a("GetTask", id=id)
    assert task["status"]["state"] == "TASK_STATE_INPUT_REQUIRED"

    message = {"messageId": "reply", "taskId": id, "role": "ROLE_USER", "parts": [{"text": "yes"}]}
    assert streamed_task(await caller.a2a("SendStreamingMessage", message=message)) == ANSWER
    assert rig.provider.requests[-1].tool_results == ["Paid"]
    assert [await read(caller, id) for read in (read_result, read_chat)] == [ANSWER] * 2
    # A response of the API's own ends at its request, and the next one has what follows.
    assert await read_response(caller, f"{id}_1" if start is post_response else id) == ANSWER
