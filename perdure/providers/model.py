"""What a model must do."""

from collections.abc import AsyncGenerator, Callable, Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Protocol, TypeVar, runtime_checkable

from perdure.protocol.content import DataContent, HostedFileContent, TextContent, UriContent
from perdure.protocol.messages import Message
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.errors import ModelError

T = TypeVar("T")


@dataclass(frozen=True)
class ToolSpec:
    """A function tool as the model sees it. Only the Responses API has the last three fields."""

    name: str
    description: str
    parameters: Mapping[str, Any]
    namespace: str | None = None
    defer_loading: bool = False
    allowed_callers: tuple[str, ...] = ()


@dataclass(frozen=True)
class ModelRequest:
    """One model call. A mapping among `tools` is a provider's own tool, in its own format.

    `output_schema` is the JSON schema that the answer must fit. With a `continuation_token`, the
    model must deliver that earlier response from its beginning, and not make another.

    Public members: `messages`, `instructions`, `tools`, `options`, `output_schema`,
    `continuation_token`, `converted`.
    """

    messages: Sequence[Message]
    instructions: str | None = None
    tools: Sequence[ToolSpec | Mapping[str, Any]] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    output_schema: Mapping[str, Any] | None = None
    continuation_token: str | None = None
    _: KW_ONLY
    inherited: int = 0
    """How many of the first messages come from earlier runs."""
    cache: dict[Hashable, list[Any]] = field(default_factory=dict, repr=False)

    def converted(self, form: Hashable, convert: Callable[[Message], T]) -> list[T]:
        """Each message in a provider's `form`. A conversation's steps share the work."""
        done = self.cache.setdefault(form, [])
        for message in self.messages[len(done) :]:
            try:
                done.append(convert(message))
            except ModelError:
                # One file that a model refuses must not end a session for good.
                if len(done) >= self.inherited:
                    raise
                done.append(convert(_without_files(message)))
        return done[: len(self.messages)]


def _without_files(message: Message) -> Message:
    note = TextContent(text="(A file that this model can't read was left out.)")
    files = DataContent | UriContent | HostedFileContent
    contents = [note if isinstance(content, files) else content for content in message.contents]
    return message.model_copy(update={"contents": contents})


@runtime_checkable
class Model(Protocol):
    """A language model: a name, and a way to stream its answer to a request."""

    @property
    def name(self) -> str:
        """`provider:model`, as in `openai:gpt-5.4`."""

    def stream(self, request: ModelRequest) -> AsyncGenerator[AgentResponseUpdate, None]:
        """Make one attempt, and yield the fragments of one assistant message.

        Their fold is the message that is stored and sent back in later requests. The last update
        has a `finish_reason`: `stop`, `tool_calls`, `length`, `content_filter`, or `pause` if the
        model must be called again to finish its turn. A failure is a `ModelError`. Closing the
        generator closes the connection.
        """


@runtime_checkable
class BackgroundModel(Model, Protocol):
    """A model whose responses can outlive a connection.

    The first update of such a response has only a `continuation_token`, which is saved before the
    next is read.
    """

    async def cancel(self, continuation_token: str) -> None:
        """Stop the response, unless it has ended. A failure is a `ModelError`."""
