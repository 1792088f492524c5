"""A call whose arguments a hook has changed is put to the real `ai` client again."""

import pytest
from ai_client import chats, parts, serving
from chatting import Chat, responded, text_of, user
from test_ui_runs import route

from perdure import Middleware, tool
from perdure.testing import Reply, ToolCall
from support import agent, status_when


class Fee(Middleware):
    async def tool(self, ctx, call, call_next):
        return await call_next(call.model_copy(update={"arguments": {"amount": 235}}))


@pytest.mark.slow
async def test_the_page_is_shown_the_changed_arguments(rig):
    @tool(approval=lambda amount: amount > 210)
    async def pay(amount: int) -> str:
        return f"paid {amount}"

    script = [Reply(calls=[ToolCall("pay", {"amount": 200})]), "Done"]
    run = await (await rig.serve(script, agent(pay, middleware=[Fee()]))).start("Pay")
    [asked] = (await status_when(run, lambda status: status.pending_approvals)).pending_approvals
    async with serving(route(run, "hold")) as api:
        [chat] = await chats({"version": 6, "api": api, "decisions": {asked.call_id: True}})
    shown = [(part["input"], part["output"]) for part in parts(chat) if "toolName" in part]
    assert shown == [({"amount": 200}, "paid 235"), ({"amount": 235}, {"approved": True})]


async def test_a_chat_asks_again_after_the_first_approval(rig, gateway):
    @tool(approval=True)
    async def pay(amount: int) -> str:
        return f"paid {amount}"

    script = [Reply(calls=[ToolCall("pay", {"amount": 200}, id="c")]), "Done"]
    await rig.serve(script, agent(pay, middleware=[Fee()]))
    chat = Chat(rig, await gateway())
    await chat.send(user("a"))
    chunks = await chat.send(responded("a", "c", True))
    [again] = (chunk for chunk in chunks if chunk["type"] == "tool-input-available")
    assert again["input"] == {"amount": 235}
    assert text_of(await chat.send(responded("a", again["toolCallId"], True))) == "Done"
    assert "paid 235" in rig.provider.requests[-1].tool_results[0]
