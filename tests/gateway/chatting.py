"""Talking to the chat routes as `useChat` does."""

import asyncio
import json
import uuid

from perdure import ToolContext, tool
from perdure.testing import Fault, Reply, ToolCall
from support import eventually

API = "/agents/agent/chat"
PNG = {"type": "file", "mediaType": "image/png", "url": "data:image/png;base64,AAAA"}


@tool
async def remind(ctx: ToolContext) -> str:
    await ctx.inject("Be polite.")
    return "Reminded"


REMIND = Reply(calls=[ToolCall("remind", id="remind")])


def user(id, text=None, *parts):
    return {"id": id, "role": "user", "parts": [{"type": "text", "text": text or id}, *parts]}


def responded(question, call_id, approved, **more):
    approval = {"id": call_id, "approved": approved, **more}
    part = {"toolCallId": call_id, "state": "approval-responded", "approval": approval}
    return {"id": f"answer-{question}", "role": "assistant", "parts": [part]}


def chunks_of(response):
    assert response.status_code == 200, response.text
    *events, done = [line[6:] for line in response.text.splitlines() if line.startswith("data: ")]
    assert done == "[DONE]"
    return [json.loads(event) for event in events]


def text_of(chunks):
    return "".join(chunk["delta"] for chunk in chunks if chunk["type"] == "text-delta")


def tool_chunks(chunks):
    return [chunk["type"][5:] for chunk in chunks if chunk["type"].startswith("tool-")]


class Chat:
    """Its model repeats all that the user has said, slowly after "slow", and pays after "pay"."""

    def __init__(self, rig, http):
        self.rig, self.http, self.id = rig, http, f"chat-{uuid.uuid4().hex}"
        self.url, self.hold, self.paid = f"{API}/{self.id}", asyncio.Event(), []

    def script(self, request):
        last = request.user_texts[-1]
        if last == "fail":
            return Fault(401)
        if last == "sleep":
            return Reply(calls=[ToolCall("wait", {"seconds": 3600})])
        if last.startswith("pay") and len(request.tool_results) < last.count("pay"):
            return Reply("Paying. ", [ToolCall("pay", id="call")])
        return Reply(
            f"Heard {' '.join(request.user_texts)}", hold=self.hold if last == "slow" else None
        )

    async def post(self, *messages, **fields):
        return await self.http.post(API, json={"id": self.id, "messages": messages, **fields})

    async def send(self, *messages, **fields):
        return chunks_of(await self.post(*messages, **fields))

    async def begin(self, message):
        """Send, and return the response as a task once the model is at work."""
        count = len(self.rig.provider.requests)
        task = asyncio.create_task(self.send(message))
        await eventually(lambda: len(self.rig.provider.requests) > count)
        return task

    async def resume(self, **params):
        return await self.http.get(f"{self.url}/stream", params=params)

    async def history(self):
        return [
            (message["id"], "".join(part.get("text", "") for part in message["parts"]))
            for message in (await self.http.get(self.url)).json()
        ]

    @property
    def run(self):
        return self.rig.client.get_run(self.id)
