"""What a scripted provider can be told to answer."""

import asyncio
import json
import re
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, get_args

from perdure.protocol.usage import Usage

StreamFault = Literal["cut", "stall", "truncate", "pings"]


def new_id(prefix: str) -> str:
    return f"{prefix}{uuid.uuid4().hex[:24]}"


def words(text: str) -> list[str]:
    """Split text into chunks that join back to it."""
    return re.findall(r"\S+\s*|\s+", text)


@dataclass(frozen=True)
class ToolCall:
    """A call of a function tool. String arguments are sent as they are, so they can be broken.

    A call of a provider's tool that a function serves, such as `shell`, has that tool's form.
    """

    name: str
    arguments: Mapping[str, Any] | str = field(default_factory=dict)
    id: str | None = None

    @property
    def arguments_json(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass(frozen=True)
class Fault:
    """An HTTP error in the API's own shape, or with exactly this `body` (bytes, text or JSON)."""

    status: int
    code: str | None = None
    message: str = "The scripted provider failed this request."
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Any = None
    param: str | None = None
    """The field of the request that is at fault. Only OpenAI's shape has it."""


@dataclass(frozen=True)
class Reply:
    """One answer of the model.

    Attributes:
        text: A string is streamed word by word, a list chunk by chunk.
        finish_reason: `stop`, `tool_calls`, `length`, `content_filter` or, for Anthropic, `pause`.
        usage: A mapping is sent as it is. By default, a token is four characters, and the
            vendor's prompt cache is read and written.
        delay: Seconds between chunks of text.
        hold: Awaited after the first chunk of text, or before the end if there is none.
        fault: After the text, `cut` drops the connection, `stall` goes silent, `pings` sends
            comments forever and a `Fault` is sent as an error event. `truncate` sends all but
            the terminal event and ends cleanly.
        items: Raw Responses items or Anthropic blocks, sent between the reasoning and the text.
    """

    text: str | Sequence[str] = ""
    calls: Sequence[ToolCall] = ()
    _: KW_ONLY
    reasoning: str | None = None
    refusal: str | None = None
    finish_reason: str | None = None
    usage: Usage | Mapping[str, Any] | None = None
    delay: float = 0.0
    hold: asyncio.Event | None = None
    fault: StreamFault | Fault | None = None
    items: Sequence[Mapping[str, Any]] = ()

    def __post_init__(self) -> None:
        if isinstance(self.fault, str) and self.fault not in get_args(StreamFault):
            raise ValueError(f"fault {self.fault!r} is not one of {get_args(StreamFault)}")


@dataclass(frozen=True)
class Raw:
    """A response body, chunk by chunk: bytes as they are, a mapping as one server-sent event."""

    chunks: Sequence[bytes | Mapping[str, Any]]
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    delay: float = 0.0
