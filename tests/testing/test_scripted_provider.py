import asyncio
import json

import httpx
import openai
import pytest

from perdure.testing import Fault, Raw, Reply, ScriptedProvider, ToolCall

both_apis = pytest.mark.parametrize("api", ["responses", "chat"])


async def ask(sdk, api="responses", text="hi", **options):
    if api == "responses":
        return await sdk.responses.create(model="m", input=text, **options)
    messages = [{"role": "user", "content": text}]
    return await sdk.chat.completions.create(model="m", messages=messages, **options)


def delta(event):
    if hasattr(event, "choices"):
        return event.choices[0].delta.content
    return event.delta if event.type == "response.output_text.delta" else None


async def texts(stream):
    async for event in stream:
        if text := delta(event):
            yield text


@pytest.mark.slow
async def test_a_list_is_used_in_order_until_it_runs_out(scripted, sdk):
    scripted.script = ["one", Reply("two")]
    assert [(await ask(sdk)).output_text for _ in range(2)] == ["one", "two"]
    with pytest.raises(openai.BadRequestError, match="run out"):
        await ask(sdk)
    scripted.script = ["afresh"]
    assert (await ask(sdk)).output_text == "afresh"


async def test_a_reused_reply_gets_new_call_ids(scripted, sdk):
    reply = Reply(calls=[ToolCall("f")])
    scripted.script = lambda request: reply
    assert (await ask(sdk)).output[0].call_id != (await ask(sdk)).output[0].call_id


async def test_many_streams_run_at_once(scripted, sdk):
    everyone = asyncio.Barrier(30)

    async def echo(request):
        await everyone.wait()
        return request.user_texts[-1]

    async def read(text):
        return [chunk async for chunk in texts(await ask(sdk, text=text, stream=True))]

    scripted.script = echo
    answers = await asyncio.gather(*(read(f"number {n}") for n in range(30)))
    assert answers == [["number ", str(n)] for n in range(30)]
    assert not any(request.disconnected for request in scripted.requests)


@both_apis
async def test_a_fault_is_an_http_error(scripted, sdk, api):
    scripted.script = [
        Fault(429, "insufficient_quota", "Pay up", {"Retry-After": "3"}),
        Fault(502, body="<h1>Bad Gateway</h1>"),
    ]
    with pytest.raises(openai.RateLimitError, match="Pay up") as caught:
        await ask(sdk, api, stream=True)
    assert caught.value.code == "insufficient_quota"
    assert caught.value.response.headers["retry-after"] == "3"
    with pytest.raises(openai.InternalServerError) as caught:
        await ask(sdk, api)
    assert caught.value.response.text == "<h1>Bad Gateway</h1>"


@both_apis
@pytest.mark.parametrize(
    ("fault", "error"), [("cut", "Connection error"), (Fault(500, message="Oops"), "Oops")]
)
async def test_a_stream_fails_after_its_text(scripted, sdk, api, fault, error):
    scripted.script = [Reply("a b", fault=fault)] * 2
    chunks = texts(await ask(sdk, api, stream=True))
    assert [await anext(chunks), await anext(chunks)] == ["a ", "b"]
    with pytest.raises(openai.APIError, match=error):
        await anext(chunks)
    with pytest.raises(openai.APIError, match=error):
        await ask(sdk, api)
    assert not any(request.disconnected for request in scripted.requests)


async def test_a_truncated_stream_ends_cleanly_without_its_terminal_event(scripted, sdk):
    scripted.script = [Reply("a b", fault="truncate")] * 2
    events = [event async for event in await ask(sdk, stream=True)]
    assert events[-1].type == "response.output_item.done"
    chunks = [chunk async for chunk in await ask(sdk, "chat", stream=True)]
    assert (delta(chunks[-1]), chunks[-1].choices[0].finish_reason) == ("b", None)


@both_apis
async def test_a_held_reply_goes_on_when_released(scripted, sdk, api):
    hold = asyncio.Event()
    scripted.script = [Reply(["first", "second"], hold=hold), "meanwhile"]
    chunks = texts(await ask(sdk, api, stream=True))
    assert await anext(chunks) == "first"
    second = asyncio.ensure_future(anext(chunks))
    await ask(sdk, api)
    assert not second.done()
    hold.set()
    assert await second == "second"
    assert [chunk async for chunk in chunks] == []


@pytest.mark.parametrize(
    "reply",
    [
        Reply("a b", hold=asyncio.Event()),
        Reply(calls=[ToolCall("f")], hold=asyncio.Event()),
        Reply("a b", delay=3600),
        Reply("a b", fault="stall"),
        Reply("a b", fault="pings"),
    ],
)
async def test_a_hang_up_is_noticed_while_the_reply_waits(scripted, sdk, reply):
    scripted.script = [reply]
    stream = await ask(sdk, stream=True)
    [request] = scripted.requests
    assert not request.disconnected
    await stream.close()
    await scripted.wait_for(lambda: request.disconnected)


async def test_raw_chunks_are_sent_as_they_are_on_one_connection(scripted):
    scripted.script = [Raw([b"data: {bro", b"ken\n\n", {"type": "odd"}], headers={"X-A": "b"})] * 2

    async def chunked_body():
        yield b'{"model": "m", '
        yield b'"input": "hi"}'

    ports = set()
    async with httpx.AsyncClient(timeout=None) as http:
        for _ in range(2):
            response = await http.post(f"{scripted.url}/responses", content=chunked_body())
            assert response.text == 'data: {broken\n\nevent: odd\ndata: {"type": "odd"}\n\n'
            assert response.headers["x-a"] == "b"
            ports.add(response.extensions["network_stream"].get_extra_info("client_addr"))
    assert len(ports) == 1


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [("/responses", "{", 400), ("/responses", "[]", 400), ("/nowhere", "{}", 404)],
)
async def test_a_malformed_request_gets_an_error(scripted, path, body, status):
    async with httpx.AsyncClient(timeout=None) as http:
        response = await http.post(scripted.url + path, content=body)
    assert response.status_code == status
    assert response.json()["error"]["type"] == "invalid_request_error"


async def test_a_context_window_refuses_only_what_is_too_long():
    async with (
        ScriptedProvider(["fits"], context_window=1_000_000, record=False) as provider,
        openai.AsyncOpenAI(base_url=provider.url, api_key="key") as sdk,
    ):
        with pytest.raises(openai.BadRequestError) as caught:
            await ask(sdk, text="x" * 4_000_001)
        assert caught.value.code == "context_length_exceeded"
        assert (await ask(sdk, text="x" * 3_999_000)).output_text == "fits"
        assert provider.requests == []


async def test_a_failed_assertion_in_a_script_fails_the_test():
    def script(request):
        assert request.model == "another", "wrong model"

    with pytest.raises(AssertionError, match="wrong model"):
        async with ScriptedProvider(script) as provider, httpx.AsyncClient(timeout=None) as http:
            body = json.dumps({"model": "m", "input": "hi"})
            response = await http.post(f"{provider.url}/responses", content=body)
    assert response.status_code == 400


async def test_closing_the_provider_ends_its_streams():
    async with ScriptedProvider([Reply("a", fault="stall")]) as provider:
        sdk = openai.AsyncOpenAI(base_url=provider.url, api_key="key")
        stream = await ask(sdk, stream=True)
    async with sdk:
        with pytest.raises(openai.APIConnectionError):
            [event async for event in stream]


def test_a_mistaken_script_is_refused():
    with pytest.raises(TypeError, match="in a list"):
        ScriptedProvider("hello")
    with pytest.raises(ValueError, match="'stal'"):
        Reply(fault="stal")


@pytest.mark.parametrize("number", ["Infinity", "-Infinity", "NaN"])
async def test_a_number_that_json_lacks_is_refused(scripted, number):
    scripted.script = ["Hello"]
    body = f'{{"model": "m", "input": "hi", "temperature": {number}}}'
    async with httpx.AsyncClient(timeout=None) as http:
        response = await http.post(f"{scripted.url}/responses", content=body)
    assert (response.status_code, response.json()["error"]["code"]) == (400, "invalid_json")
