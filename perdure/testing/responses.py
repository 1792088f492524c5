"""The Responses wire format."""

import itertools
import json
import time
from collections.abc import Iterator
from typing import Any

from perdure.protocol.usage import Usage
from perdure.testing import responses_request
from perdure.testing.script import Fault, Reply, ToolCall, new_id, words
from perdure.testing.wire import InputTokens, Json, Request, WireFormat, sse

INCOMPLETE_REASONS = {"length": "max_output_tokens"}


class ResponsesWire(WireFormat):
    """Writes a reply in the format of the Responses API."""

    request_type = responses_request.ResponsesRequest
    check = staticmethod(responses_request.check)

    def __init__(self, request: Request, reply: Reply, input_tokens: InputTokens) -> None:
        super().__init__(request, reply, input_tokens)
        self.id = new_id("resp_")
        self._created_at = int(time.time())
        self._sequence = itertools.count()
        self._status = "completed" if self.finish_reason in ("stop", "tool_calls") else "incomplete"
        before = [*self._reasoning_items(), *map(dict, reply.items)]
        self._output = [*before, *self._message_items(), *self._call_items()]
        self._text_index = len(before)
        self._pending = self._output_events()

    def whole(self) -> Json:
        response = self.envelope(self._status) | {"output": self._output, "usage": self.usage()}
        if self._status == "incomplete":
            reason = INCOMPLETE_REASONS.get(self.finish_reason, self.finish_reason)
            response["incomplete_details"] = {"reason": reason}
        return response

    def opening(self) -> Iterator[bytes]:
        yield self._event("created", response=self.envelope("in_progress"))
        yield self._event("in_progress", response=self.envelope("in_progress"))
        yield from itertools.takewhile(bool, self._pending)

    def delta(self, chunk: str) -> bytes:
        return self._event(
            "output_text.delta",
            item_id=self._output[self._text_index]["id"],
            output_index=self._text_index,
            content_index=0,
            delta=chunk,
            logprobs=[],
        )

    def rest(self) -> Iterator[bytes]:
        return self._pending

    def ending(self) -> Iterator[bytes]:
        yield self._event(self._status, response=self.whole())

    def failure(self, fault: Fault) -> Iterator[bytes]:
        if fault.body:
            yield sse(fault.body)
            return
        error = self._error(fault)
        yield sse({"type": "error", "sequence_number": next(self._sequence), "error": error})
        yield self._event("failed", response=self.failed(fault))

    def failed(self, fault: Fault) -> Json:
        error = self._error(fault)
        reason = {"code": error["code"], "message": error["message"]}
        return self.envelope("failed") | {"error": reason}

    def _error(self, fault: Fault) -> Json:
        error: Json = self.error_body(fault)["error"]
        return error | {"code": error["code"] or error["type"]}

    def format_usage(self, usage: Usage) -> Json:
        return {
            "input_tokens": usage.input_token_count,
            "input_tokens_details": {
                "cached_tokens": usage.cache_read_input_token_count,
                "cache_write_tokens": usage.cache_creation_input_token_count,
            },
            "output_tokens": usage.output_token_count,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning_output_token_count},
            "total_tokens": usage.input_token_count + usage.output_token_count,
        }

    def with_lifetimes(self, usage: Json, short: int, long: int) -> Json:
        written = {"cache_write_tokens_details": {"ttl_30m_tokens": short, "ttl_12h_tokens": long}}
        return usage | {"input_tokens_details": usage["input_tokens_details"] | written}

    def envelope(self, status: str) -> Json:
        body = self.request.body
        return {
            "id": self.id,
            "object": "response",
            "created_at": self._created_at,
            "status": status,
            "model": self.request.model,
            "output": [],
            "error": None,
            "incomplete_details": None,
            "usage": None,
            "max_output_tokens": body.get("max_output_tokens"),
            "parallel_tool_calls": body.get("parallel_tool_calls") is not False,
            "tool_choice": body.get("tool_choice") or "auto",
            "tools": body.get("tools") or [],
        }

    def _reasoning_items(self) -> Iterator[Json]:
        if (text := self.reply.reasoning) is not None:
            yield {
                "id": new_id("rs_"),
                "type": "reasoning",
                "summary": [{"type": "summary_text", "text": text}] if text else [],
                "encrypted_content": new_id("encrypted-"),
            }

    def _message_items(self) -> Iterator[Json]:
        reply = self.reply
        parts: list[Json] = []
        only_text = not (reply.refusal or reply.calls or reply.items or reply.reasoning)
        if reply.text or only_text:
            parts.append({"type": "output_text", "text": self.text, "annotations": []})
        if reply.refusal:
            parts.append({"type": "refusal", "refusal": reply.refusal})
        if parts:
            yield {
                "id": new_id("msg_"),
                "type": "message",
                "role": "assistant",
                "status": self._status,
                "content": parts,
            }

    def _call_items(self) -> Iterator[Json]:
        for call in self.calls:
            shared = {"id": new_id("fc_"), "status": self._status, "call_id": call.id}
            yield shared | self._call_fields(call)

    def _call_fields(self, call: ToolCall) -> Json:
        """A call has the form of the tool that the request has declared under its name."""
        declared = (
            tool["type"]
            for _, tool in responses_request.tools_of(self.request.body)
            if tool.get("name", tool["type"].removesuffix("_use_preview")) == call.name
        )
        kind = next(declared, "function")
        if kind == "function":
            return {"type": "function_call", "name": call.name, "arguments": call.arguments_json}
        arguments: Json = json.loads(call.arguments_json)
        match kind:
            case "custom":
                return {"type": "custom_tool_call", "name": call.name, **arguments}
            case "shell":
                limits = {"timeout_ms": None, "max_output_length": None}
                return {"type": "shell_call", "action": limits | arguments}
            case "apply_patch":
                return {"type": "apply_patch_call", "operation": arguments}
        return {"type": f"{call.name}_call", "pending_safety_checks": [], **arguments}

    def _event(self, name: str, /, **fields: Any) -> bytes:
        return sse({"type": f"response.{name}", "sequence_number": next(self._sequence), **fields})

    def _output_events(self) -> Iterator[bytes]:
        """The events of every item, with one empty frame where the reply's text belongs."""
        for index, item in enumerate(self._output):
            if index == self._text_index and item["type"] != "message":
                yield b""
            at = {"item_id": item.get("id"), "output_index": index}
            events: Iterator[bytes] = iter(())
            blank: Json = {}
            match item["type"]:
                case "message":
                    events = self._message_events(item, at)
                    blank = {"content": [], "status": "in_progress"}
                case "reasoning":
                    events = self._reasoning_events(item, at)
                    blank = {"summary": [], "encrypted_content": None}
                case "function_call":
                    events = self._streamed("function_call_arguments", "arguments", item, at)
                    blank = {"arguments": "", "status": "in_progress"}
            yield self._event("output_item.added", output_index=index, item=item | blank)
            yield from events
            yield self._event("output_item.done", output_index=index, item=item)

    def _reasoning_events(self, item: Json, at: Json) -> Iterator[bytes]:
        for index, part in enumerate(item.get("summary", ())):
            at = at | {"summary_index": index}
            yield self._event("reasoning_summary_part.added", **at, part=part | {"text": ""})
            yield from self._streamed("reasoning_summary_text", "text", part, at)
            yield self._event("reasoning_summary_part.done", **at, part=part)

    def _message_events(self, item: Json, at: Json) -> Iterator[bytes]:
        for index, part in enumerate(item["content"]):
            at = at | {"content_index": index}
            scripted = (at["output_index"], index) == (self._text_index, 0)
            if part["type"] == "refusal":
                yield self._event("content_part.added", **at, part=part | {"refusal": ""})
                if scripted:
                    yield b""
                yield from self._streamed("refusal", "refusal", part, at)
            else:
                blank = part | {"text": "", "annotations": []}
                yield self._event("content_part.added", **at, part=blank)
                if scripted:
                    yield b""
                else:
                    for word in words(part["text"]):
                        yield self._event("output_text.delta", **at, delta=word, logprobs=[])
                for number, annotation in enumerate(part.get("annotations", ())):
                    note = {"annotation_index": number, "annotation": annotation}
                    yield self._event("output_text.annotation.added", **at, **note)
                yield self._event("output_text.done", **at, text=part["text"], logprobs=[])
            yield self._event("content_part.done", **at, part=part)

    def _streamed(self, name: str, key: str, value: Json, at: Json) -> Iterator[bytes]:
        for word in words(value[key]):
            yield self._event(f"{name}.delta", **at, delta=word)
        yield self._event(f"{name}.done", **at, **{key: value[key]})
