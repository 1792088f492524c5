"""OpenAI's API, asked from Node by the official `openai` package and by the AI SDK."""

import asyncio
import json
import sys
from asyncio.subprocess import PIPE
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from perdure import tool
from perdure.gateway import create_app
from perdure.gateway.server import serving
from perdure.testing import Fault, Reply, ToolCall
from programs import npm_install, require_program
from servers import free_port
from support import agent, eventually, kill

pytestmark = pytest.mark.slow

FOLDER = Path(__file__).parent / "openai_node"
ANSWER = "The total is 200."
QUICKLY_MISSED = """
    import datetime, perdure.workflows.execute
    perdure.workflows.execute.HEARTBEAT_TIMEOUT = datetime.timedelta(seconds=4)
    agent = Agent("agent", model="openai:scripted")
"""
LOCATE = {"name": "locate", "parameters": {"type": "object", "properties": {}}}


@dataclass
class NodeCall:
    """What the client has printed about one call."""

    events: list = field(default_factory=list)
    end: dict | None = None

    async def result(self):
        assert "result" in await eventually(lambda: self.end), self.end
        return self.end["result"]

    async def error(self):
        assert "error" in await eventually(lambda: self.end), self.end
        return self.end["error"]

    @property
    def text(self):
        """The text that either API has streamed."""
        chunks = [c["delta"].get("content") for e in self.events for c in e.get("choices", ())]
        deltas = [e["delta"] for e in self.events if e.get("type") == "response.output_text.delta"]
        return "".join(filter(None, chunks + deltas))


class NodeClient:
    """Calls the methods of a client in `client.mjs`, whose gateway is at `port`."""

    def __init__(self, process, port):
        self.process, self.port, self.calls = process, port, []

    def __call__(self, method, *args):
        line = json.dumps({"id": len(self.calls), "method": method, "args": args})
        self.process.stdin.write(f"{line}\n".encode())
        self.calls.append(NodeCall())
        return self.calls[-1]

    async def read(self):
        async for line in self.process.stdout:
            printed = json.loads(line)
            call = self.calls[printed["id"]]
            if "event" in printed:
                call.events.append(printed["event"])
            else:
                call.end = printed


@pytest.fixture
async def node():
    await asyncio.to_thread(npm_install, FOLDER)
    port = free_port()
    command = (require_program("node"), FOLDER / "client.mjs", f"http://127.0.0.1:{port}/v1")
    process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE)
    client = NodeClient(process, port)
    reading = asyncio.create_task(client.read())
    yield client
    await kill(process)
    await reading


def completion(text, *later, **fields):
    return {"model": "agent", "messages": [{"role": "user", "content": text}, *later], **fields}


def response(input, **fields):
    return {"model": "agent", "input": input, **fields}


def message_of(completion):
    return completion["choices"][0]["message"]


async def test_the_client_uses_both_apis(rig, node):
    def script(request):
        match request.user_texts[-1], request.tool_results:
            case "Fail", _:
                return Fault(401)
            case "Slowly", _:
                return Reply("Never mind", fault="stall")
            case "Where?", []:
                return Reply("Let me look.", [ToolCall("locate")])
        return " ".join(["Heard", *request.user_texts, *request.tool_results])

    await rig.serve(script)
    app = create_app(rig.client, open=True, allow_overrides=["functions"])
    async with serving(app, port=node.port):
        assert [model["id"] for model in await node("models.list").result()] == ["agent"]

        tools = [{"type": "function", "function": LOCATE}]
        asked = await node("chat.completions.stream", completion("Where?", tools=tools)).result()
        [call] = message_of(asked)["tool_calls"]
        output = {"role": "tool", "tool_call_id": call["id"], "content": "Oslo"}
        body = completion("Where?", message_of(asked), output, tools=tools)
        answered = await node("chat.completions.create", body).result()
        assert message_of(answered)["content"] == "Heard Where? Oslo"
        assert answered["usage"]["total_tokens"] > 0

        tools = [{"type": "function", **LOCATE}]
        asked = await node("responses.stream", response("Where?", tools=tools)).result()
        call = asked["output"][-1]
        output = {"type": "function_call_output", "call_id": call["call_id"], "output": "Oslo"}
        body = response([output], tools=tools, previous_response_id=asked["id"])
        answered = await node("responses.create", body).result()
        assert answered["output_text"] == "Heard Where? Oslo"
        retrieved = await node("responses.retrieve", answered["id"]).result()
        assert retrieved["output"] == answered["output"]

        slow = await node("responses.create", response("Slowly", background=True)).result()
        assert (await node("responses.cancel", slow["id"]).result())["status"] == "cancelled"

        missing = await node("responses.create", response("Hi", model="nobody")).error()
        assert (missing["type"], missing["code"]) == ("NotFoundError", "model_not_found")
        failed = await node("chat.completions.create", completion("Fail")).error()
        assert (failed["type"], failed["code"]) == ("InternalServerError", "auth")
    assert sum(request.user_texts == ["Fail"] for request in rig.provider.requests) == 1


async def test_the_ai_sdk_holds_a_chat_with_its_defaults(rig):
    @tool(approval=True)
    def refund() -> str:
        return "Refunded."

    script = [
        "Hello Ada.",
        *(Reply("Let me look.", [ToolCall("locate")]), "In Oslo."),
        *(Reply("I need a yes.", [ToolCall("refund")]), "It is done."),
        "Goodbye.",
    ]
    await rig.serve(script, agent(refund))
    await asyncio.to_thread(npm_install, FOLDER)
    turns = ["I am Ada", "Where am I?", "Refund me", "Bye"]
    async with serving(create_app(rig.client, open=True)) as url:
        command = (require_program("node"), FOLDER / "ai_sdk.mjs", f"{url}/v1", *turns)
        process = await asyncio.create_subprocess_exec(*command, stdout=PIPE, stderr=PIPE)
        printed, errors = await process.communicate()
    answers = ["Hello Ada.", "In Oslo.", "It is done.", "Goodbye."]
    assert printed.decode().splitlines() == answers, errors.decode()
    *_, approved, last = rig.provider.requests
    assert approved.tool_results[-1] == "Refunded."
    assert [each.text for each in last.messages if each.text and each.role != "tool"] == [
        *("I am Ada", "Hello Ada.", "Where am I?", "Let me look.", "In Oslo."),
        *("Refund me", "I need a yes.", "It is done.", "Bye"),
    ]


async def test_a_killed_worker_and_a_replaced_gateway_lose_nothing(rig, node):
    requests, hold = rig.provider.requests, asyncio.Event()
    rig.provider.script = lambda request: Reply("Withdrawn: 100", fault="stall")
    command = (sys.executable, "-m", "perdure", "serve", "--open", f"--port={node.port}")
    serve = await asyncio.create_subprocess_exec(*command, env=rig.env, cwd=rig.folder, stdout=PIPE)
    with_key = completion("keyed"), {"headers": {"Idempotency-Key": "once"}}
    try:
        worker = await rig.spawn(QUICKLY_MISSED)
        await serve.stdout.readuntil(b"Gateway")
        plain_chat = node("chat.completions.create", completion("chat"))
        plain_response = node("responses.create", response("response"))
        keyed = node("chat.completions.stream", *with_key)
        background = node("responses.create", response("later", background=True, stream=True))
        as_live = {"headers": {"Perdure-Stream": "live"}}
        live = node("chat.completions.stream", completion("live"), as_live)
        await eventually(lambda: len(requests) == 5 and live.text and background.events)
        await kill(worker)

        await rig.serve(lambda request: Reply(ANSWER, hold=hold))
        assert (await live.error())["code"] == "stream_rewritten"
        await eventually(lambda: len(requests) >= 9)
    finally:
        await kill(serve)
    for broken in (keyed, background):
        assert await broken.error() and broken.text == ""

    async with serving(create_app(rig.client, open=True), port=node.port):
        again = node("chat.completions.stream", *with_key)
        id, seen = background.events[0]["response"]["id"], background.events[-1]["sequence_number"]
        resumed = node("responses.retrieve", id, {"stream": True, "starting_after": seen})
        hold.set()
        # The client repeats these two requests by itself.
        assert message_of(await plain_chat.result())["content"] == ANSWER
        assert (await plain_response.result())["output_text"] == ANSWER
        assert message_of(await again.result())["content"] == again.text == ANSWER
        await resumed.result()
        whole = await node("responses.stream", {"response_id": id}).result()

    events = background.events + resumed.events
    numbers = [event["sequence_number"] for event in events]
    assert numbers == sorted(set(numbers))
    assert (resumed.text, events[-1]["type"]) == (ANSWER, "response.completed")
    assert whole["output"][-1]["content"][0]["text"] == ANSWER
    attempts = Counter(request.user_texts[-1] for request in requests)
    assert [attempts[text] for text in ("chat", "response", "keyed", "later")] == [2] * 4
