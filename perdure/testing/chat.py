"""The Chat Completions wire format."""

import re
import time
from collections.abc import Iterator
from itertools import takewhile

from perdure.protocol.usage import Usage
from perdure.testing.rules import (
    check_cache,
    check_function_name,
    check_json_mode,
    check_openai_schema,
    check_options,
    check_parts,
    require,
    unsupported,
)
from perdure.testing.script import Fault, Reply, ToolCall, new_id, words
from perdure.testing.wire import (
    INSTRUCTION_ROLES,
    InputTokens,
    Json,
    Rejected,
    Request,
    RequestMessage,
    WireFormat,
    sse,
    text_of,
)

PARTS_BY_ROLE = {
    "system": {"text"},
    "developer": {"text"},
    "user": {"text", "image_url", "input_audio", "file"},
    "assistant": {"text", "refusal"},
    "tool": {"text"},
}


class CompletionsRequest(Request):
    """A request to OpenAI's Chat Completions API."""

    api = "chat"

    def _preamble(self) -> list[Json]:
        return list(takewhile(lambda m: m["role"] in INSTRUCTION_ROLES, self.body["messages"]))

    def _parse_messages(self) -> list[RequestMessage]:
        return [
            RequestMessage(
                message["role"],
                text_of(message.get("content")),
                [
                    ToolCall(call["function"]["name"], call["function"]["arguments"], call["id"])
                    for call in message.get("tool_calls") or ()
                ],
                message.get("tool_call_id"),
            )
            for message in self.body["messages"][len(self._preamble()) :]
        ]

    @property
    def instructions(self) -> str | None:
        return "\n".join(text_of(message["content"]) for message in self._preamble()) or None

    @property
    def tools(self) -> list[str]:
        tools = self.body.get("tools") or ()
        return [tool.get(tool["type"], {}).get("name", tool["type"]) for tool in tools]


class ChatWire(WireFormat):
    """Writes a reply in the format of Chat Completions."""

    request_type = CompletionsRequest

    def __init__(self, request: Request, reply: Reply, input_tokens: InputTokens) -> None:
        super().__init__(request, reply, input_tokens)
        if reply.items:
            raise ValueError("Reply.items needs the Responses API, but Chat Completions was called")
        self._head = {
            "id": new_id("chatcmpl-"),
            "object": "chat.completion.chunk",
            "created": int(time.time()),
            "model": request.model,
        }

    @staticmethod
    def check(body: Json) -> None:
        require(body, "", "model", "messages")
        for name in ("messages", "tools"):
            if body.get(name) == []:
                raise Rejected(f"Invalid '{name}': empty array.", "empty_array")
        if body.get("stream_options") and not body.get("stream"):
            raise Rejected("'stream_options' is only allowed when 'stream' is enabled.")
        for name in ("tool_choice", "parallel_tool_calls"):
            if body.get(name) is not None and not body.get("tools"):
                raise Rejected(f"'{name}' is only allowed when 'tools' are specified.")
        for index, tool in enumerate(body.get("tools") or ()):
            if tool["type"] == "function":
                require(tool, f"tools[{index}].", "function")
                check_function_name(tool["function"], f"tools[{index}].function.")
                check_openai_schema(tool["function"], body["model"])
        for index, message in enumerate(body["messages"]):
            _check_message(message, f"messages[{index}].", body["model"])
        _check_pairs(body["messages"])
        check_cache(body, body["messages"])
        check_json_mode(body.get("response_format"), body["messages"], "messages")
        _check_model(body)

    def whole(self) -> Json:
        message: Json = {
            "role": "assistant",
            "content": self.text or (None if self.calls or self.reply.refusal else ""),
            "refusal": self.reply.refusal,
        }
        if self.reply.reasoning:
            message["reasoning_content"] = self.reply.reasoning
        if self.calls:
            message["tool_calls"] = [_call(call, call.arguments_json) for call in self.calls]
        choice = {"index": 0, "message": message, "finish_reason": self.finish_reason}
        return self._head | {
            "object": "chat.completion",
            "choices": [choice],
            "usage": self.usage(),
        }

    def opening(self) -> Iterator[bytes]:
        yield self._chunk({"role": "assistant", "content": "", "refusal": None})
        for word in words(self.reply.reasoning or ""):
            yield self._chunk({"reasoning_content": word})

    def delta(self, chunk: str) -> bytes:
        return self._chunk({"content": chunk})

    def rest(self) -> Iterator[bytes]:
        for word in words(self.reply.refusal or ""):
            yield self._chunk({"refusal": word})
        for index, call in enumerate(self.calls):
            yield self._chunk({"tool_calls": [{"index": index, **_call(call, "")}]})
            for word in words(call.arguments_json):
                piece = {"index": index, "function": {"arguments": word}}
                yield self._chunk({"tool_calls": [piece]})

    def ending(self) -> Iterator[bytes]:
        yield self._chunk({}, self.finish_reason)
        if (self.request.body.get("stream_options") or {}).get("include_usage"):
            yield sse(self._head | {"choices": [], "usage": self.usage()})
        yield b"data: [DONE]\n\n"

    def failure(self, fault: Fault) -> Iterator[bytes]:
        yield sse(fault.body or self.error_body(fault))

    def format_usage(self, usage: Usage) -> Json:
        return {
            "prompt_tokens": usage.input_token_count,
            "completion_tokens": usage.output_token_count,
            "total_tokens": usage.input_token_count + usage.output_token_count,
            "prompt_tokens_details": {
                "cached_tokens": usage.cache_read_input_token_count,
                "cache_write_tokens": usage.cache_creation_input_token_count,
            },
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning_output_token_count},
        }

    def _chunk(self, delta: Json, finish_reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return sse(self._head | {"choices": [choice]})


def _call(call: ToolCall, arguments: str) -> Json:
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def _check_model(body: Json) -> None:
    """The rules that only some models have."""
    check_options(body)
    if "max_tokens" in body and re.match(r"o\d|gpt-[5-9]", body["model"]):
        raise unsupported("max_tokens", instead="max_completion_tokens")
    if re.search("gemma|stral", body["model"], re.IGNORECASE):
        said = [m for m in body["messages"] if m["role"] != "tool" and not m.get("tool_calls")]
        roles = [message["role"] for message in said]
        roles = roles[1:] if roles[:1] == ["system"] else roles
        if any(role != ("user", "assistant")[n % 2] for n, role in enumerate(roles)):
            raise Rejected("Conversation roles must alternate user/assistant/user/assistant/...")


def _check_files(content: str | list[Json] | None, where: str) -> None:
    for index, part in enumerate(content if isinstance(content, list) else ()):
        data = part.get("file", {}).get("file_data")
        if data and not data.startswith("data:application/pdf"):
            reason = f"Invalid file data at '{where}[{index}]': expected application/pdf."
            raise Rejected(reason, "invalid_value")


def _check_message(message: Json, where: str, model: str) -> None:
    if message["role"] not in PARTS_BY_ROLE:
        raise Rejected(f"Invalid value: '{message['role']}' at '{where}role'.", "invalid_value")
    allowed = PARTS_BY_ROLE[message["role"]]
    if message["role"] == "assistant" and "stral" in model:  # Only Mistral's models have this part.
        allowed = allowed | {"thinking"}
    check_parts(message.get("content"), f"{where}content", allowed)
    _check_files(message.get("content"), f"{where}content")
    if message.get("tool_calls") == []:
        raise Rejected(f"Invalid '{where}tool_calls': empty array.", "empty_array")
    if not message.get("tool_calls") and not message.get("refusal"):
        require(message, where, "content")


def _check_pairs(messages: list[Json]) -> None:
    waiting: set[str] = set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                raise Rejected(
                    "A message with role 'tool' must answer a preceding message with "
                    f"'tool_calls', but {message['tool_call_id']} does not."
                )
            waiting.remove(message["tool_call_id"])
        elif waiting:
            break
        else:
            waiting = {call["id"] for call in message.get("tool_calls") or ()}
    if waiting:
        raise Rejected(
            "An assistant message with 'tool_calls' must be followed by a tool message for each "
            f"call. These have none: {', '.join(sorted(waiting))}"
        )
