"""What a model accepts on a server, as data, and the defaults for those that we know."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from perdure.providers.schemas import Dialect

Api = Literal["responses", "chat", "anthropic", "gateway", "custom"]
Setting = str | int | float | None


class Profile(BaseModel):
    """What a model accepts on its server.

    Pass one as `profile=` to a model object. The fields that you set override the defaults for
    that model and server, and the others keep them.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    schema_dialect: Dialect = "grammar"
    """The part of JSON Schema that it takes for a tool's parameters."""
    file_types: tuple[str, ...] = ("*/*",)
    """The media types that it takes as files, such as `image/*`.

    A text file goes as text, unless `text/plain` is listed.
    """
    unsupported_options: frozenset[str] = frozenset()
    """The options to leave out, such as `temperature`. `stream_options` may be among them.

    Those that the model refuses are added, unless you set this to be empty.
    """
    unsupported_values: frozenset[tuple[str, Setting]] = frozenset()
    """The options to leave out only at one value, such as `("reasoning.effort", "none")`.

    A `tool_choice` that names a function has the value `function`, and `thinking` has its type.
    """
    token_limit: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    """The name under which Chat Completions gets the `max_tokens` option."""
    structured_output: Literal["native", "without_tools", "json_object", "prompt"] = "without_tools"
    """How the model gets an output schema.

    `native` uses the API's field. The others put the schema in the prompt. While the model can
    call no tool, `without_tools` uses the API's field too, and `json_object` turns on JSON mode.
    """
    alternating_roles: bool = False
    """Whether user and assistant must take turns."""
    send_back: tuple[str, ...] = ("*",)
    """The server's own fields of a Chat Completions answer that go back with that turn."""
    include: tuple[str, ...] = ()
    """What the Responses API must be asked to include, so that it can be sent back."""
    placeholder_signature: str | None = None
    """The thought signature for a tool call that has none, because another model made it."""
    prompt_cache: Literal[
        "automatic", "keyed", "breakpoints", "cache_control", "block_cache_control"
    ] = "automatic"
    """What the server must be sent so that it caches prompts.

    `automatic` needs nothing, `keyed` a `prompt_cache_key`, and `breakpoints` OpenAI's
    `prompt_cache_breakpoint`. `cache_control` is Anthropic's mark, and `block_cache_control` is for
    a server that takes it only on blocks.
    """


class _Rule(NamedTuple):
    """The `profile` applies where the API, the model's name and the host all match."""

    api: str
    model: str
    host: str
    profile: Profile


_ANY = ""
_OPENAI_APIS = "chat|responses"
_AZURE_HOST = r"\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)$"
_OPENAI_HOST = rf"\.openai\.com$|{_AZURE_HOST}"
# A name can have a gateway's prefix, as in `openai/gpt-5` or `us.anthropic.claude-opus-4-1`.
_OPENAI_MODEL = r"(^|[/.:])(gpt-\d|chatgpt|o\d($|-)|codex)"
_REASONING_MODEL = r"(^|[/.:])(gpt-([5-9]|[12]\d)|o\d($|-)|codex)"
_GPT_5_6_ON = r"(^|[/.:])gpt-(5\.([6-9]|\d\d)|[6-9]|[12]\d)"
_GPT_6_2_ON = r"gpt-6\.[2-9]"
_NO_LOW_EFFORTS = rf"gpt-6-astra|gpt-6\.1-sol|{_GPT_6_2_ON}"
_ALWAYS_REASONING = rf"(^|[/.:])(gpt-5($|-(?!chat))|o\d($|-)|codex|{_NO_LOW_EFFORTS})"
_UNFORCED_CLAUDE = r"claude-((opus|sonnet)-5[-.]5|(fable|mythos)-5[-.][12])(?!\d)"
_CLAUDE_UP_TO_4_6 = r"claude-([23]|[a-z]+-4([-.][0-6])?(?![-.]?\d{1,2}(\D|$)))"
_CLOUD_CLAUDE = r"anthropic\.claude|^arn:|claude.*@"
_UNCACHED_ON_BEDROCK = r"anthropic\.claude-(v2|instant|3-(haiku|sonnet|opus|5-sonnet))"
_OPEN_MODEL = r"qwen|llama|gemma|gpt-oss|deepseek|glm|kimi|minimax|[sx]tral|smol|phi-?\d|granite"

_SAMPLING = frozenset({"temperature", "top_p"})
_PENALTIES = frozenset({"frequency_penalty", "presence_penalty", "logit_bias"})
_LOW_EFFORTS = frozenset({("reasoning.effort", "none"), ("reasoning.effort", "minimal")})
_FORCED_CALLS = frozenset({("tool_choice", "required"), ("tool_choice", "function")})
_LIKE_OPENAI = Profile(structured_output="native", schema_dialect="openai")
_NEW_TOKEN_LIMIT = Profile(token_limit="max_completion_tokens")
_ENCRYPTED_REASONING = Profile(include=("reasoning.encrypted_content",))
_MARKS_ON_BLOCKS = Profile(prompt_cache="block_cache_control")
_SKIP_SIGNATURE = Profile(placeholder_signature="skip_thought_signature_validator")


def _without(options: Iterable[str]) -> Profile:
    return Profile(unsupported_options=frozenset(options))


def _without_values(values: Iterable[tuple[str, Setting]]) -> Profile:
    return Profile(unsupported_values=frozenset(values))


# A later rule overrides an earlier one.
_RULES = (
    # APIs
    _Rule("responses", _ANY, _ANY, Profile(file_types=("image/*", "audio/*", "application/*"))),
    _Rule("chat", _ANY, _ANY, Profile(file_types=("image/*", "audio/*", "application/pdf"))),
    _Rule("anthropic", _ANY, _ANY, Profile(file_types=("*/*", "text/plain"))),
    _Rule("anthropic", _ANY, _ANY, Profile(schema_dialect="anthropic")),
    _Rule("anthropic", _ANY, _ANY, _without(_SAMPLING)),
    _Rule("gateway|custom", _ANY, _ANY, _LIKE_OPENAI),
    # OpenAI
    _Rule(_OPENAI_APIS, _OPENAI_MODEL, _ANY, _LIKE_OPENAI),
    _Rule(_OPENAI_APIS, _ANY, _OPENAI_HOST, _LIKE_OPENAI),
    _Rule(_OPENAI_APIS, _ALWAYS_REASONING, _ANY, _without(_SAMPLING | _PENALTIES)),
    _Rule(_OPENAI_APIS, _NO_LOW_EFFORTS, _ANY, _without_values(_LOW_EFFORTS)),
    _Rule(
        _OPENAI_APIS, _GPT_6_2_ON, _ANY, _without_values({*_LOW_EFFORTS, ("service_tier", "flex")})
    ),
    _Rule("chat", "gpt-6-luna", _ANY, _without({"stop"})),
    _Rule("chat", r"gpt-6\.3-astra", _ANY, _without(_SAMPLING | _PENALTIES | {"stop"})),
    _Rule("chat", _ANY, _OPENAI_HOST, _NEW_TOKEN_LIMIT),
    _Rule("chat", _REASONING_MODEL, _ANY, _NEW_TOKEN_LIMIT),
    _Rule("responses", _REASONING_MODEL, _AZURE_HOST, _ENCRYPTED_REASONING),
    # Anthropic
    _Rule("anthropic", "claude", _ANY, Profile(structured_output="native")),
    _Rule(_ANY, "claude", _ANY, Profile(schema_dialect="anthropic")),
    _Rule(_ANY, "claude", _ANY, _without(_SAMPLING)),
    _Rule(_ANY, _CLAUDE_UP_TO_4_6, _ANY, _without(())),
    _Rule(_ANY, _UNFORCED_CLAUDE, _ANY, _without_values(_FORCED_CALLS)),
    # Other models
    _Rule("anthropic", _OPEN_MODEL, _ANY, Profile(file_types=("image/*",))),
    _Rule("anthropic", _OPEN_MODEL, _ANY, Profile(schema_dialect="grammar")),
    _Rule("anthropic", _OPEN_MODEL, _ANY, _without(())),
    _Rule(_ANY, "gemini", _ANY, Profile(schema_dialect="gemini")),
    _Rule("chat", r"gemini-([3-9]|\d\d)", _ANY, _SKIP_SIGNATURE),
    _Rule(_ANY, "gemma|[sx]tral", _ANY, Profile(alternating_roles=True)),
    # Other servers
    _Rule("responses", _ANY, r"\.x\.ai$", _ENCRYPTED_REASONING),
    _Rule("chat", _ANY, r"\.mistral\.ai$", _without({"stream_options"})),
    _Rule("chat", _ANY, r"\.deepseek\.com$", Profile(structured_output="json_object")),
    # Prompt caches
    _Rule(_OPENAI_APIS, _OPENAI_MODEL, r"\.openai\.com$", Profile(prompt_cache="keyed")),
    _Rule(f"{_OPENAI_APIS}|gateway", _GPT_5_6_ON, _ANY, Profile(prompt_cache="breakpoints")),
    _Rule("anthropic", _ANY, _ANY, Profile(prompt_cache="cache_control")),
    _Rule("anthropic", _CLOUD_CLAUDE, _ANY, _MARKS_ON_BLOCKS),
    _Rule("anthropic", _ANY, r"\.(amazonaws|googleapis)\.com$", _MARKS_ON_BLOCKS),
    _Rule("anthropic", _UNCACHED_ON_BEDROCK, _ANY, Profile(prompt_cache="automatic")),
    _Rule("chat", "claude", r"(^|\.)openrouter\.ai$", _MARKS_ON_BLOCKS),
    _Rule("gateway", "claude|minimax", _ANY, Profile(prompt_cache="cache_control")),
)


def profile_of(api: Api, model: str, host: str, override: Profile | None = None) -> Profile:
    """The defaults for a model on a server, under the fields that `override` sets."""
    defaults = _default_profile(api, model, host)
    return overlay(defaults, override) if override else defaults


# An override can't be part of the key, since profiles that set different fields can be equal.
@lru_cache(maxsize=256)
def _default_profile(api: Api, model: str, host: str) -> Profile:
    layers = [
        rule.profile
        for rule in _RULES
        if re.search(rule.api, api)
        and re.search(rule.model, model, re.IGNORECASE)
        and re.search(rule.host, host)
    ]
    return overlay(*layers)


def overlay(*layers: Profile | None) -> Profile:
    """One profile, with each field from the last layer that sets it."""
    given = filter(None, layers)
    return Profile(**{name: getattr(p, name) for p in given for name in p.model_fields_set})


def extended(profile: Profile, *lessons: Profile | None) -> Profile:
    """Like `overlay`, but what the lessons leave out is added to what the profile leaves out."""
    for lesson in filter(None, lessons):
        both = Profile(
            unsupported_options=profile.unsupported_options | lesson.unsupported_options,
            unsupported_values=profile.unsupported_values | lesson.unsupported_values,
        )
        profile = overlay(profile, lesson, both)
    return profile


def option_values(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are set, by their names in a profile. `reasoning` also has its parts."""
    parts = {f"reasoning.{key}": value for key, value in (options.get("reasoning") or {}).items()}
    return {
        name: value
        for name, value in {**options, **parts}.items()
        if value is not None or name == "prompt_cache_retention"  # Null is one of its values.
    }


def setting_of(option: str, value: object) -> Setting:
    """An option's value as `unsupported_values` has it. A long or nested one is a digest."""
    match option, value:
        case "tool_choice", Mapping():
            return "function"
        case "thinking", {"type": str(kind)}:
            return setting_of("", kind)
        case _, (int() | float() | None) as scalar:
            return scalar
        case _, str(word) if len(word) <= 64 and word.isascii():
            return word
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
