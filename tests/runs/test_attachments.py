"""Files that tools attach for the user."""

import subprocess
import sys
from asyncio import Event, to_thread

import pytest

from perdure import AgentResponse, Content, Message, PerdureError, ToolContext, tool
from perdure.activities.tools.tool_context import UserOutput
from perdure.cli.looking import save
from perdure.protocol.attachments import files_in, safe_name
from perdure.testing import Fault, Reply, ToolCall
from support import agent, assert_folds_to, collect, events, status_when


def file(name, data=b"a,b"):
    return Content.from_data(data, "text/csv", name=name)


@tool
def report(name: str, rows: int, ctx: ToolContext) -> str:
    ctx.attach(file(name, b"a,b\n" * rows))
    if name == "partial.csv":
        raise OSError("the disk is full")
    return "attached"


@pytest.mark.slow
@pytest.mark.parametrize("rows", [1, 600_000])
async def test_files_reach_the_response_and_never_the_model(rig, rows):
    names = ["whole.csv", "partial.csv"]
    calls = [ToolCall("report", {"name": name, "rows": rows}) for name in names]
    handle = await rig.serve([Reply(calls=calls), "Done", "Welcome"], agent(report))
    run = await handle.start("Go", session=rig.task_queue)
    response = await rig.remote.get_run(run.id).result()

    assert response.files == [file(name, b"a,b\n" * rows) for name in names]
    assert_folds_to(await collect(run.stream()), response)
    result = await rig.temporal.get_workflow_handle(run.id).result()
    assert result.get("truncated") == (None if rows == 1 else ["files"])
    assert AgentResponse.model_validate(result).files == (response.files if rows == 1 else [])
    assert not (await handle.run("Thanks", session=run.id)).files
    assert "base64" not in repr(rig.provider.requests)


@pytest.mark.slow
async def test_a_sub_agents_file_reaches_its_parent_and_the_disk(rig, tmp_path):
    def script(request):
        if request.tool_results:
            return f"{request.model} is done"
        if request.model == "helper":
            return Reply(calls=[ToolCall("report", {"name": "../out.csv", "rows": 1})])
        return Reply(calls=[ToolCall("helper", {"input": "Go"})])

    async def perdure(*arguments):
        command = [sys.executable, "-m", "perdure", *arguments]
        settings = {"env": rig.env, "cwd": tmp_path, "capture_output": True, "text": True}
        return await to_thread(subprocess.run, command, check=True, **settings)

    helper = agent(report, name="helper", model="openai:helper")
    run = await (await rig.serve(script, agent(helper.as_tool()))).start("Go")
    assert (await run.result()).files == [file("../out.csv", b"a,b\n")]

    watched = await perdure("watch", run.id, "--sub-agents")
    assert watched.stdout == "scripted is done\n"
    assert "] helper is done\n" in watched.stderr
    assert f"+ attached out.csv\n  Save:     perdure download {run.id}\n" in watched.stderr
    assert (await perdure("download", run.id, "--to", "new")).stdout == "new/out.csv\n"
    assert (tmp_path / "new/out.csv").read_bytes() == b"a,b\n"


@pytest.mark.slow
@pytest.mark.parametrize("rolls_over", [False, True])
async def test_a_sub_agent_that_fails_still_hands_over_its_files(rig, timings, rolls_over):
    timings.rollover_messages = 10
    released = Event()

    def script(request):
        if request.model != "helper":
            asking = Reply(calls=[ToolCall("helper", {"input": "Go"})])
            return request.tool_results[0] if request.tool_results else asking
        attaching = ToolCall("report", {"name": "out.csv", "rows": 1})
        return Fault(401) if request.tool_results else Reply(calls=[attaching], hold=released)

    helper = agent(report, name="helper", model="openai:helper")
    run = await (await rig.serve(script, agent(helper))).start("Go")
    await status_when(run, lambda status: status.sub_agents)
    while rolls_over and len(await rig.histories(run.id)) == 1:
        await run.send("A note")
    released.set()
    updates, response = await collect(run.stream()), await run.result()
    assert response.answer.startswith("Error: auth: ")
    assert response.files == [file("out.csv", b"a,b\n")]
    assert not events(updates, "sub_agent_answered")
    assert_folds_to(updates, response)


def test_what_can_be_attached(tmp_path):
    output = UserOutput(None, "call")
    (tmp_path / "core.dump").touch()
    output.attach(tmp_path / "core.dump")
    assert output.files == [Content.from_data(b"", "application/octet-stream", name="core.dump")]
    for wrong in ("report.csv", b"a,b", Content.from_text("a,b")):
        with pytest.raises(TypeError, match="attach takes a Path, or a file"):
            output.attach(wrong)
    with (tmp_path / "huge").open("wb") as huge:
        huge.truncate(64_000_001)
    with pytest.raises(PerdureError, match="the limit is 64,000,000"):
        output.attach(tmp_path / "huge")


def test_a_malformed_mark_on_input_is_no_file():
    assert not files_in([Message("user", "Hi", additional_properties={"core": {"files": [1]}})])


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("Übersicht 2026.csv", "Übersicht 2026.csv"),
        ("../../up.csv", "up.csv"),
        ("C:\\Users\\a\\b.csv", "b.csv"),
        (".envrc", "envrc"),
        ("..", "file.csv"),
        (None, "file.csv"),
        ('a"\r\nb\0\u202e.csv', "a___b__.csv"),
        ("NUL.csv", "_NUL.csv"),
        ("é" * 300 + ".csv", "é" * 98 + ".csv"),
    ],
)
def test_a_name_stays_in_its_folder(tmp_path, name, saved):
    assert safe_name(file(name)) == saved
    assert save(file(name), tmp_path) == tmp_path / saved


def test_saving_overwrites_nothing_and_can_be_repeated(tmp_path):
    (tmp_path / "a.csv").write_text("mine")
    (tmp_path / "a-2.csv").symlink_to(tmp_path / "elsewhere")
    assert [save(file("a.csv"), tmp_path).name for _ in range(2)] == ["a-3.csv"] * 2
    assert (tmp_path / "a.csv").read_text() == "mine"
    assert not (tmp_path / "elsewhere").exists()
