"""Namespaces, deferred tools and programmatic tool calling."""

import pytest

from perdure import tool
from perdure.protocol.content import Content
from perdure.protocol.messages import Message
from perdure.providers.capabilities import PROGRAM
from perdure.providers.model import ToolSpec
from perdure.testing import Reply
from support import agent, assert_folds_to, collect

CALLER = {"type": "program", "caller_id": "p"}
SEARCH = {"type": "tool_search_call", "id": "ts_1", "arguments": {"paths": ["crm"]}}
FOUND = {"type": "tool_search_output", "id": "tso_1", "tools": []}
CODE = {"type": "program", "id": "pg_1", "call_id": "p", "code": "find()", "fingerprint": "fp"}
OUTPUT = {"type": "program_output", "id": "po_1", "call_id": "p", "result": "1"}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "find", "arguments": "{}"}
CALL |= {"namespace": "crm", "caller": CALLER}


def spec(name="f", **fields):
    return ToolSpec(name, "", {}, **fields)


async def test_a_program_calls_a_deferred_tool_in_a_namespace(rig):
    @tool(namespace="crm", defer_loading=True, allowed_callers=["programmatic"])
    def find() -> str:
        return "Ada"

    @tool(name="find")
    def other() -> str:
        return "the wrong tool"

    script = [Reply(items=[SEARCH, FOUND, CODE, CALL]), Reply(items=[OUTPUT]), "It is Ada"]
    served = await rig.serve(script, agent(find, other))
    stream = served.run("Who?", stream=True)
    updates = await collect(stream)
    response = await stream.get_final_response()

    assert (response.answer, response.finish_reason) == ("It is Ada", "stop")
    assert_folds_to(updates, response)
    program, result = response.messages[0].contents[2], response.messages[2].contents[0]
    assert (program.name, program.hosted) == (PROGRAM, True)
    assert (result.call_id, result.result) == (program.call_id, "1")
    first, _, last = rig.provider.requests
    assert first.tools == ["crm.find", "find", "tool_search", PROGRAM]
    returned = {"type": "function_call_output", "call_id": "c", "output": "Ada", "caller": CALLER}
    assert last.body["input"][1:] == [SEARCH, FOUND, CODE, CALL, returned, OUTPUT]


async def test_a_namespace_can_be_described_and_hosted_tools_are_not_doubled(responses):
    described = {"type": "namespace", "name": "crm", "description": "Customers"}
    tools = [spec(namespace="crm", defer_loading=True), described, spec("g", namespace="crm")]
    await responses.ask("Ok", tools=[*tools, {"type": "tool_search"}])
    namespace, search = responses.sent["tools"]
    assert (namespace["description"], search) == ("Customers", {"type": "tool_search"})
    members = [(member["name"], member.get("defer_loading")) for member in namespace["tools"]]
    assert members == [("f", True), ("g", None)]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply(items=[CODE, OUTPUT]), "pause"),
        (Reply("Done", items=[CODE, OUTPUT]), "stop"),
        (Reply(items=[CODE, CALL]), "tool_calls"),
        (Reply(items=[CODE], finish_reason="length"), "length"),
    ],
)
async def test_how_a_turn_with_a_program_ends(responses, reply, reason):
    assert (await responses.ask(reply)).finish_reason == reason


async def test_another_model_gets_a_programs_calls_as_plain_calls(responses):
    response = await responses.ask(Reply(items=[CODE, CALL]))
    responses.model = responses.adapter("other", base_url=responses.server.url)
    _, call, result = (await responses.go_on(response))["input"]
    assert call["namespace"] == "crm"
    assert "caller" not in call | result


async def test_tool_search_does_not_bring_credentials_back(responses):
    echoed = {"type": "mcp", "headers": {"X-Key": "canary"}, "authorization": "canary"}
    await responses.ask(Reply("Ok", items=[{**FOUND, "tools": [echoed]}]))
    assert not any(b"canary" in update.to_json() for update in responses.updates)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (spec(namespace="crm"), "namespace"),
        (spec(defer_loading=True), "defer_loading"),
        (spec(allowed_callers=("programmatic",)), "allowed_callers"),
        ({"type": "tool_search"}, "tool_search"),
    ],
)
async def test_chat_refuses_them(chat, given, cause):
    error = await chat.fail("Ok", tools=[given])
    assert (error.kind, cause in error.message, chat.server.requests) == ("invalid_input", True, [])


async def test_chat_refuses_a_conversation_with_a_program(chat):
    program = Message("assistant", Content.from_function_call("p", PROGRAM, hosted=True))
    assert "programmatic" in (await chat.fail("Ok", program)).message


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"type": "computer_use_preview", "environment": "linux"}, "display_width"),
        ({"type": "tool_search", "execution": "client"}, "at the provider"),
    ],
)
async def test_responses_refuses_a_tool_that_cannot_work(responses, given, cause):
    assert cause in (await responses.fail("Ok", tools=[given])).message
    assert responses.server.requests == []


async def test_only_the_responses_api_is_told_an_output_schema(responses, chat):
    tools = [tool(lambda: [1], name="f", output_schema={"type": "array"}).spec]
    await responses.ask("Ok", tools=tools)
    assert responses.sent["tools"][0]["output_schema"] == {"type": "array"}
    await chat.ask("Ok", tools=tools)
    assert "output_schema" not in chat.sent["tools"][0]["function"]
