"""Marks: what Perdure notes on a message, an update or a content.

A mark is stored in the `core` namespace of `additional_properties`. It is therefore streamed,
stored and forked with its message, and state that follows a conversation needs no other record.
"""

import re
import secrets
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Generic, Literal, NotRequired, Protocol, TypeVar

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from perdure.protocol.values import with_namespaced_value

T = TypeVar("T")

_NAMESPACE = "core"
_REPAIR_ID = re.compile(r"repair-[0-9a-f]{20}")


class Marked(Protocol):
    """Anything that can carry marks."""

    @property
    def additional_properties(self) -> Mapping[str, Any]: ...


class Mark(Generic[T]):
    """One kind of mark, with the name that it is stored under and the type of its value.

    A caller's input can have any properties, so a value of another type counts as no mark.
    """

    def __init__(self, name: str, kind: Any) -> None:
        self._name, self._kind = name, kind

    @cached_property
    def _adapter(self) -> TypeAdapter[T]:
        return TypeAdapter(self._kind)

    def of(self, holder: Marked) -> T | None:
        return self.found_in(holder.additional_properties)

    def found_in(self, properties: Mapping[str, Any]) -> T | None:
        marks = properties.get(_NAMESPACE)
        if not isinstance(marks, dict) or (value := marks.get(self._name)) is None:
            return None
        try:
            return self._adapter.validate_python(value)
        except ValidationError:
            return None

    def properties(self, value: T, base: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Return properties with this mark, and with everything else that `base` has."""
        stored = self._adapter.dump_python(value, mode="json", exclude_none=True)
        return with_namespaced_value(base, _NAMESPACE, self._name, stored)

    def removed_from(self, properties: dict[str, Any]) -> dict[str, Any]:
        """Return the properties without this mark. They are the same object if they lack it."""
        marks = properties.get(_NAMESPACE)
        if not isinstance(marks, dict) or self._name not in marks:
            return properties
        others = {name: value for name, value in properties.items() if name != _NAMESPACE}
        kept = {name: value for name, value in marks.items() if name != self._name}
        return others | {_NAMESPACE: kept} if kept else others


class ResultMark(Mark[T]):
    """A mark that changes what a run does. It counts only on a result that a worker has written."""

    def of(self, holder: Marked) -> T | None:
        is_result = getattr(holder, "role", None) == "tool" and not getattr(holder, "input_id", "")
        return super().of(holder) if is_result else None


Handoff = TypedDict("Handoff", {"from": str, "to": str, "has_guards": NotRequired[bool]})


class Wait(TypedDict, total=False):
    """How a call waits for an answer from outside."""

    seconds: float | None
    is_question: bool
    is_for_caller: bool
    retry_safe: bool
    example: str | None


class Background(TypedDict):
    """The background call whose result an input brings."""

    call_id: str
    is_error: NotRequired[bool]


class RemoteTask(TypedDict):
    """A remote agent's task that waits for a reply. The fields are those of a `RemoteCall`."""

    agent: str
    peer: str
    run: str
    task_id: str


class Branch(TypedDict):
    """Work on a copy of the workspace, which began at the snapshot `base` and ended at `root`."""

    base: NotRequired[str | None]
    root: NotRequired[str | None]


class Summary(TypedDict):
    """What a summary keeps of the window: the `pinned` indexes, and all from `recent` on."""

    pinned: list[int]
    recent: int


class ModelHooks(TypedDict):
    """What the `model` hooks of this middleware did besides adding to the request.

    If they only added text to the answer, `own_text` is the range of it that the model wrote.
    """

    hooks: list[str]
    edited_instructions: NotRequired[bool]
    edited_answer: NotRequired[bool]
    own_text: NotRequired[tuple[int, int]]


# On a tool's result.

HANDOFF = ResultMark[Handoff]("handoff", Handoff)
ENDS_RUN = ResultMark[Literal["text", "json"]]("ends_run", Literal["text", "json"])
WAITS = ResultMark[Wait]("waits", Wait)
EXTERNAL = ResultMark[str]("external", str)
"""The id of the call that was answered from outside."""
STARTED = ResultMark[str]("started", str)
"""The id of the call that goes on in the background."""
CANCELS = ResultMark[str]("cancels", str)
"""The result id of the background call that was cancelled."""
REMOTE_TASK = ResultMark[RemoteTask]("remote_task", RemoteTask)
"""The task that has asked the question in this result. Only such a task takes a reply."""
NOTICES = ResultMark[list[str]]("notices", list[str])
MAX_RESULT = Mark[int]("max_result", int)
"""How many characters of the result its tool lets a model see."""
BRANCH = ResultMark[Branch]("branch", Branch)
"""The files of a sub-agent or a background call, until they are merged into the workspace."""

# On a tool's result, or on input that a worker has taken in.

WORKSPACE = Mark[str]("workspace", str)
"""The root of the workspace's snapshot from this message on. `workspace_after` reads it."""
UPLOADED = Mark[str]("uploaded", str)
"""The root of a snapshot of only the files that came with this input."""
INPUT_HOOKS = Mark[dict[str, bool]]("input_hooks", dict[str, bool])
TOOL_HOOKS = Mark[dict[str, bool]]("tool_hooks", dict[str, bool])
"""The middleware whose hooks the message has passed, each with whether it may have changed it."""

# On a model's message, or on its contents.

MODEL_HOOKS = Mark[ModelHooks]("model_hooks", ModelHooks)
REPLAY_SPENDING = Mark[dict[str, Any]]("replay_spending", dict[str, Any])
"""What a replay's own model calls have spent, which counts for the run that made the replay."""
OUTPUT_KIND = Mark[Literal["json", "refusal"]]("model_output_kind", Literal["json", "refusal"])
PHASE = Mark[str]("phase", str)
CUT_OFF = Mark[Any]("cut_off", str)
"""The finish reason of an answer that failed its run by being incomplete."""
INTERRUPTED = Mark[bool]("interrupted", bool)
SHORTENED = Mark[dict[str, int]]("shortened", dict[str, int])
"""How many characters of their results the model is shown from now on, by message id."""

# On input that Perdure has written.

BACKGROUND = Mark[Background]("background", Background)
SUMMARY = Mark[Summary]("summary", Summary)
RESET = Mark[bool]("reset", bool)
"""The message tells the model of calls that a reset could not undo."""

# On input that the gateway has sent.

RESPONSE = Mark[dict[str, Any]]("response", dict[str, Any])
"""What a request to OpenAI's Responses API has said about its response, such as its metadata."""

# On a response.

TRUNCATED = Mark[Any]("truncated", Any)


def background_mark(holder: Marked) -> Background | None:
    """The `call_id` and `is_error` of the background call whose result this input brings."""
    return BACKGROUND.of(holder) if getattr(holder, "input_id", None) else None


def new_repair_id() -> str:
    """Return an input id for a request to repair an answer. Stored runs know those by their id."""
    return f"repair-{secrets.token_hex(10)}"


def is_repair_id(input_id: str | None) -> bool:
    return bool(input_id and _REPAIR_ID.fullmatch(input_id))
