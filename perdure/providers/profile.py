"""What a model accepts on a server, as data, and the defaults for those that we know."""

import re
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from perdure.providers.schemas import Dialect

Api = Literal["responses", "chat", "anthropic", "gateway", "custom"]


class Profile(BaseModel):
    """What a model accepts on its server.

    Pass one as `profile=` to a model object. The fields that you set override the defaults for
    that model and server, and the others keep them.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    schema_dialect: Dialect = "grammar"
    """The part of JSON Schema that it takes for a tool's parameters."""
    file_types: tuple[str, ...] = ("*/*",)
    """The media types that it takes as files, such as `image/*`. Text can always be sent."""
    unsupported_options: frozenset[str] = frozenset()
    """The options to leave out, such as `temperature`. `stream_options` may be among them."""
    token_limit: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    """The name under which Chat Completions gets the `max_tokens` option."""
    structured_output: Literal["native", "without_tools", "json_object", "prompt"] = "without_tools"
    """How the model gets an output schema.

    `native` uses the API's field. The others put the schema in the prompt. While the model can
    call no tool, `without_tools` uses the API's field too, and `json_object` turns on JSON mode.
    """
    alternating_roles: bool = False
    """Whether user and assistant must take turns."""
    send_back: tuple[str, ...] = (
        *("reasoning_content", "reasoning", "reasoning_details"),
        *("reasoning_text", "reasoning_opaque", "thinking", "thinking_part"),
        *("thinking_blocks", "extra_content"),
    )
    """The fields of a Chat Completions answer that go back to the server with that turn."""
    placeholder_signature: str | None = None
    """The thought signature for a tool call that has none, because another model made it."""


class _Rule(NamedTuple):
    """The `profile` applies where the API, the model's name and the host all match."""

    api: str
    model: str
    host: str
    profile: Profile


_ANY = ""
_OPENAI_HOST = r"\.openai\.com$|\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)$"
_OPENAI_MODEL = r"(^|[/.])(gpt-\d|chatgpt|o\d($|-)|codex)|^ft:"
_REASONING_MODEL = r"(^|[/.])(gpt-([5-9]|[12]\d)|o\d($|-)|codex)"
_ALWAYS_REASONING = r"(^|[/.])(gpt-5($|-(?!chat))|o\d($|-)|codex)"
_OLDER_CLAUDE = r"claude-([23]|\w+-4([-.][0-6])?(?![-.]?\d{1,2}(\D|$)))"
_SAMPLING = frozenset({"temperature", "top_p"})
_PENALTIES = frozenset({"frequency_penalty", "presence_penalty", "logit_bias"})
_NATIVE = Profile(structured_output="native")
_OPENAI = Profile(structured_output="native", schema_dialect="openai")

# A later rule overrides an earlier one.
_RULES = (
    _Rule("chat", _ANY, _ANY, Profile(file_types=("image/*", "audio/*", "application/pdf"))),
    _Rule("gateway|custom", _ANY, _ANY, _OPENAI),
    _Rule("chat|responses", _OPENAI_MODEL, _ANY, _OPENAI),
    _Rule("chat|responses", _ANY, _OPENAI_HOST, _OPENAI),
    _Rule("chat", _ANY, _OPENAI_HOST, Profile(token_limit="max_completion_tokens")),
    _Rule("chat", _REASONING_MODEL, _ANY, Profile(token_limit="max_completion_tokens")),
    _Rule(
        "chat|responses",
        _ALWAYS_REASONING,
        _ANY,
        Profile(unsupported_options=_SAMPLING | _PENALTIES),
    ),
    _Rule("anthropic", _ANY, _ANY, Profile(schema_dialect="anthropic")),
    _Rule(_ANY, "claude", _ANY, Profile(schema_dialect="anthropic")),
    _Rule(_ANY, "gemini", _ANY, Profile(schema_dialect="gemini")),
    _Rule("anthropic", "claude", _ANY, _NATIVE),
    _Rule("anthropic", _ANY, r"\.anthropic\.com$", _NATIVE),
    _Rule(_ANY, "claude", _ANY, Profile(unsupported_options=_SAMPLING)),
    _Rule(_ANY, _OLDER_CLAUDE, _ANY, Profile(unsupported_options=frozenset())),
    _Rule(
        "chat",
        r"gemini-([3-9]|\d\d)",
        _ANY,
        Profile(placeholder_signature="skip_thought_signature_validator"),
    ),
    _Rule(_ANY, r"gemma|[a-z]stral|mixtral|pixtral", _ANY, Profile(alternating_roles=True)),
    _Rule(
        "chat", _ANY, r"\.mistral\.ai$", Profile(unsupported_options=frozenset({"stream_options"}))
    ),
    _Rule(
        "chat", _ANY, r"\.deepseek\.com$", Profile(structured_output="json_object", file_types=())
    ),
)


def profile_of(api: Api, model: str, host: str, override: Profile | None = None) -> Profile:
    """The defaults for a model on a server, under the fields that `override` sets."""
    layers = [
        rule.profile
        for rule in _RULES
        if re.search(rule.api, api)
        and re.search(rule.model, model, re.IGNORECASE)
        and re.search(rule.host, host)
    ]
    return overlay(*layers, override)


def overlay(*layers: Profile | None) -> Profile:
    """One profile, with each field from the last layer that sets it."""
    given = filter(None, layers)
    return Profile(**{name: getattr(p, name) for p in given for name in p.model_fields_set})
