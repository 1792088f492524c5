"""Fitting a request to a profile. Every provider does this before it builds its request's body."""

import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from perdure.protocol.content import (
    Content,
    DataContent,
    FunctionResultContent,
    TextContent,
    UriContent,
)
from perdure.protocol.files import media_type_of
from perdure.protocol.messages import Message
from perdure.protocol.options import AnyOptions, respelled
from perdure.protocol.updates import AgentResponseUpdate, RunEvent
from perdure.protocol.values import preview
from perdure.providers.bodies import without
from perdure.providers.errors import ModelError
from perdure.providers.model import ModelRequest, ToolSpec
from perdure.providers.profile import Api, Profile, matches
from perdure.providers.roles import alternate
from perdure.providers.schemas import finite, in_dialect

ANY_OBJECT = {"type": "object"}
"""The output schema that stands for JSON mode."""

_NEVER_SENT = ("model", "response_format", "retry", "timeout", "idle_timeout", "provider_options")
_UNTYPED = "application/octet-stream"

Holder = TypeVar("Holder", Message, Content)


def fit(
    request: ModelRequest, name: str, api: Api, profile: Profile, options: Collection[str]
) -> tuple[ModelRequest, list[AgentResponseUpdate]]:
    """The request as the model `name` takes it, and a notice for each option that was left out.

    `options` has the names of the options that the API can carry.
    """
    given = respelled(request.options)
    unsupported = (AnyOptions.__annotations__.keys() - {*options, *_NEVER_SENT}).union(
        profile.unsupported_options
    )
    dropped = [key for key in given if key in unsupported]
    fitted = without(given, *dropped)
    is_respelled = api not in ("gateway", "custom")  # Those two take the AI SDK's spellings.
    if is_respelled and fitted.get("provider_options"):
        fitted["provider_options"] = _respelled_data(fitted["provider_options"])

    tools = [_tool(tool, profile) for tool in request.tools]
    fit_message = partial(_message, file_types=profile.file_types, is_respelled=is_respelled)
    messages = request.converted(("fitted", profile.file_types, is_respelled), fit_message)
    request = replace(request, messages=messages, tools=tools, options=fitted)
    request = _with_output_format(request, api, profile)
    if profile.alternating_roles:
        request = alternate(request)
    asked_for = [key for key in dropped if given[key] is not None and given[key] is not False]
    return request, [_notice(name, key) for key in asked_for]


def _tool(tool: ToolSpec | Mapping[str, Any], profile: Profile) -> ToolSpec | Mapping[str, Any]:
    if not isinstance(tool, ToolSpec):
        return tool
    parameters = in_dialect(tool.parameters, profile.schema_dialect)
    return replace(tool, parameters=parameters, output_schema=finite(tool.output_schema))


def _notice(name: str, option: str) -> AgentResponseUpdate:
    message = f"{name} doesn't take the option {option} in this request, so it was left out"
    return AgentResponseUpdate(
        event=RunEvent(type="notice", kind="dropped_option", message=message)
    )


def schema_prompt(schema: Mapping[str, Any]) -> str:
    ask = "Give your final answer as JSON alone, without a code fence, to fit this schema:"
    return f"{ask}\n{json.dumps(schema, ensure_ascii=False)}"


def _with_output_format(request: ModelRequest, api: Api, profile: Profile) -> ModelRequest:
    """Afterwards, `output_schema` is only what the server is asked to enforce."""
    schema, mode = finite(request.output_schema), profile.structured_output
    if schema is None or (mode == "native" and schema != ANY_OBJECT):
        return replace(request, output_schema=schema)
    # A server that constrains decoding does so from the first token, which rules out any call.
    may_call = bool(request.tools) and request.options.get("tool_choice") != "none"
    enforced = ANY_OBJECT if mode == "json_object" else schema
    if mode == "prompt" or (may_call and mode != "native"):
        request = replace(request, output_schema=None)
    else:
        request = replace(request, output_schema=enforced)
    # JSON mode is refused unless the prompt mentions JSON. The Responses API looks only in `input`.
    if api == "responses" and enforced == ANY_OBJECT:
        prompt = Message("system", schema_prompt(schema))
        return replace(request, messages=[prompt, *request.messages])
    instructions = "\n\n".join(filter(None, [request.instructions, schema_prompt(schema)]))
    return replace(request, instructions=instructions)


def _message(message: Message, file_types: tuple[str, ...], is_respelled: bool) -> Message:
    """The same object if nothing changes, so that the provider's conversion stays cached."""

    def fit_content(content: Content, is_result: bool = False) -> Content:
        if is_respelled:
            content = _with_respelled_data(content)
        if isinstance(content, FunctionResultContent):
            items = [fit_content(item, is_result=True) for item in content.items]
            return _updated(content, "items", items)
        if message.role == "assistant" or not isinstance(content, DataContent | UriContent):
            return content
        try:
            return _file(content, file_types)
        except ModelError as error:
            if not is_result:
                raise
            # The result is stored permanently, so refusing it would end the conversation.
            return TextContent(text=f"[Left out: {error.message}]")

    if is_respelled:
        message = _with_respelled_data(message)
    return _updated(message, "contents", [fit_content(content) for content in message.contents])


def _file(file: DataContent | UriContent, file_types: tuple[str, ...]) -> Content:
    """A text file becomes text, unless the server has a place of its own for `text/plain`."""
    media_type = (file.media_type or _UNTYPED).partition(";")[0].strip().lower()
    if media_type == _UNTYPED:
        if not file.name:  # The provider describes such bytes, or refuses them.
            return file
        media_type = media_type_of(file.name) or _UNTYPED
        file = file.model_copy(update={"media_type": media_type})
    what = f"the {media_type} file" + (f" {preview(file.name)!r}" if file.name else "")
    try:
        text = file.as_text() if isinstance(file, DataContent) else None
    except ValueError as error:
        raise ModelError("invalid_input", f"can't send {what}: {error}") from None
    if text is not None and "text/plain" in file_types:
        return file
    if text is not None:
        name = f" name={json.dumps(file.name, ensure_ascii=False)}" if file.name else ""
        framed = f"\n<file{name}>\n{text}\n</file>\n"
        return TextContent(text=framed, additional_properties=file.additional_properties)
    if matches(media_type, file_types):
        return file
    takes = ", ".join(["text", *(kind for kind in file_types if kind != "text/plain")])
    reason = f"this model takes no {media_type}, only {takes}"
    raise ModelError("invalid_input", f"can't send {what}: {reason}")


def _with_respelled_data(holder: Holder) -> Holder:
    data = holder.additional_properties
    return _updated(holder, "additional_properties", _respelled_data(data)) if data else holder


def _respelled_data(by_provider: Mapping[str, Any]) -> dict[str, Any]:
    return {
        provider: respelled(fields) if isinstance(fields, Mapping) else fields
        for provider, fields in by_provider.items()
    }


def _updated(holder: Holder, field: str, value: object) -> Holder:
    return holder if getattr(holder, field) == value else holder.model_copy(update={field: value})
