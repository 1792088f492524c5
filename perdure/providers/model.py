"""What a model must do."""

from collections.abc import AsyncGenerator, Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from itertools import count, takewhile
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

from perdure.pacing import off_loop, rough_size
from perdure.protocol.content import (
    DataContent,
    FunctionApprovalResponseContent,
    FunctionResultContent,
    HostedFileContent,
    TextContent,
    UriContent,
    UsageContent,
)
from perdure.protocol.messages import Message
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.errors import ModelError

T = TypeVar("T")
File = DataContent | UriContent | HostedFileContent
_Answer = FunctionResultContent | FunctionApprovalResponseContent


@dataclass(frozen=True)
class ToolSpec:
    """A function tool as the model sees it.

    Only the Responses API has `namespace`, `defer_loading`, `allowed_callers` and `output_schema`.
    An API that knows the `provider_tool` is sent that definition in place of the function's.
    """

    name: str
    description: str
    parameters: Mapping[str, Any]
    namespace: str | None = None
    defer_loading: bool = False
    allowed_callers: tuple[str, ...] = ()
    output_schema: Mapping[str, Any] | None = None
    provider_tool: Mapping[str, Any] | None = None


class BatchResult(NamedTuple):
    """What a batch has returned for a request, with the `note` of that request's encoding."""

    note: str
    result: bytes


@dataclass(frozen=True)
class ModelRequest:
    """One model call. A mapping among `tools` is a provider's own tool, in its own format.

    `output_schema` is the JSON schema that the answer must fit. With a `continuation_token`, the
    model must deliver that earlier response from its beginning, and not make another.

    To edit a request, use `dataclasses.replace`, and copy any message that you change.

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
    original: Sequence[Message] = field(default=(), repr=False, compare=False)
    """The messages that the request was made with. `dataclasses.replace` keeps them."""
    inherited: int = 0
    """How many of the first `original` messages come from earlier runs."""
    cache: dict[Hashable, list[Any]] = field(default_factory=dict, repr=False, compare=False)
    """For each form, a `_Conversion` or None for each `original` message."""
    gauges: list[Callable[[], list[UsageContent]]] = field(
        default_factory=list, repr=False, compare=False
    )
    """A model adds a function that tells what the provider has reported of the call so far."""
    context_window: int | None = field(default=None, repr=False, compare=False)
    """The window that the agent states, for a model whose server doesn't tell its own."""
    shared_instructions: str | None = field(default=None, repr=False, compare=False)
    """The start of `instructions` that the agent's other runs have too, which is cached apart."""
    batch_result: BatchResult | None = field(default=None, repr=False, compare=False)
    """If it is set, a `BatchModel` sends nothing, and delivers this as its answer."""

    def __post_init__(self) -> None:
        if not self.original:
            object.__setattr__(self, "original", tuple(self.messages))

    def converted(self, form: Hashable, convert: Callable[[Message], T]) -> list[T]:
        """Each message in a provider's `form`. A conversation's steps share the work.

        A message that was added or replaced after the request was made is converted every time.
        """
        return convert_with_caller(self, form, lambda message, _: convert(message))


async def paced_encoding(request: ModelRequest, encode: Callable[[], T]) -> T:
    """Encode a request, in a thread if it has many messages or if its new ones are large."""
    new = list(takewhile(lambda message: message.role != "assistant", reversed(request.messages)))
    return await off_loop(encode, messages=len(request.messages), size=rough_size(new))


class _Conversion(NamedTuple):
    """A cached `value`, with the objects that it was made from."""

    message: Message
    answers_calls: bool
    caller: Message | None
    value: Any


def convert_with_caller(
    request: ModelRequest, form: Hashable, convert: Callable[[Message, Message | None], T]
) -> list[T]:
    """Like `converted`, for a form in which a tool's result depends on the call's message.

    `convert` also gets the latest assistant message so far, which may be the message itself. Only
    original messages are cached, so the cache never outgrows the conversation.
    """
    cached: list[_Conversion | None] = request.cache.setdefault(form, [])
    cached += [None] * (len(request.original) - len(cached))
    positions = dict(zip(map(id, request.original), count()))
    values: list[T] = []
    caller = None
    for message in request.messages:
        if message.role == "assistant":
            caller = message
        # A repeated message gets a value of its own, because providers tell values apart by id.
        position = positions.pop(id(message), None)
        known = None if position is None else cached[position]
        if (
            known is None
            or known.message is not message
            or (known.answers_calls and known.caller is not caller)
        ):
            try:
                value = convert(message, caller)
            except ModelError:
                # A file from an earlier run that this model refuses must not end the session.
                if not _is_inherited(request, message):
                    raise
                value = convert(_without_files(message), caller)
            answers_calls = any(isinstance(content, _Answer) for content in message.contents)
            known = _Conversion(message, answers_calls, caller, value)
            if position is not None:
                cached[position] = known
        values.append(known.value)
    return values


def _is_inherited(request: ModelRequest, message: Message) -> bool:
    """Whether a message is from an earlier run. An edited copy is recognized by its files."""
    earlier = request.original[: request.inherited]
    if any(message is other for other in earlier):
        return True
    old, new = _files(earlier), _files(request.original[request.inherited :])
    return all(file in old and file not in new for file in _files([message]))


def _files(messages: Sequence[Message]) -> list[File]:
    return [c for message in messages for c in message.contents if isinstance(c, File)]


def _without_files(message: Message) -> Message:
    note = TextContent(text="(A file that this model can't read was left out.)")
    contents = [note if isinstance(content, File) else content for content in message.contents]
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


@runtime_checkable
class WindowedModel(Model, Protocol):
    """A model whose context window is a setting of its server, and doesn't follow from its name."""

    async def discover_window(self) -> int | None:
        """The window in tokens, or None if the server doesn't tell. A failure is a `ModelError`."""


async def window_of(model: Model, stated: int | None) -> int | None:
    """The smaller of the window that the agent states and the one that the server tells."""
    told = None
    # The first test spares other models the second, which is slow.
    if hasattr(model, "discover_window") and isinstance(model, WindowedModel):
        with suppress(ModelError):  # The model's call reports a server that is away.
            told = await model.discover_window()
    return min(filter(None, (stated, told)), default=None)
