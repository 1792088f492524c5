"""Keys and headers stay on the worker."""

import structlog

from perdure.testing import Fault, Reply
from support import agent, collect, on_both_stores

pytestmark = on_both_stores

KEY, TOKEN = "sk-canary-key-0123456789", "canary-token-0123456789"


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
