"""What the wire formats share: a request in terms common to all, and the shape of a reply."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from perdure.protocol.usage import Usage
from perdure.testing.script import Fault, Reply, ToolCall, new_id, words

Json = dict[str, Any]
INSTRUCTION_ROLES = ("system", "developer")
CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True)
class RequestMessage:
    """A message of the conversation. A tool's result has the role `tool` and a `call_id`."""

    role: str
    text: str = ""
    calls: Sequence[ToolCall] = ()
    call_id: str | None = None


@dataclass(eq=False)
class Request(ABC):
    """One request. Header names are in lower case."""

    api: ClassVar[str]

    body: Json = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    disconnected: bool = False
    """Whether the client hung up before the reply ended."""
    batch: str | None = None
    """The id of the batch that it came in, or None if it was a direct call."""

    @abstractmethod
    def _parse_messages(self) -> list[RequestMessage]: ...

    @property
    @abstractmethod
    def instructions(self) -> str | None: ...

    @property
    @abstractmethod
    def tools(self) -> list[str]:
        """The tools on offer: a function by its name, a provider's own tool by its type."""

    @property
    def model(self) -> str:
        return str(self.body["model"])

    @cached_property
    def messages(self) -> list[RequestMessage]:
        """The conversation, without `instructions`. One turn of the model is one message."""
        return self._parse_messages()

    @property
    def user_texts(self) -> list[str]:
        return [message.text for message in self.messages if message.role == "user"]

    @property
    def tool_results(self) -> list[str]:
        return [message.text for message in self.messages if message.role == "tool"]


def text_of(content: str | list[Json] | None) -> str:
    if isinstance(content, str):
        return content
    return "".join(part.get("text", "") for part in content or ())


class Rejected(Exception):
    """A request that a real provider would refuse."""

    def __init__(
        self, message: str, code: str | None = None, status: int = 400, param: str | None = None
    ) -> None:
        self.fault = Fault(status, code, message, param=param)

    @classmethod
    def with_fault(cls, fault: Fault) -> "Rejected":
        rejected = cls(fault.message)
        rejected.fault = fault
        return rejected


class InputTokens(NamedTuple):
    """A request's tokens, with the parts that were read from the prompt cache and written to it."""

    total: int
    read: int = 0
    written: int = 0
    written_for_long: int = 0
    """The part of `written` that has the longer of the vendor's two lifetimes."""


class WireFormat(ABC):
    """One reply in one API's format.

    A stream is `opening`, `delta` for each chunk of text, `rest` and `ending`.
    """

    request_type: ClassVar[type[Request]]

    def __init__(self, request: Request, reply: Reply, input_tokens: InputTokens) -> None:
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

    def with_lifetimes(self, usage: Json, short: int, long: int) -> Json:
        """Add how many tokens were written to the cache for each lifetime, if the API says so."""
        return usage

    def usage(self) -> Mapping[str, Any]:
        if (scripted := self.reply.usage) is not None:
            return self.format_usage(scripted) if isinstance(scripted, Usage) else scripted
        output = [self.text, self.reply.reasoning or "", self.reply.refusal or ""]
        output += [call.name + call.arguments_json for call in self.calls]
        total, read, written, long = self.input_tokens
        counted = Usage(
            input_token_count=total,
            output_token_count=tokens(sum(map(len, output))),
            cache_read_input_token_count=read,
            cache_creation_input_token_count=written,
        )
        usage = self.format_usage(counted)
        return self.with_lifetimes(usage, written - long, long) if written else usage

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
        error = {"message": fault.message, "type": kind, "param": fault.param, "code": code}
        return {"error": error}


def tokens(characters: int) -> int:
    return -(-characters // CHARACTERS_PER_TOKEN)


def sse(data: Mapping[str, Any]) -> bytes:
    """A server-sent event, named after its `type` if it has one."""
    name = f"event: {data['type']}\n" if "type" in data else ""
    # Providers send characters such as U+2028 unescaped, which trips careless readers.
    # A lone surrogate has no UTF-8 form, and its backslash escape is also its JSON escape.
    frame = f"{name}data: {json.dumps(data, ensure_ascii=False)}\n\n"
    return frame.encode(errors="backslashreplace")
