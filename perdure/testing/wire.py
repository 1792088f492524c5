"""What a wire format must do, and what the formats share."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

from perdure.protocol.usage import Usage
from perdure.testing.request import Json, Request
from perdure.testing.script import Fault, Reply, new_id, words

CHARACTERS_PER_TOKEN = 4


class Rejected(Exception):
    """A request that a real provider would refuse."""

    def __init__(self, message: str, code: str | None = None, status: int = 400) -> None:
        self.fault = Fault(status, code, message)


class Wire(ABC):
    """One reply in one API's format.

    A stream is `opening`, `delta` for each chunk of text, `rest` and `ending`.
    """

    request_type: ClassVar[type[Request]]

    def __init__(self, request: Request, reply: Reply, input_tokens: int) -> None:
        self.request = request
        self.reply = reply
        self.input_tokens = input_tokens
        self.chunks = words(reply.text) if isinstance(reply.text, str) else reply.text
        self.text = "".join(self.chunks)
        self.calls = [replace(call, id=call.id or new_id("call_")) for call in reply.calls]
        self.finish_reason = reply.finish_reason or ("tool_calls" if self.calls else "stop")

    @staticmethod
    @abstractmethod
    def check(body: Json) -> None:
        """Raise `Rejected` where the real API would refuse the request."""

    @abstractmethod
    def whole(self) -> Json:
        """The body of a reply that is not streamed."""

    @abstractmethod
    def opening(self) -> Iterator[bytes]: ...

    @abstractmethod
    def delta(self, chunk: str) -> bytes: ...

    @abstractmethod
    def rest(self) -> Iterator[bytes]: ...

    @abstractmethod
    def ending(self) -> Iterator[bytes]: ...

    @abstractmethod
    def failure(self, fault: Fault) -> Iterator[bytes]:
        """The end of a stream that fails after its 200."""

    @abstractmethod
    def format_usage(self, usage: Usage) -> Json: ...

    def usage(self) -> Mapping[str, Any]:
        usage = self.reply.usage
        if usage is None:
            output = [self.text, self.reply.reasoning or "", self.reply.refusal or ""]
            output += [call.name + call.arguments_json for call in self.calls]
            usage = Usage(
                input_token_count=self.input_tokens,
                output_token_count=tokens(sum(map(len, output))),
            )
        return self.format_usage(usage) if isinstance(usage, Usage) else usage

    @staticmethod
    def error_body(fault: Fault) -> Json:
        """OpenAI's shape, which compatible servers copy."""
        code, kind = fault.code, "invalid_request_error"
        if code == "insufficient_quota":
            kind = code
        elif fault.status == 429:
            code, kind = code or "rate_limit_exceeded", "requests"
        elif fault.status >= 500:
            kind = "server_error"
        return {"error": {"message": fault.message, "type": kind, "param": None, "code": code}}


def tokens(characters: int) -> int:
    return -(-characters // CHARACTERS_PER_TOKEN)


def sse(data: Mapping[str, Any]) -> bytes:
    """A server-sent event, named after its `type` if it has one."""
    name = f"event: {data['type']}\n" if "type" in data else ""
    # Providers send characters such as U+2028 unescaped, which trips careless readers.
    # A lone surrogate has no UTF-8 form, and its backslash escape is also its JSON escape.
    frame = f"{name}data: {json.dumps(data, ensure_ascii=False)}\n\n"
    return frame.encode(errors="backslashreplace")
