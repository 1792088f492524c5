import asyncio
import io
import json
import sys
from asyncio.subprocess import PIPE, create_subprocess_exec

import pytest
from openai.types.chat import ChatCompletionMessage

from perdure import Message, Middleware, PerdureError, RunError, tool
from perdure.cli.starting import _read
from perdure.protocol.requests import Injection, parse
from perdure.testing import Reply, ToolCall
from support import agent, assert_folds_to, collect, waiting

PNG = "data:image/png;base64,iVBORw0KGgo="
LINK = "https://example.com/photos/7"
CALL_ID = "functions.find:0"


def chat_call(id, arguments='{"order": 7}'):
    return {"id": id, "type": "function", "function": {"name": "find", "arguments": arguments}}


CHAT = [
    {"role": "developer", "content": "Be brief."},
    {
        "role": "user",
        "name": "ann",
        "content": [
            {"type": "text", "text": "Where is this?"},
            {"type": "image_url", "image_url": {"url": PNG, "detail": "low"}},
            {"type": "image_url", "image_url": {"url": LINK}},
        ],
    },
    ChatCompletionMessage(
        role="assistant", tool_calls=[chat_call(CALL_ID), chat_call("b", "{cut")]
    ),
    {"role": "tool", "tool_call_id": "b", "content": ""},
    {"role": "tool", "tool_call_id": CALL_ID, "content": [{"type": "text", "text": "In Oslo"}]},
    {"role": "assistant", "content": None, "tool_calls": [chat_call(CALL_ID)]},
    {"role": "tool", "tool_call_id": CALL_ID, "content": "Still there"},
    {"role": "system", "content": "The user is a member."},
    {"role": "assistant", "content": None, "function_call": {"name": "find", "arguments": "{}"}},
    {"role": "function", "name": "find", "content": "Shipped"},
    {"role": "assistant", "content": None, "refusal": "I can't say more."},
]
RESPONSES = [
    {"type": "message", "role": "system", "content": [{"type": "input_text", "text": "Be brief."}]},
    {
        "role": "user",
        "content": [
            {"type": "input_text", "text": "Where is this?"},
            {"type": "input_image", "image_url": LINK, "file_id": None, "detail": "auto"},
            {"type": "input_file", "filename": "a.pdf", "file_data": "JVBERi0xLjc="},
        ],
    },
    {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"},
    {"type": "web_search_call", "id": "ws_1", "status": "completed"},
    {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": "I will look.", "annotations": []}],
    },
    {"type": "function_call", "id": "fc_1", "call_id": "a", "name": "find", "arguments": "{}"},
    {"type": "custom_tool_call", "call_id": "b", "name": "grep", "input": "order 7"},
    {"type": "function_call_output", "call_id": "a", "output": "In Oslo"},
    {
        "type": "custom_tool_call_output",
        "call_id": "b",
        "output": [{"type": "input_image", "image_url": PNG}],
    },
]


async def said(run):
    return [message.text for message in await run.transcript() if message.text]


@pytest.mark.parametrize("history", [CHAT, RESPONSES], ids=["chat", "responses"])
async def test_an_imported_history_goes_on_with_every_provider(rig, history):
    handle = await rig.serve(lambda request: Reply("Fine"))
    for model in ("openai:scripted", "openai-chat:scripted", "anthropic:scripted"):
        session, before = f"{rig.task_queue}-{model}", len(rig.provider.requests)
        added = await handle.add_messages(history, session=session)
        assert_folds_to(await collect(added.stream()), await added.result())
        assert len(rig.provider.requests) == before

        run = await handle.start("Thanks", session=session, options={"model": model})
        assert (await run.result()).text == "Fine"
        # A refused request would be sent again with less in it.
        [request] = rig.provider.requests[before:]
        sent = json.dumps(request.body)
        for part in ("Be brief.", "Where is this?", "iVBORw0KGgo=", LINK, "find", "In Oslo"):
            assert part in sent, (model, part)


@pytest.mark.parametrize(
    ("history", "problem"),
    [
        (CHAT[:3], "the call 'b' is not followed by its result"),
        (CHAT[3:], "the result for 'b' follows no such call"),
        ([{"role": "assistant", "tool_calls": [{"id": "a"}]}], r"input\.0\.tool_calls\.0: `name`"),
        ([{"role": "assistant", "tool_calls": "a"}], "`tool_calls` must be a list"),
        ([{"role": ["user"], "name": "a"}], "`role` must be"),
        (["Hi", {"type": "function_call_output", "call_id": "a"}], r"input\.1: `output` is miss"),
        ([{"type": "item_reference", "id": "a"}], "'item_reference' can't be imported"),
        ([{"role": "user", "content": [{"type": "image_url"}]}], r"content\.0: `image_url`"),
        ([{"role": "developer", "content": None}], "a system message has no contents"),
    ],
)
def test_a_malformed_history_is_refused_with_the_cause(history, problem):
    with pytest.raises(PerdureError, match=problem):
        parse(Injection, {"input": history})


HI = {"role": "user", "content": "Hi"}
HELLO = {"role": "assistant", "content": "Hello"}


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ({"instructions": "Be brief.", "input": "Hi"}, [("system", "Be brief."), ("user", "Hi")]),
        ({"object": "list", "data": RESPONSES[:1], "has_more": False}, [("system", "Be brief.")]),
        ([HI, {**HELLO, "content": None}], [("user", "Hi")]),
        ([{**HELLO, "reasoning_content": "Hm"}], [("assistant", "Hello")]),
        ([{**HI, "id": 7, "timestamp": "2026-03-04T10:00:00Z"}], [("user", "Hi")]),
        ({"messages": [{**HELLO, "weight": 1}]}, [("assistant", "Hello")]),
        # This is Perdure's own format too, in which release 0.1.0 kept it.
        ([HI, {**HELLO, "content": ""}], [("user", "Hi"), ("assistant", "")]),
    ],
)
def test_a_history_file_is_read_in_each_of_openais_shapes(file, expected):
    (data := io.BytesIO(json.dumps(file).encode())).name = "history.json"
    messages = parse(Injection, {"input": _read(data)}).input
    assert [(message.role, message.text) for message in messages] == expected


async def test_a_busy_run_takes_messages_without_another_model_call(rig):
    @tool(approval=True)
    def refund() -> str:
        return "done"

    script = [Reply(calls=[ToolCall("refund")]), Reply(calls=[ToolCall("refund")]), Reply("Done")]
    handle, session = await rig.serve(script, agent(refund)), rig.task_queue
    run = await handle.start("Refund", session=session)
    [first] = (await waiting(run)).pending_approvals
    assert (await handle.add_messages("A note", session=session)).joined
    await run.send("Read the note")
    await run.approve(first.call_id)
    [second] = (await waiting(run)).pending_approvals
    large = "x" * 300_000
    for text, id in ((large, "large"), ("Last", "last"), ("Last", "last")):
        await handle.add_messages(Message("assistant", text), session=session, input_id=id)
    await run.approve(second.call_id)

    response = await run.result()
    assert response.answer == "Done"
    assert await said(run) == ["Refund", "A note", "Read the note", "Done", large, "Last"]
    assert response.head == (await run.transcript())[-1].message_id
    assert len(rig.provider.requests) == 3
    assert_folds_to(await collect(run.stream()), response)


async def test_added_messages_outlast_a_rollover_and_a_cancel(rig, timings):
    @tool(approval=True)
    def refund() -> str:
        return "done"

    timings.rollover_messages = 5
    handle = await rig.serve([Reply(calls=[ToolCall("refund")])], agent(refund))
    run = await handle.start("Refund", session=rig.task_queue)
    await waiting(run)
    notes = [f"Note {number}" for number in range(12)]
    for note in notes:
        await run.send(note, mode="add")
    await run.cancel()
    with pytest.raises(RunError, match="cancelled"):
        await run.result()
    assert len(await rig.histories(run.id)) > 1
    assert await said(run) == ["Refund", *notes]
    assert len(rig.provider.requests) == 1


async def test_messages_that_are_refused_raise_and_the_session_goes_on(rig):
    class Screen(Middleware):
        def input(self, ctx, message):
            if "secret" in message.text:
                raise PerdureError("blocked", "no secrets")
            return message

    handle, session = await rig.serve([Reply("Hi")], agent(middleware=[Screen()])), rig.task_queue
    with pytest.raises(RunError, match="no secrets"):
        await handle.add_messages("A secret", session=session)
    with pytest.raises(RunError, match="no agent is named 'typo'"):
        await rig.client.agent("typo").add_messages("Hello", session=f"{session}-2")
    await handle.run("Hello", session=session)
    assert await said(rig.client.get_run(session)) == ["Hello", "Hi"]


@pytest.mark.slow
async def test_plain_json_and_the_command_line_add_messages(rig):
    await rig.serve([])
    session, start = rig.task_queue, {"agent": "agent", "session": True, "add_only": True}
    await (await rig.start_json({**start, "input": CHAT[0]}, id=session)).result()
    signal = {
        "start_signal": "inject",
        "start_signal_args": [{"input": RESPONSES[1:], "mode": "add"}],
    }
    await (await rig.start_json(start, id=session, **signal)).result()

    async def add(*arguments):
        command = (sys.executable, "-m", "perdure", "add", "agent", "--session", session)
        process = await create_subprocess_exec(*command, *arguments, env=rig.env, stderr=PIPE)
        return (await process.communicate())[1].decode()

    lines, broken = rig.folder / "history.jsonl", rig.folder / "broken.json"
    lines.write_text("\r\n".join(map(json.dumps, CHAT[7:])) + "\r\n", encoding="utf-8-sig")
    broken.write_text('[{"role": ')
    fine, refused = await asyncio.gather(
        add("Bye", "--role", "assistant", "--history", str(lines)), add("--history", str(broken))
    )
    assert (fine, "broken.json is not valid JSON" in refused) == ("", True)
    assert await said(rig.client.get_run(session)) == [
        *("Be brief.", "Where is this?", "I will look."),
        *("The user is a member.", "I can't say more.", "Bye"),
    ]
    assert not rig.provider.requests
