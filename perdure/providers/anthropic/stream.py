"""The events of a Messages stream, as content."""

import json
from contextlib import suppress
from dataclasses import dataclass, field

from perdure.protocol.annotations import Annotation, TextSpan
from perdure.protocol.content import (
    AnyContent,
    FunctionCallContent,
    TextContent,
    TextReasoningContent,
    UnknownContent,
    UsageContent,
)
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import plain
from perdure.providers.anthropic.blocks import NAMESPACE
from perdure.providers.bodies import Object, without
from perdure.providers.failures import StreamError
from perdure.providers.streaming import (
    CallIds,
    Growing,
    JoiningParser,
    TextDelta,
    arguments_text,
    refusal,
)
from perdure.providers.usage import anthropic_counts, anthropic_usage, present

_FINISH_REASONS = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
    "pause_turn": "pause",
    "compaction": "pause",
}
_FAILURES = ("schema_enforcement_failed", "server_timeout")
_STOP_FIELDS = ("container", "stop_reason", "stop_details")
_CHARACTERS_PER_TOKEN = 3
_GROWING_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "input_json_delta": "partial_json",
}


@dataclass
class _Open:
    """A block that has started."""

    id: str
    raw: Object
    body: Growing = field(default_factory=Growing)
    citations: list[Object] = field(default_factory=list)

    def fragment(self, piece: str) -> list[AnyContent]:
        kind = self.raw["type"]
        if piece and kind == "text":
            return [TextContent(text=piece, id=self.id)]
        if piece and kind == "thinking":
            return [TextReasoningContent(text=piece, id=self.id)]
        if piece and kind == "tool_use":
            return [FunctionCallContent(call_id=self.id, arguments=piece)]
        return []


class MessagesParser(JoiningParser):
    """Turns the events of a Messages stream into the fragments of one message."""

    def __init__(self, origin: str, thinking_dropped: bool = False) -> None:
        self.began = self.done = False
        self._kept: Object = {"origin": origin}
        if thinking_dropped:
            self._kept["thinking_dropped"] = True
        self._open: dict[int, _Open] = {}
        self._call_ids = CallIds()
        self._usage: Object = {}
        self._stop: Object = {}
        self._message: Object = {}
        self._hosted_characters = 0

    def feed(self, data: str | Object) -> list[AnyContent]:
        event = json.loads(data) if isinstance(data, str) else data
        if event.get("error") or event.get("type") == "error":
            raise StreamError(event)
        self.began = True
        match event.get("type"):
            case "content_block_delta":
                return _grow(self._open[event["index"]], event["delta"])
            case "content_block_start":
                return self._start(event["index"], event["content_block"])
            case "content_block_stop" if event["index"] in self._open:
                return _close(self._open.pop(event["index"]))
            case "message_start":
                return self._begin(event["message"])
            case "message_delta":
                self._usage |= present(event.get("usage"))  # The counts are running totals.
                self._stop |= present(event["delta"])
            case "message_stop":
                self.done = True
        return []

    def text_delta(self, event: Object) -> TextDelta | None:
        if event.get("type") != "content_block_delta":
            return None
        name = _GROWING_FIELDS.get(event["delta"]["type"])
        return ((event["index"], name), event["delta"], name) if name else None

    def finish(self) -> AgentResponseUpdate | None:
        reason = self._stop.get("stop_reason")
        if not (reason or self.done):
            return None
        if reason in _FAILURES:
            raise StreamError({"code": reason, "message": f"the answer is void ({reason})"})
        contents = [content for block in self._open.values() for content in _close(block)]
        details = self._stop.get("stop_details") or {}
        if reason == "refusal":
            contents.append(refusal(details.get("explanation") or "The model declined to answer."))
        if details:
            self._kept["stop_details"] = details
        if container := self._stop.get("container"):
            self._kept["container"] = container["id"]
        ordinary = "tool_calls" if self._call_ids else "stop"
        return AgentResponseUpdate(
            role="assistant",
            contents=[*contents, self._usage_content()],
            finish_reason=_FINISH_REASONS.get(str(reason), ordinary),
            additional_properties={NAMESPACE: self._kept},
        )

    def used(self) -> list[UsageContent]:
        return [self._usage_content()] if self._usage else []

    def _begin(self, message: Object) -> list[AnyContent]:
        """The message may have content already: a program's next call, or a whole answer."""
        self._message = message
        self._usage = present(message.get("usage"))
        self._stop = present({key: message.get(key) for key in _STOP_FIELDS})
        contents = []
        blocks = message.get("content") or ()
        # Negative indexes keep these blocks apart from those that follow, which may count from 0.
        for index, raw in enumerate(blocks, -len(blocks)):
            contents += self._start(index, raw)
            contents += _close(self._open.pop(index))
        return contents

    def _usage_content(self) -> UsageContent:
        first_input = anthropic_counts(present(self._message.get("usage"))).input_token_count
        estimate = None
        if first_input and self._hosted_characters:
            # The input count adds up every round of a hosted tool, so it isn't the context's size.
            added = self._hosted_characters // _CHARACTERS_PER_TOKEN
            estimate = first_input + added + self._usage.get("output_tokens", 0)
        return anthropic_usage(self._usage, self._message, estimate)

    def _start(self, index: int, raw: Object) -> list[AnyContent]:
        block = self._open[index] = _Open(f"block_{index}", raw)
        if raw["type"].endswith("_tool_result"):
            self._hosted_characters += len(json.dumps(raw))
        if raw["type"] == "tool_use":
            block.id = self._call_ids.claim(raw.get("id"))
            call = FunctionCallContent(call_id=block.id, name=raw["name"])
            if rest := present(without(raw, "type", "id", "name", "input")):
                call.additional_properties = _keeping(rest)
            return [call]
        if raw["type"] in ("text", "thinking"):
            block.citations += raw.get("citations") or ()
            return block.fragment(block.body.add(raw.get(raw["type"]) or ""))
        return []


def as_event(value: Object) -> Object:
    """The event that stands for a whole message, which a proxy such as LiteLLM may send."""
    if value["type"] != "message":
        return value
    # A body that parses is complete, whether or not it says why it stopped.
    reason = value.get("stop_reason") or "end_turn"
    return {"type": "message_start", "message": value | {"stop_reason": reason}}


def _grow(block: _Open, delta: Object) -> list[AnyContent]:
    if name := _GROWING_FIELDS.get(delta["type"]):
        return block.fragment(block.body.add(delta[name]))
    if delta["type"] == "citations_delta":
        block.citations.append(delta["citation"])
        return []
    # A signature, or part of a block that we don't know: the delta's fields are the block's.
    for name, value in present(without(delta, "type")).items():
        before = block.raw.get(name)
        block.raw[name] = before + value if isinstance(before, str) else value
    return []


def _close(block: _Open) -> list[AnyContent]:
    raw, body = block.raw, "".join(block.body.pieces)
    last = block.fragment(block.body.flush())
    match raw["type"]:
        case "text":
            if block.citations and body:
                length = len(TextContent(text=body).text)
                notes = [_citation(citation, length) for citation in block.citations]
                last.append(TextContent(text="", id=block.id, annotations=notes))
        case "thinking":
            if raw.get("signature"):
                last.append(TextReasoningContent(id=block.id, protected_data=raw["signature"]))
        case "redacted_thinking":
            hidden = TextReasoningContent(id=block.id, protected_data=raw["data"])
            hidden.additional_properties = _keeping(without(raw, "data"))
            last.append(hidden)
        case "tool_use":
            if not body and raw.get("input"):
                last += block.fragment(arguments_text(raw["input"]))
        case _:
            last.append(_hosted(raw, body))
    return last


def _hosted(raw: Object, arguments: str) -> AnyContent:
    """What Anthropic's own tools did, and any block that we don't know, kept whole."""
    if raw["type"] in ("server_tool_use", "mcp_tool_use"):
        return FunctionCallContent(
            call_id=raw["id"],
            name=raw["name"],
            arguments=arguments or arguments_text(raw.get("input")),
            hosted=True,
            server_name=raw.get("server_name"),
            additional_properties=_keeping(without(raw, "input")),
        )
    with suppress(ValueError):
        raw = raw | {"input": json.loads(arguments)}
    # The prefix keeps Anthropic's block types apart from our content types.
    return UnknownContent(type=f"{NAMESPACE}.{raw['type']}", additional_properties=_keeping(raw))


def _citation(raw: Object, length: int) -> Annotation:
    """A citation supports the whole of its block."""
    return Annotation(
        title=raw.get("title") or raw.get("document_title"),
        url=raw.get("url") or raw.get("source"),
        file_id=raw.get("file_id"),
        snippet=raw.get("cited_text"),
        annotated_regions=[TextSpan(start_index=0, end_index=length)],
        additional_properties={NAMESPACE: raw},
    )


def _keeping(raw: Object) -> Object:
    return {NAMESPACE: {"block": plain(raw)}}
