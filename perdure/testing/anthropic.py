"""The wire format of Anthropic's Messages API."""

import json
from collections.abc import Iterator

from perdure.protocol.usage import Usage
from perdure.testing import anthropic_rules
from perdure.testing.script import Fault, Reply, ToolCall, new_id, words
from perdure.testing.wire import (
    InputTokens,
    Json,
    Request,
    RequestMessage,
    WireFormat,
    sse,
    text_of,
)

_STOP_REASONS = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
    "pause": "pause_turn",
}
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class AnthropicRequest(Request):
    """A request to Anthropic's Messages API."""

    api = "anthropic"

    def _parse_messages(self) -> list[RequestMessage]:
        messages = []
        for role, blocks in anthropic_rules.turns_of(self.body):
            if role == "assistant":
                uses = (block for block in blocks if block["type"] == "tool_use")
                calls = [ToolCall(use["name"], json.dumps(use["input"]), use["id"]) for use in uses]
                messages.append(RequestMessage(role, text_of(blocks), calls))
                continue
            for block in blocks:
                if block["type"] == "tool_result":
                    text = text_of(block.get("content"))
                    messages.append(RequestMessage("tool", text, call_id=block["tool_use_id"]))
                elif block["type"] == "text":
                    messages.append(RequestMessage(role, block["text"]))
        return messages

    @property
    def instructions(self) -> str | None:
        blocks = anthropic_rules.blocks_of(self.body.get("system"))
        return "\n".join(block["text"] for block in blocks) or None

    @property
    def tools(self) -> list[str]:
        tools = self.body.get("tools") or ()
        return [tool["name"] if "input_schema" in tool else tool["type"] for tool in tools]


class AnthropicWire(WireFormat):
    """Writes a reply in the format of the Messages API."""

    request_type = AnthropicRequest
    check = staticmethod(anthropic_rules.check)

    def __init__(self, request: Request, reply: Reply, input_tokens: InputTokens) -> None:
        super().__init__(request, reply, input_tokens)
        self._leading: list[Json] = [dict(item) for item in reply.items]
        if reply.reasoning is not None:
            signature = anthropic_rules.signature(reply.reasoning, request.body)
            thinking = {"type": "thinking", "thinking": reply.reasoning, "signature": signature}
            self._leading.insert(0, thinking)
        self._stop: Json = {
            "stop_reason": _STOP_REASONS.get(self.finish_reason, self.finish_reason),
            "stop_sequence": None,
        }
        if reply.refusal:
            details = {"type": "refusal", "explanation": reply.refusal}
            self._stop |= {"stop_reason": "refusal", "stop_details": details}

    def whole(self) -> Json:
        text = [{"type": "text", "text": self.text}] if self.text else []
        uses = [_use(call, json.loads(call.arguments_json or "{}")) for call in self.calls]
        return self._message([*self._leading, *text, *uses], dict(self.usage())) | self._stop

    def opening(self) -> Iterator[bytes]:
        usage = {**self.usage(), "output_tokens": 1}
        yield sse({"type": "message_start", "message": self._message([], usage)})
        yield sse({"type": "ping"})
        for index, block in enumerate(self._leading):
            yield from _stream(index, *_in_pieces(block))
        if self.chunks:
            yield _event("start", len(self._leading), content_block={"type": "text", "text": ""})

    def delta(self, chunk: str) -> bytes:
        return _event("delta", len(self._leading), delta={"type": "text_delta", "text": chunk})

    def rest(self) -> Iterator[bytes]:
        if self.chunks:
            yield _event("stop", len(self._leading))
        for index, call in enumerate(self.calls, len(self._leading) + bool(self.chunks)):
            deltas = _deltas("input_json", "partial_json", call.arguments_json)
            yield from _stream(index, _use(call, {}), deltas)

    def ending(self) -> Iterator[bytes]:
        usage = {key: value for key, value in self.usage().items() if "input" not in key}
        usage.pop("cache_creation", None)
        yield sse({"type": "message_delta", "delta": self._stop, "usage": usage})
        yield sse({"type": "message_stop"})

    def failure(self, fault: Fault) -> Iterator[bytes]:
        yield sse(fault.body or self.error_body(fault))

    def format_usage(self, usage: Usage) -> Json:
        read, written = usage.cache_read_input_token_count, usage.cache_creation_input_token_count
        return {
            "input_tokens": usage.input_token_count - read - written,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "output_tokens": usage.output_token_count,
            "output_tokens_details": {"thinking_tokens": usage.reasoning_output_token_count},
        }

    def with_lifetimes(self, usage: Json, short: int, long: int) -> Json:
        written = {"ephemeral_5m_input_tokens": short, "ephemeral_1h_input_tokens": long}
        return usage | {"cache_creation": written}

    @staticmethod
    def error_body(fault: Fault) -> Json:
        """OpenAI's codes for overflow and quota are translated, so one script serves every API."""
        other = "api_error" if fault.status >= 500 else "invalid_request_error"
        error: Json = {"type": _ERROR_TYPES.get(fault.status, other), "message": fault.message}
        if fault.code == "context_length_exceeded":
            error["message"] = f"prompt is too long: {fault.message}"
        elif fault.code == "insufficient_quota":
            error["details"] = {"error_code": "enforced_spend_limit_reached"}
        elif fault.code:
            error["details"] = {"error_code": fault.code}
        return {"type": "error", "error": error}

    def _message(self, content: list[Json], usage: Json) -> Json:
        head = {"id": new_id("msg_"), "type": "message", "role": "assistant"}
        return head | {"model": self.request.model, "content": content, "usage": usage}


def _use(call: ToolCall, arguments: Json) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


def _in_pieces(block: Json) -> tuple[Json, list[Json]]:
    """How a block starts, and the deltas that complete it."""
    match block:
        case {"type": "thinking"}:
            signature = {"type": "signature_delta", "signature": block["signature"]}
            deltas = [*_deltas("thinking", "thinking", block["thinking"]), signature]
            return block | {"thinking": "", "signature": ""}, deltas
        case {"type": "text"}:
            cited = [{"type": "citations_delta", "citation": c} for c in block.get("citations", ())]
            return {"type": "text", "text": ""}, cited + _deltas("text", "text", block["text"])
        case {"input": arguments}:
            deltas = _deltas("input_json", "partial_json", json.dumps(arguments))
            return block | {"input": {}}, deltas
    return block, []


def _deltas(kind: str, field: str, text: str) -> list[Json]:
    return [{"type": f"{kind}_delta", field: word} for word in words(text)]


def _stream(index: int, start: Json, deltas: list[Json]) -> Iterator[bytes]:
    yield _event("start", index, content_block=start)
    for delta in deltas:
        yield _event("delta", index, delta=delta)
    yield _event("stop", index)


def _event(stage: str, index: int, **fields: Json) -> bytes:
    return sse({"type": f"content_block_{stage}", "index": index, **fields})
