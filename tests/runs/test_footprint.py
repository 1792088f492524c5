"""What a step holds in memory, what it stores, and what many tools cost it."""

import random
import re
import sqlite3
import threading
from contextlib import closing

import pytest
from temporalio.client import WorkflowFailureError

from perdure import Content, Message, PerdureError, ToolContext, tool
from perdure.activities import step
from perdure.agents.tool import Tool
from perdure.protocol.attachments import files_in
from perdure.protocol.requests import MAX_TOOLS
from perdure.store import transactions
from perdure.store.bodies import Bodies
from perdure.store.sqlite import _ThreadedConnection
from perdure.store.transcript_cache import Transcripts
from perdure.testing import Fault, Reply, ToolCall
from support import agent, assert_folds_to, collect, status_when

SIZE = 30_000


def picture(seed, size=SIZE):
    return Content.from_data(random.Random(seed).randbytes(size), "image/png", name=f"{seed}.png")


@tool
def export(size: int, ctx: ToolContext) -> str:
    ctx.attach(picture(0, size))
    return "attached"


@pytest.fixture
def loaded(monkeypatch):
    """The files that have been read from the store."""
    files, select = [], Bodies._select

    async def spy(self, column, keys):
        found = await select(self, column, keys)
        files.extend(blob for blob in found.values() if column == "body" and b"base64" in blob)
        return found

    monkeypatch.setattr(Bodies, "_select", spy)
    return files


@pytest.fixture
def held(monkeypatch):
    """A function that says whether the transcript that was last cached holds a file."""
    kept, keep = [], Transcripts.keep

    def spy(self, conversation, transcript):
        kept.append(transcript)
        keep(self, conversation, transcript)

    monkeypatch.setattr(Transcripts, "keep", spy)
    return lambda file: file.uri[-100:] in repr(kept[-1])


async def test_an_attachment_is_neither_held_nor_loaded(rig, loaded, held):
    size = 1_500_000
    rig.provider.script = [Reply(calls=[ToolCall("export", {"size": size})]), "Done", "Hello"]
    for text in ("Export", "Hi"):
        async with rig.worker(agent(export)):
            run = await rig.client.agent("agent").start(text, session=rig.task_queue)
            result = await rig.temporal.get_workflow_handle(run.id).result()
        assert result.get("truncated") == (["files"] if text == "Export" else None)
        assert not loaded
        assert not held(picture(0, size))
    assert files_in(await run.transcript()) == [picture(0, size)]
    assert not held(picture(0, size))


async def test_files_that_fit_are_in_the_result(rig):
    @tool
    def look() -> Content:
        return picture(1)

    calls = [ToolCall("export", {"size": SIZE}), ToolCall("look")]
    run = await (await rig.serve([Reply(calls=calls), "Done"], agent(export, look))).start("Go")
    response = await run.result()
    assert response.files == [picture(0)]
    assert response.messages[2].contents[0].items == [picture(1)]
    assert_folds_to(await collect(run.stream()), response)
    assert picture(1).uri in repr(rig.provider.requests[-1].body)
    assert (await run.request(2)).messages[-1].contents[0].items == [picture(1)]


async def test_a_refused_file_is_loaded_only_for_a_model_that_takes_it(rig, loaded, held):
    file = picture(1)

    def script(request):
        is_refused = request.model == "picky" and file.uri in repr(request.body)
        return Fault(400) if is_refused else "Seen"

    async def turn(input, model):
        options = {"model": f"openai:{model}"}
        await rig.client.agent("agent").run(input, session=rig.task_queue, options=options)
        return file.uri in repr(rig.provider.requests[-1].body)

    rig.provider.script = script
    async with rig.worker():
        assert await turn(Message("user", ["Look", file]), "easy")
        assert held(file)
        assert not await turn("Again", "picky")
        assert not held(file)
    loaded.clear()
    async with rig.worker():
        assert not await turn("Again", "picky")
        assert not loaded
        assert await turn("Again", "easy")
        assert await turn("Again", "easy")
        assert len(loaded) == 1


async def test_a_summarised_file_is_not_loaded_again(rig, loaded, held):
    file, overflow = picture(1), Fault(400, "context_length_exceeded")
    asking = Reply(calls=[ToolCall("export", {"size": 1})])
    handle = await rig.serve([asking, overflow, "A summary", "Done"], agent(export))
    run = await handle.start(Message("user", ["Look", file]))
    assert (await run.result()).answer == "Done"
    assert len(loaded) == 1
    assert not held(file)


@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
async def test_a_short_run_writes_with_few_statements_and_only_to_its_own_tables(rig, monkeypatch):
    @tool
    def look() -> str:
        return "Found"

    statements = []

    class Counting:
        for_update, now = _ThreadedConnection.for_update, _ThreadedConnection.now

        def __init__(self, tx):
            self.tx, self.announce = tx, tx.announce

        def execute(self, sql, *parameters):
            statements.append(sql)
            return self.tx.execute(sql, *parameters)

        defer = execute

    def watch(name):
        work = getattr(transactions, name)
        monkeypatch.setattr(transactions, name, lambda tx, **given: work(Counting(tx), **given))

    watch("begin")
    watch("commit")
    handle = await rig.serve([Reply(calls=[ToolCall("look")]), "Done"], agent(look))
    assert (await handle.run("Go")).answer == "Done"
    assert len(statements) <= 45
    assert set(re.findall(r"(?:FROM|INTO|JOIN|^UPDATE) (\w+)", "\n".join(statements), re.M)) == {
        *("conversations", "runs", "erased_runs", "steps", "messages", "inputs", "updates"),
        *("drafts", "model_calls", "request_parts"),
    }


async def test_a_step_stores_only_the_settings_that_changed(rig):
    async def work(arguments):
        return "ok"

    described = {"description": "It does a thing. " * 60, "parameters": {}}
    tools = [Tool(work, name=f"t{number}", **described) for number in range(100)]
    timed = agent(*tools, instructions=lambda ctx: f"This is step {ctx.step}.")
    run = await (await rig.serve([*[Reply(calls=[ToolCall("t0")])] * 7, "Done"], timed)).start("Go")
    await run.result()

    requests = [await run.request(number) for number in range(1, 9)]
    assert [one.instructions for one in requests] == [f"This is step {n}." for n in range(1, 9)]
    assert all(one.tools == requests[0].tools for one in requests)
    stored = "SELECT body FROM request_parts UNION ALL SELECT body FROM blobs"
    with closing(sqlite3.connect(rig.folder / "store.db")) as database:
        [(size,)] = database.execute(f"SELECT SUM(length(body)) FROM ({stored})")
    # The first settings are stored whole, and the first change stores them in pieces.
    assert size < 2.3 * len(repr(requests[0].tools))


def functions(count):
    return [{"type": "function", "name": f"f{number}"} for number in range(count)]


async def test_a_step_makes_each_of_the_callers_tools_once_and_off_the_event_loop(rig, monkeypatch):
    threads, make = [], step.caller_tool

    def spy(definition):
        threads.append(threading.current_thread())
        return make(definition)

    monkeypatch.setattr(step, "caller_tool", spy)
    handle = await rig.serve([Reply(calls=[ToolCall("f7")])])
    run = await handle.start("Go", tools=functions(50))
    await status_when(run, lambda status: status.pending_calls)
    assert len(threads) == 2 * 50  # The model's activity, and the call's.
    assert threading.current_thread() not in threads


@pytest.mark.slow
async def test_a_run_can_have_as_many_tools_as_the_limit_says(rig):
    await (await rig.serve(["Done"])).run("Go", tools=functions(MAX_TOOLS))
    assert len(rig.provider.requests[0].tools) == MAX_TOOLS


async def test_more_tools_are_refused_by_the_client_and_by_the_workflow(rig):
    handle, tools = await rig.serve([]), functions(MAX_TOOLS + 1)
    reason = "tools: there are 2,001; the limit is 2,000"
    with pytest.raises(PerdureError, match=reason):
        await handle.start("Go", tools=tools)
    started = await rig.start_json({"agent": "agent", "input": "Go", "tools": tools})
    with pytest.raises(WorkflowFailureError) as failure:
        await started.result()
    assert (failure.value.cause.type, failure.value.cause.message) == ("invalid_input", reason)
    assert not rig.provider.requests
