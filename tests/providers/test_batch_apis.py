import asyncio
import time
import tracemalloc
from dataclasses import replace

import anthropic
import openai
import pytest

from perdure.agents.prices import Prices
from perdure.models import AnthropicModel, OllamaModel, OpenAIChatModel, OpenAIResponsesModel
from perdure.protocol.content import UsageContent
from perdure.protocol.messages import Message
from perdure.protocol.response import Fold
from perdure.protocol.usage import Billing, Usage
from perdure.providers import sdk_batches
from perdure.providers.batching import (
    RefusedRequest,
    Resubmit,
    batch_api_of,
    failed_result,
    has_batch_api,
    is_answer,
)
from perdure.providers.errors import ModelError
from perdure.providers.model import BatchResult, ModelRequest, ToolSpec
from perdure.providers.transforms import transform_output_text
from perdure.testing import Fault, Reply, ToolCall
from perdure.testing.isolation import isolated

KEY = "sk-canary-0123456789"
MODELS = {"responses": OpenAIResponsesModel, "chat": OpenAIChatModel, "anthropic": AnthropicModel}
TOOL = ToolSpec("f", "Does it.", {"type": "object", "properties": {}})


def asking(text="Hi", **fields):
    return ModelRequest([Message("user", text)], **fields)


async def numbered(encoded):
    for number, each in enumerate(encoded):
        yield f"r_{number}", each.body


class Pool:
    """Takes requests through a batch, as a worker would."""

    def __init__(self, server, model):
        self.server, self.model = server, model

    async def submit(self, *requests, tag="tag", note=None):
        self.api, self.requests = await batch_api_of(self.model), requests
        self.encoded = [await self.api.encode(request, note) for request in requests]
        self.id = await self.api.submit(tag, numbered(self.encoded))
        return self.server.batches[-1]

    async def outcomes(self):
        """The response or the error of each request."""
        await self.server.wait_for(lambda: self.server.batches[-1].status != "in_progress")
        self.state = await self.api.poll(self.id)
        assert self.state.is_ended
        self.results = {id: result async for id, result in self.api.results(self.id)}
        results = [self.results.get(f"r_{n}", self.state.rest) for n in range(len(self.requests))]
        return [await self.read(n, result) for n, result in enumerate(results)]

    async def read(self, number, result):
        stored = BatchResult(self.encoded[number].note, result)
        request = replace(self.requests[number], batch_result=stored)
        try:
            self.updates = [update async for update in self.model.stream(request)]
        except ModelError as error:
            return error
        return Fold(self.updates).response()

    async def ask(self, request, note=None):
        await self.submit(request, note=note)
        return (await self.outcomes())[0]

    @property
    def receipt(self):
        [used] = [c for u in self.updates for c in u.contents if isinstance(c, UsageContent)]
        return Billing.found_in(used.additional_properties)


def pool_of(server, api, name="m", key=KEY):
    return Pool(server, MODELS[api](name, base_url=server.url, api_key=key))


@pytest.fixture(params=MODELS)
def pool(request, server):
    server.script = lambda request: f"Re: {request.user_texts[0]}"
    return pool_of(server, request.param)


async def test_a_batched_call_is_the_same_as_a_direct_one(pool, server):
    calls = [ToolCall("f", {"a": 1}, "call_1"), ToolCall("f", {}, "call_2")]
    server.script = lambda _: Reply(
        "One\u2028two",
        calls,
        reasoning="Hm",
        usage=Usage(input_token_count=9, output_token_count=2),
    )
    request = asking("a\nb", instructions="Be brief.", tools=[TOOL], options={"cache": "5m"})
    direct = Fold([update async for update in pool.model.stream(request)]).response()
    batched = await pool.ask(request)
    first, second = server.requests
    assert second.body == {k: v for k, v in first.body.items() if not k.startswith("stream")}
    assert (first.batch, second.batch) == (None, pool.id)
    for part in (
        lambda r: (r.text, r.finish_reason, r.usage),
        lambda r: [(c.call_id, c.name, c.parse_arguments()) for c in r.messages[0].calls],
        lambda r: r.messages[0].additional_properties,
        lambda r: sorted(content.type for content in r.messages[0].contents),
    ):
        assert part(batched) == part(direct)
    assert pool.receipt.batch
    # The pool prices an answer without the request that it belongs to.
    pool.requests = [asking("")]
    assert (await pool.read(0, pool.results["r_0"])).usage == direct.usage


async def test_one_bad_request_fails_alone_and_nothing_is_left(pool, server):
    bad = Fault(400, "context_length_exceeded", f"too long for {KEY}")
    server.script = lambda request: bad if request.user_texts == ["b"] else request.user_texts[0]
    batch = await pool.submit(*map(asking, "abc"))
    a, b, c = await pool.outcomes()
    assert (a.text, b.kind, c.text) == ("a", "context_overflow", "c")
    assert list(pool.results) != sorted(pool.results)
    assert [is_answer(pool.results[f"r_{n}"]) for n in range(3)] == [True, False, True]
    assert KEY not in repr((pool.results, pool.encoded))
    for _ in range(2):
        await pool.api.cancel(pool.id)
        await pool.api.delete(pool.id)
    assert (batch.deleted, batch.status, server.files) == (True, "completed", {})


@pytest.mark.parametrize("ending", ["expire", "cancel", "fail", "vanish"])
async def test_a_request_that_never_ran_can_be_retried(pool, server, ending):
    server.hold_batches = True
    batch = await pool.submit(*map(asking, "ab"))
    assert (await pool.api.poll(pool.id))[:3] == (False, 2, 0)
    if ending == "expire":
        batch.expire(answered=1)
    elif ending == "cancel":
        await pool.api.cancel(pool.id)
    else:
        batch.fail()
        batch.key = "another" if ending == "vanish" else batch.key
    first, error = await pool.outcomes()
    assert (error.suggested, type(error)) == (True, ModelError)
    assert len(server.requests) == (ending == "expire")
    if ending == "expire":
        assert (first.text, error.kind, error.replay_safety) == ("Re: a", "timeout", "safe")


async def test_a_lost_batch_is_found_among_those_of_others(pool, server):
    server.hold_batches, since = True, time.time()
    foreign = await pool.submit(asking(), tag="theirs")
    server.batch_faults = ["lost"]
    with pytest.raises(ModelError) as caught:
        await pool.submit(asking(), tag="ours")
    assert caught.value.replay_safety != "safe"
    _, ours = server.batches
    if ours.api == "anthropic":
        assert await pool.api.find("ours", since=since, count=1) == (None, False)
        assert await pool.api.find("none", since=since, count=2) == (None, True)
        assert await pool.api.find("none", since=since - 7200, count=1) == (None, True)
        known = [foreign.id, ours.id]
        assert await pool.api.find("none", since=since, count=1, known=known) == (None, True)
        for batch in server.batches:
            batch.release()
        await server.wait_for(lambda: foreign.status == ours.status == "completed")
    assert await pool.api.find("ours", since=since, count=1) == (ours.id, True)
    assert await pool.api.find("none", since=since, count=1) == (None, True)
    assert not foreign.deleted


async def test_a_search_reads_further_pages(server):
    pool, since = pool_of(server, "anthropic"), time.time()
    server.script = lambda _: "Hi"
    ours = await pool.submit(asking(), tag="ours")
    await pool.outcomes()
    server.hold_batches = True
    for number in range(101):
        await pool.api.submit(str(number), numbered(pool.encoded))
    assert await pool.api.find("ours", since=since, count=1) == (ours.id, True)


@pytest.mark.parametrize(
    ("status", "kind"), [(401, "auth"), (429, "rate_limit"), (500, "provider")]
)
async def test_a_failed_create_is_not_repeated_and_leaves_no_file(pool, server, status, kind):
    server.batch_faults, since = [Fault(status)], time.time()
    with pytest.raises(ModelError) as caught:
        await pool.submit(asking())
    assert (caught.value.replay_safety == "safe") == (status < 500)
    if status == 500:
        assert await pool.api.find("tag", since=since, count=1) == (None, True)
    assert (server.batches, server.files) == ([], {})
    error = await pool.read(0, failed_result(caught.value))
    assert (error.kind, error.message) == (kind, caught.value.message)


async def test_a_request_that_spoils_a_file_is_named_and_the_others_go_again(server):
    pool, server.hold_batches = pool_of(server, "responses"), True
    (await pool.submit(*map(asking, "ab"))).fail("invalid_request", "Bad.", line=2)
    good, bad = await pool.outcomes()
    assert (type(good), type(bad), bad.kind) == (Resubmit, ModelError, "invalid_input")
    (await pool.submit(asking())).fail("token_limit_exceeded", "Enqueued token limit reached.")
    [error] = await pool.outcomes()
    assert (error.kind, error.suggested, pool.state.is_too_large) == ("rate_limit", True, True)


async def test_a_request_that_spoils_a_create_is_named(server):
    pool = pool_of(server, "anthropic")
    server.batch_faults = [Fault(400, message="requests.1.params.max_tokens: Field required")]
    with pytest.raises(RefusedRequest) as caught:
        await pool.submit(*map(asking, "ab"))
    assert caught.value.id == "r_1"
    assert (await pool.read(1, caught.value.result)).message.endswith(
        "400: max_tokens: Field required"
    )


async def test_a_refused_option_is_left_out_of_the_next_batch(pool, server):
    refusal = Fault(400, "unsupported_parameter", "Unsupported parameter: 'temperature'.")
    server.script = lambda request: refusal if "temperature" in request.body else "Fine"
    pool.model = pool.model._with_name("llama")
    request = asking(options={"temperature": 0.5})
    again = await pool.ask(request)
    assert isinstance(again, Resubmit)
    assert (await pool.ask(request, again.note)).text == "Fine"
    assert [update.event.kind for update in pool.updates if update.event] == ["dropped_option"]
    assert (await pool.ask(request)).text == "Fine"


async def test_stale_thinking_is_dropped_once(server):
    pool = pool_of(server, "anthropic")
    server.script = lambda _: Fault(400, message="Invalid `signature` in `thinking` block")
    again = await pool.ask(asking())
    assert (type(again), type(await pool.ask(asking(), again.note))) == (Resubmit, ModelError)


async def test_pools_keep_apart_what_a_batch_must_not_mix(server):
    async def name(api, model="m", key=KEY, **options):
        batches = await batch_api_of(pool_of(server, api, model, key).model)
        encoded = await batches.encode(asking(options=options))
        assert batches.serves(encoded.pool)
        return encoded.pool

    names = [await name(api, key=key) for api in MODELS for key in (KEY, "other")]
    names += [await name("chat", "n"), await name("anthropic", betas=["x"])]
    assert len(set(names)) == len(names)
    assert await name("anthropic", "n") == await name("anthropic")
    assert not (await batch_api_of(pool_of(server, "chat").model)).serves(names[3])


async def test_betas_go_with_the_batch(server):
    server.script = ["Hi"]
    await pool_of(server, "anthropic").ask(asking(options={"betas": ["x-1"]}))
    assert server.requests[0].headers["anthropic-beta"] == "x-1"


async def test_a_batch_over_the_limits_is_not_sent(pool, server):
    api = await batch_api_of(pool.model)
    encoded = await api.encode(asking())
    for api.max_requests, api.max_bytes in ((1, 10**6), (9, encoded.size)):
        with pytest.raises(ModelError) as caught:
            await api.submit("tag", numbered([encoded] * 2))
        assert (caught.value.status, caught.value.replay_safety) == (413, "safe")
    with pytest.raises(ModelError, match="at most"):
        await api.encode(asking("longer than that"))
    assert (server.batches, server.files) == ([], {})


async def test_models_without_batches_are_refused(server):
    class Own:
        name = "own:m"

    async def token():
        return KEY

    url = server.url
    azure = openai.AsyncAzureOpenAI(azure_endpoint=url, api_key=KEY, api_version="1")
    vertex = anthropic.AsyncAnthropicVertex(
        base_url=url, region="r", project_id="p", access_token=KEY
    )
    for model, reason in (
        (Own(), "only openai:"),
        (OllamaModel("m", base_url=url), "Ollama has no"),
        (OpenAIChatModel("m", client=azure), "Azure"),
        (AnthropicModel("m", client=vertex), "Vertex"),
        (OpenAIChatModel("m", client=openai.AsyncOpenAI(base_url=url, api_key=token)), "fixed"),
        (OpenAIChatModel("m", base_url=f"{url}/other"), "its server has no batch API"),
    ):
        with pytest.raises(ModelError, match=reason) as caught:
            await batch_api_of(model)
        assert caught.value.kind == "invalid_input"
        assert has_batch_api(transform_output_text(model, str)) == ("server" in reason)


@pytest.mark.parametrize(
    "secret",
    [{"authorization": KEY}, {"headers": {"x-key": KEY}}, {"server_url": f"https://a.test/{KEY}"}],
)
async def test_a_hosted_tools_credential_is_never_encoded(server, secret):
    api = await batch_api_of(pool_of(server, "responses").model)
    tool = {"type": "mcp", "server_label": "shop", "server_url": "https://a.test/mcp"}
    assert b"shop" in (await api.encode(asking(tools=[tool]))).body
    with pytest.raises(ModelError, match="credential"):
        await api.encode(asking(tools=[tool | secret]))


async def test_wrapped_models_and_own_clients_have_batches(pool, server):
    sdk = anthropic.AsyncAnthropic if isinstance(pool.model, AnthropicModel) else openai.AsyncOpenAI
    url = server.url.removesuffix("/v1") if sdk is anthropic.AsyncAnthropic else server.url
    async with sdk(base_url=url, api_key=KEY) as client:
        pool.model = transform_output_text(type(pool.model)("m", client=client), str.upper)
        assert (await pool.ask(asking())).text == "RE: HI"
    with isolated(server):
        assert (await pool.ask(asking())).text == "RE: HI"
        await pool.api.delete(pool.id)
    assert [(b.key == KEY, b.deleted) for b in server.batches] == [(True, False), (False, True)]


async def test_only_what_will_be_read_again_is_cached_and_for_an_hour(server):
    server.script = lambda _: "Done"
    pool = pool_of(server, "anthropic", "claude-sonnet-4-6")
    instructions, prices = "Be exact. " * 4000, Prices({})
    await pool.submit(*(asking(f"Text {n} " * 50, instructions=instructions) for n in range(2)))
    first, second = await pool.outcomes()
    written = first.usage.cache_creation_input_token_count
    assert written == second.usage.cache_read_input_token_count > 10_000
    assert second.usage.cache_creation_input_token_count == 0
    assert server.requests[0].body["system"][0]["cache_control"]["ttl"] == "1h"
    uncached = Usage(input_token_count=second.usage.input_token_count, output_token_count=1)
    cost = prices.cost(pool.model.name, second.usage, pool.receipt)
    assert cost < prices.cost(pool.model.name, uncached) / 10
    talk = [Message(role, "Hi") for role in ("user", "assistant") * 2 + ("user",)]
    await pool.ask(ModelRequest(talk))
    assert server.requests[-1].body["cache_control"]["ttl"] == "1h"


@pytest.mark.parametrize(
    "model", ["anthropic:claude-sonnet-4-6", "anthropic:claude-opus-4-1", "openai:gpt-5", "own:m"]
)
def test_a_batch_halves_the_price_of_tokens_but_not_of_searches(model):
    prices = Prices({"own:m": {"input": 2, "output": 8, "cache_read": 0.2, "cache_write_1h": 4}})
    usage = Usage(
        input_token_count=9000,
        output_token_count=100,
        cache_read_input_token_count=5000,
        cache_creation_input_token_count=2000,
    )
    direct = prices.cost(model, usage, None, {"cache": "1h"} if "anthropic" in model else {})
    fee = prices.cost(model, Usage(), Billing(web_searches=1))
    receipt = Billing(batch=True, service_tier="batch", web_searches=1)
    assert prices.cost(model, usage, receipt) == pytest.approx(direct / 2 + fee)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["responses", "anthropic"])
async def test_uploads_and_results_are_never_held_whole(name):
    """The server drops what it reads and repeats one line, so only the client's memory counts."""
    count, filler, received = 400, b"x" * 100_000, []
    message = b'{"type":"succeeded","message":{"t":"%b"}}' % filler
    line = b'{"custom_id":"t_r","result":%b,"response":{"status_code":200,"body":{}}}\n' % message

    async def serve(reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        size = int([*head.split(b"content-length: "), b"0\r"][1].split(b"\r")[0])
        received.append(size)
        while size:
            size -= len(await reader.read(min(size, 2**16)))
        is_file = b"/content " in head or b"/results " in head
        chunks = [line] * count if is_file else [b'{"id":"b","data":[],"output_file_id":"f"}']
        length = sum(map(len, chunks))
        writer.write(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: %d\r\n\r\n" % length)
        for chunk in chunks:
            writer.write(chunk)
            await writer.drain()
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        api = await batch_api_of(MODELS[name]("m", base_url=url, api_key=KEY))
        encoded = await api.encode(asking(filler.decode()))
        tracemalloc.start()
        try:
            id = await api.submit("tag", numbered([encoded] * count))
            assert sum([1 async for _ in api.results(id)]) == count
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < max(received) / 4


@pytest.fixture(autouse=True)
def unknown_servers(monkeypatch):
    monkeypatch.setattr(sdk_batches, "_checked", set())


def test_a_long_prompt_keeps_its_higher_rate_in_a_batch():
    prices, model = Prices({}), "openai:gpt-5.5-pro"
    usage = Usage(input_token_count=400_000, output_token_count=100)
    half = prices.cost(model, usage) / 2
    assert prices.cost(model, usage, Billing(batch=True)) == pytest.approx(half)
