"""Input in the formats of OpenAI's Chat Completions and Responses APIs, rewritten as our messages.

An item counts as OpenAI's only by something that ours never have, so the formats can be mixed.
Nothing that ties a message to OpenAI is kept, so that any provider can continue the conversation.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from perdure.protocol import marks
from perdure.protocol.files import file_fields, media_type_of
from perdure.protocol.messages import Message
from perdure.protocol.values import preview

Item = dict[str, Any]

_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_FIELDS = {
    *("name", "tool_calls", "tool_call_id", "function_call", "refusal", "annotations"),
    *("reasoning_content", "weight"),
}
_CALLS = ("function_call", "custom_tool_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")
_LEFT_OUT = ("reasoning", "web_search_call", "file_search_call", "mcp_list_tools")
"""OpenAI's own work on an answer, which no other server can take up."""
_UNSUPPORTED = (
    *("item_reference", "compaction", "code_interpreter_call", "image_generation_call"),
    *("computer_call", "shell_call", "local_shell_call", "apply_patch_call"),
    *("mcp_call", "mcp_approval_request"),
)
_PARTS = (
    *("input_text", "output_text", "refusal", "image_url", "input_image"),
    *("file", "input_file", "input_audio"),
)


def is_openai(item: object) -> bool:
    if not isinstance(item, dict) or item.keys() & {"contents", "hosted"}:
        return False
    if "role" not in item:
        return item.get("type") in ("message", *_CALLS, *_RESULTS, *_LEFT_OUT, *_UNSUPPORTED)
    content = item.get("content", "")
    parts = content if isinstance(content, list) else []
    return (
        item["role"] == "developer"
        or (item["role"] == "assistant" and content is None)
        or item.get("type") == "message"
        or bool(item.keys() & _FIELDS)
        or _has_only_foreign_extras(item)
        or any(isinstance(part, dict) and part.get("type") in _PARTS for part in parts)
    )


def _has_only_foreign_extras(item: Item) -> bool:
    """Whether it is plain text with fields of an application's own, such as a timestamp."""
    extras = item.keys() - {"role", "content"}
    is_text = isinstance(item.get("content"), str)
    return is_text and bool(extras) and extras.isdisjoint(Message.model_fields)


def add_openai(messages: list[Any], item: Item, path: str) -> None:
    """Add what an item says to the messages that came before it."""
    with _at(path):
        message = _message_of(item)
    if not message:
        return
    # The Responses API lists the text and each call of one answer as items of their own.
    match messages[-1:]:
        case [{"role": "assistant", "contents": [*_, {"type": last}] as said}] if message[
            "role"
        ] == "assistant" and (
            item.get("type") in _CALLS or (last == "function_call" and "type" in item)
        ):
            messages[-1]["contents"] = [*said, *message["contents"]]
        case _:
            messages.append(message)


def _message_of(item: Item) -> Item | None:
    kind, role = item.get("type") or "message", item.get("role")
    if kind in _LEFT_OUT:
        return None
    if kind in _CALLS:
        return {"role": "assistant", "contents": [_call(_text(item, "call_id"), item)]}
    if kind in _RESULTS:
        return _result(_text(item, "call_id"), item, "output")
    if kind != "message":
        raise ValueError(
            f"an item of type {preview(str(kind), 50)!r} can't be imported; "
            "leave it out, or write it as a message"
        )
    if role == "tool":
        return _result(_text(item, "tool_call_id"), item, "content")
    if role == "function":
        return _result(_legacy_id(item), item, "content")
    if not (isinstance(role, str) and role in _ROLES):
        raise ValueError(f"`role` must be {', '.join(_ROLES)} or tool")
    contents = _contents(item, "content") + _calls(item)
    if item.get("refusal"):
        contents.append(_part({"type": "refusal", "refusal": item["refusal"]}))
    if role == "assistant" and not contents:
        return None
    return {"role": _ROLES[role], "contents": contents, "author_name": item.get("name")}


def _calls(message: Item) -> list[Item]:
    calls = []
    listed = message.get("tool_calls") or []
    if not isinstance(listed, list):
        raise ValueError("`tool_calls` must be a list")
    for index, call in enumerate(listed):
        with _at(f"tool_calls.{index}"):
            calls.append(_call(_text(call, "id"), call.get("function") or call.get("custom")))
    if legacy := message.get("function_call"):
        calls.append(_call(_legacy_id(legacy), legacy))
    return calls


def _legacy_id(function: object) -> str:
    """The deprecated `function_call` has no id. Its result names the function instead."""
    return f"call_{_text(function, 'name')}"


def _call(call_id: str, function: Any) -> Item:
    name = _text(function, "name")
    # A custom tool takes plain text, while other providers know only JSON arguments.
    arguments = {"input": function["input"]} if "input" in function else function.get("arguments")
    if not isinstance(arguments, str | dict | None):
        raise ValueError("`arguments` must be JSON text or an object")
    return {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments or ""}


def _result(call_id: str, item: Item, field: str) -> Item:
    if field not in item:
        raise ValueError(f"`{field}` is missing")
    contents = _contents(item, field)
    texts = [content["text"] for content in contents if content["type"] == "text"]
    result = {"type": "function_result", "call_id": call_id, "result": "\n".join(texts)}
    items = contents if len(texts) < len(contents) else []
    return {"role": "tool", "contents": [{**result, "items": items}]}


def _contents(item: Item, field: str) -> list[Item]:
    content = item.get(field)
    if content is None or isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    if not isinstance(content, list):
        raise ValueError(f"`{field}` must be text or a list of parts")
    contents = []
    for index, part in enumerate(content):
        with _at(f"{field}.{index}"):
            contents.append(_part(part))
    return contents


def _part(part: Any) -> Item:
    match kind := _text(part, "type"):
        case "text" | "input_text" | "output_text":
            return {"type": "text", "text": _text(part, "text")}
        case "refusal":
            refusal = marks.OUTPUT_KIND.properties("refusal")
            return {"type": "text", "text": _text(part, kind), "additional_properties": refusal}
        case "input_image" if part.get("file_id"):
            return {"type": "hosted_file", "file_id": part["file_id"], "media_type": "image/*"}
        case "image_url" if isinstance(image := part.get(kind), dict):
            return _image(_text(image, "url"))
        case "image_url" | "input_image":
            return _image(_text(part, "image_url"))
        case "input_audio":
            audio = part.get(kind)
            return file_fields(_text(audio, "data"), None, f"audio/{_text(audio, 'format')}")
        case "file" | "input_file":
            return _file(part["file"] if isinstance(part.get("file"), dict) else part)
    raise ValueError(f"a part of type {preview(kind, 50)!r} can't be imported")


def _image(url: str) -> Item:
    named = media_type_of(urlsplit(url[:4000]).path) or ""
    return file_fields(url, None, named if named.startswith("image/") else "image/*")


def _file(file: Item) -> Item:
    name = file.get("filename")
    if file.get("file_id"):
        return {"type": "hosted_file", "file_id": file["file_id"], "name": name}
    source = _text(file, "file_url" if file.get("file_url") else "file_data")
    # OpenAI's links need no extension, and its documentation gives them for PDFs.
    is_unnamed = file.get("file_url") and not media_type_of(name or urlsplit(source).path)
    return {**file_fields(source, name, "application/pdf" if is_unnamed else None), "name": name}


def _text(holder: object, field: str) -> str:
    value = holder.get(field) if isinstance(holder, dict) else None
    if not isinstance(value, str):
        raise ValueError(f"`{field}` is missing, or is not text")
    return value


@contextmanager
def _at(path: str) -> Iterator[None]:
    """Say where an error is. Nested places join into one path."""
    try:
        yield
    except ValueError as error:
        inner = str(error)
        rest = f".{inner.removeprefix('at ')}" if inner.startswith("at ") else f": {inner}"
        raise ValueError(f"at {path}{rest}") from None
