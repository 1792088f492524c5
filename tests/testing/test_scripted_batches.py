"""The scripted provider's batch APIs, as the vendors' own typed clients use them."""

import json

import anthropic
import openai
import pytest

from perdure.testing import Fault, ScriptedProvider, batch_server

CHAT = "/v1/chat/completions"
PARAMS = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}


@pytest.fixture
async def provider():
    async with ScriptedProvider(lambda _: "Hello") as scripted:
        yield scripted


@pytest.fixture
async def gpt(provider):
    async with openai.AsyncOpenAI(base_url=provider.url, api_key="a", max_retries=0) as client:
        yield client


@pytest.fixture
async def claude(provider):
    url = provider.url.removesuffix("/v1")
    async with anthropic.AsyncAnthropic(base_url=url, api_key="a", max_retries=0) as client:
        yield client


def line(id, url=CHAT, **fields):
    return {"custom_id": id, "method": "POST", "url": url, "body": PARAMS | fields}


async def run_file(provider, gpt, *lines):
    content = "\n".join(map(json.dumps, lines)).encode()
    file = await gpt.files.create(file=("in.jsonl", content), purpose="batch")
    batch = await gpt.batches.create(input_file_id=file.id, endpoint=CHAT, completion_window="24h")
    await provider.wait_for(lambda: provider.batches[-1].status != "in_progress")
    return await gpt.batches.retrieve(batch.id)


async def test_openai_puts_answers_and_errors_into_files_of_their_key(provider, gpt):
    batch = await run_file(provider, gpt, line("a"), line("b", stream=True))
    assert (batch.status, batch.request_counts.failed) == ("completed", 1)
    answer = (await gpt.files.content(batch.output_file_id)).json()
    assert answer["response"]["body"]["choices"][0]["message"]["content"] == "Hello"
    error = (await gpt.files.content(batch.error_file_id)).json()
    assert (error["custom_id"], error["response"]["status_code"]) == ("b", 400)
    other = gpt.with_options(api_key="b")
    assert (await other.batches.list()).data == (await other.files.list()).data == []
    for refused in (other.batches.retrieve(batch.id), other.files.delete(batch.input_file_id)):
        with pytest.raises(openai.NotFoundError):
            await refused
    assert len(provider.files) == 3


@pytest.mark.parametrize(
    ("rest", "code", "at"),
    [
        ([line("a")], "duplicate_custom_id", 2),
        ([line("b", model="n")], "mismatched_model", 2),
        ([line("b", "/v1/responses")], "invalid_url", 2),
        (["text"], "invalid_json_line", 2),
        ([line("b"), line("c")], "too_many_tasks", None),
    ],
)
async def test_an_invalid_file_fails_its_batch(provider, gpt, monkeypatch, rest, code, at):
    monkeypatch.setattr(batch_server, "OPENAI_REQUESTS", 2)
    batch = await run_file(provider, gpt, line("a"), *rest)
    assert (batch.status, provider.requests) == ("failed", [])
    assert [(error.code, error.line) for error in batch.errors.data] == [(code, at)]


@pytest.mark.parametrize("ids", [[], ["a", "a"], ["a b"], ["a" * 65], ["a", "b", "c"]])
async def test_anthropic_refuses_bad_ids_and_counts(provider, claude, monkeypatch, ids):
    monkeypatch.setattr(batch_server, "ANTHROPIC_REQUESTS", 2)
    requests = [{"custom_id": id, "params": PARAMS} for id in ids]
    with pytest.raises(anthropic.BadRequestError):
        await claude.messages.batches.create(requests=requests)
    assert provider.batches == []


async def test_anthropic_shows_results_and_deletes_only_after_the_end(provider, claude):
    provider.hold_batches, batches = True, claude.messages.batches
    given = {"a": PARAMS, "b": PARAMS | {"stream": True}, "c": PARAMS}
    batch = await batches.create(requests=[{"custom_id": k, "params": v} for k, v in given.items()])
    assert (batch.request_counts.processing, batch.results_url) == (3, None)
    with pytest.raises(anthropic.BadRequestError):
        await batches.delete(batch.id)
    with pytest.raises(anthropic.NotFoundError):
        await claude.with_options(api_key="b").messages.batches.cancel(batch.id)
    [scripted] = provider.batches
    scripted.outage = Fault(500)
    with pytest.raises(anthropic.InternalServerError):
        await batches.retrieve(batch.id)
    scripted.outage = None
    scripted.expire(answered=2)
    await provider.wait_for(lambda: scripted.status == "expired")
    results = [(each.custom_id, each.result.type) async for each in await batches.results(batch.id)]
    assert results == [("c", "expired"), ("b", "errored"), ("a", "succeeded")]
    await batches.delete(batch.id)
    assert (await batches.list()).data == []
