"""An external call waits, without a worker, for an answer from outside."""

import asyncio
import threading
import uuid
from pathlib import Path
from typing import Annotated, Any

import pytest
from pydantic import AfterValidator, BaseModel
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from perdure import Content, Middleware, PerdureError, ToolContext, tool
from perdure.agents.external import WrongAnswer, read_answer
from perdure.content import DataContent
from perdure.protocol.values import plain
from perdure.testing import Reply, ToolCall
from perdure.tools import ask_user
from support import (
    agent,
    assert_folds_to,
    collect,
    events,
    eventually,
    kill,
    read_until,
    status_when,
    waiting,
)

PDF = Content.from_data(b"%PDF-1.4 signed", "application/pdf")
QUESTION = {"question": "Which colour?", "choices": ["red", "blue"]}


@tool(external=True)
async def count_stock(item: str) -> int:
    """Ask the warehouse."""


@tool(external=True)
async def fetch() -> None:
    """Any answer will do."""


def count(id="a"):
    return ToolCall("count_stock", {"item": "nails"}, id=id)


def calling(*calls):
    """A script in which `agent` calls its `helper`, if it has one, and that makes the calls."""

    def script(request):
        if request.tool_results:
            return "Done"
        has_helper = request.body["tools"][0].get("name") == "helper"
        return Reply(calls=[ToolCall("helper", {"input": "Go"})] if has_helper else calls)

    return script


async def start(rig, served, *calls, **settings):
    run = await (await rig.serve(calling(*calls), served)).start("Go", **settings)
    await waiting(run)
    return run


async def results_of(rig, run):
    """What the model was told of its calls, once the run has ended."""
    response = await run.result()
    assert_folds_to(await collect(run.stream()), response)
    return next(request.tool_results for request in rig.provider.requests if request.tool_results)


async def signal(rig, run, **answer):
    await rig.temporal.get_workflow_handle(run.id).signal("respond", answer)


async def test_the_first_right_answer_is_the_result(rig):
    run = await start(rig, agent(count_stock), count("a"), count("b"))
    live = asyncio.create_task(collect(run.stream()))
    status = await status_when(run, lambda status: len(status.pending_calls) == 2)
    assert status.pending_calls[0].arguments == {"item": "nails"}
    assert status.waiting_for == 'the answer to count_stock(item="nails") and 1 more'

    with pytest.raises(PerdureError, match=r"invalid_input: the answer to 'a'.*integer"):
        await run.respond("a", "many")
    await run.respond("a", 12)
    with pytest.raises(PerdureError, match="'a' doesn't wait for an answer; those that do: b"):
        await run.respond("a", 13)
    await run.respond("b", error="The warehouse is shut")

    assert await results_of(rig, run) == ["12", "Error: The warehouse is shut"]
    assert sorted(event.call.call_id for event in events(await live, "pending_call")) == ["a", "b"]
    assert_folds_to(await live, await run.result())
    with pytest.raises(PerdureError, match="run_ended"):
        await run.respond("b", 1)


async def test_wrong_and_late_signals_become_notices(rig):
    run = await start(rig, agent(count_stock), count("a"), count("b"))
    await status_when(run, lambda status: len(status.pending_calls) == 2)
    await signal(rig, run, call_id="a")
    await signal(rig, run, call_id="a", result=1, error="both")
    await signal(rig, run, call_id="x", result=1)
    for result in ("many", 12, 13):
        await signal(rig, run, call_id="a", result=result)
    await signal(rig, run, call_id="b", result=None)

    status = await status_when(run, lambda status: len(status.notices) == 6)
    for cause in ("or an `error`", "not both", "'x' doesn't", "'a': Input", "'a' doesn't", "'b':"):
        assert any(cause in notice for notice in status.notices), cause
    [pending] = status.pending_calls
    assert (pending.call_id, pending.wrong_answers, "integer" in pending.problem) == ("b", 1, True)
    await signal(rig, run, call_id="b", result=0)
    assert await results_of(rig, run) == ["12", "0"]


@pytest.mark.parametrize("then", ["returns", "raises"])
async def test_an_answer_can_come_before_the_function_returns(rig, then):
    @tool(external=True)
    async def count_stock(item: str, ctx: ToolContext) -> int:
        await rig.client.get_run(rig.task_queue).respond(ctx.call_id, 12)
        if then == "raises":
            raise ConnectionError

    handle = await rig.serve(calling(count()), agent(count_stock))
    assert await results_of(rig, await handle.start("Go", id=rig.task_queue)) == ["12"]


async def test_a_repeated_answer_does_not_reach_a_later_call_with_the_same_id(rig):
    script = [Reply(calls=[count()]), Reply(calls=[count()]), "Done"]
    run = await (await rig.serve(script, agent(count_stock))).start("Go")
    await waiting(run)
    await run.respond("a", 1)
    status = await status_when(run, lambda status: status.step == 2 and status.pending_calls)
    with pytest.raises(PerdureError, match="doesn't wait"):
        await run.respond("a", 1)
    await run.respond(status.pending_calls[0].call_id, 2)
    await run.result()
    assert rig.provider.requests[-1].tool_results == ["1", "2"]


class Verdict(BaseModel):
    passed: bool


async def test_an_answer_can_be_an_object_or_hold_files(rig):
    @tool(external=True)
    async def review() -> Verdict: ...

    @tool(external=True)
    async def sign() -> Content: ...

    calls = [ToolCall(name, id=name) for name in ("review", "sign", "fetch")]
    run = await start(rig, agent(review, sign, fetch), *calls)
    with pytest.raises(PerdureError, match="passed"):
        await run.respond("review", {})
    with pytest.raises(PerdureError, match="base64"):
        await run.respond("fetch", {"type": "data", "uri": "data:image/png;base64,???"})
    await run.respond("review", Verdict(passed=True))
    await run.respond("sign", PDF)
    await run.respond("fetch", ["Here it is", PDF])

    reviewed, signed, fetched = (m.contents[-1] for m in (await run.result()).messages[1:4])
    assert Verdict.model_validate_json(reviewed.result).passed
    assert (signed.items, fetched.items) == ([PDF], [Content.from_text("Here it is"), PDF])
    assert str(rig.provider.requests[-1].body).count(PDF.uri) == 2


LINK = {"type": "uri", "uri": "https://files.test/b", "title": "B"}
HELLO = Content.from_text("Hello")


def returning(hint):
    def ask(): ...

    ask.__annotations__["return"] = hint
    return tool(ask, external=True)


@pytest.mark.parametrize(
    ("hint", "answer"),
    [
        (Content, HELLO),
        (DataContent | None, PDF),
        (list[Content | str], ["Text", HELLO, PDF]),
        (tuple[Verdict, Content], (Verdict(passed=True), PDF)),
        (list, [HELLO, PDF]),
        (bytes, b"\xff\x00"),
        (list[bytes], [b"\xff", b""]),
        (str, PDF.uri),
        (dict, LINK),
        (list[dict[str, Any]], [LINK]),
    ],
)
async def test_the_return_type_says_how_an_answer_is_read(hint, answer):
    assert await read_answer(returning(hint), plain(answer)) == answer


@pytest.mark.parametrize(
    ("answer", "cause"), [({"type": "poem"}, "one of text"), ({"type": "text"}, "text")]
)
async def test_an_answer_that_only_resembles_content_is_wrong(answer, cause):
    with pytest.raises(WrongAnswer, match=cause):
        await read_answer(returning(Content), answer)


@pytest.mark.parametrize(
    ("hint", "answer", "told"),
    [(Content, HELLO, "Hello"), (bytes, b"A", "data:application/octet-stream;base64,QQ==")],
)
async def test_text_content_and_bytes_reach_the_model_but_a_path_is_refused(
    rig, hint, answer, told
):
    run = await start(rig, agent(returning(hint)), ToolCall("ask", id="a"))
    for path in (Path("x.png"), ["Here it is", Path("x.png")]):
        with pytest.raises(PerdureError, match=r"invalid_input.*Content\.from_file"):
            await run.respond("a", path)
    await run.respond("a", answer)
    assert await results_of(rig, run) == [told]


@pytest.mark.slow
@pytest.mark.parametrize("is_nested", [False, True])
async def test_a_large_answer_goes_through_the_store(rig, is_nested):
    served = agent(agent(fetch, name="helper")) if is_nested else agent(fetch)
    run = await start(rig, served, ToolCall("fetch"))
    [pending], text = (await run.status()).pending_calls, "many words " * 300_000
    with pytest.raises(PerdureError, match="without a store the limit is"):
        await rig.remote.get_run(run.id).respond(pending.call_id, text)
    owner = rig.client.get_run((await run.status()).sub_agents[0].id) if is_nested else run
    await run.respond(pending.call_id, text)
    await run.result()
    assert (await owner.transcript())[2].contents[-1].result == text


async def test_a_long_error_is_shortened(rig):
    run = await start(rig, agent(count_stock), count())
    await run.respond("a", error="trace " * 500_000)
    [result] = await results_of(rig, run)
    assert result.startswith("Error: trace") and len(result) < 11_000


async def test_a_call_times_out(rig):
    @tool(external=True, timeout=1)
    async def count_stock(item: str) -> int: ...

    run = await (await rig.serve(calling(count()), agent(count_stock))).start("Go")
    assert await results_of(rig, run) == ["Error: Nobody answered the call in time."]


async def test_the_approval_comes_first(rig):
    started = []

    @tool(external=True, approval=True)
    async def count_stock(item: str) -> int:
        started.append(item)

    run = await start(rig, agent(count_stock), count("a"), count("b"))
    with pytest.raises(PerdureError, match="doesn't wait for an answer"):
        await run.respond("a", 1)
    await run.deny("b")
    await run.approve("a", arguments={"item": "screws"})
    status = await status_when(run, lambda status: status.pending_calls)
    assert [(c.call_id, c.arguments) for c in status.pending_calls] == [("a", {"item": "screws"})]
    await run.respond("a", 12)
    answered, denied = await results_of(rig, run)
    assert (answered.endswith("\n12"), "denied" in denied, started) == (True, True, ["screws"])


async def test_an_answer_and_edited_arguments_must_fit_one_payload(rig):
    @tool(external=True, approval=True)
    async def count_stock(item: str) -> None: ...

    run = await start(rig, agent(count_stock), count())
    await run.approve("a", arguments={"item": "x" * 200_000})
    with pytest.raises(PerdureError, match="too_large: next to the call's approval"):
        await rig.remote.get_run(run.id).respond("a", "many " * 390_000)
    await run.respond("a", "many " * 390_000)
    await run.result()


async def test_the_caller_answers_a_function_that_it_declared(rig):
    schema = {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]}
    function = {"name": "count_stock", "description": "Counts", "parameters": schema}
    handle = await rig.serve(calling(count(), ToolCall("count_stock", {})))
    run = await handle.start("Go", tools=[{"type": "function", **function}])
    await waiting(run)
    await run.respond("a", {"left": None})

    answered, refused = await results_of(rig, run)
    assert (answered.replace(" ", ""), "Invalid arguments" in refused) == ('{"left":null}', True)
    assert rig.provider.requests[0].body["tools"][0].items() >= function.items()
    with pytest.raises(PerdureError, match=r"invalid_input.*name"):
        await handle.run("Go", tools=[{"type": "function", "name": "two words"}])


@pytest.mark.slow
async def test_a_sub_agents_call_is_answered_at_its_parent(rig):
    run = await start(rig, agent(agent(count_stock, name="helper")), count())
    [*_, asked] = await read_until(run.stream(), lambda u: u.event and u.event.call)
    call_id = asked.event.call.call_id
    assert [pending.call_id for pending in (await run.status()).pending_calls] == [call_id]

    answers = [run.respond(call_id, result) for result in ("many", "few", 12, 13)]
    *wrong, first, second = await asyncio.gather(*answers, return_exceptions=True)
    assert all(isinstance(error, PerdureError) for error in wrong)
    assert [first, second].count(None) == 1
    assert await results_of(rig, run) == ["12" if first is None else "13"]


@pytest.mark.parametrize("ending", ["cancel", "terminate"])
async def test_an_answer_is_refused_if_its_sub_agent_ends_before_the_verdict(rig, ending):
    checking, released = threading.Event(), threading.Event()

    def check_slowly(number):
        checking.set()
        released.wait()
        return number

    @tool(external=True, name="count_stock")
    def slow(item: str) -> Annotated[int, AfterValidator(check_slowly)]: ...

    run = await start(rig, agent(agent(slow, name="helper")), count())
    [call] = (await status_when(run, lambda status: status.pending_calls)).pending_calls
    answering = asyncio.create_task(run.respond(call.call_id, 12))
    try:
        await eventually(checking.is_set)
        await getattr(rig.temporal.get_workflow_handle(call.run_id), ending)()
        with pytest.raises(PerdureError, match="ended before it had checked the answer"):
            await answering
    finally:
        released.set()


@pytest.mark.parametrize("background", [False, True])
async def test_an_answer_for_a_sub_agent_is_refused_if_it_comes_with_a_cancel(rig, background):
    served = agent(agent(count_stock, name="helper").as_tool(background=background))
    rig.provider.script = calling(count())
    async with rig.worker(served):
        run = await rig.client.agent("agent").start("Go")
        [call] = (await waiting(run)).pending_calls
    await rig.temporal.get_workflow_handle(run.id).cancel()
    answering = asyncio.create_task(run.respond(call.call_id, 12))
    async with rig.worker(served):
        with pytest.raises(PerdureError, match=r"ended|stopped"):
            await answering


async def test_a_waiting_call_rolls_over(rig, timings):
    timings.rollover_events = 40
    run = await start(rig, agent(count_stock), count("a"), count("b"))
    await run.respond("a", 1)
    for _ in range(8):
        with pytest.raises(PerdureError, match="integer"):
            await run.respond("b", "many")
    assert len(await rig.histories(run.id)) > 1
    await run.respond("b", 2)
    assert await results_of(rig, run) == ["1", "2"]
    assert len(events(await collect(run.stream()), "pending_call")) == 2


@pytest.mark.slow
async def test_a_signal_answers_while_no_worker_is_up(rig):
    rig.provider.script = calling(count())
    worker = await rig.spawn("""
        @tool(external=True)
        def count_stock(item: str) -> int: ...

        agent = Agent("agent", model="openai:scripted", tools=[count_stock])
    """)
    run = await rig.client.agent("agent").start("Go")
    await waiting(run)
    await kill(worker)
    await signal(rig, run, call_id="a", result=12)
    started = []

    @tool(external=True)
    async def count_stock(item: str) -> int:
        started.append(item)

    await rig.serve(calling(), agent(count_stock))
    assert (await results_of(rig, run), started) == (["12"], [])


async def test_a_fork_and_a_cancel_close_the_call_and_keep_earlier_answers(rig):
    run = await start(rig, agent(count_stock), count("a"), count("b"), session=rig.task_queue)
    await status_when(run, lambda status: len(status.pending_calls) == 2)
    await run.respond("a", 12)
    handle = rig.client.agent("agent")
    await handle.run(fork_from={"id": run.id})
    assert [pending.call_id for pending in (await run.status()).pending_calls] == ["b"]
    await run.cancel()
    await collect(run.stream())
    assert not (await run.status()).pending_calls
    await handle.run("Go on", session=run.id)

    for request in rig.provider.requests[1:]:
        answered, closed = request.tool_results
        assert (answered, "was started" in closed) == ("12", True)


async def test_a_reset_keeps_the_wait_and_earlier_answers(rig):
    run = await start(rig, agent(count_stock), count("a"), count("b"))
    await status_when(run, lambda status: len(status.pending_calls) == 2)
    await run.respond("a", 1)
    [history] = await rig.histories(run.id)
    tasks = [e for e in history.events if e.HasField("workflow_task_completed_event_attributes")]
    request = ResetWorkflowExecutionRequest(
        namespace="default",
        workflow_execution=WorkflowExecution(workflow_id=run.id),
        workflow_task_finish_event_id=tasks[-1].event_id,
        request_id=str(uuid.uuid4()),
    )
    await rig.temporal.workflow_service.reset_workflow_execution(request)
    run = rig.client.get_run(run.id)
    await run.respond("b", 2)
    assert await results_of(rig, run) == ["1", "2"]


@pytest.mark.slow
async def test_a_questions_choices_are_only_suggestions(rig):
    run = await start(rig, agent(ask_user), ToolCall("ask_user", QUESTION, id="q"))
    [pending] = (await run.status()).pending_calls
    assert (pending.is_question, pending.arguments) == (True, QUESTION)
    await run.send("Afterwards, tidy up", mode="queue")
    await run.respond("q", "green")
    assert await results_of(rig, run) == ["green"]


@pytest.mark.parametrize("is_nested", [False, True])
async def test_a_message_to_the_session_answers_a_question(rig, is_nested):
    served = agent(agent(ask_user, name="helper")) if is_nested else agent(ask_user)
    run = await start(rig, served, ToolCall("ask_user", QUESTION), session=rig.task_queue)
    await rig.client.agent("agent").run("Green", session=run.id)

    [closed] = await results_of(rig, run)
    assert "sent a message" in closed
    for request in rig.provider.requests[1 + is_nested :]:
        assert (request.messages[-1].role, request.messages[-1].text) == ("user", "Green")


@pytest.mark.slow
async def test_a_large_reply_ends_a_sub_agents_question_and_reaches_its_parent(rig):
    run = await start(rig, agent(agent(ask_user, name="helper")), ToolCall("ask_user", QUESTION))
    await run.inject("green " * 100_000)
    await run.result()
    assert "too large to pass on" in rig.provider.requests[2].messages[-1].text
    assert "green " * 100_000 in [message.text for message in await run.transcript()]


async def test_a_message_does_not_answer_other_calls(rig):
    run = await start(rig, agent(count_stock), count())
    await run.send("Hurry", mode="interrupt")
    await run.respond("a", 12)
    assert await results_of(rig, run) == ["12"]


@pytest.mark.parametrize("by_signal", [True, False])
async def test_a_cancel_while_an_answer_is_checked_still_closes_the_call(rig, by_signal):
    is_checking = asyncio.Event()

    class Slow(Middleware):
        async def tool(self, ctx, call, call_next):
            await call_next(call)
            is_checking.set()
            await asyncio.Event().wait()

    run = await start(rig, agent(count_stock, middleware=[Slow()]), count())
    handle = rig.temporal.get_workflow_handle(run.id)
    answer = {"call_id": "a", "result": 7}
    sending = asyncio.create_task(
        handle.signal("respond", answer) if by_signal else run.respond("a", 7)
    )
    await is_checking.wait()
    await run.cancel()

    with pytest.raises(PerdureError, match="cancelled"):
        await run.result()
    assert [message.role for message in await run.transcript()] == ["user", "assistant", "tool"]
    [error] = await asyncio.gather(sending, return_exceptions=True)
    assert getattr(error, "kind", None) == (None if by_signal else "run_ended")
