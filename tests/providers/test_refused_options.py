"""Options that a model refuses. The wordings are those of the vendors and of compatible servers."""

import json

import anthropic
import pytest

from perdure import Message
from perdure.models import AnthropicModel, ModelError, ModelRequest, Profile, ToolSpec
from perdure.providers import learning
from perdure.providers.failures import ErrorClassifier
from perdure.providers.refusals import OptionRefusal
from perdure.testing import Fault, Reply

TOOLS = [ToolSpec("f", "", {"type": "object", "properties": {}})]
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
FORCED = 'tool_choice: type "tool" and "any" are not supported for this model.'
OPTIONS = {
    "temperature": 0,
    "seed": 7,
    "stop": ["END"],
    "user": "u-1",
    "presence_penalty": 1,
    "tool_choice": "required",
    "parallel_tool_calls": False,
    "service_tier": "flex",
    "reasoning": {"effort": "none", "summary": "auto"},
    "verbosity": "low",
    "effort": "xhigh",
    "thinking": {"type": "enabled"},
    "prompt_cache_options": {"x": 1},
    "max_tokens": 9,
    "max_tool_calls": 1,
    "store": False,
    "web_search_options": {},
    "prompt_cache_retention": "in_memory",
    "response_format": SCHEMA,
}


def unsupported(name):
    return f"Unsupported parameter: '{name}' is not supported with this model."


def option(name):
    return Profile(unsupported_options={name})


def value(name, setting):
    return Profile(unsupported_values={(name, setting)})


def lesson(message, param=None, api="chat", status=400, **options):
    body = {"error": {"message": message, "param": param}}
    error = ErrorClassifier("x:a-thinking").refused(body, status)
    sent = ModelRequest([], options=OPTIONS | options, output_schema=SCHEMA)
    return next(OptionRefusal(error).lessons(sent, api, Profile()), None)


@pytest.fixture(autouse=True)
def nothing_learnt(monkeypatch):
    monkeypatch.setattr(learning, "_learnt", {})


@pytest.mark.parametrize(
    ("message", "param", "expected"),
    [
        (unsupported("temperature"), "temperature", option("temperature")),
        (unsupported("parallel_tool_calls"), None, option("parallel_tool_calls")),
        (unsupported("stop"), "stop", option("stop")),
        (unsupported("reasoning.effort"), "reasoning.effort", option("reasoning.effort")),
        ("`temperature` is deprecated for this model.", None, option("temperature")),
        (
            "Unsupported value: 'temperature' does not support 0 with this model. "
            "Only the default (1) value is supported.",
            "temperature",
            option("temperature"),
        ),
        (
            "Unsupported value: 'low' is not supported with the 'm' model.",
            "text.verbosity",
            value("verbosity", "low"),
        ),
        (
            "Unrecognized request argument supplied: reasoning_effort",
            None,
            option("reasoning.effort"),
        ),
        ("Model m does not support parameter presencePenalty.", None, option("presence_penalty")),
        ('Invalid JSON payload received. Unknown name "seed".', None, option("seed")),
        (
            {"detail": [{"loc": ["body", "user"], "msg": "Extra inputs are not permitted"}]},
            None,
            option("user"),
        ),
        ("property 'stream_options' is unsupported", "None", option("stream_options")),
        ("Flex is not available for this model.", "service_tier", value("service_tier", "flex")),
        (FORCED, None, value("tool_choice", "required")),
        (unsupported("tool_choice"), None, value("tool_choice", "required")),
        (
            "Thinking may not be enabled when tool_choice forces tool use.",
            None,
            value("tool_choice", "required"),
        ),
        ("This model does not support the effort parameter.", None, option("effort")),
        ("This model does not support effort level 'xhigh'.", None, value("effort", "xhigh")),
        (
            '"thinking.type.enabled" is not supported for this model. '
            'Use "thinking.type.adaptive" and "output_config.effort" instead.',
            None,
            value("thinking", "enabled"),
        ),
        (
            unsupported("max_tokens") + " Use 'max_completion_tokens' instead.",
            "max_tokens",
            Profile(token_limit="max_completion_tokens"),
        ),
        (
            "'response_format' of type 'json_schema' is not supported with this model.",
            None,
            Profile(structured_output="prompt"),
        ),
        # Limits and prohibitions stay.
        ("max_tokens: Extra inputs are not permitted", None, None),
        *(
            (unsupported(name), name, None)
            for name in ("max_tool_calls", "store", "web_search_options", "prompt_cache_retention")
        ),
        # So does everything, if the fault is another.
        ("Invalid value: 'unsupported parameter'.", "service_tier", None),
        ("Invalid schema for response_format 'a': 'not' is not supported.", None, None),
        ("temperature: range: 0..1", None, None),
        ("Audio is not supported in user messages.", "input", None),
        ("messages.1.content.0.thinking: Extra inputs are not permitted", None, None),
        ("Images are not supported by kimi-thinking.", None, None),
        (unsupported("top_p"), "top_p", None),
    ],
)
def test_what_a_refusal_teaches(message, param, expected):
    assert lesson(message, param) == expected


def test_what_a_refusal_teaches_depends_on_the_request():
    assert lesson(unsupported("tool_choice"), tool_choice="none") is None
    assert lesson(unsupported("response_format"), response_format=None) is None
    assert lesson(unsupported("temperature"), status=500) is None
    quoted = lesson("effort 'unknown field' is not supported", effort="unknown field")
    assert quoted == value("effort", "unknown field")
    inner = lesson("Unknown parameter: 'prompt_cache_options.x'.", "prompt_cache_options.x")
    assert inner.unsupported_values and not inner.unsupported_options


def use(talk, name="m", key=None, **settings):
    talk.model = talk.adapter(name, base_url=talk.server.url, api_key=key or talk.key, **settings)


async def ask(talk, refuse=lambda body: None, **request):
    """Return the bodies that were sent, and the notices."""
    talk.server.requests.clear()
    talk.server.script = lambda r: refuse(r.body) or "Ok"
    request = ModelRequest([Message("user", "Hi")], **request)
    updates = [update async for update in talk.model.stream(request)]
    assert "".join(update.text for update in updates) == "Ok"
    notices = [update.event.message for update in updates if update.event]
    return [r.body for r in talk.server.requests], notices


def refusing(*names):
    def refuse(body):
        return next((Fault(400, message=unsupported(n)) for n in names if n in body), None)

    return refuse


async def test_a_refusal_is_paid_for_once_by_each_model_and_account(any_talk):
    def refuse(body):
        if any(word in json.dumps(body.get("tool_choice")) for word in ("required", "any")):
            return Fault(400, message=FORCED)
        return None

    asked = {"tools": TOOLS, "options": {"tool_choice": "required"}}
    for name, key, requests in [("m", "a", 2), ("m", "a", 1), ("m", "b", 2), ("n", "a", 2)]:
        use(any_talk, name, f"key-of-{key}")
        bodies, [notice] = await ask(any_talk, refuse, **asked)
        assert len(bodies) == requests and "tool_choice" in notice
    [body], notices = await ask(any_talk, refuse, tools=TOOLS, options={"tool_choice": "none"})
    assert "none" in json.dumps(body["tool_choice"]) and not notices


async def test_several_options_are_learnt_in_one_call_and_forgotten_in_time(chat, timings):
    refuse = refusing("seed", "parallel_tool_calls", "stream_options")
    asked = {"tools": TOOLS, "options": {"seed": 1, "parallel_tool_calls": False, "top_p": 0.5}}
    timings.keep_refusal = 0
    for _ in range(2):
        bodies, notices = await ask(chat, refuse, **asked)
        assert (len(bodies), len(notices), bodies[-1]["top_p"]) == (4, 2, 0.5)


async def test_a_refusal_beside_reasoning_leaves_other_requests_alone(talk):
    use(talk, "gpt-5.4")
    bodies, _ = await ask(talk, options={"temperature": 0, "reasoning": {"effort": "high"}})
    assert ["temperature" in body for body in bodies] == [True, False]
    [body], notices = await ask(talk, options={"temperature": 0})
    assert body["temperature"] == 0 and not notices


async def test_a_refusal_of_two_options_together_leaves_each_alone(chat):
    def refuse(body):
        message = "`temperature` and `top_p` cannot both be specified for this model."
        return {"temperature", "top_p"} <= body.keys() and Fault(400, message=message)

    bodies, _ = await ask(chat, refuse, options={"temperature": 0, "top_p": 0.5})
    assert ["temperature" in body for body in bodies] == [True, False]
    [body], notices = await ask(chat, refuse, options={"temperature": 0})
    assert body["temperature"] == 0 and not notices


@pytest.mark.parametrize(
    ("kind", "account", "settings"),
    [
        (
            anthropic.AsyncAnthropicBedrock,
            "aws_access_key",
            {"aws_region": "r", "aws_secret_key": "s"},
        ),
        (anthropic.AsyncAnthropicVertex, "project_id", {"region": "r", "access_token": "t"}),
    ],
)
async def test_a_clouds_accounts_share_no_lessons(server, kind, account, settings):
    request, keys = ModelRequest([]), []
    for name in ("ann", "ann", "bob"):
        async with kind(base_url=server.url, **{account: name}, **settings) as client:
            model = AnthropicModel("claude", client=client)
            keys.append(model._key(model._endpoint(request), request))
    assert keys[0] == keys[1] != keys[2]


async def test_only_the_refused_part_of_reasoning_goes(responses):
    def refuse(body):
        if "summary" in body["reasoning"]:
            reason = "Your organization must be verified to generate reasoning summaries."
            return Fault(400, "unsupported_value", reason, param="reasoning.summary")
        return None

    options = {"reasoning": {"effort": "low", "summary": "auto"}}
    bodies, [notice] = await ask(responses, refuse, options=options)
    assert bodies[-1]["reasoning"] == {"effort": "low"} and "reasoning.summary" in notice


async def test_nothing_is_learnt_unless_an_answer_follows(chat):
    with pytest.raises(ModelError, match="'seed' is not supported"):
        await ask(chat, lambda _: Fault(400, message=unsupported("seed")), options={"seed": 1})
    assert len(chat.server.requests) == 2
    [body], _ = await ask(chat, options={"seed": 1})
    assert body["seed"] == 1


async def test_an_answer_that_has_begun_is_not_repeated(chat):
    broken = Reply("So far", fault=Fault(400, "unsupported_parameter", unsupported("seed")))
    await chat.fail(broken, options={"seed": 1})
    assert len(chat.server.requests) == 1


async def test_a_limit_and_a_schema_are_sent_in_another_way(chat):
    def refuse(body):
        if "max_tokens" in body:
            return Fault(400, "unsupported_parameter", unsupported("max_tokens"))
        return refusing("response_format")(body)

    options = {"max_tokens": 9, "response_format": SCHEMA}
    (*_, body), _ = await ask(chat, refuse, options=options, output_schema=SCHEMA)
    assert body["max_completion_tokens"] == 9
    assert json.dumps(SCHEMA) in body["messages"][0]["content"]


async def test_the_default_caching_is_turned_off_where_it_is_refused(claude):
    bodies, notices = await ask(claude, refusing("cache_control"))
    assert len(bodies) == 2 and not notices


async def test_a_users_list_is_added_to_unless_it_is_empty(chat):
    use(chat, profile=option("top_p"))
    _, notices = await ask(chat, refusing("seed"), options={"seed": 1, "top_p": 0.5})
    assert len(notices) == 2
    use(chat, profile=Profile(unsupported_options=()))
    with pytest.raises(ModelError, match="seed"):
        await ask(chat, refusing("seed"), options={"seed": 1})


@pytest.mark.parametrize(
    ("api", "model", "options"),
    [
        ("responses", "gpt-6.2-sol", {"temperature": 0}),
        ("responses", "gpt-6.2-sol", {"service_tier": "flex"}),
        ("responses", "gpt-6-astra", {"reasoning": {"effort": "none"}}),
        ("chat", "gpt-6.3-astra", {"stop": "END"}),
        ("claude", "claude-opus-5-5", {"tool_choice": "required"}),
    ],
)
async def test_the_profiles_know_what_the_fake_refuses(
    responses, chat, claude, api, model, options
):
    talk = {"responses": responses, "chat": chat, "claude": claude}[api]
    for profile, requests in [
        (None, 1),
        (Profile(unsupported_options={"x"}, unsupported_values=()), 2),
    ]:
        use(talk, model, profile=profile)
        bodies, [notice] = await ask(talk, tools=TOOLS, options=options)
        assert len(bodies) == requests and next(iter(options)) in notice
