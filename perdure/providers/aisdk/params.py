"""A request's tools and options, for the AI SDK.

Options go in as fields of the body. The SDK's own parameters cover only some of them, raise for
those that a provider lacks, and take a schema only as a class, which is then made strict.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import ai
import pydantic
from ai.providers.ai_gateway.params import GatewayParams
from ai.providers.openai.params import OpenAIParams
from ai.types.tools import ToolConfig
from ai.types.tools import ToolSpec as SdkToolSpec

from perdure.protocol.errors import explain
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import merge_properties
from perdure.providers.aisdk.target import Destination
from perdure.providers.bodies import Object, pick, without
from perdure.providers.errors import ModelError
from perdure.providers.fitting import fit
from perdure.providers.model import ModelRequest, ToolSpec
from perdure.providers.openai import options as openai_options
from perdure.providers.openai.options import with_provider_options
from perdure.providers.profile import Profile, overlay

_CACHE = {
    "prompt_cache_key": "promptCacheKey",
    "prompt_cache_retention": "promptCacheRetention",
    "prompt_cache_options": "promptCacheOptions",
}
_GATEWAY = {
    "temperature": "temperature",
    "top_p": "topP",
    "max_tokens": "maxOutputTokens",
    "seed": "seed",
    "frequency_penalty": "frequencyPenalty",
    "presence_penalty": "presencePenalty",
}
_TOOL_USE = ("tool_choice", "parallel_tool_calls")


def fitted(
    request: ModelRequest, name: str, target: Destination
) -> tuple[ModelRequest, list[AgentResponseUpdate]]:
    """The request as the target takes it, and a notice for each option that was left out."""
    if request.options.get("background"):
        raise ModelError("invalid_input", "aisdk() has no background mode; use an openai: model")
    profile = target.profile
    if target.api == "anthropic":
        # Imported here, because only this target needs Anthropic's SDK.
        from perdure.providers.anthropic.request import enforceable

        if request.output_schema is not None and not enforceable(request.output_schema):
            profile = overlay(profile, Profile(structured_output="prompt"))
    return fit(request, name, target.api, profile, _carried(request, target), through_ai_sdk=True)


def _carried(request: ModelRequest, target: Destination) -> set[str]:
    if target.api == "custom":
        return {"temperature", "max_tokens", "tool_choice"}
    if target.api == "anthropic":
        return {"max_tokens", "stop", "thinking", "effort", *_TOOL_USE}
    if target.api == "gateway":
        names = {*_GATEWAY, *_CACHE, "stop", "reasoning", "tool_choice"}
    else:
        names = openai_options.carried(request, target.api)
    return names if target.vendor == "openai" else names - _CACHE.keys()


def tools(request: ModelRequest, target: Destination) -> list[ai.Tool]:
    try:
        return [_tool(tool, target) for tool in request.tools]
    except ValueError as error:
        raise ModelError("invalid_input", f"a tool can't be sent: {explain(error)}") from None


def _tool(tool: ToolSpec | Mapping[str, Any], target: Destination) -> ai.Tool:
    """A provider's own tool is in that provider's format, or the dump of an `ai.Tool`."""
    if isinstance(tool, ToolSpec):
        spec = SdkToolSpec(description=tool.description, params=dict(tool.parameters))
        return ai.Tool(kind="function", name=tool.name, spec=spec)
    if "type" not in tool:
        return ai.Tool.model_validate(tool)
    config = ToolConfig(id=f"{target.vendor}.{tool['type']}", args=without(tool, "type", "name"))
    return ai.Tool(kind="provider", name=tool.get("name", tool["type"]), tool_config=config)


def output_type(request: ModelRequest, target: Destination) -> type[pydantic.BaseModel] | None:
    """For a custom provider, a class that stands for the schema and validates nothing."""
    if request.output_schema is None or target.api != "custom":
        return None
    schema = dict(request.output_schema)

    class Response(pydantic.BaseModel):
        """Reports the request's output schema as its own."""

        @classmethod
        def model_json_schema(cls, *args: Any, **kwargs: Any) -> Object:
            return schema

    return Response


def params(
    base: ai.InferenceRequestParams, request: ModelRequest, target: Destination
) -> ai.InferenceRequestParams:
    if target.api == "gateway":
        body = _gateway(request, target)
    elif target.api == "anthropic":
        body = merge_properties(_anthropic(request), _given(request, target.provider))
    elif target.api == "custom":
        base, body = _portable(base, request), _given(request, target.provider)
    else:
        kept = (base.provider_params or {}).get(OpenAIParams)
        body = _openai(request, target, kept and kept.store)
        if "store" in body:  # Without it the SDK refers to items that the provider hasn't kept.
            base = base.with_provider_params(OpenAIParams(store=body["store"]))
    return replace(base, extra_body=merge_properties(base.extra_body or {}, body) or None)


def credentials(base: ai.InferenceRequestParams) -> list[str]:
    gateway = (base.provider_params or {}).get(GatewayParams)
    brought = [keys for group in ((gateway and gateway.byok) or {}).values() for keys in group]
    groups = [*brought, base.extra_query or {}]
    return [value for group in groups for value in group.values() if isinstance(value, str)]


def _given(request: ModelRequest, provider: str) -> Object:
    """The caller's fields for a provider, held to the same rules as those for OpenAI."""
    fields = (request.options.get("provider_options") or {}).get(provider) or {}
    try:
        return with_provider_options(
            {}, replace(request, options={"provider_options": {"openai": fields}})
        )
    except ModelError as error:
        raise ModelError(error.kind, error.message.replace(".openai", f".{provider}", 1)) from None


def _openai(request: ModelRequest, target: Destination, store: bool | None) -> Object:
    options = dict(request.options)
    options["provider_options"] = {"openai": _given(request, target.provider)}
    if options.get("store") is None:
        options["store"] = store
    request = replace(request, options=options)
    if target.api == "chat":
        return openai_options.for_chat(request, target.profile)
    return openai_options.for_responses(request, target.profile)


def _anthropic(request: ModelRequest) -> Object:
    from anthropic import transform_schema

    from perdure.providers.anthropic.request import tool_choice

    options = request.options
    body = pick(options, {"max_tokens": "max_tokens", "thinking": "thinking"}) | _stop(options)
    config = pick(options, {"effort": "effort"})
    if request.output_schema is not None:
        schema = transform_schema(dict(request.output_schema))
        config["format"] = {"type": "json_schema", "schema": schema}
    if choice := tool_choice(request):
        body["tool_choice"] = choice
    return {**body, "output_config": config} if config else body


def _gateway(request: ModelRequest, target: Destination) -> Object:
    options = request.options
    body = pick(options, _GATEWAY) | _stop(options, "stopSequences")
    body |= pick(options.get("reasoning") or {}, {"effort": "reasoning"})
    mode, name = _tool_choice(request)
    if mode:
        body["toolChoice"] = {"type": "tool", "toolName": name} if name else {"type": mode}
    if request.output_schema is not None:
        body["responseFormat"] = {"type": "json", "schema": dict(request.output_schema)}
    cache = pick(options, _CACHE)
    if "prompt_cache_retention" in options:  # Null is one of its values.
        retention = options["prompt_cache_retention"]
        cache["promptCacheRetention"] = retention and retention.replace("-", "_")
    named = {name: _given(request, name) for name in ("gateway", target.vendor)}
    laid = merge_properties({"openai": cache} if target.vendor == "openai" else {}, named)
    return {**body, "providerOptions": {name: own for name, own in laid.items() if own}}


def _portable(base: ai.InferenceRequestParams, request: ModelRequest) -> ai.InferenceRequestParams:
    """The options that any provider of the SDK can be expected to know."""
    options = request.options
    if options.get("temperature") is not None:
        base = base.with_temperature(options["temperature"])
    if options.get("max_tokens"):
        output = replace(base.output or ai.OutputParams(), max_tokens=options["max_tokens"])
        base = replace(base, output=output)
    mode, name = _tool_choice(request)
    if mode:
        choice = ai.ToolRef(name) if name else ai.ToolChoiceMode(mode)
        base = replace(base, tool_calling=ai.ToolCallingParams(tool_choice=choice))
    return base


def _stop(options: Mapping[str, Any], field: str = "stop_sequences") -> Object:
    stop = options.get("stop")
    return {field: [stop] if isinstance(stop, str) else stop} if stop else {}


def _tool_choice(request: ModelRequest) -> tuple[str | None, str | None]:
    """The mode, and the function that it demands."""
    choice = request.options.get("tool_choice")
    if isinstance(choice, Mapping):
        return "required", choice["required_function_name"]
    return choice, None
