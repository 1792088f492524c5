"""The AI SDK's events as the fragments of one message."""

import json
from collections import defaultdict
from typing import Any

from ai.types import events, media
from ai.types.usage import Usage as SdkUsage

from perdure.protocol import marks
from perdure.protocol.content import (
    AnyContent,
    Content,
    FunctionCallContent,
    FunctionResultContent,
    TextContent,
    TextReasoningContent,
    UsageContent,
)
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.usage import Usage
from perdure.protocol.values import get_namespaced_value, merge_properties
from perdure.providers.aisdk.tap import NO_ARGUMENTS, REFUSAL
from perdure.providers.aisdk.target import NAMESPACE, Destination
from perdure.providers.failures import ErrorClassifier
from perdure.providers.streaming import CallIds, Growing, refusal


class AnswerBuilder:
    """Turns the AI SDK's events for one request into the fragments of one message."""

    def __init__(self, target: Destination) -> None:
        self._target = target
        self.began = False
        self._end: events.StreamEnd | None = None
        self._growing: defaultdict[tuple[str, str], Growing] = defaultdict(Growing)
        self._seals: dict[str, dict[str, Any]] = {}
        self._commentary: set[str] = set()
        self._ids = CallIds()
        self._call_ids: dict[str, str] = {}
        self._has_calls = False

    def add(self, event: events.Event) -> list[AnyContent]:
        self.began = True
        metadata = event.provider_metadata
        match event:
            case events.TextStart():
                item = get_namespaced_value(metadata, "openai", "raw_item", {})
                if item.get("phase") == "commentary":
                    self._commentary.add(event.block_id)
            case events.TextDelta():
                return self._text(event.block_id, self._grow("text", event.block_id, event.chunk))
            case events.ReasoningDelta():
                return self._reasoning(event.block_id, event.chunk, metadata)
            case events.ReasoningStart() | events.ReasoningEnd():
                return self._reasoning(event.block_id, "", metadata)
            case events.ToolStart() | events.BuiltinToolStart():
                hosted = isinstance(event, events.BuiltinToolStart)
                self._has_calls |= not hosted
                call_id = self._call_ids[event.tool_call_id] = self._ids.claim(event.tool_call_id)
                return [FunctionCallContent(call_id=call_id, name=event.tool_name, hosted=hosted)]
            case events.ToolDelta() | events.BuiltinToolDelta() if event.chunk != NO_ARGUMENTS:
                call_id = self._call_ids[event.tool_call_id]
                arguments = self._grow("call", call_id, event.chunk)
                return [FunctionCallContent(call_id=call_id, arguments=arguments)]
            # A function's item in the Responses API would go back with broken arguments.
            case events.ToolEnd() if self._target.api == "responses":
                pass
            case events.ToolEnd() | events.BuiltinToolEnd() if metadata:
                call_id = self._call_ids[event.tool_call_id]
                kept = {NAMESPACE: {"metadata": metadata}}
                return [FunctionCallContent(call_id=call_id, additional_properties=kept)]
            case events.BuiltinToolResult():
                return [self._hosted_result(event)]
            case events.FileEvent() if not event.block_id.endswith(":partial"):
                uri = media.data_to_data_url(event.data, event.media_type)
                return [Content.from_uri(uri, event.media_type, name=event.filename)]
            case events.StreamEnd():
                self._end = event
        return []

    def finish(
        self, classifier: ErrorClassifier, stated: list[UsageContent]
    ) -> AgentResponseUpdate:
        """The last update. `stated` is the usage as read below the SDK, where that is possible."""
        if self._end is None:
            raise classifier.broke("network", "the stream ended before the answer was complete")
        reason, metadata = self._end.finish_reason, self._end.provider_metadata
        if reason == "error":
            raise classifier.refused("the model ended its answer with an error")
        if "pause_turn" in (
            get_namespaced_value(metadata, "anthropic", "stop_reason"),
            get_namespaced_value(metadata, "gateway", "finish_reason"),
        ):
            reason = "pause"
        elif reason not in ("length", "content_filter"):
            reason = "tool_calls" if self._has_calls else "stop"
        contents = [
            content
            for (kind, block), growing in self._growing.items()
            if kind == "text"
            for content in self._text(block, growing.flush())
        ]
        contents += stated
        if self._end.usage and not stated:
            contents.append(UsageContent(usage_details=_usage(self._end.usage)))
        return AgentResponseUpdate(
            role="assistant",
            contents=contents,
            finish_reason=reason,
            additional_properties={NAMESPACE: {"origin": self._target.origin}},
        )

    def _grow(self, kind: str, block: str, chunk: str) -> str:
        return self._growing[kind, block].add(chunk)

    def _text(self, block: str, text: str) -> list[AnyContent]:
        if not text:
            return []
        if block == REFUSAL:
            return [refusal(text)]
        phase = marks.PHASE.properties("commentary") if block in self._commentary else {}
        return [TextContent(text=text, id=block or None, additional_properties=phase)]

    def _reasoning(
        self, block: str, chunk: str, metadata: dict[str, Any] | None
    ) -> list[AnyContent]:
        """The provider's metadata holds the signature, so all of it is the protected data."""
        if self._target.api == "responses":
            # The SDK splits an item into blocks, and the provider stored no item with this id.
            block, _, part = block.rpartition(":")
            if chunk and part != "0" and not self._growing["part", f"{block}:{part}"].pieces:
                chunk = self._grow("part", f"{block}:{part}", f"\n\n{chunk}")
            key = "reasoning_encrypted_content"
            sealed = get_namespaced_value(metadata, "openai", key)
            metadata = {"openai": {key: sealed}} if sealed else None
        text, seal = self._grow("reasoning", block, chunk), None
        if metadata:
            self._seals[block] = merge_properties(self._seals.get(block, {}), metadata)
            seal = json.dumps(self._seals[block])
        if not (text or seal):
            return []
        return [TextReasoningContent(text=text, id=block or None, protected_data=seal)]

    def _hosted_result(self, event: events.BuiltinToolResult) -> FunctionResultContent:
        part = event.result
        result = json.dumps(part.result, ensure_ascii=False, default=str)
        metadata = event.provider_metadata or part.provider_metadata
        return FunctionResultContent(
            call_id=self._call_ids.get(part.tool_call_id, part.tool_call_id),
            result=result,
            exception=result if part.is_error else None,
            additional_properties={NAMESPACE: {"metadata": metadata, "name": part.tool_name}},
        )


def _usage(usage: SdkUsage) -> Usage:
    return Usage(
        input_token_count=usage.input_tokens,
        output_token_count=usage.output_tokens,
        total_token_count=usage.input_tokens + usage.output_tokens,
        cache_read_input_token_count=usage.cache_read_tokens or 0,
        cache_creation_input_token_count=usage.cache_write_tokens or 0,
        reasoning_output_token_count=usage.reasoning_tokens or 0,
    )
