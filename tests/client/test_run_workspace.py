"""Sending files to a run, and reading its workspace, with and without the store."""

import subprocess
from datetime import timedelta

import pytest

from perdure import PerdureError
from programs import require_program
from support import eventually, waiting
from workspacing import LARGE, make_repo, serve_coder, tree


async def paths(run, **settings):
    return [entry.path for entry in await run.workspace.files(**settings)]


@pytest.mark.slow
@pytest.mark.parametrize("which", ["client", "remote"])
async def test_a_folder_goes_in_and_comes_out_changed(rig, tmp_path, which):
    await serve_coder(rig)
    repo, coder = make_repo(tmp_path / "repo"), getattr(rig, which).agent("agent")
    run = await coder.start("src/app.py=new\r\n notes=x", files=repo, session=rig.task_queue)
    assert await run.workspace.read("src/app.py", step=0) == b"old\n"
    await run.result()

    assert await run.workspace.read("app") == b"new\r\n"
    assert await run.workspace.read("data.bin") == LARGE
    assert await paths(run, path="src") == ["src/app.py", "src/empty"]
    assert "notes" not in await paths(run, step=1)
    assert (await run.workspace.diff(since=1)) == (await run.workspace.diff("notes")) != ""
    for path, step, refusal in [
        ("notes", 1, "not_found"),
        ("out", None, "leads out of the workspace"),
        ("../secret", None, "inside the workspace"),
        ("src", None, "is a folder"),
        ("notes", 4, "only 3 steps"),
        ("notes", -1, "from 0"),
    ]:
        with pytest.raises(PerdureError, match=refusal):
            await run.workspace.read(path, step=step)

    told = []
    await run.workspace.download(tmp_path / "first", step=0, progress=lambda *n: told.append(n))
    assert tree(tmp_path / "first") == tree(repo)
    assert told[-1] == (len(LARGE) + 4,) * 2
    patch = await run.workspace.diff()
    assert patch.count("diff --git") == 2
    subprocess.run([require_program("git"), "apply"], input=patch.encode(), cwd=repo, check=True)
    await run.workspace.download(tmp_path / "last")
    assert tree(tmp_path / "last") == tree(repo)
    await run.workspace.download(tmp_path / "part", path="src")
    assert tree(tmp_path / "part") == tree(repo / "src")

    if which == "client":
        [history] = await rig.histories(run.id)
        assert sum(event.ByteSize() for event in history.events) < 30_000


async def test_later_turns_and_forks_add_files_that_are_no_change_of_the_agents(rig):
    coder, session = await serve_coder(rig), rig.task_queue
    first = await coder.start("a=1 b=1", files={"a": "0", "d/x": "x"}, session=session)
    await first.result()
    turn = {"files": {"b": b"2", "d/y": "y"}, "session": session, "input_id": "second"}
    await coder.run("d/y=3", **turn)
    await coder.run("d/y=3", **turn)
    second = rig.client.get_run(session)
    assert sum(message.role == "user" for message in await second.transcript()) == 2
    assert [await second.workspace.read(path) for path in ("a", "b", "d/y")] == [b"1", b"2", b"3"]
    changed = [line for line in (await second.workspace.diff()).split("\n") if line[:2] == "--"]
    assert changed == ["--- a/a", "--- a/d/y"]
    assert await first.workspace.read("b") == b"1"

    fork = await coder.start(files={"c": ""}, fork_from={"id": session, "step": 0})
    assert await paths(fork) == ["a", "b", "c", "d", "d/x", "d/y"]
    assert await fork.workspace.read("d/y") == b"y"


async def test_a_run_that_waits_shows_its_files_and_takes_more(rig):
    coder, session = await serve_coder(rig), rig.task_queue
    run = await coder.start("a=1 pay", session=session)
    [call] = (await waiting(run)).pending_approvals
    await eventually(lambda: paths(run))
    assert await run.workspace.read("a", step=1) == b"1"

    await run.send(files={"sent": ""})
    await rig.remote.get_run(session).inject("More", files={"injected": ""})
    await rig.temporal.get_workflow_handle(session).signal("inject", {"files": {"json": "x"}})
    assert (await coder.start("Too", files={"joined": ""}, session=session)).joined
    queued = await coder.start("Next", files={"queued": ""}, session=session, if_busy="queue")
    await run.approve(call.call_id)
    await queued.result()
    assert await paths(run) == ["a", "injected", "joined", "json", "sent"]
    assert await paths(queued) == ["a", "injected", "joined", "json", "queued", "sent"]


@pytest.mark.slow
async def test_a_schedule_and_plain_json_bring_files(rig):
    coder = await serve_coder(rig)
    files = {"a": "text", "b": {"base64": "AP8=", "mode": 0o700}, "c": {"link": "a"}}
    files |= {"d/e": {"link": "/workspace/c"}, "f": {"link": "/workspace-a"}}
    started = await rig.start_json({"agent": "agent", "input": "Go", "files": files})
    workspace = rig.client.get_run(started.id).workspace
    assert [await workspace.read(path) for path in "abc"] == [b"text", b"\0\xff", b"text"]
    assert await workspace.read("d/e") == b"text"
    with pytest.raises(PerdureError, match="leads out"):
        await workspace.read("f")
    assert (await workspace.files("b"))[0].mode == 0o700

    id, every = rig.task_queue, timedelta(days=300)
    with pytest.raises(PerdureError, match="a schedule has room for"):
        await coder.schedule(id, "Go", every=every, files={"a": LARGE})
    schedule = await coder.schedule(id, "Go", every=every, files={"a": "tick"}, session=id)
    await schedule.trigger()
    await eventually(lambda: has_runs(rig, id))
    assert await rig.client.get_run(id).workspace.read("a") == b"tick"
    await schedule.delete()


async def has_runs(rig, id):
    return any(each.id == id for each in await rig.client.conversations())


async def test_bad_files_start_nothing(rig, tmp_path):
    for client, files in ((rig.client, tmp_path / "missing"), (rig.remote, {"a": LARGE * 3})):
        with pytest.raises(PerdureError, match="invalid_input: files"):
            await client.agent("agent").start("Go", files=files, id=rig.task_queue)
    with pytest.raises(PerdureError, match="no run"):
        await rig.client.get_run(rig.task_queue).workspace.files()
