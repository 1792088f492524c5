"""A run's options as the fields of a request. Each API gets only those that it has."""

from collections.abc import Callable

from perdure.protocol.content import FunctionResultContent
from perdure.providers.model import ModelRequest
from perdure.providers.openai.overlay import laid_over
from perdure.providers.openai.schemas import json_schema_format
from perdure.providers.openai.wire import Object, pick

_BOTH = (
    *("temperature", "top_p", "user", "store", "service_tier", "safety_identifier"),
    *("prompt_cache_key", "prompt_cache_options"),
)
_RESPONSES = (
    *_BOTH,
    *("metadata", "reasoning", "include", "truncation", "max_tool_calls"),
    *("background", "previous_response_id"),
)
_CHAT = (
    *_BOTH,
    *("stop", "seed", "frequency_penalty", "presence_penalty", "logit_bias"),
    *("verbosity", "prediction", "web_search_options"),
)
_OPENAI_HOSTS = (".openai.com", ".openai.azure.com")


def for_responses(request: ModelRequest) -> Object:
    fields = {
        "store": bool(request.options.get("background")),
        **_same(request, *_RESPONSES),
        **_retention(request),
        **pick(request.options, {"max_tokens": "max_output_tokens"}),
        **_tool_use(request, lambda name: {"name": name}),
    }
    text = _same(request, "verbosity")
    if request.output_schema is not None:
        text["format"] = {"type": "json_schema", **json_schema_format(request.output_schema)}
    return laid_over({**fields, "text": text} if text else fields, request)


def for_chat(request: ModelRequest, host: str) -> Object:
    # OpenAI's reasoning models refuse the old name, and many other servers ignore the new one.
    limit = "max_completion_tokens" if host.endswith(_OPENAI_HOSTS) else "max_tokens"
    fields = {
        "stream_options": {"include_usage": True},
        **_same(request, *_CHAT),
        **_retention(request),
        **pick(request.options, {"max_tokens": limit}),
        **pick(request.options.get("reasoning") or {}, {"effort": "reasoning_effort"}),
        **_tool_use(request, lambda name: {"function": {"name": name}}),
    }
    if fields.get("store"):  # This API refuses labels for a completion that it doesn't keep.
        fields |= _same(request, "metadata")
    if request.output_schema is not None:
        schema = json_schema_format(request.output_schema)
        fields["response_format"] = {"type": "json_schema", "json_schema": schema}
    return laid_over(fields, request)


def _retention(request: ModelRequest) -> Object:
    """Unlike other options, it is sent if it is null."""
    if "prompt_cache_retention" not in request.options:
        return {}
    retention = request.options["prompt_cache_retention"]
    return {"prompt_cache_retention": "in_memory" if retention == "in-memory" else retention}


def _same(request: ModelRequest, *names: str) -> Object:
    return pick(request.options, {name: name for name in names})


def _tool_use(request: ModelRequest, naming: Callable[[str], Object]) -> Object:
    if not request.tools:
        return {}
    fields = _same(request, "tool_choice", "parallel_tool_calls")
    choice = fields.get("tool_choice", "auto")
    if choice in ("auto", "none"):
        return fields
    if _follows_a_call(request):  # Or the model could never give its answer.
        del fields["tool_choice"]
    elif choice != "required":
        fields["tool_choice"] = {"type": "function", **naming(choice["required_function_name"])}
    return fields


def _follows_a_call(request: ModelRequest) -> bool:
    last = request.messages[-1].contents if request.messages else ()
    return any(isinstance(content, FunctionResultContent) for content in last)
