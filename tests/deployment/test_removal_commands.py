from datetime import timedelta

import pytest
from commands import perdure

from perdure import tool
from perdure.testing import Reply, ToolCall
from support import agent, assert_folds_to, collect, waiting

ASK = Reply(calls=[ToolCall("ask", id="a")])


@tool(approval=True)
async def ask() -> str:
    return "yes"


@pytest.mark.slow
async def test_prune_and_delete(rig):
    handle = await rig.serve(["Kept", "Unwanted", ASK, "Done"], agent(ask))
    old, unwanted, running = (f"{name} {rig.task_queue}" for name in ("old", "unwanted", "running"))
    for id in (old, unwanted):
        await handle.run("Hi", session=id)
    await waiting(run := await handle.start("Hi", id=running))

    assert "already_running" in await perdure(rig, "delete", running, code=1)
    assert "Deleted unwanted" in await perdure(rig, "delete", unwanted)
    assert "has no conversation" in await perdure(rig, "delete", unwanted, code=1)
    assert "such as 30d" in await perdure(rig, "prune", "--older-than", "30m", code=2)

    said = await perdure(rig, "prune", "--older-than", "30 Days", "--updates-older-than", "0s")
    assert said.startswith("Conversations deleted: 0\nUpdates removed: ")
    assert "pruned or deleted" in await perdure(rig, "watch", old, code=1)
    assert "Kept" in await perdure(rig, "transcript", old)
    assert await perdure(rig, "prune", "--older-than", "0s") == "Conversations deleted: 1\n"

    await run.approve("a")
    assert_folds_to(await collect(run.stream()), await run.result())


async def test_a_session_in_use_keeps_its_streams_for_as_long_as_was_asked(rig):
    handle = await rig.serve(["One", ASK], agent(ask))
    first = await handle.start("Hi", session=rig.task_queue)
    response = await first.result()
    await waiting(await handle.start("Again", session=rig.task_queue))

    for age in (None, timedelta(days=1)):
        await rig.client.prune(older_than=timedelta(0), updates_older_than=age)
        assert_folds_to(await collect(first.stream()), response)


@pytest.mark.slow
async def test_commands_by_label(rig):
    await rig.serve(["One", "Two"])
    acme = ("--label", " tenant = acme\r")
    await perdure(rig, "run", "agent", "Hi", *acme)
    await rig.client.agent("agent").run("Hi", labels={"tenant": "b"})

    listed = await perdure(rig, "conversations", *acme)
    assert listed.count("tenant=") == listed.count("tenant=acme") == 1
    usage = await perdure(rig, "usage", "--by", "tenant", "--since", "2020-01-01")
    assert [line.split()[:2] for line in usage.splitlines()[1:]] == [["acme", "1"], ["b", "1"]]
    assert "at least one label" in await perdure(rig, "delete", code=1)
    assert "Conversations deleted: 1." in await perdure(rig, "delete", *acme, "--histories")
