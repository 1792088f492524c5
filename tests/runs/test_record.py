"""Every step is on record: what it cost, and what it sent."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from perdure import Message, Middleware, PerdureError, Usage, tool
from perdure.protocol.steps import walk
from perdure.testing import Fault, Reply, ToolCall
from support import (
    MODEL,
    agent,
    assert_folds_to,
    collect,
    eventually,
    kill,
    on_both_stores,
    read_until,
)

CLAUDE = "anthropic:scripted"
PRICES = {name: {"input": 1000, "output": 2000} for name in (MODEL, CLAUDE)}
USED = Usage(input_token_count=100, output_token_count=10, total_token_count=110)


@tool(max_result=700)
def read(page: int) -> str:
    "Reads a page."
    return f"page {page} " * 500


class Witness(Middleware):
    """It edits requests, and keeps what it passes on."""

    def __init__(self, edit=lambda request: request):
        self.edit, self.sent = edit, {}

    async def model(self, ctx, request, call_next):
        self.sent[ctx.step] = request = self.edit(request)
        async for update in call_next(request):
            yield update


def total(steps):
    return sum((step.usage for _, step in walk(steps)), Usage())


def query(rig, sql):
    with closing(sqlite3.connect(rig.folder / "store.db")) as database, database:
        return database.execute(sql).fetchall()


@pytest.mark.slow
@on_both_stores
async def test_steps_account_for_a_run_with_a_retry_and_a_sub_agent(rig):
    began = datetime.now(UTC)
    script = [
        Reply("Hel", fault="cut", usage=USED),
        Reply(calls=[ToolCall("helper", {"input": "Help"})], usage=USED),
        Reply("Helped.", usage=USED),
        Reply("Done.", usage=USED),
    ]
    helper = agent(name="helper", prices=PRICES)
    handle = await rig.serve(script, agent(helper, model=CLAUDE, version="v7", prices=PRICES))
    run = await handle.start("Hi")
    response = await run.result()

    first, second = steps = await run.steps()
    assert (first.step, first.agent, first.version, first.model) == (1, "agent", "v7", CLAUDE)
    assert (first.attempts, first.errors, second.attempts) == (2, ["network"], 1)
    assert first.usage.input_token_count == 200
    assert [call.name for call in first.tool_calls] == ["helper"]
    [inner] = first.sub_agents
    assert (inner.agent, inner.version, inner.usage, inner.cost) == ("helper", None, USED, 0.12)
    assert began < first.started_at < inner.started_at < second.started_at
    assert first.seconds > 0
    assert total(steps) == response.usage
    assert response.cost == pytest.approx(sum(step.cost for _, step in walk(steps)))
    assert response.cost == (await run.status()).cost
    assert_folds_to(await collect(run.stream()), response)
    times = [message.created_at for message in await run.transcript()]
    assert [began, *times] == sorted([began, *times])

    remote = rig.remote.get_run(run.id)
    assert await remote.steps() == steps
    assert await remote.request(2) == await run.request(2)
    assert (await rig.client.get_run(inner.run_id).request(1)).messages[0].text == "Help"
    for reader in (run, remote):
        with pytest.raises(PerdureError, match="no request of step 3"):
            await reader.request(3)

    await rig.client.delete(run.id)
    store = await rig.client._connection.require_store()
    left = "SELECT conversation FROM model_calls UNION SELECT conversation FROM request_parts"
    assert await store.database.read(lambda tx: tx.execute(left)) == []


EDITS = {
    "excerpts": lambda request: request,
    "prefixed": lambda r: replace(r, messages=[Message("user", "Be kind."), *r.messages]),
    "trimmed": lambda r: replace(r, messages=[r.messages[0], *r.messages[1:][-2:]]),
}


@pytest.mark.parametrize("edit", EDITS)
async def test_a_request_is_kept_as_it_left_the_middleware_in_constant_room(rig, edit):
    witness = Witness(EDITS[edit])
    script = [*(Reply(calls=[ToolCall("read", {"page": page})]) for page in range(8)), "Done."]
    settings = {"instructions": "Read on. " * 100, "default_options": {"temperature": 0.5}}
    run = await (await rig.serve(script, agent(read, middleware=witness, **settings))).start("Go")
    await run.result()

    assert len(witness.sent) == 9
    for step, sent in witness.sent.items():
        assert await run.request(step) == sent
    sizes = query(rig, "SELECT length(request) FROM model_calls ORDER BY step")
    assert sizes[-1][0] <= sizes[3][0] + 5
    # An excerpt for each result, the settings with and without `read_result`, and a prefix.
    assert query(rig, "SELECT COUNT(*) FROM request_parts")[0][0] <= 8 + 2 + 1


async def test_a_request_holds_no_credential(rig):
    hosted = {
        "type": "mcp",
        "server_label": "files",
        "server_url": "https://me:canary@mcp.example/canary?key=canary",
        "authorization": "canary",
    }
    options = {
        "provider_options": {"openai": {"extra": [{"authorization_token": "canary", "top_k": 5}]}}
    }
    run = await (await rig.serve(["Hi."], agent(hosted, default_options=options))).start("Hi")
    await run.result()

    request = await run.request(1)
    assert request.tools[0]["server_url"] == "https://mcp.example/[redacted]"
    assert request.options["provider_options"]["openai"]["extra"][0]["top_k"] == 5
    assert not any(b"canary" in file.read_bytes() for file in rig.folder.glob("store.db*"))


@pytest.mark.slow
@on_both_stores
async def test_lost_and_interrupted_attempts_count_as_far_as_they_were_reported(rig):
    stalled = Reply("Hel lo", fault="stall", usage=USED)
    rig.provider.script = [stalled]
    worker = await rig.spawn(f"agent = Agent('agent', model='{CLAUDE}', prices={PRICES})")
    run = await rig.client.agent("agent").start("Hi")
    stream = run.stream()
    await read_until(stream, lambda update: update.text == "Hel ")

    async def has_input(tokens):
        return total(await run.steps()).input_token_count == tokens

    await eventually(lambda: has_input(100))
    await kill(worker)
    assert (await run.request(1)).messages[0].text == "Hi"
    await rig.serve([stalled, Reply("Yes.", usage=USED)], agent(model=CLAUDE, prices=PRICES))
    await read_until(stream, lambda update: update.text == "Hel ")
    await eventually(lambda: has_input(200))
    await run.inject("Stop", mode="interrupt")
    assert (await run.result()).usage.input_token_count == 300

    async def has_both_errors():
        errors = [error for step in await run.steps() for error in step.errors]
        return errors == ["worker_lost", "interrupted"]

    await eventually(has_both_errors)
    assert await has_input(300)
    steps = await run.steps()
    assert sum(step.cost for step in steps) >= 0.32


async def test_a_summary_counts_and_a_step_from_before_the_record_is_unknown(rig):
    overflow = Fault(400, code="context_length_exceeded", message="maximum context length")
    script = ["One.", overflow, "They said hello.", "Two."]
    handle = await rig.serve(script, agent(prices=PRICES))
    await (await handle.start("Hello", session="recorded")).result()
    run = await handle.start("Again", session="recorded")
    response = await run.result()

    summary, answer = steps = await run.steps()
    assert (summary.is_summary, summary.step, answer.step) == (True, 1, 1)
    assert answer.errors == ["context_overflow"]
    assert total(steps) == response.usage
    assert "They said hello." in "".join(m.text for m in (await run.request(1)).messages)

    query(rig, "DELETE FROM model_calls")
    [old] = await run.steps()
    assert (old.step, old.agent, old.message_id) == (1, "agent", answer.message_id)
    assert old.model is old.usage is old.cost is old.attempts is None
    with pytest.raises(PerdureError, match="older than the record"):
        await run.request(1)
