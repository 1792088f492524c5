"""The usual mistakes in setting Perdure up are reported with their cause."""

import asyncio
import socket
from functools import partial

import pytest

from perdure import Client, PerdureError, RunError, connect
from perdure.providers.failures import ErrorClassifier
from perdure.store.store import Store
from support import agent, eventually


async def test_waits_without_a_worker_get_one_warning_and_go_on(rig, timings, caplog):
    def warnings():
        return [each.getMessage() for each in caplog.records if each.name == "perdure.client"]

    timings.unserved = 0
    waits = asyncio.gather(*(rig.client.agent("agent").run("Hi") for _ in range(2)))
    await eventually(warnings)

    await rig.serve(["A", "A"])
    assert [response.text for response in await waits] == ["A", "A"]
    [warning] = warnings()
    assert f"No worker is polling the task queue {rig.task_queue!r}" in warning


async def test_a_store_that_no_worker_uses_reports_no_totals_and_no_erasure(rig):
    await (await rig.serve(["A"])).run("Hi", id=rig.task_queue)
    other = f"sqlite:///{rig.folder}/other.db"
    await (await Store.open(other)).close()
    async with Client(rig.temporal, task_queue=rig.task_queue, store=other) as client:
        erase = partial(client.delete, rig.task_queue)
        for call in (client.usage, client.conversations, client.budgets.list, erase):
            with pytest.raises(PerdureError, match="set PERDURE_STORE to theirs"):
                await call()
    assert await rig.client.conversations(labels={"tenant": "nobody"}) == []


async def test_an_agent_in_place_of_its_name_is_refused(rig):
    with pytest.raises(PerdureError, match=r"give the agent's name.* not the Agent"):
        rig.client.agent(agent())


async def test_a_temporal_server_that_is_down_is_reported_in_plain_words():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(PerdureError, match=r"`perdure dev`.* \(connection refused\)$"):
            await connect(f"127.0.0.1:{closed.getsockname()[1]}")


async def test_a_base_url_without_v1_is_named_as_the_cause(rig, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", rig.provider.url.removesuffix("/v1"))
    with pytest.raises(RunError, match=r"answered 404: .* most servers need /v1"):
        await (await rig.serve([], agent())).run("Hi")


@pytest.mark.parametrize(
    ("path", "status", "code", "advice"),
    [
        ("/chat/completions", 404, None, "has no path"),
        ("/v1/chat/completions/chat/completions", 404, None, "before the route"),
        ("/v1/messages/v1/messages", 404, None, "before the route"),
        ("/v1/v1/messages", 404, None, "before /v1"),
        ("/v1/responses", 404, None, None),
        ("/chat/completions", 404, "model_not_found", None),
        ("/chat/completions", 400, None, None),
    ],
)
def test_only_a_404_at_a_suspect_path_blames_the_base_url(path, status, code, advice):
    error = ErrorClassifier("m").refused({"message": "No.", "code": code}, status, path=path)
    assert advice in error.message if advice else error.message == f"m answered {status}: No."
