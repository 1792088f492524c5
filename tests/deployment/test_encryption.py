"""With a codec, nothing that was said can be read in Temporal or in the store."""

import base64
import re
import shutil
import socket
from pathlib import Path

import pytest
import sealing
from commands import perdure as command
from temporalio.converter import DataConverter

import perdure
from perdure import Agent, Content, PerdureError, RunError, ToolContext, tool
from perdure.testing import Fault, Reply, ToolCall
from perdure.worker import Webhook, create_worker
from servers import HOST, RestartableTemporal
from support import MODEL, Rig, assert_folds_to, collect, eventually, on_both_stores, waiting

pytestmark = pytest.mark.slow

WORDS = {
    *("input", "upload", "injected", "signal", "instructions", "context", "memo"),
    *("answer", "reasoning", "summary", "retry", "failure", "task", "report"),
    *("argument", "result", "exception", "edit", "approver", "reason"),
}
WORKFLOWS = {"AgentRun", "AgentRunGuard", "AgentRunNotification", "AgentRunReader"}
FILE = b"%PDF-1.7\n" + b"a-private-file-" * 20_000
FILE_MARK = base64.b64encode(FILE)[12:52]


@tool(approval=True)
async def publish(text: str, context: ToolContext) -> str:
    return f"said-result {text} {context.context}" + " and more" * 5000


@tool
async def fail(text: str) -> str:
    raise ValueError("said-exception")


helper = Agent("helper", model=MODEL, tools=[publish])
lead = Agent("lead", model=MODEL, tools=[fail, helper])
SCRIPT = [
    Fault(500, message="said-retry"),
    Reply("said-answer", [ToolCall("fail", {"text": "said-argument"})], reasoning="said-reasoning"),
    Reply(calls=[ToolCall("helper", {"input": "said-task"})]),
    Reply(calls=[ToolCall("publish", {"text": "said-argument"})]),
    "said-report",
    "said-answer",
]


def overflow_then_fail(request):
    if any("said-summary" in text for text in request.user_texts):
        return Fault(400, message="said-failure")
    return Fault(400, "context_length_exceeded") if request.tools else "said-summary"


async def converse(rig, client):
    """Say each of WORDS, in the place that it names."""
    rig.provider.script = SCRIPT
    file = Content.from_data(FILE, "application/pdf")
    run = await client.agent("lead").start(
        ["said-input", file],
        session="talk",
        instructions="said-instructions",
        context={"user": "said-context"},
    )
    [call] = (await waiting(run)).pending_approvals
    await run.send("said-injected")
    await client.temporal.get_workflow_handle(run.id).signal("inject", {"said-signal": 1})
    await run.approve(
        call.call_id, arguments={"text": "said-edit"}, by="said-approver", reason="said-reason"
    )
    response = await run.result()
    assert response.answer == "said-answer"
    remote = perdure.Client(client.temporal, store=False)
    assert_folds_to(await collect(remote.get_run(run.id).stream()), response)

    rig.provider.script = overflow_then_fail
    with pytest.raises(RunError, match="said-failure"):
        await client.agent("lead").run("And then?", session="talk")

    rig.provider.script = lambda request: "Read."
    await client.agent("helper").run("said-upload " * 200_000)
    # So much input that the run continues as new, which carries its memo along.
    rolling = await client.temporal.start_workflow(
        "AgentRun",
        {"agent": "helper"},
        id="rolling",
        task_queue=rig.task_queue,
        memo={"note": "said-memo"},
        start_signal="pause",
    )
    for _ in range(8):
        await rolling.signal("inject", "said-input " * 100_000)
    await rolling.signal("resume")
    await rolling.result()
    assert len(await rig.histories("rolling")) > 1


async def histories(temporal):
    async def listed():
        found = [one async for one in temporal.list_workflows()]
        kinds = {one.workflow_type for one in found}
        return kinds >= WORKFLOWS and any(one.id == "rolling" for one in found) and found

    handles = [
        temporal.get_workflow_handle(w.id, run_id=w.run_id) for w in await eventually(listed)
    ]
    events = [event for handle in handles for event in (await handle.fetch_history()).events]
    return b"\n".join(event.SerializeToString() for event in events)


def files(folder, name):
    return b"\n".join(file.read_bytes() for file in folder.glob(f"{name}*"))


async def stored(rig, client):
    def dump(tx):
        names = "SELECT tablename FROM pg_tables WHERE schemaname = 'perdure'"
        return [tx.execute(f"SELECT * FROM {table}") for (table,) in tx.execute(names)]

    if rig.store.startswith("sqlite"):
        return files(rig.folder, "store.db")
    return repr(await (await client._connection.require_store()).database.read(dump)).encode()


def readable(data):
    words = {word.decode() for word in re.findall(rb"said-([a-z]+)", data)}
    return words | ({"file"} if FILE_MARK in data else set())


@on_both_stores
@pytest.mark.parametrize("codec", ["sealing:codec", ""], ids=["encrypted", "plain"])
async def test_what_is_readable(codec, store_url, tmp_path, monkeypatch):
    monkeypatch.setenv("PERDURE_CODEC", codec)
    async with (
        RestartableTemporal(tmp_path) as server,
        Rig(server, "queue", store_url, tmp_path) as rig,
    ):
        for name, value in rig.env.items():
            monkeypatch.setenv(name, value)
        with socket.socket() as deaf:
            deaf.bind((HOST, 0))
            webhook = Webhook(f"http://{HOST}:{deaf.getsockname()[1]}", "a" * 32)
            async with (
                await perdure.connect() as client,
                create_worker(
                    client.temporal,
                    [lead, helper],
                    webhook=webhook,
                    retry={"backoff": {"initial": 0.01}},
                ),
            ):
                await converse(rig, client)
                in_store = readable(await stored(rig, client))
        in_temporal = readable(await histories(rig.temporal) + files(tmp_path, "temporal.db"))

    if codec:
        assert (in_store, in_temporal) == (set(), set())
    else:  # The search does find them.
        assert in_store >= WORDS - {"memo"} | {"file"}
        assert in_temporal >= WORDS - {"upload", "summary"} | {"file"}


async def test_commands_find_the_codec_in_their_folder(rig, monkeypatch):
    shutil.copy(Path(sealing.__file__), rig.folder)
    monkeypatch.setenv("PERDURE_CODEC", "sealing:Codec")
    rig.provider.script = ["said-answer"]
    await rig.spawn()
    id = rig.task_queue
    assert "said-answer" in await command(rig, "run", "agent", "said-input", "--session", id)
    assert "said-input" in await command(rig, "transcript", id)
    [history] = await rig.histories(id)
    assert not readable(b"".join(event.SerializeToString() for event in history.events))

    monkeypatch.delenv("PERDURE_CODEC")
    for reader in ("transcript", "status", "watch"):
        assert "codec_missing" in await command(rig, reader, id, code=1)


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("nowhere:codec", "No module named 'nowhere'"),
        ("sealing:other", "has no attribute 'other'"),
        ("sealing", "it is a module"),
        ("app/sealing.py", "invalid format"),
    ],
)
async def test_a_codec_that_cannot_be_loaded_stops_the_connection(rig, monkeypatch, name, problem):
    monkeypatch.setenv("PERDURE_CODEC", name)
    with pytest.raises(PerdureError, match=f"PERDURE_CODEC must name .*{problem}"):
        await perdure.connect(rig.server.address)


async def test_a_converters_own_codec_wins(rig, monkeypatch):
    monkeypatch.setenv("PERDURE_CODEC", "sealing:Codec")
    converter = DataConverter(payload_codec=sealing.codec)
    client = await perdure.connect(rig.server.address, data_converter=converter)
    assert client.temporal.data_converter.payload_codec is sealing.codec
