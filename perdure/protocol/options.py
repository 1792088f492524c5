"""Options of a run. A model takes those that it knows, and reports those that it leaves out."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NotRequired

from pydantic import BaseModel, ConfigDict, Field, with_config
from typing_extensions import TypeAliasType, TypedDict

from perdure.protocol.values import merge_properties

Seconds = Annotated[float, Field(ge=0, le=86_400)]


@with_config(ConfigDict(extra="forbid"))
class Backoff(TypedDict, total=False):
    """How the wait between attempts grows. `initial` and `max` are in seconds."""

    initial: Seconds
    multiplier: Annotated[float, Field(ge=1, allow_inf_nan=False)]
    max: Seconds
    jitter: bool


@with_config(ConfigDict(extra="forbid"))
class HttpStatusPolicy(TypedDict):
    """A policy that retries errors with one of these HTTP statuses."""

    http_status: list[Annotated[int, Field(ge=100, le=599)]]


@with_config(ConfigDict(extra="forbid"))
class AnyPolicy(TypedDict):
    """A policy that retries if any of these policies does."""

    any: list["PolicyJson"]


@with_config(ConfigDict(extra="forbid"))
class AllPolicy(TypedDict):
    """A policy that retries only if all of these policies do."""

    all: list["PolicyJson"]


PolicyJson = TypeAliasType(
    "PolicyJson",
    Literal["network_error", "provider_suggested", "retry_after", "never"]
    | HttpStatusPolicy
    | AnyPolicy
    | AllPolicy,
)


@with_config(ConfigDict(extra="forbid"))
class RetryJson(TypedDict, total=False):
    """The retry settings of model calls, in the form that JSON can hold."""

    max_retries: Annotated[int, Field(ge=0)]
    backoff: Backoff
    policy: PolicyJson


Timeout = Annotated[float, Field(gt=0, le=7 * 86_400)]
Penalty = Annotated[float, Field(ge=-2, le=2)]
Verbosity = Literal["low", "medium", "high"]

_closed = with_config(ConfigDict(extra="forbid"))


@_closed
class RequiredTool(TypedDict):
    """The function that the model must call."""

    mode: Literal["required"]
    required_function_name: str


class Options(TypedDict, total=False):
    """Options for any model. None keeps the default."""

    model: str | None
    temperature: Annotated[float, Field(ge=0, le=2)] | None
    top_p: Annotated[float, Field(ge=0, le=1)] | None
    max_tokens: Annotated[int, Field(gt=0)] | None
    stop: str | list[str] | None
    seed: int | None
    frequency_penalty: Penalty | None
    presence_penalty: Penalty | None
    logit_bias: dict[str, Annotated[int, Field(ge=-100, le=100)]] | None
    """Biases by token id. A run's are merged with the agent's."""
    tool_choice: Literal["auto", "none", "required"] | RequiredTool | None
    """A demand for a call doesn't apply to the answer to that call's result."""
    parallel_tool_calls: bool | None
    response_format: Any
    """A pydantic class or a JSON schema that the answer must fit."""
    metadata: dict[str, str] | None
    """Labels for the provider's records. A run's are merged with the agent's."""
    user: str | None
    retry: RetryJson | None
    timeout: Timeout | None
    """Seconds for one attempt at a model call."""
    idle_timeout: Timeout | None
    """Seconds that a provider may send no bytes."""
    provider_options: dict[str, dict[str, Any]] | None
    """Fields that override the request body, by provider: `{"anthropic": {"top_k": 5}}`."""


@_closed
class OpenAIReasoning(TypedDict):
    """How much an OpenAI model reasons, and whether it summarises its reasoning."""

    effort: NotRequired[str]
    """Such as `low` or `high`. The levels differ by model."""
    summary: NotRequired[Literal["auto", "concise", "detailed"]]


class _OpenAIOptions(Options, total=False):
    """The options that OpenAI's two APIs share."""

    reasoning: OpenAIReasoning | None
    verbosity: Verbosity | None
    store: bool | None
    """Whether the provider keeps the response."""
    service_tier: str | None
    safety_identifier: str | None
    prompt_cache_key: str | None
    prompt_cache_retention: Literal["in-memory", "in_memory", "24h"] | None
    """An explicit None is sent as null, and overrides the agent's."""
    promptCacheRetention: Literal["in-memory", "in_memory", "24h"] | None
    """The AI SDK's spelling of `prompt_cache_retention`."""
    prompt_cache_options: dict[str, Any] | None
    """A run's are merged with the agent's."""


class OpenAIResponsesOptions(_OpenAIOptions, total=False):
    """Options for `openai:` models."""

    background: bool | None
    """Generate without a connection, so that a retry resumes. The provider stores the response."""
    include: list[str] | None
    truncation: Literal["auto", "disabled"] | None
    max_tool_calls: Annotated[int, Field(gt=0)] | None
    """The most calls to hosted tools in one response."""


class OpenAIChatOptions(_OpenAIOptions, total=False):
    """Options for `openai-chat:` models. Of `reasoning`, this API has only `effort`."""

    prediction: dict[str, Any] | None
    web_search_options: dict[str, Any] | None


class AnthropicOptions(Options, total=False):
    """Options for `anthropic:` models. Newer models take no `temperature` or `top_p`."""

    thinking: dict[str, Any] | None
    """In the API's own form, such as `{"type": "adaptive"}`."""
    effort: str | None
    """Such as `low` or `high`. The levels differ by model."""
    cache: Literal["5m", "1h", False] | None
    """How long the provider caches the prompt. The default is five minutes, or 1h in a batch."""
    betas: list[str] | None


@_closed
class AnyOptions(OpenAIResponsesOptions, OpenAIChatOptions, AnthropicOptions, total=False):
    """Every option that some provider knows."""


_SPELLINGS = {"cacheControl": "cache_control", "promptCacheRetention": "prompt_cache_retention"}


def respelled(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Options or provider data, with the APIs' own names in place of the AI SDK's."""
    return {
        _SPELLINGS.get(name, name): value
        for name, value in fields.items()
        if _SPELLINGS.get(name) not in fields
    }


def merge_options(defaults: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """`over` wins unless it is None. Only the options named here merge by key."""
    defaults = respelled(defaults)
    over = respelled(over)
    merged = {**defaults, **{key: value for key, value in over.items() if value is not None}}
    if "prompt_cache_retention" in over:  # Null is one of its values.
        merged["prompt_cache_retention"] = over["prompt_cache_retention"]
    for key in ("metadata", "logit_bias", "prompt_cache_options"):
        if defaults.get(key):
            merged[key] = {**defaults[key], **merged[key]}
    if base := defaults.get("provider_options"):
        laid = {name: base.get(name, {}) | own for name, own in merged["provider_options"].items()}
        merged["provider_options"] = base | laid
    if defaults.get("retry"):
        merged["retry"] = merge_retry(defaults["retry"], merged["retry"])
    return merged


def merge_retry(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Merge by key, and `backoff` too. A policy is replaced whole."""
    merged = merge_properties(base, over)
    return {**merged, "policy": over["policy"]} if "policy" in over else merged


def output_class(response_format: object) -> type[BaseModel] | None:
    is_class = isinstance(response_format, type) and issubclass(response_format, BaseModel)
    return response_format if is_class else None  # type: ignore[return-value]


def output_schema(response_format: object) -> dict[str, Any] | None:
    """The JSON schema of a pydantic class, a schema, or one of OpenAI's wrappers around one."""
    if model := output_class(response_format):
        return model.model_json_schema()
    match response_format:
        case None | {"type": "text"}:
            return None
        case {"type": "json_object"}:
            return {"type": "object"}
        case (
            {"type": "json_schema", "json_schema": {"schema": Mapping() as schema}}
            | {"type": "json_schema", "schema": Mapping() as schema}
            | (Mapping() as schema)
        ):
            return dict(schema)
    raise ValueError("response_format must be a pydantic class or a JSON schema")
