"""Tools that a provider defines, and that a function on the worker runs."""

import json

import pytest

from perdure import Agent, Content, Message, PerdureError, tool
from perdure.agents.context import ToolContext
from perdure.testing import Reply, ToolCall
from support import agent, assert_folds_to, collect, waiting

SHELL = {"type": "shell", "environment": {"type": "local"}}
BASH = {"type": "bash_20250124", "name": "bash"}
SCREEN = Content.from_data(b"screen", "image/png")
SHOT = {"type": "computer_screenshot", "image_url": SCREEN.uri}
CLICK = {"type": "click", "button": "left", "x": 1, "y": 2}
CHECKS = [{"id": "sc_1", "code": "malicious_instructions"}]
EXITED = {"type": "exit", "exit_code": 0}


@tool(provider_tool=SHELL)
def run_commands(commands: list[str]):
    return "+".join(commands)


@tool(provider_tool={"type": "apply_patch"})
def patch(type: str, path: str, diff: str): ...


@tool(provider_tool={"type": "computer"})
def computer(actions: list[dict]): ...


@tool(provider_tool={"type": "custom", "format": {"type": "text"}})
def sql(input: str):
    """Run a query."""


@tool(provider_tool=BASH)
def bash(command: str):
    return command.upper()


SPECS = [served.spec for served in (run_commands, patch, computer, sql, bash)]
LS = {"type": "shell_call", "action": {"commands": ["ls"], "max_output_length": 9}}
DELETE = {"type": "apply_patch_call", "operation": {"type": "delete_file", "path": "a"}}
UPDATE = {**DELETE, "operation": {"type": "update_file", "path": "a", "diff": "+b"}}
QUERY = {"type": "custom_tool_call", "name": "sql", "input": "select 1"}


async def answered(talk, item, result, exception=None):
    """The call that an item becomes, and the items that answer it in the next request."""
    item = {**item, "id": "i", "call_id": "c", "status": "completed"}
    response = await talk.ask(Reply(items=[item]), tools=SPECS)
    assert response.finish_reason == "tool_calls"
    (message,) = response.messages
    answer = Message("tool", Content.from_function_result("c", result, exception=exception))
    await talk.ask("Done", message, answer, tools=SPECS)
    _, sent_back, *outputs = talk.sent["input"]
    assert sent_back == item
    assert (outputs[0].pop("type"), outputs[0].pop("call_id")) == (f"{item['type']}_output", "c")
    return message.calls[0], outputs


@pytest.mark.parametrize(
    ("item", "name", "arguments", "result", "output"),
    [
        (QUERY, "sql", {"input": "select 1"}, "1", {"output": "1"}),
        (UPDATE, "apply_patch", UPDATE["operation"], "Ok", {"status": "completed", "output": "Ok"}),
        (
            DELETE,
            "apply_patch",
            {**DELETE["operation"], "diff": ""},
            None,
            {"status": "completed", "output": ""},
        ),
        (
            {"type": "computer_call", "action": CLICK},
            "computer",
            {"actions": [CLICK]},
            SCREEN,
            {"output": SHOT},
        ),
        (
            {"type": "computer_call", "actions": [CLICK], "pending_safety_checks": CHECKS},
            "computer",
            {"actions": [CLICK], "pending_safety_checks": CHECKS},
            SCREEN,
            {"output": SHOT, "acknowledged_safety_checks": CHECKS},
        ),
    ],
)
async def test_a_call_is_a_function_call(responses, item, name, arguments, result, output):
    call, outputs = await answered(responses, item, result)
    assert (call.name, call.parse_arguments(), outputs) == (name, arguments, [output])


@pytest.mark.parametrize(
    ("result", "exception", "expected"),
    [
        ("a", None, [("a", "", EXITED)]),
        ({"name": "a"}, None, [('{"name": "a"}', "", EXITED)]),
        ("{}", None, [("{}", "", EXITED)]),
        ("Error: no", "no", [("", "Error: no", {**EXITED, "exit_code": 1})]),
        (
            [{"stderr": "b", "exit_code": 2}, {"stdout": "c", "timed_out": True}],
            None,
            [("", "b", {**EXITED, "exit_code": 2}), ("c", "", {"type": "timeout"})],
        ),
    ],
)
async def test_what_a_shell_function_returns(responses, result, exception, expected):
    _, (item,) = await answered(responses, LS, result, exception)
    assert [(c["stdout"], c["stderr"], c["outcome"]) for c in item["output"]] == expected
    assert item["max_output_length"] == 9


async def test_failures_reach_the_model(responses):
    _, (item,) = await answered(responses, UPDATE, "Error: denied", "denied")
    assert item == {"status": "failed", "output": "Error: denied"}
    click = {"type": "computer_call", "actions": [CLICK]}
    _, (_, note) = await answered(responses, click, "Error: denied", "denied")
    assert note["content"][-1]["text"] == "Error: denied"


async def test_a_call_that_was_cut_off_is_not_run(responses):
    cut = {**QUERY, "id": "i", "call_id": "c", "status": "incomplete"}
    response = await responses.ask(Reply("So", items=[cut]), tools=SPECS)
    assert (response.messages[0].calls, response.finish_reason) == ([], "length")


async def test_a_call_for_the_providers_container_is_not_run(responses):
    container = {"type": "container_reference", "container_id": "k"}
    hosted = {**LS, "id": "i", "call_id": "c", "environment": container}
    response = await responses.ask(Reply("So", items=[hosted]), tools=SPECS)
    assert (response.messages[0].calls, response.finish_reason) == ([], "stop")


async def test_each_api_gets_its_own_definitions_and_the_rest_as_functions(responses, claude):
    choice = {"mode": "required", "required_function_name": "shell"}
    asking = Reply(calls=[ToolCall("shell", {"commands": ["ls"]}, "c")])
    response = await responses.ask(asking, tools=SPECS, options={"tool_choice": choice})
    *own, other = responses.sent["tools"]
    custom = {**sql.spec.provider_tool, "name": "sql", "description": "Run a query."}
    assert own == [SHELL, {"type": "apply_patch"}, {"type": "computer"}, custom]
    assert (other["type"], responses.sent["tool_choice"]) == ("function", {"type": "shell"})

    result = Message("tool", Content.from_function_result("c", "a"))
    await claude.ask("Done", *response.messages, result, tools=SPECS)
    assert claude.server.requests[-1].tools == [*(s.name for s in SPECS[:-1]), BASH["type"]]
    assert claude.sent["messages"][1]["content"][0]["input"] == {"commands": ["ls"]}


async def test_functions_serve_the_members_of_a_toolset(claude):
    toolset = {"type": "computer_toolset_20260801"}
    specs = [tool(lambda: 1, name=n, provider_tool=toolset).spec for n in ("screenshot", "wait")]
    use = {"type": "tool_use", "id": "c", "name": "wait", "input": {}, "toolset_name": "computer"}
    response = await claude.ask(Reply(items=[use]), tools=specs)
    assert claude.sent["tools"] == [toolset]
    _, asking, answer = (await claude.go_on(response))["messages"]
    assert (asking["content"], answer["content"][0]["toolset_name"]) == ([use], "computer")


@pytest.mark.parametrize(("checks", "waits"), [([], False), (CHECKS, True)])
async def test_a_flagged_call_always_waits_for_a_person(checks, waits):
    arguments = {"actions": [CLICK], "pending_safety_checks": checks}
    call = Content.from_function_call("c", "computer", arguments)
    assert await computer.needs_approval(call, ToolContext()) is waits


def test_only_advisory_arguments_may_be_ignored():
    run_commands.bind({"commands": ["ls"], "timeout_ms": 5})
    with pytest.raises(ValueError, match="unknown field 'restart'"):
        bash.bind({"command": "ls", "restart": True})


async def test_a_served_call_waits_for_approval_and_runs(rig):
    @tool(provider_tool=SHELL, approval=lambda commands: "rm a" in commands)
    def shell(commands: list[str]):
        return "+".join(commands)

    calls = [
        ToolCall("shell", {"commands": ["ls", "pwd"]}),
        ToolCall("shell", {"commands": ["rm a"]}),
    ]
    served = await rig.serve([Reply(calls=calls), "Done"], agent(shell))
    run = await served.start("Tidy up")
    (pending,) = (await waiting(run)).pending_approvals
    assert (pending.name, pending.arguments) == ("shell", {"commands": ["rm a"]})
    await run.deny(pending.call_id)
    updates = await collect(run.stream())
    response = await run.result()

    assert response.answer == "Done"
    assert_folds_to(updates, response)
    ran, denied = rig.provider.requests[-1].tool_results
    assert (ran, "denied" in denied) == ("ls+pwd", True)
    assert "function_call" not in json.dumps(rig.provider.requests[-1].body)

    with pytest.raises(PerdureError, match="doesn't run its apply_patch tool"):
        await served.run("Edit", tools=[{"type": "apply_patch"}])


@pytest.mark.parametrize(
    "definition",
    [
        *({"type": kind} for kind in ("shell", "computer", "apply_patch", "local_shell")),
        SHELL,
        BASH,
        {"type": "custom", "name": "sql"},
        {"type": "custom", "custom": {"name": "sql"}},
        {"type": "namespace", "name": "db", "tools": [{"type": "custom", "name": "sql"}]},
        {"type": "text_editor_20250728", "name": "str_replace_based_edit_tool"},
        {"type": "memory_20250818", "name": "memory"},
        {"type": "browser_toolset_20260801"},
    ],
)
def test_a_tool_without_a_function_is_refused(definition):
    with pytest.raises(ValueError, match=r"agent 'a': .*(give it a function|use the type 'shell')"):
        Agent("a", model="openai:m", tools=[definition])


def test_hosted_tools_and_plain_functions_need_none():
    tools = (
        {"type": "shell", "environment": {"type": "container_auto"}},
        {"type": "code_execution_20250825", "name": "code_execution"},
        {"type": "function", "name": "f"},
        {"type": "custom", "name": "g", "input_schema": {"type": "object"}},
    )
    assert Agent("a", model="openai:m", tools=tools).tools == tools


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"provider_tool": "shell"}, "a mapping with a type"),
        ({"provider_tool": {"type": "web_search"}}, "can't run this 'web_search' tool"),
        ({"provider_tool": SHELL}, "needs the parameter 'commands'"),
        ({"provider_tool": SHELL, "name": "sh"}, "calls this tool 'shell'"),
        ({"provider_tool": SHELL, "namespace": "os"}, "can't be in a namespace"),
        ({"provider_tool": {"type": "bash_20250124"}}, "needs a name"),
        ({"provider_tool": {"type": "computer_use_preview"}}, "display_width"),
    ],
)
def test_bad_declarations(settings, complaint):
    def serve(command: str): ...

    with pytest.raises((TypeError, ValueError), match=complaint):
        tool(serve, **settings)
