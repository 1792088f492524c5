"""Fitting a request to a model. Every adapter does this first, and then only spells the result.

This module alone decides what a file is, whether the model takes it, and what `tool_choice` means
for this step.
"""

import base64
import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple, TypeVar

from perdure.protocol import marks
from perdure.protocol.content import (
    Content,
    DataContent,
    FunctionResultContent,
    HostedFileContent,
    TextContent,
    UriContent,
)
from perdure.protocol.files import MEDIA_TYPES, is_text, media_type_of, standard_type
from perdure.protocol.messages import Message
from perdure.protocol.options import AnyOptions, respelled
from perdure.protocol.updates import AgentResponseUpdate, RunEvent
from perdure.protocol.values import preview
from perdure.providers.bodies import without
from perdure.providers.caching import CONTROL_STYLES, instruction_parts
from perdure.providers.errors import ModelError
from perdure.providers.model import File, ModelRequest, ToolSpec
from perdure.providers.profile import Api, Profile, matches, option_values, setting_of
from perdure.providers.roles import alternate
from perdure.providers.schemas import finite, in_dialect

ANY_OBJECT = {"type": "object"}
"""The output schema that stands for JSON mode."""
AUDIO_FORMATS = {"audio/mpeg": "mp3", "audio/wav": "wav"}
"""The audio that OpenAI's APIs take in a message, with their name for each format."""

_NEVER_SENT = ("model", "response_format", "retry", "timeout", "idle_timeout", "provider_options")
_UNTYPED = "application/octet-stream"
_PDF = "application/pdf"
_ANTHROPIC_FILES = ("image/jpeg", "image/png", "image/gif", "image/webp", _PDF)

Holder = TypeVar("Holder", Message, Content)
FileKind = Literal["text", "image", "audio", "video", "document"]


class FileType(NamedTuple):
    """What a file is, for every provider."""

    kind: FileKind
    """Only a file whose data we have can be `text`."""
    media_type: str

    @classmethod
    def of(cls, file: File) -> "FileType":
        """Go by the file's declared type, or by its name if that type says nothing."""
        media_type = standard_type(file.media_type or _UNTYPED)
        if media_type == _UNTYPED:
            media_type = media_type_of(file.name) or _UNTYPED
        if isinstance(file, DataContent) and is_text(media_type):
            return cls("text", media_type)
        match media_type.partition("/")[0]:
            case "image" | "audio" | "video" as kind:
                return cls(kind, media_type)
        return cls("document", media_type)

    @property
    def default_name(self) -> str:
        """A name for a file that has none, because OpenAI requires one."""
        suffixes = (suffix for suffix, known in MEDIA_TYPES.items() if known == self.media_type)
        return f"file{next(suffixes, '')}"


class _Receiver(NamedTuple):
    """All that the fitting of a message depends on, and so the key under which it is cached."""

    api: Api
    file_types: tuple[str, ...]
    through_ai_sdk: bool

    @property
    def is_respelled(self) -> bool:
        """Whether provider data needs the vendor's spelling, and not the AI SDK's."""
        return self.api not in ("gateway", "custom")


def fit(
    request: ModelRequest,
    name: str,
    api: Api,
    profile: Profile,
    options: Collection[str],
    *,
    through_ai_sdk: bool = False,
) -> tuple[ModelRequest, list[AgentResponseUpdate]]:
    """The request as the model `name` takes it, and a notice for each option that was left out.

    `options` has the names of the options that the API can carry.
    """
    given = respelled(request.options)
    given = without(given, *_idle_tool_options(request, given, api))
    if _demands_missing_tool(request, given):
        options = set(options) - {"tool_choice"}
    if _takes_cache(given.get("cache"), api, profile):
        options = {*options, "cache"}
    fitted, dropped = _options(given, options, profile)
    receiver = _Receiver(api, profile.file_types, through_ai_sdk)
    if receiver.is_respelled and fitted.get("provider_options"):
        fitted["provider_options"] = _respelled_data(fitted["provider_options"])

    tools = [_tool(tool, profile) for tool in request.tools]
    messages = request.converted(receiver, partial(_message, receiver=receiver))
    request = replace(request, messages=messages, tools=tools, options=fitted)
    request = _with_output_format(request, api, profile)
    if profile.alternating_roles:
        request = alternate(request)
    return request, [_notice(name, key) for key in dropped]


def _takes_cache(value: object, api: Api, profile: Profile) -> bool:
    """Whether the `cache` option applies. Any marks can be turned off, but few have a lifetime."""
    if not value:
        return profile.prompt_cache in (*CONTROL_STYLES, "breakpoints")
    return profile.prompt_cache in CONTROL_STYLES and api in ("anthropic", "chat")


def _options(
    given: Mapping[str, Any], carried: Collection[str], profile: Profile
) -> tuple[dict[str, Any], list[str]]:
    """The options that the model takes, and the names of those whose loss makes a difference."""
    values = option_values(given)
    unsupported = AnyOptions.__annotations__.keys() - {*carried, *_NEVER_SENT}
    unsupported |= profile.unsupported_options
    unsupported |= {
        option
        for option, setting in profile.unsupported_values
        if option in values and setting_of(option, values[option]) == setting
    }
    fitted = {key: value for key, value in given.items() if key not in unsupported}
    if parts := fitted.get("reasoning"):
        kept = {key: part for key, part in parts.items() if f"reasoning.{key}" not in unsupported}
        fitted["reasoning"] = kept or None
    if "cache" in profile.unsupported_options and "cache" in carried:  # It is on by default.
        fitted["cache"] = False
    # Every other switch is off by default, so leaving out its False changes nothing.
    return fitted, [
        key
        for key, value in values.items()
        if key in unsupported
        and value is not None
        and (value is not False or key == "parallel_tool_calls")
    ]


def _idle_tool_options(request: ModelRequest, options: Mapping[str, Any], api: Api) -> list[str]:
    """The options about tools that don't apply to this step."""
    if not request.tools:
        return ["tool_choice", "parallel_tool_calls"]
    if options.get("tool_choice") in (None, "auto", "none"):
        return []
    # A model that must always call could never answer, so the demand ends once it is met.
    # Anthropic pauses a turn only after a call of one of its own tools.
    is_paused = api == "anthropic" and any(m.role == "assistant" for m in request.messages[-1:])
    return ["tool_choice"] if is_paused or _follows_a_call(request) else []


def _demands_missing_tool(request: ModelRequest, options: Mapping[str, Any]) -> bool:
    """Whether `tool_choice` names a tool that this step lacks, as after a deploy or a handoff."""
    if not isinstance(choice := options.get("tool_choice"), Mapping):
        return False
    names: list[object] = []
    for tool in request.tools:
        if isinstance(tool, ToolSpec):
            names += [tool.name, f"{tool.namespace}.{tool.name}"]
        else:
            names += [tool.get("name"), tool.get("type")]
    return choice.get("required_function_name") not in names


def _follows_a_call(request: ModelRequest) -> bool:
    """Whether the model is about to read tool results, even if a hook put messages after them."""
    if any(_answered(message) for message in request.messages[-1:]):
        return True
    latest = _answered(request.original[-1]) if request.original else set()
    return bool(latest) and any(latest & _answered(m) for m in reversed(request.messages))


def _answered(message: Message) -> set[str]:
    return {c.call_id for c in message.contents if isinstance(c, FunctionResultContent)}


def _tool(tool: ToolSpec | Mapping[str, Any], profile: Profile) -> ToolSpec | Mapping[str, Any]:
    if not isinstance(tool, ToolSpec):
        return tool
    parameters = in_dialect(tool.parameters, profile.schema_dialect)
    return replace(tool, parameters=parameters, output_schema=finite(tool.output_schema))


def left_out(option: str) -> str:
    """The words that follow the model's name in the notice of a dropped option."""
    return f"doesn't take the option {option} in this request, so it was left out"


def _notice(name: str, option: str) -> AgentResponseUpdate:
    message = f"{name} {left_out(option)}"
    return AgentResponseUpdate(
        event=RunEvent(type="notice", kind="dropped_option", message=message)
    )


def schema_prompt(schema: Mapping[str, Any]) -> str:
    ask = "Give your final answer as JSON alone, without a code fence, to fit this schema:"
    return f"{ask}\n{json.dumps(schema, ensure_ascii=False)}"


def _with_output_format(request: ModelRequest, api: Api, profile: Profile) -> ModelRequest:
    """Put the output schema in the prompt if need be, and keep only what the server enforces."""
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
    return with_schema_prompt(request, schema)


def with_schema_prompt(request: ModelRequest, schema: Mapping[str, Any]) -> ModelRequest:
    """Add the schema to the instructions, ahead of those that differ from run to run."""
    parts = instruction_parts(request)
    opening = "\n\n".join([*parts[:1], schema_prompt(schema)])
    if len(parts) < 2:
        return replace(request, instructions=opening)
    return replace(request, instructions=f"{opening}\n{parts[1]}", shared_instructions=opening)


def _message(message: Message, receiver: _Receiver) -> Message:
    """Fit a message. It stays the same object if nothing changes, so its conversion is cached."""

    def fit_content(content: Content, is_result: bool = False) -> Content:
        if receiver.is_respelled:
            content = _with_respelled_data(content)
        if isinstance(content, FunctionResultContent):
            items = [fit_content(item, is_result=True) for item in content.items]
            return _updated(content, "items", items)
        if message.role == "assistant" or not isinstance(content, File):
            return content
        file_type = FileType.of(content)
        try:
            return _file(content, file_type, receiver, is_result)
        except ValueError as error:
            # This leaves out the file's URL, which may hold a signature.
            name = f" {preview(content.name)!r}" if content.name else ""
            problem = f"can't send the {file_type.media_type} file{name}: {error}"
        if not (is_result or marks.BACKGROUND.of(message)):
            raise ModelError("invalid_input", problem)
        # The result is stored permanently, so refusing it would end the conversation.
        return TextContent(text=f"[Left out: {problem}]")

    if receiver.is_respelled:
        message = _with_respelled_data(message)
    return _updated(message, "contents", [fit_content(content) for content in message.contents])


def _file(file: File, file_type: FileType, receiver: _Receiver, is_result: bool) -> Content:
    """The file in a form that the receiver takes. Raises ValueError if there is none."""
    kind, media_type = file_type
    if isinstance(file, DataContent) and kind == "text":
        return _text_file(file, media_type, receiver)
    if media_type == _UNTYPED and not file.name:
        if isinstance(file, DataContent) and is_result:
            return TextContent(text=f"[{len(file.data):,} bytes of an unknown type, not shown]")
        if isinstance(file, DataContent) and receiver.api not in ("gateway", "custom"):
            raise ValueError("its type is unknown; give it a media_type or a name")
    elif not (isinstance(file, HostedFileContent) or matches(media_type, receiver.file_types)):
        takes = ", ".join(["text", *(one for one in receiver.file_types if one != "text/plain")])
        raise ValueError(f"this model takes no {media_type}, only {takes}")
    if obstacle := _obstacle(file, file_type, receiver, is_result):
        raise ValueError(obstacle)
    # Servers read the type from a data URI's header, and take its data only as base64.
    header = f"data:{media_type};base64,"
    if isinstance(file, DataContent) and not file.uri.startswith(header):
        return file.model_copy(update={"uri": header + base64.b64encode(file.data).decode()})
    return file


def _text_file(file: DataContent, media_type: str, receiver: _Receiver) -> Content:
    """A text file becomes text, unless the server has a place of its own for `text/plain`."""
    if not is_text(file.media_type):
        file = file.model_copy(update={"media_type": media_type})
    text = file.as_text()
    if "text/plain" in receiver.file_types:
        return file
    name = f" name={json.dumps(file.name, ensure_ascii=False)}" if file.name else ""
    framed = f"\n<file{name}>\n{text}\n</file>\n"
    return TextContent(text=framed, additional_properties=file.additional_properties)


def _obstacle(file: File, file_type: FileType, receiver: _Receiver, is_result: bool) -> str | None:
    """Why the API can't carry a file in this form, whichever model is behind it."""
    kind, media_type = file_type
    match receiver.api, file:
        case _, HostedFileContent() if receiver.through_ai_sdk:
            return "the AI SDK takes no file id; send the data or a URL"
        case "chat" | "responses", _ if kind == "video":
            return "OpenAI's APIs take no video as a file"
        case "chat", HostedFileContent() if kind != "document":
            return f"Chat Completions takes no {kind} by file id; send its data"
        case "chat", UriContent() if kind != "image":
            return (
                "Chat Completions takes only images by URL; send its data, or use an openai: model"
            )
        case "chat", DataContent() if kind == "audio" and media_type not in AUDIO_FORMATS:
            return "Chat Completions takes audio only as WAV or MP3"
        case "responses", UriContent() if kind == "audio":
            return "the Responses API takes no audio by URL; send its data"
        # The AI SDK would download any other link, or send it as if it were the file's text.
        case "responses", UriContent() if receiver.through_ai_sdk:
            if kind != "image" and media_type != _PDF:
                return "the AI SDK takes only images and PDFs by URL; send its data"
        case "responses", _ if kind == "audio" and not is_result:
            if not (isinstance(file, DataContent) and media_type in AUDIO_FORMATS):
                return "the Responses API takes audio in a message only as WAV or MP3 data"
        case "anthropic", UriContent() if media_type not in (*_ANTHROPIC_FILES, "image/*"):
            return f"Anthropic takes no link to {media_type}, only to images and PDFs"
        case "anthropic", DataContent() if media_type not in _ANTHROPIC_FILES:
            return "Anthropic takes only JPEG, PNG, GIF, WebP, PDF and text"
    return None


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
