"""OpenAI's Responses API, through the official client."""

import asyncio
import json
from contextlib import AsyncExitStack

import openai
import pytest
from pydantic import BaseModel

from forgetting import forget, temporal  # noqa: F401
from perdure import Content, Middleware, PerdureError, ToolContext, tool
from perdure.gateway import Grant, create_app
from perdure.gateway.server import serving
from perdure.store.log import squash_deltas
from perdure.testing import Fault, Reply, ToolCall
from perdure.tools import ask_user
from support import agent, eventually, kill

WEATHER = {"type": "function", "name": "weather", "parameters": {"type": "object"}}
LIVE = {"Perdure-Stream": "live"}


def client_at(url, key="none"):
    http = openai.DefaultAsyncHttpxClient(trust_env=False)
    base = f"{str(url).rstrip('/')}/v1"
    return openai.AsyncOpenAI(base_url=base, api_key=key, max_retries=0, http_client=http)


@pytest.fixture
async def connect(gateway):
    """`await connect(**settings)` serves a gateway, and returns the official client for it."""
    async with AsyncExitStack() as stack:

        async def connect(app=None, key="none", **settings):
            http = await gateway(app, **settings)
            return await stack.enter_async_context(client_at(http.base_url, key))

        yield connect


def sent(rig, index=-1):
    """What the model was shown, as one text."""
    return json.dumps(rig.provider.requests[index].body["input"])


def output_for(call, text):
    return {"type": "function_call_output", "call_id": call.call_id, "output": text}


def decision(request, approve):
    return {"type": "mcp_approval_response", "approval_request_id": request.id, "approve": approve}


def after(*item_ids):
    """Input that refers to these items, and then goes on."""
    references = [{"type": "item_reference", "id": id} for id in item_ids]
    return [{"role": "user", "content": "Hi"}, *references, {"role": "user", "content": "Go on"}]


async def events_of(stream):
    return [event.to_dict() async for event in await stream]


async def test_follow_ups_fork_and_do_not_mix(rig, connect):
    await rig.serve(["Hello Ada", "Red", "Blue"])
    responses = (await connect()).responses
    first = await responses.create(model="agent", input="I am Ada", metadata={"a": "b"})
    assert (first.status, first.output_text, first.model) == ("completed", "Hello Ada", "agent")
    assert (
        first.usage.total_tokens
        == (await rig.client.get_run(first.id).status()).usage.total_token_count
    )
    for question in ("Apples?", "Sky?"):
        last = await responses.create(model="agent", input=question, previous_response_id=first.id)
    assert (last.output_text, last.previous_response_id) == ("Blue", first.id)
    assert "Hello Ada" in sent(rig)
    assert "Apples" not in sent(rig)
    assert await responses.retrieve(first.id) == first
    assert first.metadata == {"a": "b"}


@pytest.mark.slow
async def test_every_reader_gets_the_same_events_and_no_withdrawn_text(rig, connect):
    await rig.serve([Reply("The total is 100", fault="cut"), "The total is 200."])
    responses = (await connect()).responses
    first = await events_of(responses.create(model="agent", input="Sum", stream=True))
    assert [event["type"].removeprefix("response.") for event in first] == [
        *("created", "in_progress", "output_item.added", "content_part.added"),
        *("output_text.delta", "output_text.done", "content_part.done", "output_item.done"),
        "completed",
    ]
    assert [event["sequence_number"] for event in first] == list(range(len(first)))
    assert "is 100" not in json.dumps(first)

    id = first[0]["response"]["id"]
    assert await squash_deltas((await rig.client._connection.require_store()).database, 0)
    await forget(rig, id)
    assert await events_of(responses.retrieve(id, stream=True, starting_after=3)) == first[4:]
    async with responses.stream(response_id=id, starting_after=3) as stream:
        assert (await stream.get_final_response()).output_text == "The total is 200."


@pytest.mark.slow
async def test_a_live_stream_has_tokens_and_fails_when_they_are_withdrawn(rig, connect):
    hold = asyncio.Event()
    await rig.serve(["One two three", Reply("It is 100", hold=hold, fault="cut"), "Now 200."])
    responses = (await connect()).responses
    async with responses.stream(model="agent", input="Count", extra_headers=LIVE) as stream:
        deltas = [e.delta async for e in stream if e.type == "response.output_text.delta"]
        whole = await stream.get_final_response()
    assert "".join(deltas) == whole.output_text == "One two three"
    with pytest.raises(openai.BadRequestError, match="can't be resumed"):
        await responses.retrieve(whole.id, stream=True, starting_after=4)
    stream = await responses.create(model="agent", input="Sum", stream=True, extra_headers=LIVE)
    while (await anext(stream)).type != "response.output_text.delta":
        pass
    hold.set()
    with pytest.raises(openai.APIError, match="withdrawn"):
        [event async for event in stream]


@pytest.mark.slow
async def test_a_background_response_is_read_while_it_runs_and_cancelled(rig, connect):
    responses = (await connect()).responses
    begun = await responses.create(model="agent", input="Hi", background=True, metadata={"a": "b"})
    assert await responses.retrieve(begun.id) == begun
    assert (begun.status, begun.background) == ("queued", True)

    await rig.serve([Reply("Half an answer", hold=asyncio.Event())])
    await eventually(lambda: rig.provider.requests)
    running = await responses.retrieve(begun.id)
    assert (running.status, running.output) == ("in_progress", [])
    with pytest.raises(openai.BadRequestError, match="still in progress"):
        await responses.create(model="agent", input="More", previous_response_id=begun.id)
    cancelled = await responses.cancel(begun.id)
    assert (cancelled.status, cancelled.output) == ("cancelled", [])
    assert await responses.cancel(begun.id) == cancelled


async def test_two_outputs_for_one_call_give_two_conversations(rig, connect):
    calls = [ToolCall("weather", {"city": "Oslo"}), ToolCall("weather", {"city": "Rome"})]
    await rig.serve([Reply("Looking.", calls), "Wet", "Dry", "Kept"])
    responses = (await connect()).responses
    ask = {"model": "agent", "tools": [WEATHER]}
    async with responses.stream(input="Weather?", **ask) as stream:
        first = await stream.get_final_response()
    _, oslo, rome = first.output
    assert json.loads(rome.arguments) == {"city": "Rome"}
    stored = await responses.retrieve(first.id)

    ask["previous_response_id"] = first.id
    with pytest.raises(openai.BadRequestError, match=rome.call_id):
        await responses.create(input=[output_for(oslo, "rain")], **ask)
    for sky, answer in (("rain", "Wet"), ("sunshine", "Dry")):
        outputs = [output_for(oslo, sky), output_for(rome, "fog")]
        assert (await responses.create(input=outputs, **ask)).output_text == answer
    assert "sunshine" in sent(rig)
    assert "rain" not in sent(rig)
    with pytest.raises(PerdureError, match="cancelled"):
        await rig.client.get_run(first.id).result()
    assert await responses.retrieve(first.id) == stored

    history = [{"role": "user", "content": "Weather?"}, *stored.to_dict()["output"], *outputs]
    await responses.create(model="agent", tools=[WEATHER], input=history)
    assert sent(rig) == sent(rig, -2)


@pytest.mark.parametrize("keeps_history", [False, True])
async def test_an_approval_is_an_item_and_is_decided_once(rig, connect, keeps_history):
    paid = []

    @tool(approval=True)
    def pay(amount: int) -> str:
        paid.append(amount)
        return "Paid"

    await rig.serve([Reply(calls=[ToolCall("pay", {"amount": 5})]), "Done"], agent(pay))
    responses = (await connect()).responses
    first = await responses.create(model="agent", input="Pay", store=not keeps_history)
    [request] = first.output
    assert (request.type, request.name) == ("mcp_approval_request", "pay")
    assert json.loads(request.arguments) == {"amount": 5}

    def reply(*items, **more):
        if keeps_history:
            history = [{"role": "user", "content": "Pay"}, request.to_dict(), *items]
            return responses.create(model="agent", input=history, store=False, **more)
        return responses.create(model="agent", input=items, previous_response_id=first.id, **more)

    second = await reply(decision(request, True))
    assert (second.output_text, paid) == ("Done", [5])
    spent = (await rig.client.get_run(first.id).status()).usage
    assert first.usage.total_tokens + second.usage.total_tokens == spent.total_token_count
    assert await reply(decision(request, True)) == second
    with pytest.raises(openai.ConflictError):
        await reply(decision(request, False))
    if keeps_history:
        with pytest.raises(openai.NotFoundError):
            await responses.retrieve(first.id)
        return
    with pytest.raises(openai.BadRequestError, match="mcp_approval_response"):
        await reply({"role": "user", "content": "Never mind"})
    assert [await responses.retrieve(each.id) for each in (first, second)] == [first, second]
    with pytest.raises(openai.ConflictError, match=second.id):
        await responses.delete(first.id)


@pytest.mark.slow
async def test_a_question_is_a_message_and_each_answer_has_its_own_follow_up(rig, connect):
    question = ToolCall("ask_user", {"question": "Which size?", "choices": ["S", "L"]})
    await rig.serve([Reply(calls=[question]), "Small it is", "Large it is"], agent(ask_user))
    responses = (await connect()).responses
    first = await responses.create(model="agent", input="A shirt")
    assert first.output_text == "Which size?\n- S\n- L"
    small, large = [
        await responses.create(model="agent", input=size, previous_response_id=first.id)
        for size in ("tiny", "huge")
    ]
    assert (small.output_text, large.output_text) == ("Small it is", "Large it is")
    assert "huge" in sent(rig)
    assert "tiny" not in sent(rig)


async def test_parse_gets_only_the_answer_that_fits(rig, connect):
    class Total(BaseModel):
        total: int

    await rig.serve(['{"sum": 1}', '```json\n{"total": 2}\n```'])
    responses = (await connect()).responses
    response = await responses.parse(model="agent", input="Sum", text_format=Total)
    assert (response.output_parsed, response.output_text) == (Total(total=2), '{"total":2}')


@pytest.mark.slow
async def test_files_go_in_and_come_out_as_citations(rig, connect, gateway):
    @tool
    def report(ctx: ToolContext) -> str:
        ctx.attach(Content.from_data(b"a,b", "text/csv", name="report.csv"))
        return "Made"

    await rig.serve([Reply(calls=[ToolCall("report")]), "Here"], agent(report))
    file = {"type": "input_file", "filename": "a.txt", "file_data": "data:text/plain;base64,SGk="}
    response = await (await connect()).responses.create(
        model="agent", input=[{"role": "user", "content": [file]}]
    )
    assert "a.txt" in sent(rig, 0)
    [citation] = response.output[0].content[0].annotations
    assert (response.output_text, citation.title) == ("Here", "report.csv")
    assert (await (await gateway()).get(citation.url)).content == b"a,b"


@pytest.mark.slow
async def test_an_image_that_the_model_makes_is_an_item_and_a_picture_in_a_chat(rig, connect):
    made = {"type": "image_generation_call", "id": "ig_1", "status": "completed", "result": "aGk="}
    await rig.serve([Reply("Drawn", items=[made]), "Thanks", Reply("Drawn", items=[made])])
    client = await connect()
    async with client.responses.stream(model="agent", input="Draw") as stream:
        first = await stream.get_final_response()
    _, image = first.output
    assert (first.output_text, image.type, image.result) == ("Drawn", made["type"], "aGk=")
    stored = await client.responses.retrieve(first.id)
    assert stored.output[1].to_dict() == image.to_dict()

    history = [*stored.to_dict()["output"], {"role": "user", "content": "Nice"}]
    assert (await client.responses.create(model="agent", input=history)).output_text == "Thanks"
    assert "aGk=" not in sent(rig)
    chat = await client.chat.completions.create(model="agent", messages=history[-1:])
    assert chat.choices[0].message.content.endswith("](data:image/png;base64,aGk=)")


@pytest.mark.slow
@pytest.mark.parametrize("delegates", [False, True])
async def test_a_large_call_is_approved_only_if_it_was_shown(rig, connect, delegates):
    saved, text = [], "x" * 300_000

    @tool(approval=True)
    def save(text: str) -> str:
        saved.append(text)
        return "Saved"

    script, agents = [Reply(calls=[ToolCall("save", {"text": text})]), "Done"], [agent(save)]
    if delegates:
        clerk = agent(save, name="clerk")
        script = [Reply(calls=[ToolCall("clerk", {"input": "Save"})]), *script, "Done"]
        agents = [agent(clerk.as_tool()), clerk]
    await rig.serve(script * 2, *agents)
    client = await connect()
    first = await client.responses.create(model="agent", input="Save")
    [request], ask = first.output, {"model": "agent", "previous_response_id": first.id}
    assert (text in request.arguments) is not delegates
    if delegates:
        with pytest.raises(openai.BadRequestError, match="too large to show"):
            await client.responses.create(input=[decision(request, True)], **ask)
    last = await client.responses.create(input=[decision(request, not delegates)], **ask)
    assert last.output_text == "Done"

    history = []

    async def say(words):
        history.append({"role": "user", "content": words})
        answer = await client.chat.completions.create(model="agent", messages=history)
        history.append({"role": "assistant", "content": answer.choices[0].message.content})
        return history[-1]["content"]

    asked = await say("Save")
    assert (text in asked) is not delegates
    if delegates:
        assert await say("approve") == asked
    assert await say("deny" if delegates else "approve") == "Done"
    assert saved == ([] if delegates else [text] * 2)


@pytest.mark.slow
async def test_failed_and_incomplete_responses_say_so(rig, connect):
    await rig.serve([Fault(401), Fault(401), Reply("Half", finish_reason="length")])
    responses = (await connect()).responses
    with pytest.raises(openai.InternalServerError):
        await responses.create(model="agent", input="One")
    *_, last = await events_of(responses.create(model="agent", input="Two", stream=True))
    assert (last["type"], last["response"]["error"]["code"]) == ("response.failed", "server_error")
    cut = await responses.create(model="agent", input="Three")
    assert (cut.status, cut.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert cut.output_text == "Half"


@pytest.mark.slow
async def test_a_refusal_is_a_part_of_its_own_kind(rig, connect):
    await rig.serve([Reply(refusal="I can't do that")])
    async with (await connect()).responses.stream(model="agent", input="Do it") as stream:
        [message] = (await stream.get_final_response()).output
    assert [(part.type, part.refusal) for part in message.content] == [
        ("refusal", "I can't do that")
    ]


@pytest.mark.slow
async def test_a_pause_ends_the_request_and_not_the_response(rig, connect):
    hold = asyncio.Event()

    @tool
    async def work() -> str:
        await hold.wait()
        return "Worked"

    await rig.serve([Reply(calls=[ToolCall("work")]), "Done"], agent(work))
    responses = (await connect()).responses
    stream = await responses.create(model="agent", input="Go", stream=True)
    run = rig.client.get_run((await anext(stream)).response.id)
    await eventually(lambda: rig.provider.requests)
    await run.pause()
    hold.set()
    with pytest.raises(openai.APIError, match="paused"):
        [event async for event in stream]
    await run.resume()
    async with responses.stream(response_id=run.id) as again:
        assert (await again.get_final_response()).output_text == "Done"


@pytest.mark.slow
async def test_a_function_and_an_approval_of_one_step_are_asked_together(rig, connect):
    @tool(approval=True)
    def pay() -> str:
        return "Paid"

    await rig.serve([Reply(calls=[ToolCall("pay"), ToolCall("weather")]), "Wet", "Dry"], agent(pay))
    responses = (await connect()).responses
    ask = {"model": "agent", "tools": [WEATHER]}
    first = await responses.create(input="Go", **ask)
    approval, call = first.output
    for sky, answer in (("rain", "Wet"), ("sunshine", "Dry")):
        replies = [decision(approval, True), output_for(call, sky)]
        last = await responses.create(input=replies, previous_response_id=first.id, **ask)
        assert last.output_text == answer
    assert [text in sent(rig) for text in ("Paid", "sunshine", "rain")] == [True, True, False]


@pytest.mark.slow
async def test_a_retry_finds_its_run_and_a_hook_keeps_the_notes(rig, connect):
    class Rewrites(Middleware):
        async def input(self, ctx, message):
            return type(message)("user", "Redacted")

    await rig.serve(["Once"], agent(middleware=[Rewrites()]))
    responses = (await connect()).responses
    ask = {"model": "agent", "input": "Hi", "store": False}
    first = await responses.create(**ask)
    assert await responses.create(**ask, extra_headers={"x-stainless-retry-count": "1"}) == first
    with pytest.raises(openai.BadRequestError) as refused:
        await responses.create(model="agent", input="More", previous_response_id=first.id)
    assert refused.value.code == "previous_response_not_found"
    await responses.delete(first.id)
    assert not await rig.client.conversations()


@pytest.mark.slow
async def test_a_reference_stands_for_an_item_of_a_stored_response(rig, connect):
    await rig.serve(["Kept", "Hidden", "Deleted", "Next"])
    responses = (await connect()).responses
    made = [await responses.create(model="agent", input="Hi", store=s) for s in (True, False, True)]
    await responses.delete(made[2].id)
    kept, hidden, deleted = (each.output[0].id for each in made)
    for id in (hidden, deleted, f"{kept}0", "msg_of_another_server"):
        with pytest.raises(openai.NotFoundError, match=f"no stored response has the item .{id}"):
            await responses.create(model="agent", input=after(id))
    with pytest.raises(openai.BadRequestError, match="refers to an item twice"):
        await responses.create(model="agent", input=after(kept, kept))
    with pytest.raises(openai.BadRequestError, match="over 2,000 responses"):
        await responses.create(
            model="agent", input=after(*(f"msg_{n:024x}-0" for n in range(2001)))
        )
    await responses.create(model="agent", input=after(kept))
    assert [each.text for each in rig.provider.requests[-1].messages] == ["Hi", "Kept", "Go on"]


@pytest.mark.slow
async def test_a_reference_to_a_live_message_has_all_of_its_text(rig, connect):
    def message(text, phase):
        content = [{"type": "output_text", "text": text, "annotations": []}]
        fields = {"id": f"msg_{phase}", "role": "assistant", "phase": phase, "content": content}
        return {"type": "message", **fields}

    items = [message("Thinking. ", "commentary"), message("It is 200.", "final_answer")]
    await rig.serve([Reply(items=items), "Next"])
    responses = (await connect()).responses
    async with responses.stream(model="agent", input="Hi", extra_headers=LIVE) as stream:
        [item] = (whole := await stream.get_final_response()).output
    assert len((await responses.retrieve(whole.id)).output) == 2
    await responses.create(model="agent", input=after(item.id))
    assert "Thinking." in sent(rig)
    assert "It is 200." in sent(rig)


async def test_another_callers_response_is_refused(rig, connect):
    await rig.serve(["Secret"])
    app = create_app(
        rig.client,
        authorize=lambda request, *_: Grant(labels={"user": request.headers["authorization"][7:]}),
    )
    ada, bob = [(await connect(app, key)).responses for key in ("ada", "bob")]
    id = (first := await ada.create(model="agent", input="Hi")).id
    follow_up = bob.create(model="agent", input="Repeat that", previous_response_id=id)
    quoting = bob.create(model="agent", input=after(first.output[0].id))
    for attempt in (bob.retrieve(id), bob.cancel(id), bob.delete(id), follow_up, quoting):
        with pytest.raises(openai.PermissionDeniedError):
            await attempt
    assert (await ada.retrieve(id)).output_text == "Secret"


@pytest.mark.slow
async def test_any_run_is_one_response_however_it_waits(rig, connect):
    handle = await rig.serve(
        [Reply(calls=[ToolCall("ask_user", {"question": "Who?"}, id="q")]), "Hi Ada", "Bye"],
        agent(ask_user),
    )
    responses = (await connect()).responses
    run = await handle.start("Hi", id=f"{rig.task_queue}/a", instructions="Private")
    await eventually(lambda: rig.provider.requests)
    assert (await responses.retrieve(run.id)).status == "in_progress"
    following = asyncio.create_task(events_of(responses.retrieve(run.id, stream=True)))
    await eventually(lambda: waits(run))
    await run.respond("q", "Ada")
    assert "Private" not in json.dumps(await following)
    assert (await responses.retrieve(run.id)).output_text == "Hi Ada"
    more = await responses.create(model="agent", input="Go", previous_response_id=run.id)
    assert more.output_text == "Bye"
    with pytest.raises(openai.PermissionDeniedError):
        await responses.delete(run.id)


async def waits(run):
    return (await run.status()).pending_calls


@pytest.mark.slow
async def test_a_deleted_response_is_gone_and_its_follow_up_stays(rig, connect):
    await rig.serve([Reply(calls=[ToolCall("weather")]), "Wet", "Still wet"])
    responses = (await connect()).responses
    ask = {"model": "agent", "tools": [WEATHER]}
    first = await responses.create(input="Weather?", **ask)
    outputs = [output_for(first.output[0], "rain")]
    second = await responses.create(input=outputs, previous_response_id=first.id, **ask)
    await responses.delete(first.id)
    with pytest.raises(openai.NotFoundError):
        await responses.retrieve(first.id)
    with pytest.raises(PerdureError, match="not_found"):
        await rig.client.get_run(first.id).transcript()
    assert await responses.retrieve(second.id) == second
    await responses.create(input="And now?", previous_response_id=second.id, **ask)
    assert "Weather?" in sent(rig)


@pytest.mark.slow
async def test_a_stream_resumes_after_its_worker_and_its_gateway_are_gone(rig, connect):
    rig.provider.script = [Reply("The total is 100", hold=asyncio.Event()), "The total is 200."]
    worker = await rig.spawn()
    async with serving(create_app(rig.client, open=True)) as url, client_at(url) as client:
        stream = await client.responses.create(
            model="agent", input="Sum", background=True, stream=True
        )
        seen = [(await anext(stream)).to_dict() for _ in range(2)]
        id = seen[0]["response"]["id"]
        async with rig.client.get_run(id).stream() as updates:
            await anext(u async for u in updates if u.role == "assistant" and u.text)
        await kill(worker)
    await rig.serve(["The total is 200."])
    responses = (await connect()).responses
    seen += await events_of(responses.retrieve(id, stream=True, starting_after=1))
    assert [event["delta"] for event in seen if "delta" in event] == ["The total is 200."]
    assert seen == await events_of(responses.retrieve(id, stream=True))


@pytest.mark.slow
async def test_the_agents_sdk_runs_its_own_tools_and_approves_ours(rig, connect):
    import agents

    @tool(approval=True)
    def pay() -> str:
        return "Paid in full"

    @agents.function_tool
    def weather(city: str) -> str:
        return f"Rain in {city}"

    steps = [Reply(calls=[ToolCall("weather", {"city": "Oslo"})]), Reply(calls=[ToolCall("pay")])]
    await rig.serve([*steps, "All done"], agent(pay))
    model = agents.OpenAIResponsesModel("agent", await connect())
    approvals = agents.HostedMCPTool(
        {"type": "mcp", "server_label": "perdure"}, on_approval_request=lambda _: {"approve": True}
    )
    caller = agents.Agent(
        "caller", instructions="Be brief", model=model, tools=[weather, approvals]
    )
    config = agents.RunConfig(tracing_disabled=True)
    result = agents.Runner.run_streamed(caller, "Go", run_config=config)
    async for _ in result.stream_events():
        pass
    assert result.final_output == "All done"
    assert [sent(rig).count(text) for text in ("Rain in Oslo", "Paid in full", "Be brief")] == [
        1
    ] * 3


@pytest.mark.slow
@pytest.mark.parametrize(("delegates", "later"), [(False, 2), (True, 1)])
async def test_a_call_id_that_comes_again_needs_its_own_approval(rig, connect, delegates, later):
    paid = []

    @tool(approval=True)
    def pay(amount: int) -> str:
        paid.append(amount)
        return "Paid"

    script = [*(Reply(calls=[ToolCall("pay", {"amount": n}, id="p")]) for n in (1, later)), "Done"]
    if delegates:
        clerk, job = agent(pay, name="clerk"), ToolCall("clerk", {"input": "Pay"})
        await rig.serve([Reply(calls=[job]), *script, "Done"], agent(clerk.as_tool()), clerk)
    else:
        await rig.serve(script, agent(pay))
    responses = (await connect()).responses

    def reply(response, approve, **more):
        items = [decision(response.output[0], approve)]
        return responses.create(
            model="agent", input=items, previous_response_id=response.id, **more
        )

    first = await responses.create(model="agent", input="Pay")
    second = await reply(first, True)
    assert json.loads(second.output[0].arguments) == {"amount": later}
    assert await reply(first, True, extra_headers={"x-stainless-retry-count": "1"}) == second
    assert ((await reply(second, False)).output_text, paid) == ("Done", [1])


@pytest.mark.slow
async def test_a_step_that_has_changed_the_state_is_not_forked_without_it(rig, connect):
    @tool
    def reserve(ctx: ToolContext) -> str:
        ctx.state["reserved"] = True
        return "Reserved"

    calls = [ToolCall("reserve"), ToolCall("ask_user", {"question": "Which size?"})]
    await rig.serve([Reply(calls=calls), "Small it is", "Large it is"], agent(reserve, ask_user))
    responses = (await connect()).responses
    first = await responses.create(model="agent", input="A shirt")
    ask = {"model": "agent", "previous_response_id": first.id}
    small = await responses.create(input="tiny", **ask)
    assert await responses.create(input="tiny", **ask) == small
    with pytest.raises(openai.ConflictError, match=f"go on from {small.id}"):
        await responses.create(input="huge", **ask)


@pytest.mark.slow
async def test_a_functions_output_keeps_the_state_that_a_model_hook_has_set(rig, connect):
    counts = []

    class Counts(Middleware):
        async def model(self, ctx, request, call_next):
            ctx.state["steps"] = ctx.state.get("steps", 0) + 1
            counts.append(ctx.state["steps"])
            async for update in call_next(request):
                yield update

    await rig.serve([Reply(calls=[ToolCall("weather")]), "Wet"], agent(middleware=[Counts()]))
    responses = (await connect(allow_overrides=["functions"])).responses
    ask = {"model": "agent", "tools": [WEATHER]}
    first = await responses.create(input="Weather?", **ask)
    outputs = [output_for(first.output[0], "rain")]
    last = await responses.create(input=outputs, previous_response_id=first.id, **ask)
    assert (last.output_text, counts) == ("Wet", [1, 2])
