"""The scripted provider's prompt cache."""

import json

import anthropic
import openai
import pytest

from perdure.testing import Fault
from perdure.testing.prompt_cache import (
    PromptCache,
    anthropic_prompt,
    chat_prompt,
    responses_prompt,
)

MARK, HOUR = {"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}
EXPLICIT = {"mode": "explicit"}


def text(letter, thousands=2):
    """Text of so many thousand tokens."""
    return letter * 4000 * thousands


def block(words, mark=None):
    return {"type": "text", "text": words} | ({"cache_control": mark} if mark else {})


def claude(*said, mark=None, system="s", **fields):
    body = {"model": "claude-sonnet-4-6", "max_tokens": 9, "system": [block(text(system), mark)]}
    content = [block(each) if isinstance(each, str) else each for each in said]
    return body | {"messages": [{"role": "user", "content": content}]} | fields


def part(words, mark=None, kind="input_text"):
    return {"type": kind, "text": words} | ({"prompt_cache_breakpoint": mark} if mark else {})


def gpt(*said, mark=None, model="gpt-6.2-sol", **fields):
    items = [{"role": "developer", "content": [part(text("s"), mark)]}]
    items += [{"role": "user", "content": each} for each in said]
    return {"model": model, "input": items} | fields


def chat(question, mark=None, model="gpt-5.6"):
    system = {"role": "system", "content": [part(text("s"), mark, "text")]}
    return {"model": model, "messages": [system, {"role": "user", "content": question}]}


def instructed(model, *said):
    items = [{"role": "user", "content": each} for each in said]
    return {"model": model, "instructions": text("s"), "input": items}


def used(*bodies, apart=0):
    """The thousands of tokens that the last request reads, writes, and writes for long."""
    cache = PromptCache()
    for number, body in enumerate(bodies):
        read = anthropic_prompt if "system" in body else chat_prompt
        prompt = (responses_prompt if "input" in body else read)(body)
        counts = cache.use(prompt, len(json.dumps(body)) // 4, now=number * apart)
    return tuple(round(count / 1000) for count in counts[1:])


A, B = text("a", 1), text("b", 1)
AUTO = {"cache_control": MARK}
ONLY_MARKS = {"prompt_cache_options": EXPLICIT}
TOOL = {"name": "f", "input_schema": {"type": "object"}}
CASES = {
    "claude: nothing without a mark": (claude(A), claude(A), (0, 0, 0)),
    "claude: the next step": (claude(A, **AUTO), claude(A, B, **AUTO), (3, 1, 0)),
    "claude: the end serves no other run": (claude(A, **AUTO), claude(B, **AUTO), (0, 3, 0)),
    "claude: a mark does": (claude(A, mark=MARK), claude(B, mark=MARK, **AUTO), (2, 1, 0)),
    "claude: a mark that moves": (claude(block(A, MARK)), claude(A, block(B, MARK)), (3, 1, 0)),
    "claude: within reach": (claude(A, **AUTO), claude(A, *"x" * 19, **AUTO), (3, 0, 0)),
    "claude: out of reach": (claude(A, **AUTO), claude(A, *"x" * 20, **AUTO), (0, 3, 0)),
    "claude: two lifetimes": (claude(A, mark=HOUR, **AUTO), (0, 3, 2)),
    "claude: too short": (claude(A, model="claude-haiku-4-5", **AUTO), (0, 0, 0)),
    "claude: other tools": (claude(A, mark=MARK), claude(A, mark=MARK, tools=[TOOL]), (0, 2, 0)),
    "claude: other model": (claude(A, **AUTO), claude(A, model="claude-x", **AUTO), (0, 3, 0)),
    "claude: other tool_choice": (
        claude(A, mark=MARK, **AUTO),
        claude(A, mark=MARK, tool_choice={"type": "none"}, **AUTO),
        (2, 1, 0),
    ),
    "gpt: the next step": (gpt(A), gpt([part(A)], B), (3, 1, 0)),
    "gpt: the end serves no other run": (gpt(A), gpt(B), (0, 3, 0)),
    "gpt: a mark does": (gpt(A, mark=EXPLICIT), gpt(B, mark=EXPLICIT), (2, 1, 0)),
    "gpt: only marks": (gpt(A, mark=EXPLICIT, **ONLY_MARKS), (0, 2, 0)),
    "gpt: no marks": (gpt(A), gpt(A, **ONLY_MARKS), (0, 0, 0)),
    "gpt: three marks are written": (
        gpt(*[[part("x", EXPLICIT)]] * 3, mark=EXPLICIT),
        gpt(B),
        (0, 3, 0),
    ),
    "gpt: two lifetimes": (gpt(A, mark=EXPLICIT | {"ttl": "12h"}), (0, 3, 2)),
    "gpt: other key": (gpt(A), gpt(A, prompt_cache_key="k"), (0, 3, 0)),
    "6.1 caches instructions": (*[instructed("gpt-6.1-sol", A + B)] * 2, (4, 0, 0)),
    "6.2 does not": (*[instructed("gpt-6.2-sol", A + B)] * 2, (2, 0, 0)),
    "5.4 needs no mark": (gpt(A + A, model="gpt-5.4"), gpt(A + B, model="gpt-5.4"), (3, 0, 0)),
    "chat: the end serves no other run": (chat(A), chat(B), (0, 3, 0)),
    "chat: a mark does": (chat(A, EXPLICIT), chat(B, EXPLICIT), (2, 1, 0)),
    "chat: another maker": (*[chat(A, model="qwen3")] * 2, (0, 0, 0)),
}


@pytest.mark.parametrize("case", CASES)
def test_what_is_read_and_written(case):
    *bodies, expected = CASES[case]
    assert used(*bodies) == expected


@pytest.mark.parametrize(
    ("mark", "apart", "read"), [(MARK, 299, 2), (MARK, 301, 0), (HOUR, 301, 2), (HOUR, 3601, 0)]
)
def test_an_entry_expires_unless_it_is_used(mark, apart, read):
    assert used(*[claude(A, mark=mark)] * 3, apart=apart)[0] == read


@pytest.fixture
async def claude_sdk(scripted):
    url = scripted.env["ANTHROPIC_BASE_URL"]
    async with anthropic.AsyncAnthropic(base_url=url, api_key="key", max_retries=0) as client:
        yield client


async def test_each_sdk_reads_the_counts_and_an_error_writes_nothing(scripted, sdk, claude_sdk):
    scripted.script = [Fault(500), *["Ok"] * 4]
    body = gpt(A, mark=EXPLICIT | {"ttl": "12h"})
    with pytest.raises(openai.InternalServerError):
        await sdk.responses.create(**body)
    first = (await sdk.responses.create(**body)).usage.input_tokens_details
    lifetimes = first.cache_write_tokens_details
    assert first.cached_tokens == 0
    assert lifetimes.ttl_12h_tokens + lifetimes.ttl_30m_tokens == first.cache_write_tokens > 3000
    again = (await sdk.responses.create(**body)).usage.input_tokens_details
    assert (again.cached_tokens, again.cache_write_tokens) == (first.cache_write_tokens, 0)

    completion = await sdk.chat.completions.create(**chat(A))
    assert completion.usage.prompt_tokens_details.cache_write_tokens > 3000
    usage = (await claude_sdk.messages.create(**claude(A, mark=HOUR))).usage
    assert usage.cache_creation.ephemeral_1h_input_tokens == usage.cache_creation_input_tokens
    assert 1000 < usage.input_tokens < 2000 < usage.cache_creation_input_tokens


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (claude(*[block("x", MARK)] * 4, "y", **AUTO), "maximum of 4"),
        (claude(block("x", HOUR), mark=MARK), "must not come after"),
        (claude(block("x", HOUR), **AUTO), "same ttl"),
        (claude("x", mark=MARK | {"ttl": "2h"}), "'5m' or '1h'"),
        (claude("x", mark={"type": "lasting"}), "ephemeral"),
        (claude("x", model="us.anthropic.claude-opus-4-6-v1", **AUTO), "Extra inputs"),
        (gpt("x", mark=EXPLICIT, model="gpt-5.4"), "not supported on this model"),
        (gpt("x", mark={"mode": "implicit"}), "Invalid value"),
        (gpt("x", prompt_cache_options={"ttl": "1h"}), "Invalid value"),
        (chat("x", {"ttl": "12h"}), "Missing required"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_what_the_vendors_refuse(sdk, claude_sdk, body, reason):
    api = claude_sdk.messages if "system" in body else sdk.chat.completions
    with pytest.raises((anthropic.BadRequestError, openai.BadRequestError), match=reason):
        await (sdk.responses if "input" in body else api).create(**body)


async def test_a_first_developer_message_is_the_instructions(scripted, sdk):
    scripted.script = ["Ok"]
    await sdk.responses.create(**gpt("Hi"))
    (request,) = scripted.requests
    assert (request.instructions, [m.text for m in request.messages]) == (text("s"), ["Hi"])
