"""What callers send: a run's request, input, decisions, answers, and orders to pause or resume."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Annotated, Any, Literal, Self, TypedDict, TypeVar

from pydantic import (
    AwareDatetime,
    Discriminator,
    Field,
    SerializerFunctionWrapHandler,
    StrictBool,
    Tag,
    TypeAdapter,
    ValidationError,
    model_serializer,
    model_validator,
)
from pydantic_core import to_json
from temporalio.common import Priority, RawValue
from temporalio.converter import PayloadConverter

from perdure.pacing import paced
from perdure.protocol.content import Scope
from perdure.protocol.errors import PerdureError, RunError, explain, invalid_input
from perdure.protocol.inputs import Input, Messages, Stored, check_messages
from perdure.protocol.labels import Labels
from perdure.protocol.options import AnyOptions, output_class
from perdure.protocol.payloads import MAX_PAYLOAD_BYTES
from perdure.protocol.response import AgentResponse
from perdure.protocol.sent_files import (
    Files,
    InlineFiles,
    SentFile,
    SentFiles,
    content_bytes,
    with_sent_files,
)
from perdure.protocol.usage import MAX_SECONDS, Limits
from perdure.protocol.values import SPARSE, Json, JsonObject, Name, Text, Wire, plain, shorten

Mode = Literal["steer", "queue", "interrupt", "add"]

MAX_ERROR_LENGTH = 10_000
"""How many characters of a call's error the model is told."""
MAX_SETTINGS_BYTES = 1_000_000
MAX_TOOLS = 2000
"""How many entries a run's own `tools` can have."""
PRIORITIES = range(1, 6)
DEFAULT_PRIORITY = 3
MAX_FAIRNESS_KEY_BYTES = 64
DIRECT_SHARE = 0.2
"""The last part of a run's `max_seconds`, in which it no longer waits for batches."""

_options = TypeAdapter(AnyOptions)


class CallerRequest(Wire):
    """Something that a caller sends. Its unknown fields are refused when it is parsed."""

    def checked(self) -> Self:
        """Apply the rules for new requests, which what is read back from history is spared."""
        return self


class Injection(CallerRequest):
    """Messages for a run. Those with an `id` that was delivered before are dropped.

    `labels` say whose they are, so that a conversation of someone else refuses them.
    """

    input: Messages
    id: Name | None = None
    mode: Mode = "steer"
    labels: Annotated[Labels, SPARSE] = Field(default_factory=dict)
    files: Annotated[InlineFiles, SPARSE] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _accept_bare_input(cls, data: Any) -> Any:
        if isinstance(data, dict) and "files" in data:
            return {"input": [], **data, "files": {} if data["files"] is None else data["files"]}
        bare = isinstance(data, str | list) or (
            isinstance(data, dict) and data.keys() & {"role", "type"}
        )
        return {"input": data} if bare else data

    @property
    def count(self) -> int:
        return self.input.count if isinstance(self.input, Stored) else 1

    def checked(self) -> Self:
        if not (self.input or self.files):
            raise ValueError("input is empty")
        _check_input(self)
        return self


class ForkPoint(Wire):
    """The conversation of the run `id`, as it stood after `step`, or else as it stands."""

    id: Annotated[Text, Field(min_length=1, max_length=1000, pattern=r"^[^\x00]*$")]
    step: Annotated[int, Field(ge=0, lt=2**62)] | None = None


FROM_START = "start"
"""The fork point before a conversation's first message."""

ForkFrom = Annotated[
    Annotated[Name, Tag("<head>")] | Annotated[ForkPoint, Tag("<point>")],
    Discriminator(lambda value: "<head>" if isinstance(value, str) else "<point>"),
]


class BatchSettings(Wire):
    """When a run stops waiting for batches, and calls its model directly at the full price.

    That is at the `deadline`, and for a single call once it has waited `max_wait` seconds.
    """

    deadline: AwareDatetime | None = None
    max_wait: Annotated[float, Field(gt=0, le=MAX_SECONDS)] | None = None

    def within(self, end: datetime, max_seconds: float) -> "BatchSettings":
        """These settings, with time for direct calls before `max_seconds` are over at `end`."""
        latest = end - timedelta(seconds=max_seconds * DIRECT_SHARE)
        return self.model_copy(update={"deadline": min(self.deadline or latest, latest)})


Batch = Annotated[
    Annotated[StrictBool, Tag("<flag>")] | Annotated[BatchSettings, Tag("<settings>")],
    Discriminator(
        lambda value: "<settings>" if isinstance(value, Mapping | BatchSettings) else "<flag>"
    ),
]

_ALLOWED = "perdure.allowed_agents"
"""Where `allowed_agents` travels. Any release's workflow passes a key of the context on unread."""


class RunRequest(CallerRequest):
    """What a run is started with."""

    agent: Name
    input: Annotated[Messages, SPARSE] = Field(default_factory=list)
    input_id: Name | None = None
    session: Annotated[StrictBool, SPARSE] = False
    instructions: Text | None = None
    tools: Annotated[list[Text | JsonObject], SPARSE] = Field(default_factory=list)
    options: Annotated[JsonObject, SPARSE] = Field(default_factory=dict)
    context: Annotated[JsonObject, SPARSE] = Field(default_factory=dict)
    limits: Limits | None = None
    fork_from: ForkFrom | None = None
    add_only: Annotated[StrictBool, SPARSE] = False
    labels: Annotated[Labels, SPARSE] = Field(default_factory=dict)
    allowed_agents: Annotated[list[Name], Field(min_length=1)] | None = None
    files: Annotated[InlineFiles, SPARSE] = Field(default_factory=dict)
    batch: Annotated[Batch, SPARSE] = False

    @model_validator(mode="before")
    @classmethod
    def _accept_shorthands(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            raise ValueError('expected an object such as {"agent": "support", "input": "Hello"}')
        if isinstance(data.get("tools"), str | dict):
            data = {**data, "tools": [data["tools"]]}
        if isinstance(context := data.get("context"), dict) and _ALLOWED in context:
            context = dict(context)
            data = {"allowed_agents": context.pop(_ALLOWED), **data, "context": context}
        return {k: v for k, v in data.items() if v is not None or k not in cls.model_fields}

    @model_serializer(mode="wrap")
    def _move_allowed_agents(self, serialize: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        data = serialize(self)
        if allowed := data.pop("allowed_agents", None):
            data["context"] = {**data.get("context", {}), _ALLOWED: allowed}
        return data

    @property
    def settings(self) -> "RunRequest":
        """The request without its input."""
        return self.model_copy(update={"input": [], "input_id": None, "files": {}})

    @property
    def batch_settings(self) -> BatchSettings | None:
        """The same as `batch`, in one form."""
        return BatchSettings() if self.batch is True else self.batch or None

    def may_join(self, running: "RunRequest") -> bool:
        """Whether this turn asks for the same agent, rights and settings as a run that is going."""
        if self.fork_from and self.input_id != running.input_id:
            return False
        own_to_a_turn = {"input", "input_id", "files", "fork_from", "add_only"}
        return self.model_dump(exclude=own_to_a_turn) == running.model_dump(exclude=own_to_a_turn)

    def checked(self) -> Self:
        _check_input(self)
        for tool in self.tools:
            _check_provider_tool(tool)
        if (size := len(self.settings.to_json())) > MAX_SETTINGS_BYTES:
            raise ValueError(
                f"instructions, tools, options and context take {size:,} bytes; "
                f"the limit is {MAX_SETTINGS_BYTES:,}"
            )
        return self.model_copy(update={"options": check_options(self.options)})


def _check_input(request: RunRequest | Injection) -> None:
    check_messages(request.input)
    if request.files and isinstance(request.input, Stored):
        raise ValueError("files can't go with stored input")


def add_files(request: RunRequest | Injection, sent: SentFiles) -> None:
    """Put files on a request's input, with which they travel from then on."""
    if isinstance(request.input, Stored):
        raise PerdureError("invalid_input", "files can't go with stored input")
    if sent.root or sent.files:
        request.input, request.files = with_sent_files(request.input, sent), {}


class Receipt(Wire):
    """A run has accepted the input `id`, and `queued` inputs now wait for the model."""

    id: str
    queued: int


R = TypeVar("R", bound=CallerRequest)


def parse(kind: type[R], value: object) -> R:
    """Read a caller's request. Any mistake is an `invalid_input` error that names it."""
    with invalid_input("request" if issubclass(kind, RunRequest) else kind.__name__.lower()):
        given = value.get("input") if isinstance(value, Mapping) else value
        if any(isinstance(item, bytes) for item in (given if isinstance(given, list) else [given])):
            raise ValueError("bytes are ambiguous; send text, or data content with a media type")
        return kind.model_validate(plain(value), extra="forbid").checked()


async def paced_dict(request: RunRequest | Injection) -> dict[str, Any]:
    """Return `request.to_dict()`, and let other tasks run while a long input is converted."""
    if isinstance(request.input, Stored):
        return request.to_dict()
    fields = request.model_copy(update={"input": []}).to_dict()
    return fields | {"input": [message.to_dict() async for message in paced(request.input)]}


def read_argument(kind: type[R], arguments: Sequence[RawValue], converter: PayloadConverter) -> R:
    """Read a request from Temporal's payloads, which come undecoded so that we see mistakes."""
    if len(arguments) > 1:
        raise PerdureError("invalid_input", f"expected one argument, got {len(arguments)}")
    try:
        value = converter.from_payload(arguments[0].payload) if arguments else {}
    except Exception as error:
        raise PerdureError("invalid_input", f"the argument is not JSON: {error}") from None
    request = parse(kind, {} if value is None else value)
    if (size := len(request.to_json())) > MAX_PAYLOAD_BYTES:
        raise PerdureError(
            "invalid_input",
            f"the argument takes {size:,} bytes; the limit is {MAX_PAYLOAD_BYTES:,}",
        )
    if isinstance(request, RunRequest | Injection) and request.files:
        add_files(request, SentFiles.model_construct(files=request.files))
    return request


def check_options(options: Mapping[str, Any]) -> dict[str, Any]:
    with invalid_input("options"):
        return dict(_options.validate_python(options))


class CallerFunction(Wire):
    """A function among a run's `tools`. Its calls are external, and the run's caller answers."""

    type: Literal["function"] = "function"
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
    description: Text | None = None
    parameters: JsonObject | None = None
    strict: bool | None = None
    timeout: Annotated[float, Field(gt=0, le=365 * 86_400)] | None = None
    """Seconds that a call waits for its result."""

    @classmethod
    def of(cls, tool: Mapping[str, Any]) -> Self:
        """It can have the form of OpenAI's Responses API, or that of Chat Completions."""
        is_nested = tool.keys() == {"type", "function"}
        return cls.model_validate(tool["function"] if is_nested else tool, extra="forbid")


def excess_of_tools(request: RunRequest) -> PerdureError | None:
    """The refusal of a request with too many tools.

    It is no part of `checked`, because a history can hold such a request that was accepted.
    """
    if (count := len(request.tools)) <= MAX_TOOLS:
        return None
    return PerdureError("invalid_input", f"tools: there are {count:,}; the limit is {MAX_TOOLS:,}")


def _check_provider_tool(tool: str | dict[str, Any]) -> None:
    if isinstance(tool, str):
        return
    if tool.get("type") is None:
        raise ValueError(
            'a tool is a name, one of the provider\'s own such as {"type": "web_search"}, '
            'or {"type": "function", "name": ...} for one that the caller answers'
        )
    if tool["type"] == "function":
        CallerFunction.of(tool)
    if secret := tool.keys() & {"headers", "authorization", "authorization_token"}:
        raise ValueError(
            f"{min(secret)!r} would put a credential in Temporal's history; "
            "declare this tool on the agent"
        )


MAX_CONTROL_BYTES = 256_000


class _Control(CallerRequest):
    """A request that steers a run, and brings it no message."""

    def checked(self) -> Self:
        if (size := len(self.to_json())) > MAX_CONTROL_BYTES:
            raise ValueError(f"it takes {size:,} bytes; the limit is {MAX_CONTROL_BYTES:,}")
        return self


class Decision(_Control):
    """Approves or denies a call. An approval can replace the call's `arguments`.

    With `remember`, later calls of the same tool need no approval in this run, or in this session.
    """

    call_id: Annotated[Text, Field(min_length=1)]
    approved: StrictBool
    arguments: JsonObject | None = None
    reason: Annotated[Text, Field(max_length=2000)] | None = None
    by: Name | None = None
    remember: Scope | None = None

    def checked(self) -> Self:
        if self.remember and not self.approved:
            raise ValueError("only an approval can be remembered")
        return super().checked()


class Answer(CallerRequest):
    """The `result` of an external call, or an `error` for the model.

    A client uploads a result that is too large for Temporal, and says where it is `stored`.
    """

    call_id: Annotated[Text, Field(min_length=1)]
    result: Json = None
    error: Annotated[Text, Field(min_length=1)] | None = None
    stored: Stored | None = None

    def checked(self) -> Self:
        has_failed = self.error is not None
        if has_failed and (self.result is not None or self.stored):
            raise ValueError("give a `result` or an `error`, not both")
        if not (has_failed or self.stored or "result" in self.model_fields_set):
            raise ValueError("give a `result` or an `error`")
        if self.error:
            self.error = shorten(self.error, MAX_ERROR_LENGTH)
        return self

    def to_argument(self) -> dict[str, Any]:
        """As JSON data that keeps a result of null."""
        return {"result": None, **self.to_dict()}


class Pause(_Control):
    """Parks a run once the calls under way have finished."""


class KeepText(_Control):
    """Makes a later cancel keep the text that the model has streamed, and not withdraw it."""


class Obstacle(CallerRequest):
    """From an activity that has to wait, so that `status` can show the `reason`."""

    reason: Annotated[Text, Field(max_length=3000)]


class Resume(_Control):
    """Continues a run. These options and limits go over its own, from now on."""

    options: Annotated[JsonObject, SPARSE] = Field(default_factory=dict)
    limits: Limits | None = None

    def checked(self) -> Self:
        return super().checked().model_copy(update={"options": check_options(self.options)})


RunTool = str | Callable[..., object] | Mapping[str, Any]
"""One of the agent's optional tools, by its name or its function, a provider's own tool, or a
function that the caller answers."""


class RunSettings(TypedDict, total=False):
    """The keywords with which a Python caller sets a run up."""

    id: str | None
    """The workflow id. A new one by default."""
    session: str | None
    """Continue the conversation of this name, which is then the workflow id too."""
    files: Files | None
    """What to put in the workspace: a folder, files, or a mapping from paths to contents."""
    instructions: str | None
    tools: RunTool | Sequence[RunTool] | None
    options: Mapping[str, Any] | None
    context: Mapping[str, Any] | None
    """For tools to read. The model doesn't see it."""
    limits: Mapping[str, Any] | None
    fork_from: str | Mapping[str, Any] | None
    """A response's `head`, or `{"id": run id, "step": number}`, to go on from. With
    `"start"`, a session begins again."""
    add_only: bool
    """Store the input without calling the model."""
    priority: int | None
    """From 1, which is served first, to 5. The default is 3."""
    fairness_key: str | None
    """Such as a tenant's name. Within a priority, the keys that have work waiting take turns."""
    labels: Mapping[str, str] | None
    """Whose conversation this is, such as `{"tenant": "acme"}`. A label's value never changes."""
    allowed_agents: Sequence[str] | None
    """The run fails with `forbidden` if a handoff has left the conversation with another agent."""
    batch: bool | Mapping[str, Any] | None
    """Send the model calls through the vendor's batch API, at half price. With a `deadline` or a
    `max_wait` in seconds, what is still waiting by then is called directly."""


def priority_of(settings: RunSettings) -> Priority:
    """The settings that go to Temporal with the start, and are no part of the request."""
    level, key = settings.get("priority"), settings.get("fairness_key")
    if level is not None and not (type(level) is int and level in PRIORITIES):
        problem = f"priority must be a whole number from 1 (first) to 5 (last), not {level!r}"
        raise PerdureError("invalid_input", problem)
    is_text = isinstance(key, str) and key.isprintable()
    if key is not None and not (is_text and 0 < len(key.encode()) <= MAX_FAIRNESS_KEY_BYTES):
        problem = f"fairness_key must be printable text of 1 to {MAX_FAIRNESS_KEY_BYTES} bytes"
        raise PerdureError("invalid_input", problem)
    return Priority(priority_key=level, fairness_key=key)


def request_of(agent: str, input: Input, settings: RunSettings) -> tuple[str | None, RunRequest]:
    """The workflow id, if the caller has named one, and the request."""
    fields: dict[str, Any] = {**settings, "agent": agent, "input": input}
    id, session = fields.pop("id", None), fields.pop("session", None)
    for name in ("priority", "fairness_key"):
        fields.pop(name, None)
    for name, value in (("id", id), ("session", session)):
        if value is not None and not (isinstance(value, str) and value and value.isprintable()):
            raise PerdureError("invalid_input", f"{name} must be printable text, not {value!r}")
    if id and session and id != session:
        raise PerdureError("invalid_input", "a session's name is its id: pass only `session`")
    if model := output_class(_response_format(fields.get("options"))):
        fields["options"] = {**fields["options"], "response_format": model.model_json_schema()}
    tools = fields.get("tools")
    fields["tools"] = list(map(_named, tools)) if isinstance(tools, list | tuple) else _named(tools)
    fields["files"] = _in_memory(fields.get("files"))
    request = parse(RunRequest, {**fields, "session": bool(session)})
    if refusal := excess_of_tools(request):
        raise refusal
    return session or id, request


def _in_memory(files: object) -> dict[str, SentFile] | None:
    """Read a workflow's `files`. A client sends its own separately, since they can be on a disk."""
    if files is None:
        return None
    with invalid_input("files"):
        if not isinstance(files, Mapping):
            raise ValueError("a workflow reads no disk; map each path to its text or bytes")
        return {str(path): SentFile.of(content_bytes(path, each)) for path, each in files.items()}


def _named(tool: object) -> object:
    """Replace a function or an agent with its tool's name. Only the name is sent, never code."""
    # These mark a tool of the OpenAI Agents SDK, of pydantic-ai and of LangChain.
    if any(hasattr(tool, mark) for mark in ("on_invoke_tool", "function_schema", "args_schema")):
        return getattr(tool, "qualified_name", None) or getattr(tool, "name", tool)
    if as_tool := getattr(tool, "as_tool", None):
        return _named(as_tool())
    if isinstance(tool, partial):
        return _named(tool.func)
    if not callable(tool):
        return tool
    return getattr(tool, "full_name", None) or getattr(tool, "__name__", type(tool).__name__)


def typed_value(response: AgentResponse, options: Mapping[str, Any] | None) -> AgentResponse:
    """Make `value` an instance of the `response_format` in `options`, if that is a class."""
    if (model := output_class(_response_format(options))) and response.value is not None:
        try:
            response.value = model.model_validate_json(to_json(response.value))
        except ValidationError as error:
            problem = f"the answer is not a valid {model.__name__}: {explain(error)}"
            raise RunError("invalid_output", problem) from None
    return response


def _response_format(options: object) -> object:
    return options.get("response_format") if isinstance(options, Mapping) else None
