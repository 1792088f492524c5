"""What a scripted provider was asked, in terms that are the same for every wire format."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

from perdure.testing.script import ToolCall

Json = dict[str, Any]
INSTRUCTION_ROLES = ("system", "developer")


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
