"""Options, tools, structured output and gates, as a run applies them."""

import pytest
from pydantic import BaseModel, field_validator

from perdure import Message, PerdureError, RunError, tool
from perdure.testing import Fault, Reply, ToolCall
from support import agent, assert_folds_to, collect


class City(BaseModel):
    name: str
    population: int


PARIS = '{"name": "Paris", "population": 2}'


def clock() -> str:
    return "noon"


async def test_the_runs_settings_go_over_the_agents(rig):
    defaults = {"temperature": 0.1, "top_p": 0.5}
    served = agent(instructions="Be brief.", optional_tools=[clock], default_options=defaults)
    handle = await rig.serve(["A", Reply(calls=[ToolCall("clock")]), "B"], served)
    await handle.run(tools={"type": "web_search"})
    await handle.run(
        ["One", Message("assistant", "Two"), Message("user", ["Three"])],
        instructions="In French.",
        tools=["clock", "clock"],
        options={"temperature": 0.9, "top_p": None, "model": "openai:other"},
    )

    first, second, third = rig.provider.requests
    assert first.body["input"] == [{"role": "system", "content": "Be brief."}]
    assert first.body["tools"] == [{"type": "web_search"}]
    assert [message.text for message in second.messages] == ["One", "Two", "Three"]
    assert (second.instructions, second.tools) == ("Be brief.\nIn French.", ["clock"])
    assert [second.body[key] for key in ("temperature", "top_p", "model")] == [0.9, 0.5, "other"]
    assert third.tool_results == ["noon"]
    with pytest.raises(PerdureError, match="credential"):
        await handle.run("Hi", tools={"type": "mcp", "headers": {"Authorization": "x"}})


async def test_a_function_names_an_optional_tool(rig):
    renamed = tool(name="today")(lambda: "Monday")
    handle = await rig.serve(["A", "B"], agent(optional_tools=[clock, renamed]))
    await handle.run("Hi", tools=[clock, renamed])
    await handle.run("Hi", tools=renamed)
    assert [request.tools for request in rig.provider.requests] == [["clock", "today"], ["today"]]
    with pytest.raises(RunError, match="offers no tool 'print'; it offers: clock, today"):
        await handle.run("Hi", tools=[print])


async def test_invalid_output_goes_back_and_the_value_is_typed(rig):
    handle = await rig.serve(["Paris", '{"name": "Paris"}', PARIS])
    run = await handle.start("Capital?", options={"response_format": City})

    assert (await run.result()).value == City(name="Paris", population=2)
    _, not_json, incomplete = rig.provider.requests[-1].user_texts
    assert "not JSON" in not_json and "population" in incomplete
    plain = await rig.client.get_run(run.id).result()
    assert plain.value == {"name": "Paris", "population": 2}
    assert_folds_to(await collect(run.stream()), plain)


async def test_repairs_are_bounded_and_use_the_agents_own_validators(rig):
    class Small(City):
        @field_validator("population")
        @classmethod
        def _small(cls, population):
            raise ValueError("too many people")

    handle = await rig.serve(lambda _: PARIS, agent(default_options={"response_format": Small}))
    with pytest.raises(RunError, match=r"invalid_output: .*too many people"):
        await handle.run("Capital?")
    assert len(rig.provider.requests) == 3


async def test_a_refusal_is_not_parsed(rig):
    handle = await rig.serve([Reply(refusal=PARIS)])
    response = await handle.run("Capital?", options={"response_format": City})
    assert (response.text, response.value) == (PARIS, None)


@pytest.mark.parametrize("schema", [{"type": "objet"}, {"$ref": "#/$defs/Missing"}, "json"])
async def test_a_bad_schema_is_named(rig, schema):
    with pytest.raises(RunError, match=r"invalid_input: .*response_format"):
        await (await rig.serve([PARIS])).run("Capital?", options={"response_format": schema})


@pytest.mark.parametrize("kind", ["update_gates", "result_gates"])
async def test_blocked_output_reaches_nobody(rig, kind):
    async def no_secrets(output):
        if "hunter2" in output.text:
            raise ValueError(output.text)

    handle = await rig.serve(["All is well.", "It is hunter2 now"], agent(**{kind: [no_secrets]}))
    allowed = await handle.start("Hi")
    assert_folds_to(await collect(allowed.stream()), await allowed.result())
    run = await handle.start("Password?")
    updates = await collect(run.stream())

    assert (updates[-1].event.kind, [u.text for u in updates if u.text]) == (
        "blocked",
        ["Password?"],
    )
    assert "no_secrets" in updates[-1].event.message
    [history] = await rig.histories(run.id)
    kept = [event.SerializeToString() for event in history.events]
    kept += [file.read_bytes() for file in rig.folder.glob("store.db*")]
    assert b"hunter2" not in b"".join(kept)


@pytest.mark.parametrize("reader", ["client", "remote"])
async def test_awkward_characters_break_nothing(rig, reader):
    awkward, cleaned = "a\0b\ud83dc\u2028d", "a\0b\ufffdc\u2028d"

    def binary() -> object:
        return {"png": b"\x89PNG", awkward: awkward}

    def echo(text: str) -> str:
        raise ValueError(text + "\ud83d")

    script = [
        Fault(500, message=awkward),
        Reply(awkward, calls=[ToolCall("binary"), ToolCall("echo", {"text": awkward})]),
        Reply(awkward),
    ]
    await rig.serve(script, agent(binary, echo, instructions=awkward))
    handle = await rig.start_json({"agent": "agent", "input": awkward, "context": {awkward: 1}})
    run = getattr(rig, reader).get_run(handle.id)

    response = await run.result()
    assert response.answer == rig.provider.requests[-1].user_texts[0] == cleaned
    data, error = rig.provider.requests[-1].tool_results
    assert "data:application/octet-stream;base64,iVBORw==" in data
    assert error == f"Error: ValueError: {cleaned}\ufffd"
    assert_folds_to(await collect(run.stream()), response)
