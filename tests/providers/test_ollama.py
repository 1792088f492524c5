"""Ollama's window. The fake drops the oldest messages that don't fit, as Ollama does."""

import json

import pytest

from perdure import Agent, Content, Message, RunError, Usage
from perdure.models import ModelError, ModelRequest, OllamaModel, ToolSpec, transform_output_text
from perdure.providers.model import window_of
from perdure.providers.openai.ollama import estimate_tokens
from perdure.testing import Raw, Reply, ScriptedProvider
from perdure.testing.playback import play_raw

SHOWN = {"model_info": {"general.architecture": "qwen3", "qwen3.context_length": 40_960}}


class Ollama(ScriptedProvider):
    """Adds Ollama's own API. `/api/ps` lists the model only once a request has loaded it."""

    def __init__(self, window, shown=SHOWN):
        super().__init__(self.answer)
        self.window, self.shown, self.status = window, shown, 200
        self.asked, self.dropped = [], 0

    def answer(self, request):
        kept = list(request.messages)
        while len(kept) > 1 and sum(len(m.text) for m in kept) / 4 > (self.window or 4096):
            kept.pop(0)
            self.dropped += 1
        read = sum(len(m.text) for m in kept) // 4
        usage = Usage(input_token_count=read, output_token_count=4, total_token_count=read + 4)
        knows = any("I am Ada" in m.text for m in kept)
        return Reply("You said: I am Ada" if knows else "No idea", usage=usage)

    async def _answer(self, http, response):
        if not http.path.startswith("/api/"):
            return await super()._answer(http, response)
        self.asked.append(http.path)
        running = [{"name": "other:latest", "context_length": 99}]
        if "/api/generate" in self.asked:
            running.append({"name": "qwen3:latest", "context_length": self.window})
        body = {"/api/show": self.shown, "/api/ps": {"models": running}}.get(http.path, {})
        return await play_raw(Raw([json.dumps(body).encode()], status=self.status), response)

    @property
    def model(self):
        return OllamaModel("qwen3", base_url=self.url)


async def ask(model, text, **request):
    updates = model.stream(ModelRequest([Message("user", text)], **request))
    return "".join([update.text async for update in updates])


@pytest.mark.parametrize(
    ("loaded", "shown", "window"),
    [
        (8192, SHOWN, 8192),
        (None, {**SHOWN, "parameters": "top_k 20\nnum_ctx    16384"}, 16_384),
        (None, {**SHOWN, "parameters": "num_ctx 99999"}, 40_960),
        (None, {**SHOWN, "remote_host": "elsewhere"}, 40_960),
        (None, SHOWN, None),
        (None, ["not", "an", "object"], None),
    ],
)
async def test_the_window_is_the_one_that_the_server_uses(loaded, shown, window):
    async with Ollama(loaded, shown) as server:
        assert await server.model.discover_window() == window


async def test_the_smaller_of_the_stated_and_the_told_window_applies():
    async with Ollama(8192) as server:
        model = transform_output_text(server.model, str.strip)
        windows = [await window_of(model, stated) for stated in (None, 1000, 32_768)]
        assert windows == [8192, 1000, 8192]


async def test_the_window_is_asked_for_again_only_after_a_while(timings):
    async with Ollama(8192) as server:
        await server.model.discover_window()
        server.window = 2048
        assert await server.model.discover_window() == 8192
        timings.keep_window = 0
        assert await server.model.discover_window() == 2048


async def test_an_outage_is_not_taken_for_a_server_that_does_not_tell():
    async with Ollama(1000) as server:
        server.status = 503
        with pytest.raises(ModelError, match="answered 503"):
            await ask(server.model, "Hi")
        server.status = 200
        assert await server.model.discover_window() == 1000


async def test_a_request_that_does_not_fit_is_not_sent():
    async with Ollama(1000) as server:
        with pytest.raises(ModelError, match=r"context_overflow: .*1,000.*OLLAMA_CONTEXT_LENGTH"):
            await ask(server.model, "word " * 1000, context_window=32_768)
        assert server.requests == []


async def test_an_answer_that_outgrew_the_window_is_an_overflow():
    async with Ollama(1000) as server:
        usage = Usage(input_token_count=10, output_token_count=1200, total_token_count=1210)
        server.script = [Reply("Long thoughts", usage=usage)]
        with pytest.raises(ModelError, match=r"context_overflow: .*1,210"):
            await ask(server.model, "Hi")


async def test_a_server_that_does_not_tell_has_ollamas_default_or_the_stated_window(server):
    model, server.script = OllamaModel("qwen3", base_url=server.url), ["Ok"]
    with pytest.raises(ModelError, match=r"4,096.*Agent\(context_window"):
        await ask(model, "word " * 5000)
    assert await ask(model, "word " * 5000, context_window=32_768) == "Ok"


@pytest.mark.parametrize(
    ("content", "least"),
    [
        ("1234567890" * 100, 1000),
        ("漢字" * 500, 1000),
        ("voraussichtlich " * 100, 500),
        ('{"a":1},' * 100, 500),
        (Content.from_data(b"A" * 100_000, "image/png"), 768),
    ],
    ids=["digits", "ideographs", "long words", "json", "image"],
)
def test_dense_content_is_not_underestimated(content, least):
    assert least <= estimate_tokens(ModelRequest([Message("user", content)])) < 2 * least


def test_every_part_of_a_request_counts_except_earlier_reasoning():
    digits = "1" * 1000
    call = Content.from_function_call("c", "f", {"n": digits})
    turn = [
        Message("assistant", [Content.from_text_reasoning(digits), call]),
        Message("tool", Content.from_function_result("c", digits)),
    ]
    asked = {"instructions": digits, "tools": [ToolSpec("f", digits, {})]}
    assert estimate_tokens(ModelRequest(turn, **asked)) // 1000 == 5
    assert estimate_tokens(ModelRequest([*turn, Message("user", "Hi")], **asked)) // 1000 == 4


async def test_a_long_session_is_summarised_before_anything_is_dropped(rig):
    async with Ollama(1000) as server:
        agent = await rig.serve([], Agent("local", model=server.model))
        # No turn fills the window to where a summary is due, and the next one overfills it.
        for text in ("I am Ada", *["word " * 500] * 3, "Who am I?"):
            response = await agent.run(text, session=rig.task_queue)
        assert (response.text, server.dropped) == ("You said: I am Ada", 0)
        with pytest.raises(RunError, match="context_overflow"):
            await agent.run("word " * 1000)
