"""Keys and headers stay on the worker."""

import json

import pytest
import structlog

from perdure import ToolContext, tool
from perdure.testing import Fault, Reply, ToolCall
from support import agent, collect, on_both_stores, waiting

KEY, TOKEN = "sk-canary-key-0123456789", "canary-token-0123456789"


@on_both_stores
async def test_a_provider_that_echoes_secrets_leaks_none(rig, monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    hosted = {
        "type": "mcp",
        "server_label": "files",
        "server_url": "https://mcp.example",
        "headers": {"Authorization": f"Bearer {TOKEN}"},
    }
    echo = f"Bad key {KEY} or {TOKEN}"
    script = [Fault(500, message=echo), Reply("Hel", fault=Fault(500, message=echo)), "Hello."]
    handle = await rig.serve([*script, Fault(401, message=echo)], agent(hosted))

    seen = b""
    with structlog.testing.capture_logs() as logs:
        for _ in range(2):
            run = await handle.start("Hi")
            seen += b"".join(update.to_json() for update in await collect(run.stream()))
            [history] = await rig.histories(run.id)
            seen += b"".join(event.SerializeToString() for event in history.events)
    seen += b"".join(file.read_bytes() for file in rig.folder.glob("store.db*"))
    seen += f"{logs} {caplog.text}".encode()

    request = rig.provider.requests[0]
    assert KEY in str(request.headers) and TOKEN in str(request.body)
    assert b"Bad key" in seen
    assert b"canary" not in seen


@pytest.fixture
def structlog_defaults():
    configuration = structlog.get_config()
    structlog.reset_defaults()
    yield
    structlog.configure(**configuration)


@pytest.mark.parametrize("renderer", ["unconfigured", "json"])
async def test_a_traceback_is_logged_without_locals(rig, capsys, structlog_defaults, renderer):
    if renderer == "json":
        processors = [structlog.processors.dict_tracebacks, structlog.processors.JSONRenderer()]
        structlog.configure(processors=processors)

    def doubt():
        key = KEY
        raise LookupError(f"no rule for {len(key)}")

    @tool(approval=doubt)
    def charge(ctx: ToolContext) -> str:
        "Charges a card."
        key = KEY
        raise ValueError(f"declined {len(key)}")

    handle = await rig.serve([Reply(calls=[ToolCall("charge")]), "Sorry."], agent(charge))
    run = await handle.start(f"Pay with {TOKEN}", context={"token": TOKEN})
    [pending] = (await waiting(run)).pending_approvals
    await run.approve(pending.call_id)
    await run.result()

    logged = capsys.readouterr().out
    assert "canary" not in logged
    assert "in charge" in logged and "ValueError: declined" in logged
    assert "in doubt" in logged and "LookupError: no rule" in logged
    if renderer == "json":
        lines = [json.loads(line) for line in logged.splitlines() if '"function raised"' in line]
        assert [line["exception"].split()[0] for line in lines] == ["Traceback"] * 2


async def test_temporal_logs_a_failed_step_without_its_frames(rig, caplog):
    """An application's handler could show their variables, which hold the prompt."""
    handle = await rig.serve([Fault(401)])
    await collect((await handle.start("Hi")).stream())

    [record] = [record for record in caplog.records if record.name == "temporalio.activity"]
    assert record.exc_info is None
    assert "auth: openai:scripted answered 401" in record.getMessage()
