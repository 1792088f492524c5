"""Missing usage is estimated, a partial cost never looks whole, and a runaway loop is stopped."""

import asyncio

import pytest

from perdure import Agent, AgentResponse, Content, Message, Middleware, PerdureError, RunError, tool
from perdure.activities.model.meter import completed, estimated_input
from perdure.activities.model.preflight import Throttle, runaway_tool
from perdure.cli.reports import spending, step_lines
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.usage import Costed, Spent, Usage, cost_text
from perdure.providers.model import ModelRequest
from perdure.store.endings import read_record
from perdure.testing import Fault, Reply, ToolCall
from support import MODEL, agent, collect, eventually, on_both_stores, paused, read_until

USED = Usage(input_token_count=100, output_token_count=10, total_token_count=110)
PRICES = {MODEL: {"input": 1000, "output": 2000}}


@tool
def read() -> str:
    return "word " * 800


@tool(read_only=True)
def lookup(order: int) -> str:
    raise ValueError("no such order")


@pytest.mark.slow
@pytest.mark.parametrize("limits", [{"max_tokens": 2000}, {"max_cost": 2}])
async def test_limits_hold_on_a_server_that_reports_no_usage(rig, limits):
    reply = Reply(calls=[ToolCall("read")], usage={})
    handle = await rig.serve(lambda request: reply, agent(read, prices=PRICES))
    run = await handle.start("Go", limits=limits)
    with pytest.raises(RunError, match="limit_exceeded"):
        await run.result()
    status, [total] = await run.status(), await rig.client.usage()
    assert status.step == status.usage.estimated_calls == 3
    assert status.usage == total.usage and status.cost == pytest.approx(total.cost)
    assert "(estimated)" in spending(status)


@pytest.mark.parametrize(
    ("reported", "expected"),
    [((0, 0), (40, 7, 1)), ((100, 1), (100, 7, 1)), ((0, 50), (40, 50, 1)), ((9, 8), (9, 8, 0))],
)
def test_only_what_is_missing_is_estimated(reported, expected):
    given, made = reported
    usage = Usage(input_token_count=given, output_token_count=made, total_token_count=given + made)
    usage = completed(usage, 40, 7)
    assert (usage.input_token_count, usage.output_token_count, usage.estimated_calls) == expected
    assert usage.total_token_count == sum(expected[:2])


@pytest.mark.parametrize(
    ("content", "tokens"),
    [("word" * 10, 10), ("語" * 40, 30), (Content.from_uri("https://a.example/a.png"), 1500)],
)
def test_the_estimate_of_a_request(content, tokens):
    assert estimated_input(ModelRequest([Message("user", content)])) == tokens


async def test_a_broken_answer_is_estimated_and_a_refused_call_is_free(rig):
    script = [Fault(503), Reply("Hel lo", fault="cut"), Reply("Hello", usage=USED)]
    run = await (await rig.serve(script, agent(prices=PRICES))).start("word" * 50)
    response, [step] = await run.result(), await run.steps()
    assert (response.usage.input_token_count, response.usage.estimated_calls) == (150, 1)
    assert step.usage == response.usage and step.cost == pytest.approx(response.cost)


@pytest.mark.slow
@on_both_stores
async def test_an_unpriced_sub_agent_makes_every_total_partial(rig):
    def model(request):
        if request.tools and not request.tool_results:
            return Reply(calls=[ToolCall("helper", {"input": "Help"})], usage=USED)
        return Reply("Done.", usage=USED)

    helper = Agent("helper", model="openai:house")
    run = await (await rig.serve(model, agent(helper, prices=PRICES))).start("Go")
    response, status, steps = await run.result(), await run.status(), await run.steps()
    connection = rig.client._connection
    record = await read_record(await connection.store(), connection.conversation(run.id), "")
    [total] = await rig.client.usage()
    folded = AgentResponse.from_updates(await collect(run.stream()))
    for view in (response, status, folded, record.status, total):
        assert (view.cost, view.known_cost) == (None, pytest.approx(0.24))
        assert view.usage == USED + USED + USED
    assert total.unpriced_calls == 1
    assert [step.cost for step in (*steps, *steps[0].sub_agents)] == [0.12, 0.12, None]
    assert "at least $0.2400" in spending(status)
    assert "at least $0.2400" in list(step_lines(steps))[-1]


@on_both_stores
async def test_a_hosted_tools_fee_is_unknown_and_its_tokens_are_not(rig):
    class Painter:
        name = MODEL

        async def stream(self, request):
            contents = [Content.from_image_generation_tool_call("a"), Content.from_text("Done.")]
            yield AgentResponseUpdate(
                contents=[*contents, Content.from_usage(USED)], finish_reason="stop"
            )

    run = await (await rig.serve([], agent(model=Painter(), prices=PRICES))).start("Paint")
    for view in (await run.result(), *await run.steps(), *await rig.client.usage()):
        assert (view.cost, view.known_cost) == (None, 0.12)


@on_both_stores
async def test_a_call_that_was_never_sent_or_was_refused_is_not_unpriced(rig):
    class Cap(Middleware):
        async def model(self, ctx, request, call_next):
            if request.messages[0].text == "Capped":
                raise PerdureError("blocked", "the cap is reached")
            async for update in call_next(request):
                yield update

    handle = await rig.serve([Fault(401)], agent(middleware=[Cap()]))
    for text in ("Capped", "Refused"):
        run = await handle.start(text)
        await collect(run.stream())
        assert (await run.status()).cost == (await run.steps())[0].cost == 0
    [total] = await rig.client.usage()
    assert (total.calls, total.unpriced_calls, total.cost) == (2, 0, 0)


@pytest.mark.slow
@on_both_stores
async def test_an_interrupted_call_counts_in_its_run(rig):
    script = [Reply("Hel lo", fault="stall"), Reply("Yes.", usage=USED)]
    run = await (await rig.serve(script, agent(prices=PRICES))).start("word" * 50)
    await read_until(run.stream(), lambda update: update.text == "Hel ")

    async def is_on_record():
        return (await run.steps())[0].usage.output_token_count

    await eventually(is_on_record)
    await run.inject("Stop", mode="interrupt")
    response = await run.result()
    assert (response.usage.input_token_count, response.usage.estimated_calls) == (150, 1)
    assert response.cost == pytest.approx(sum(step.cost for step in await run.steps()))


async def test_an_answer_that_was_stored_just_before_an_interrupt_counts(rig, monkeypatch):
    is_stored = asyncio.Event()

    async def stall_once(*arguments):
        if not is_stored.is_set():
            is_stored.set()
            await asyncio.Event().wait()

    monkeypatch.setattr(Throttle, "settle", stall_once)  # It follows the answer's commit.
    handle = await rig.serve(lambda request: Reply("Yes.", usage=USED), agent(prices=PRICES))
    run = await handle.start("Go")
    await is_stored.wait()
    await run.inject("Stop", mode="interrupt")
    response = await run.result()
    assert (response.usage, response.cost) == (USED + USED, 0.24)


async def test_a_cancelled_call_leaves_the_cost_open(rig):
    run = await (await rig.serve([Reply("Hel lo", fault="stall")], agent(prices=PRICES))).start(
        "Go"
    )
    await read_until(run.stream(), lambda update: update.text == "Hel ")
    await run.cancel()
    await collect(run.stream())
    assert (await run.status()).cost is None


@pytest.mark.parametrize(
    ("calls", "text"),
    [
        ([], "$0.0000"),
        ([(USED, 0.0)], "$0.0000"),
        ([(USED, 0.5), (Usage(), None)], "$0.5000"),
        ([(USED, 0.5), (USED, None)], "at least $0.5000"),
        ([(USED, None)], "cost unknown"),
        ([(USED, 0.0000123)], "$0.000012"),
        ([(USED, 2e-9)], "$0.0000000020"),
        ([(USED, 0.00004), (USED, None)], "at least $0.000040"),
    ],
)
def test_a_sum_of_costs(calls, text):
    spent = sum((Spent.of(*call) for call in calls), Spent())
    assert cost_text(Costed.model_validate(spent.totals())) == text


def steps_of(*steps):
    """Each letter is a call's argument. A capital one succeeds, and a dot is a user's message."""
    messages = []
    for step in steps:
        if step == ".":
            messages.append(Message("user", "Again", input_id="input"))
            continue
        calls = [Content.from_function_call(x, "f", arguments={"x": x.lower()}) for x in step]
        messages.append(Message("assistant", calls))
        for x in step:
            exception = None if x.isupper() else "no"
            messages.append(Message("tool", Content.from_function_result(x, exception=exception)))
    return messages


@pytest.mark.parametrize(
    ("steps", "is_runaway"),
    [
        ("a" * 9, False),
        ("a" * 10, True),
        ("a" * 11, False),
        ("a" * 20, True),
        ("bbb" + "a" * 10, True),
        (["ab"] * 10, True),
        (["aaa"] * 4, True),
        ("ab" * 10, False),
        ("aaaaaAaaaaa", False),
        ("aaaaa.aaaaa", False),
        ("a" * 10 + ".", False),
        (["aB"] * 10, False),
        ("A" * 10, False),
    ],
)
def test_what_counts_as_a_runaway_loop(steps, is_runaway):
    assert runaway_tool(steps_of(*steps)) == ("f" if is_runaway else None)


def looping(request):
    return Reply(calls=[ToolCall("lookup", {"order": 7})])


@pytest.mark.slow
async def test_a_runaway_loop_fails_its_turn_and_the_next_one_works(rig):
    handle = await rig.serve(looping, agent(lookup))
    with pytest.raises(RunError, match=r"limit_exceeded.*10 identical failing calls.*lookup"):
        await handle.run("Go", session=rig.task_queue)
    assert len(rig.provider.requests) == 10
    rig.provider.script = lambda request: "Sorry."
    assert (await handle.run("Well?", session=rig.task_queue)).answer == "Sorry."


@pytest.mark.slow
async def test_a_resume_gives_a_runaway_loop_ten_more_tries(rig):
    run = await (await rig.serve(looping, agent(lookup, on_failure="pause"))).start("Go")
    assert (await paused(run)).error.kind == "limit_exceeded"
    await run.resume()
    await eventually(lambda: len(rig.provider.requests) > 10)
    await paused(run)
    assert len(rig.provider.requests) == 20
    await run.cancel()
