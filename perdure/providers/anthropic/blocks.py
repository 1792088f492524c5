"""Messages as content blocks.

What the API needs back is kept under `additional_properties["anthropic"]`: on content, `block` has
the raw fields that we don't model; on a message, `origin` says which server they are for. Other
keys there are the caller's provider data.
"""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from perdure.protocol.content import (
    Content,
    DataContent,
    ErrorContent,
    FunctionApprovalResponseContent,
    FunctionCallContent,
    FunctionResultContent,
    HostedFileContent,
    TextContent,
    TextReasoningContent,
    UriContent,
    UserInputRequest,
)
from perdure.protocol.messages import Message
from perdure.protocol.values import get_namespaced_value
from perdure.providers.bodies import Object, to_json, without
from perdure.providers.errors import ModelError
from perdure.providers.fitting import FileType
from perdure.providers.model import File
from perdure.providers.schemas import finite

NAMESPACE = "anthropic"
THINKING = ("thinking", "redacted_thinking")
_NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")


@dataclass(frozen=True, slots=True)
class Block:
    """A content block, encoded once.

    `encoded` leaves out what depends on the rest of the request: call id, toolset and cache mark.
    """

    kind: str
    encoded: bytes
    call_id: str = ""
    cache: object = None
    cites: bool = False
    is_input: bool = False
    toolset: str | None = None

    @classmethod
    def of(cls, raw: Object, from_user: bool = False) -> "Block":
        kind = str(raw["type"])
        key = _id_key(kind)
        parts = [raw, *(raw.get("content", ()) if kind == "tool_result" else ())]
        return cls(
            kind,
            to_json(without(raw, "cache_control", "toolset_name", key)),
            raw.get(key, ""),
            None if kind in THINKING else raw.get("cache_control"),
            any(get_namespaced_value(part, "citations", "enabled") for part in parts),
            from_user and kind != "tool_result",
            raw.get("toolset_name"),
        )

    @property
    def is_server_call(self) -> bool:
        return self.kind.endswith("_tool_use")

    def encode(self, mark: object) -> bytes:
        """The whole block as JSON. `mark` is the `cache_control` to send, if any."""
        late = b""
        if self.call_id:
            late = b',"%b":%b' % (_id_key(self.kind).encode(), to_json(self.call_id))
        if self.toolset:
            late += b',"toolset_name":%b' % to_json(self.toolset)
        if mark:
            late += b',"cache_control":%b' % to_json(mark)
        return b"%b%b}" % (self.encoded[:-1], late) if late else self.encoded


def _id_key(kind: str) -> str:
    return "id" if kind.endswith("tool_use") else "tool_use_id"


# The API refuses an empty message, and leaving one out would have the model continue its own.
EMPTY = Block.of({"type": "text", "text": "(empty)"}, from_user=True)


def private(holder: Message | Content, key: str) -> Any:
    return get_namespaced_value(holder.additional_properties, NAMESPACE, key)


def text_blocks(text: str | None) -> list[Block]:
    return [Block.of(raw) for raw in _text(text or "")]


def blocks_of(message: Message, origin: str) -> list[Block]:
    is_model, own = message.role == "assistant", private(message, "origin") == origin
    raws = [
        _provider_data(content) | raw
        for content in message.contents
        for raw in (_output(content, own) if is_model else _input(content, message.role))
    ]
    if not raws:
        blank = all(isinstance(content, TextContent) for content in message.contents)
        return [EMPTY] if blank and message.role == "user" else []
    if message.role == "system" and any(raw["type"] != "text" for raw in raws):
        raise ModelError("invalid_input", "a system message for Anthropic can hold only text")
    if control := private(message, "cache_control"):
        raws[-1].setdefault("cache_control", control)
    return [Block.of(raw, not is_model) for raw in raws]


def _provider_data(content: Content) -> Object:
    data = content.additional_properties.get(NAMESPACE)
    return without(data, "block", "content") if isinstance(data, Mapping) else {}


def _text(text: str) -> list[Object]:
    return [{"type": "text", "text": text}] if text.strip() else []


def _input(content: Content, role: str) -> list[Object]:
    match content:
        case TextContent():
            return _text(content.text)
        case DataContent() | UriContent() | HostedFileContent():
            return [_file_block(content)]
        case FunctionResultContent():
            return [_result(content)]
        case ErrorContent() if role == "tool":
            return _text(content.message)
    if isinstance(content, UserInputRequest | FunctionApprovalResponseContent):
        return []
    reason = f"content of type {content.type!r} in a {role} message can't be sent"
    raise ModelError("invalid_input", reason)


def _result(result: FunctionResultContent) -> Object:
    block: Object = {"type": "tool_result", "tool_use_id": _valid_name(result.call_id)}
    parts = [] if any(isinstance(i, TextContent) for i in result.items) else _text(result.result)
    for item in result.items:
        try:
            parts += [_provider_data(item) | raw for raw in _input(item, "tool")]
        except ModelError as error:
            # The result is stored permanently, so refusing it would end the conversation.
            parts += _text(f"[Left out: {error.message}]")
    for part in parts:
        if "cache_control" in part:
            block["cache_control"] = part.pop("cache_control")
    if result.exception is not None:
        block["is_error"] = True
        parts = parts or _text("The tool failed.")
    return block | {"content": parts} if parts else block


def _output(content: Content, own: bool) -> list[Object]:
    kept = private(content, "block") if own else None
    match content:
        case TextContent():
            citations = [_citation(note.additional_properties) for note in content.annotations]
            cited = {"citations": citations} if own and citations and all(citations) else {}
            return [raw | cited for raw in _text(content.text)]
        case TextReasoningContent(protected_data=secret):
            if not (own and secret):
                return []
            if kept:
                return [{**kept, "data": secret}]
            return [{"type": "thinking", "thinking": content.text, "signature": secret}]
        case FunctionCallContent() if kept or not content.hosted:
            call = {"id": _valid_name(content.call_id), "name": _valid_name(content.name)}
            arguments = {}
            with suppress(ValueError):  # They were cut short, and the call's result says so.
                arguments = finite(content.parse_arguments())
            return [{"type": "tool_use", **call, **(kept or {}), "input": arguments}]
    return [dict(kept)] if kept else []


def _citation(properties: Mapping[str, Any]) -> Object:
    # Answers have a file_id, which requests may not.
    return without(properties.get(NAMESPACE) or {}, "file_id")


def _valid_name(name: str) -> str:
    """Make another provider's id, such as `functions.lookup:0`, valid. A hash keeps it unique."""
    valid = _NOT_IN_A_NAME.sub("_", name)
    if valid == name and 0 < len(name) <= 128:
        return name
    return f"{valid[:48]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _file_block(file: File) -> Object:
    kind, media_type = FileType.of(file)
    source: Object
    match file:
        case HostedFileContent():
            source = {"type": "file", "file_id": file.file_id}
        case UriContent():
            source = {"type": "url", "url": file.uri}
        case _ if kind == "text":
            source = {"type": "text", "media_type": "text/plain", "data": file.as_text()}
        case _:
            data = file.uri.partition(",")[2]
            source = {"type": "base64", "media_type": media_type, "data": data}
    if kind == "image":
        return {"type": "image", "source": source}
    return {"type": "document", "source": source, **({"title": file.name} if file.name else {})}
