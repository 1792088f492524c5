"""examples/tenants.py, on worker processes. Only the model is scripted."""

import asyncio
import json
import signal
import sqlite3
import sys
from contextlib import AsyncExitStack, closing
from pathlib import Path

import pytest

from perdure.testing import Reply, ToolCall
from support import assert_folds_to, collect, events, kill

EXAMPLE = Path(__file__).parents[2] / "examples" / "tenants.py"
KEYS = {"ACME_OPENAI_KEY": "sk-acme-canary", "ZETA_OPENAI_KEY": "sk-zeta-canary"}
ADMIN = {"tenant": "acme", "user": "ada", "role": "admin"}
VIEWER = {"tenant": "zeta", "user": "ada", "role": "viewer"}


def calling(name, **arguments):
    return Reply(calls=[ToolCall(name, arguments)])


@pytest.fixture
def store_url(tmp_path):
    """The test searches the store's files."""
    return f"sqlite:///{tmp_path}/store.db"


@pytest.fixture
async def perdure(rig):
    async def perdure(*arguments):
        command = (sys.executable, "-m", "perdure", *arguments)
        with (rig.folder / "output.log").open("ab") as log:
            process = await asyncio.create_subprocess_exec(
                *command, env=rig.env | KEYS, cwd=rig.folder, stdout=log, stderr=log
            )
        processes.push_async_callback(kill, process)
        return process

    async with AsyncExitStack() as processes:
        yield perdure


@pytest.mark.slow
async def test_two_tenants_are_served_across_a_kill_at_the_handoff(rig, perdure):
    requests, triage = rig.provider.requests, rig.client.agent("triage")
    rig.provider.script = [
        calling("remember", note="Prefers email"),
        calling("transfer_to_billing"),
        Reply("Lost words", fault="stall"),
        calling("lookup", invoice=7),
        calling("refund", invoice=7),
        "It is refunded.",
        calling("transfer_to_billing"),
        calling("refund", invoice=7),
        "Ask an admin.",
        "Hello again.",
    ]
    first = await perdure("worker", EXAMPLE, "--log-level", "debug")
    acme = await triage.start("Card 4111 1111 1111 1111 was charged twice", context=ADMIN)
    # The transfer has run, and the agent that took over has committed nothing yet.
    await rig.provider.wait_for(lambda: len(requests) == 3)
    await kill(first)
    assert first.returncode == -signal.SIGKILL
    await perdure("worker", EXAMPLE, "--log-level", "debug")

    response, updates = await acme.result(), await collect(acme.stream())
    assert response.answer == "It is refunded."
    authors = [m.author_name for m in response.messages if m.role == "assistant"]
    assert authors == ["triage"] * 2 + ["billing"] * 3
    assert [event.kind for event in events(updates, "retry")] == ["worker_lost"]
    assert_folds_to(updates, response)
    assert requests[-1].instructions.startswith("You handle the invoices of acme")
    assert requests[-1].user_texts[-1] == "Card [card] was charged twice"
    assert requests[-1].tool_results[2:] == ["$480, paid twice with the card [card]", "Refunded."]

    zeta = await triage.start("Refund invoice 7", context=VIEWER)
    assert (await zeta.result()).answer == "Ask an admin."
    assert requests[-1].tools == ["lookup", "remember", "transfer_to_triage"]
    assert "no tool 'refund'" in requests[-1].tool_results[-1]
    assert requests[-1].user_texts == ["Refund invoice 7"]
    with closing(sqlite3.connect(rig.folder / "tenants.db")) as database:
        assert database.execute("SELECT * FROM refunds").fetchall() == [("acme", 7)]

    command = await perdure("run", "triage", "Hi", "--context", json.dumps(ADMIN))
    assert await command.wait() == 0
    assert requests[-1].user_texts == ["Notes about me:\nPrefers email", "Hi"]
    ours, theirs = (f"Bearer {key}" for key in KEYS.values())
    assert [r.headers["authorization"] for r in requests] == [ours] * 6 + [theirs] * 3 + [ours]

    histories = [history for run in (acme, zeta) for history in await rig.histories(run.id)]
    history = b"".join(event.SerializeToString() for each in histories for event in each.events)
    store = b"".join(file.read_bytes() for file in rig.folder.glob("store.db*"))
    log = (rig.folder / "output.log").read_bytes()
    for kept in (history, store, log):
        assert b"billing" in kept
        assert b"canary" not in kept
        assert b"4242 4242" not in kept
        assert b"4111 1111" not in kept
