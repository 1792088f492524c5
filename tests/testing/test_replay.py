"""Real runs, replayed on a worker, in the command's process, and from a file with no model."""

import asyncio
import json
import sys
import uuid
from asyncio.subprocess import PIPE
from dataclasses import replace

import pytest
from temporalio.api.common.v1 import Payload, WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.converter import PayloadCodec

from forgetting import forget, temporal  # noqa: F401
from perdure import Agent, Content, Middleware, PerdureError, ToolContext, tool
from perdure.activities.runtime import Runtime
from perdure.agents.tool import Toolset
from perdure.replay import player
from perdure.replay.reading import read_recording
from perdure.testing import Fault, Reply, ToolCall, replay
from perdure.tools import handoff
from support import MODEL, agent, collect, on_both_stores, status_when, waiting

PRICES = {MODEL: {"input": 1000, "output": 1000}, "openai:cheap": {"input": 1, "output": 1}}
USAGE = {"input_tokens": 9, "output_tokens": 1, "total_tokens": 10}


def calls(*pairs):
    return Reply(calls=[ToolCall(name, arguments) for name, arguments in pairs], usage=USAGE)


def says(text):
    return Reply(text, usage=USAGE)


async def perdure(rig, *arguments, code=0):
    command = (sys.executable, "-m", "perdure", *arguments)
    process = await asyncio.create_subprocess_exec(
        *command, env=rig.env, cwd=rig.folder, stdout=PIPE, stderr=PIPE
    )
    out, error = (text.decode() for text in await process.communicate())
    assert process.returncode == code, out + error
    return out or error


async def exported(rig, run_id, response_id=None):
    store = await rig.client._connection.require_store()
    run = await rig.client.get_run(run_id, response_id=response_id)._locate()
    recording = await read_recording(store, rig.temporal.namespace, run.id, run.run)
    (path := rig.folder / "run.json").write_bytes(recording.to_json())
    return recording, path


async def live(rig, recording, script, *agents, **settings):
    rig.provider.script = script
    return await player.replay(recording, Runtime(agents, {"backoff": {"initial": 0}}), **settings)


@pytest.mark.slow
async def test_the_commands_replay_a_run_and_export_it(rig):
    effects = []

    def pay(amount: int) -> str:
        effects.append(amount)
        return f"paid {amount}"

    clerk = agent(pay, prices=PRICES)
    same = [calls(("pay", {"amount": 20})), says("Paid.")]
    run = await (await rig.serve(same, clerk)).start("Pay 20")
    await run.result()

    rig.provider.script = [calls(("pay", {"amount": 200}))]
    assert (
        await perdure(rig, "replay", run.id, "--model", "openai:cheap", code=1)
    ).splitlines() == [
        "The first difference: step 1 differs in its calls",
        '  recorded: [{"pay": {"amount": 20}}]',
        '  replayed: [{"pay": {"amount": 200}}]',
        "",
        "recorded   $0.0100, 1 step, 9 tokens in, 1 out, openai:scripted",
        "replayed   $0.000010, 1 step, 9 tokens in, 1 out, openai:cheap",
        "whole run  $0.0200, 2 steps, 18 tokens in, 2 out, openai:scripted",
    ]

    (rig.folder / "agents.py").write_text(
        "from perdure import Agent\n"
        "def pay(amount: int) -> str: raise SystemExit\n"
        f"clerk = Agent('agent', model='{MODEL}', instructions='New', tools=[pay])"
    )
    rig.provider.script = list(same)
    report = json.loads(await perdure(rig, "replay", run.id, "agents.py", "--json"))
    assert (report.get("difference"), report["changed"]) == (None, ["instructions"])
    assert report["replayed"].get("cost") is None
    assert rig.provider.requests[-1].tool_results == ["paid 20"]
    assert "not_found" in await perdure(rig, "replay", "nobody", code=1)

    await perdure(rig, "export", run.id, "-o", "runs/pay.json")
    asked, path = len(rig.provider.requests), rig.folder / "runs/pay.json"
    text = path.read_text()
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        path.write_text(text, encoding, newline="\r\n")
        await replay(path, [clerk])
    assert (len(rig.provider.requests), effects, len(await run.steps())) == (asked, [20], 2)
    path.write_text(text[:100])
    with pytest.raises(PerdureError, match="not a file that `perdure export` wrote"):
        await replay(path, [clerk])


@pytest.mark.slow
@on_both_stores
async def test_all_that_a_run_met_comes_from_the_record(rig):
    effects, built = [], asyncio.Event()

    class Server(Toolset):
        async def tools(self, ctx):
            effects.append("listed")
            return [tool(lambda: effects.append("remote") or "far", name="remote")]

        async def close(self):
            pass

    @tool(approval=True)
    def pay(amount: int) -> str:
        effects.append("pay")
        return f"paid {amount}"

    @tool(background=True)
    async def build() -> str:
        effects.append("build")
        await built.wait()
        return "green"

    async def look(ctx: ToolContext) -> str:
        effects.append("look")
        await ctx.inject("Hurry")
        return "seen"

    @tool(external=True)
    def scan() -> None:
        effects.append("scan")

    @tool(ends_run=True)
    def finish() -> dict:
        effects.append("finish")
        return {"done": True}

    hosted = {"type": "mcp", "server_label": "shop", "server_url": "https://shop.example/mcp"}
    tools = [pay, build, look, scan, agent(name="expert"), Server(), hosted]
    front = agent(*tools, handoff(agent(finish, name="closer")), prices=PRICES)
    first = [("pay", {"amount": 1}), ("pay", {"amount": 2}), ("build", {}), ("look", {})]
    first += [("scan", {}), ("expert", {"input": "Hm?"}), ("remote", {})]
    rest = [says("Waiting."), calls(("transfer_to_closer", {})), calls(("finish", {}))]
    handle = await rig.serve(["Hello.", calls(*first), "Expert's view", *rest], front)
    await handle.run("Hi", session="s")
    run = await handle.start(["Go", Content.from_data(b"a,b", "text/csv")], session="s")
    status = await status_when(run, lambda s: len(s.pending_approvals) == 2 and s.pending_calls)
    await run.approve(status.pending_approvals[0].call_id, arguments={"amount": 5})
    await run.deny(status.pending_approvals[1].call_id, reason="too much")
    await run.respond(status.pending_calls[0].call_id, "Yes")
    await rig.provider.wait_for(lambda: len(rig.provider.requests) == 4)
    built.set()
    assert (await run.result()).value == {"done": True}
    last, _ = rig.provider.requests[-1], effects.clear()

    recording, path = await exported(rig, "s")
    await replay(path, front)
    assert rig.provider.requests[-1] is last

    script = [Fault(500), calls(*first[::-1]), "Expert's view", *rest]
    report = await live(rig, recording, script, front)
    again = rig.provider.requests[-1]
    assert (report.difference, report.changed, effects) == (None, [], [])
    assert again.user_texts == last.user_texts
    assert sorted(again.tool_results) == sorted(last.tool_results)
    assert again.tool_results[:3] == ["far", "Expert's view", "Yes"]
    assert report.replayed.usage == report.recorded.usage
    offered = rig.provider.requests[-2].tools
    assert "remote" in offered
    assert "mcp" not in offered
    assert report.notices == ["the provider's mcp tool was left out: it can have effects"]


@pytest.mark.slow
async def test_a_file_notices_what_the_code_does_differently(rig):
    class Remind(Middleware):
        def __init__(self, text):
            self.text = text

        async def model(self, ctx, request, call_next):
            messages = [*request.messages, type(request.messages[0])("user", self.text)]
            async for update in call_next(replace(request, messages=messages)):
                yield update

    def pay(amount: int) -> str:
        return "paid"

    def block(response):
        raise ValueError

    def clerk(tool=tool(pay, approval=True), **changes):  # noqa: B008
        settings = {"instructions": lambda ctx: ctx.context["tone"], "middleware": Remind("A")}
        return agent(tool, **settings | changes)

    handle = await rig.serve([calls(("pay", {"amount": 1})), "Paid."], clerk())
    run = await handle.start("Pay", context={"tone": "Be kind."})
    await run.approve((await waiting(run)).pending_approvals[0].call_id)
    await run.result()
    _, path = await exported(rig, run.id)

    await replay(path, clerk())
    await replay(path, clerk(instructions="Be rude."), ignore="instructions")
    for changed, complaint in [
        (clerk(instructions="Be rude."), 'instructions\n  recorded: "Be kind."'),
        (clerk(tool(pay, approval=True, description="New")), "step 1 differs in its tools"),
        (clerk(default_options={"temperature": 0}), "its options"),
        (clerk(middleware=Remind("B")), "its messages"),
        (clerk(middleware=[]), "its messages"),
        (clerk(pay), "pay needs no approval"),
        (clerk(result_gates=[block]), "the gate block raised"),
    ]:
        with pytest.raises(AssertionError, match=complaint):
            await replay(path, changed)
    with pytest.raises(PerdureError, match="no agent is named 'agent'"):
        await replay(path, Agent("other", model=MODEL))


@pytest.mark.slow
async def test_summaries_repairs_and_failures_belong_to_each_model(rig):
    def read() -> str:
        return "text " * 5000

    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    settings = {"default_options": {"response_format": schema}, "context_window": 5000}
    reader = agent(read, prices=PRICES, **settings)
    crowded = replace(
        calls(("read", {})), usage={**USAGE, "input_tokens": 4499, "total_tokens": 4500}
    )
    script = [calls(("read", {})), crowded, says("A summary"), says("No JSON"), says('{"n": 1}')]
    run = await (await rig.serve(script, reader)).start("Read")
    await run.result()
    assert any(message.is_summary for message in await run.transcript())
    recording, path = await exported(rig, run.id)

    await replay(path, reader)
    report = await live(rig, recording, [*[calls(("read", {}))] * 2, says('{"n":1}')], reader)
    assert report.difference is None
    assert (report.recorded.cost, report.replayed.cost) == pytest.approx((4.54, 0.03))
    assert "A summary" not in str(rig.provider.requests[-1].body)

    rig.provider.script = [Fault(401)]
    failed = await rig.client.agent("agent").start("Read")
    with pytest.raises(PerdureError):
        await failed.result()
    recording, path = await exported(rig, failed.id)
    with pytest.raises(PerdureError, match="no answer to replay"):
        await replay(path, reader)
    report = await live(rig, recording, [says('{"n": 2}')], reader)
    assert (report.difference.recorded, report.difference.subject) == ("null", "answer")


async def test_a_replay_runs_no_read_only_tool(rig):
    looks = []

    @tool(read_only=True)
    async def look() -> str:
        looks.append(1)
        return "seen"

    script = [calls(("look", {})), says("Seen.")]
    run = await (await rig.serve([*script], agent(look))).start("Look")
    await run.result()
    recording, _ = await exported(rig, run.id)
    report = await live(rig, recording, script, agent(look))
    assert (report.difference, looks) == (None, [1])


@pytest.mark.slow
async def test_forks_and_later_turns_replay_with_what_they_inherited(rig):
    @tool(approval=True)
    def pay() -> str:
        return "paid"

    clerk = agent(pay, instructions=lambda ctx: f"You serve {ctx.labels['tenant']}.")
    handle, session = await rig.serve([calls(("pay", {})), "Paid."], clerk), rig.task_queue
    first = await handle.start("Pay", session=session, labels={"tenant": "acme"})
    await first.approve((await waiting(first)).pending_approvals[0].call_id, remember="run")
    head = (await first.result()).head

    for input, settings, script in [
        # A fork from the middle of a run keeps the approval that was remembered for that run.
        (None, {"fork_from": {"id": session, "step": 1}}, [calls(("pay", {})), "Paid twice."]),
        ("Thanks", {"fork_from": head}, ["Welcome."]),
        ("More", {"session": session}, ["No more."]),
        ("Edited", {"session": session, "fork_from": head}, ["Noted."]),
    ]:
        rig.provider.script = list(script)
        run = await handle.start(input, **settings)
        await run.result()
        asked = rig.provider.requests[-1]
        recording, path = await exported(rig, run.id)
        await replay(path, clerk)
        report = await live(rig, recording, script, clerk)
        assert (report.difference, report.changed, report.replayed.steps) == (None, [], len(script))
        again = rig.provider.requests[-1]
        assert (again.instructions, again.user_texts) == ("You serve acme.", asked.user_texts)


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["added message", "max_steps", "cancel"])
async def test_messages_after_the_last_model_call_make_no_step(rig, ending):
    def pay() -> str:
        return "paid"

    clerk, session = agent(tool(pay, approval=True)), rig.task_queue
    script = [calls(("pay", {})), says("Paid.")][: 2 if ending == "added message" else 1]
    handle = await rig.serve(list(script), clerk)
    run = await handle.start("Pay", session=session, limits={"max_steps": len(script)})
    [pending] = (await waiting(run)).pending_approvals
    if ending == "added message":
        await handle.add_messages("A note", session=session)
    await (run.cancel() if ending == "cancel" else run.approve(pending.call_id))
    await collect(run.stream())

    recording, path = await exported(rig, session)
    report = await live(rig, recording, [*script, says("Unasked")], clerk)
    assert (report.difference, report.whole_run.steps) == (None, len(script))
    assert len(rig.provider.requests) == 2 * len(script)
    await replay(path, clerk)
    if ending == "max_steps":  # The last step's results still show how its calls were handled.
        with pytest.raises(AssertionError, match="pay needs no approval"):
            await replay(path, agent(pay))


async def test_a_file_notices_middleware_that_edits_an_answer_in_place(rig):
    class Exclaim(Middleware):
        async def model(self, ctx, request, call_next):
            async for update in call_next(request):
                for content in update.contents:
                    if content.type == "text":
                        content.text += "!"
                yield update

    run = await (await rig.serve(["Hello"])).start("Hi")
    await run.result()
    _, path = await exported(rig, run.id)
    with pytest.raises(AssertionError, match='recorded: "Hello"\n  replayed: "Hello!"'):
        await replay(path, agent(middleware=Exclaim()))
    await replay(path, agent(middleware=Exclaim()), ignore=["answer"])


async def test_a_replays_temporary_store_is_written_through_the_codec(rig, monkeypatch):
    class Reversing(PayloadCodec):
        async def encode(self, payloads):
            return [Payload(metadata=p.metadata, data=p.data[::-1]) for p in payloads]

        decode = encode

    def answer(request):
        files.extend(path.read_bytes() for path in rig.folder.glob("perdure-replay-*/store.db*"))
        return "Noted."

    files = []
    run = await (await rig.serve(answer)).start("My card is 4111")
    await run.result()
    recording, _ = await exported(rig, run.id)
    monkeypatch.setattr("tempfile.tempdir", str(rig.folder))
    assert not (await live(rig, recording, answer, agent(), codec=Reversing())).difference
    assert b"1114 si drac" in b"".join(files) and b"card is 4111" not in b"".join(files)


@pytest.mark.slow
async def test_a_replay_in_the_command_has_the_workers_middleware(rig, monkeypatch):
    class Redact(Middleware):
        async def model(self, ctx, request, call_next):
            async for update in call_next(request):
                yield update

    handle = await rig.serve(lambda request: "Noted.", middleware=[Redact()])
    run = await handle.start("My card is 4111")
    await run.result()
    (rig.folder / "rules.py").write_text(
        "from dataclasses import replace\n"
        "from perdure import Agent, Message, Middleware\n"
        f"clerk = Agent('agent', model='{MODEL}')\n"
        "class Redact(Middleware):\n"
        "    async def model(self, ctx, request, call_next):\n"
        "        hidden = [Message('user', '[card]')]\n"
        "        async for update in call_next(replace(request, messages=hidden)): yield update\n"
    )
    assert "through Redact" in await perdure(rig, "replay", run.id, "rules.py", code=1)
    assert len(rig.provider.requests) == 1
    monkeypatch.setenv("PERDURE_MIDDLEWARE", "rules:Redact")
    await perdure(rig, "replay", run.id, "rules.py")
    assert rig.provider.requests[-1].user_texts == ["[card]"]


@pytest.mark.slow
@on_both_stores
async def test_any_run_of_a_session_is_listed_read_and_replayed(rig):
    handle = await rig.serve(lambda request: f"Re: {request.user_texts[-1]}")
    session, client = rig.task_queue, rig.client
    one = await handle.run("One", session=session)
    turn = await handle.start("Two", session=session, if_busy="queue", instructions="Be brief.")
    two = await turn.result()
    await handle.run("Instead", session=session, fork_from=one.head)
    await handle.add_messages("A note", session=session)

    runs = await client.runs(session)
    assert [(run.agent, run.steps) for run in runs] == [(None, 0), *[("agent", 1)] * 3]
    assert [run.response_id for run in runs[2:]] == [two.response_id, one.response_id]
    assert await client.runs(session, limit=2) == runs[:2]
    await forget(rig, session, one.response_id)
    for reader in (client, rig.remote):
        for response in (one, two):
            run = reader.get_run(session, response_id=response.response_id)
            assert (await run.result()).text == response.text
            assert [step.message_id for step in await run.steps()] == [response.head]
    for wrong, kind in ((str(uuid.uuid4()), "not_found"), ("", "invalid_input")):
        with pytest.raises(PerdureError, match=kind):
            await client.get_run(session, response_id=wrong).steps()

    recording, path = await exported(rig, session, two.response_id)
    assert [message.text for message in recording.history] == ["One", "Re: One"]
    assert [step.answer.text for step in recording.steps] == ["Re: Two"]
    await replay(path, agent())


@pytest.mark.slow
async def test_the_commands_take_any_run_of_a_session(rig):
    handle = await rig.serve(lambda request: f"Re: {request.user_texts[-1]}")
    session = rig.task_queue
    turn = await handle.start("One", session=session, if_busy="queue")
    one = await turn.result()
    await handle.add_messages("A note", session=session)

    rows = (await perdure(rig, "runs", session)).splitlines()
    assert rows[2].split()[2:] == ["agent", "1", one.response_id]
    named = (session, "--response-id", one.response_id)
    assert one.head in await perdure(rig, "steps", *named, "--json")
    assert "One" in await perdure(rig, "request", *named, "--step", "1")
    assert (await perdure(rig, "replay", turn.turn_id)).startswith("No difference.")
    assert (await perdure(rig, "replay", *named)).startswith("No difference.")
    assert [request.user_texts for request in rig.provider.requests] == [["One"]] * 3
    file = await perdure(rig, "export", *named)
    assert json.loads(file)["steps"][0]["answer"]["message_id"] == one.head
    assert await perdure(rig, "export", turn.turn_id) == file


@pytest.mark.slow
async def test_an_earlier_run_that_was_reset_replays_as_it_ended(rig):
    def look() -> str:
        return "seen"

    script = [calls(("look", {})), "Before the reset", "After the reset", "Later"]
    handle, session = await rig.serve(script, agent(look)), rig.task_queue
    first = await handle.run("Look", session=session)
    [history] = await rig.histories(session)
    task = next(e for e in history.events if e.HasField("workflow_task_completed_event_attributes"))
    await rig.temporal.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace=rig.temporal.namespace,
            workflow_execution=WorkflowExecution(workflow_id=session),
            workflow_task_finish_event_id=task.event_id,
            request_id=str(uuid.uuid4()),
        )
    )
    assert (await rig.client.get_run(session).result()).text == "After the reset"
    await handle.run("More", session=session)
    recording, _ = await exported(rig, session, first.response_id)
    assert [step.answer.text for step in recording.steps] == ["After the reset"]
