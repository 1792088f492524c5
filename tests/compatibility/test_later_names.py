"""A release that accepts more still replays the histories of one that refused it."""

from typing import Any

import pytest
from pydantic import TypeAdapter
from temporalio.worker import Replayer

from compatibility.scenarios import approve, calling, refund
from perdure.workflows.run import AgentRun
from support import agent, collect, events, waiting

LATER_OPTION = {"options": {"top_k": 5}}


def accept_any_option(monkeypatch):
    monkeypatch.setattr("perdure.protocol.requests._options", TypeAdapter(dict[str, Any]))


async def history_after(rig, signal):
    """A run that gets this `resume` while it is paused, and its notices."""
    run = await (await rig.serve([calling("refund"), "Done"], agent(refund))).start("Go")
    await waiting(run)
    await run.pause()
    await rig.temporal.get_workflow_handle(run.id).signal("resume", signal)
    await run.send("A message")
    await run.resume()
    await approve(run)
    notices = events(await collect(run.stream()), "notice")
    [history] = await rig.histories(run.id)
    return history, notices


@pytest.mark.parametrize("release", ["this", "0.1.0"])
async def test_an_option_that_was_refused_stays_refused(rig, monkeypatch, release):
    with monkeypatch.context() as then:
        if release == "0.1.0":  # It left no marker.
            then.setattr("temporalio.workflow.patched", lambda _: False)
        history, notices = await history_after(rig, LATER_OPTION)
    assert "top_k" in notices[0].message
    accept_any_option(monkeypatch)
    await Replayer(workflows=[AgentRun]).replay_workflow(history)


async def test_a_value_that_was_refused_stays_refused(rig, monkeypatch):
    history, notices = await history_after(rig, {"options": {"temperature": 3}})
    assert "temperature" in notices[0].message
    accept_any_option(monkeypatch)
    await Replayer(workflows=[AgentRun]).replay_workflow(history)


async def test_a_later_option_is_accepted_and_replays(rig, monkeypatch):
    accept_any_option(monkeypatch)
    history, notices = await history_after(rig, LATER_OPTION)
    assert not notices
    await Replayer(workflows=[AgentRun]).replay_workflow(history)
