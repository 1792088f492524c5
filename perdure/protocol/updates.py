"""What subscribers receive."""

from collections.abc import Iterable
from datetime import datetime
from itertools import groupby
from typing import Annotated, Any, Self

from pydantic import Field

from perdure.protocol.content import AnyContent, MergeMode, TextContent, UserInputRequest
from perdure.protocol.messages import Message, Role, text_of
from perdure.protocol.status import PendingApproval, PendingCall
from perdure.protocol.values import SPARSE, Json, JsonObject, Text, Wire

CUT_OFF = ("length", "content_filter")
"""The finish reasons of a message that the model didn't get to complete."""


class RunEvent(Wire):
    """Something that happened to a run and is part of no message.

    `start`: the run's stream begins; forget what came before.
    `retry`: a model call failed with the error `kind`, and is tried again in `delay` seconds.
    `throttled`: a model call waits `delay` seconds for the model's rate limit.
    `batched`: a model call waits for a batch.
    `fallback`: a model has failed permanently, and the agent's next one takes over.
    `compaction`: older turns were summarised, to make room in the model's context.
    `paused`, `resumed`: an operator or an error of this `kind` paused the run, or it continues.
    `progress`: the sub-agent `run_id` reports where it stands.
    `approval`: the sub-agent `run_id` needs a decision on `approval`.
    `tool_progress`: the tool of the call `call_id` reports `data`.
    `sub_agent_started`, `sub_agent_answered`: the call `call_id` starts the sub-agent `run_id`,
    or has its answer.
    `sub_agent_update`: an `update` of the sub-agent `run_id`, for a subscriber who asked for them.
    `pending_call`: the external `call` waits for an answer; a sub-agent's has a `run_id`.
    `notice`: the run goes on, but somebody should know, as when a signal was malformed.
    `pruned`: the updates up to here are gone. The Python client raises an error instead.
    `end`: the run is over. `kind` is `completed`, or the kind of its error.

    Later releases may add types.
    """

    type: str
    message: Text = ""
    kind: str | None = None
    attempt: int | None = None
    delay: float | None = None
    run_id: str | None = None
    approval: PendingApproval | None = None
    call_id: Text | None = None
    data: Json = None
    update: "AgentResponseUpdate | None" = None
    call: PendingCall | None = None


class AgentResponseUpdate(Wire):
    """A piece of a response. With `merge_mode="replace"` it takes the place of its message.

    `offset` and `response_id` are not stored with an update. They are set when the log is read.
    """

    offset: int | None = None
    response_id: str | None = None
    message_id: Text | None = None
    role: Role | None = None
    contents: list[AnyContent] = Field(default_factory=list)
    merge_mode: MergeMode = "append"
    author_name: Text | None = None
    input_id: Text | None = None
    created_at: datetime | None = None
    finish_reason: str | None = None
    value: Json = None
    continuation_token: str | None = None
    event: RunEvent | None = None
    additional_properties: Annotated[JsonObject, SPARSE] = Field(default_factory=dict)

    @classmethod
    def from_message(cls, message: Message, merge_mode: MergeMode = "append") -> Self:
        """A whole message as one update."""
        return cls(**dict(message), merge_mode=merge_mode)

    @property
    def text(self) -> str:
        return text_of(self.contents)

    @property
    def user_input_requests(self) -> list[UserInputRequest]:
        """What this update asks of a person."""
        return [content for content in self.contents if isinstance(content, UserInputRequest)]

    def to_dict(self) -> dict[str, Any]:
        """As JSON data, always with the keys that a fold needs."""
        return {"offset": None, "message_id": None, "role": None, **super().to_dict()}

    def __str__(self) -> str:
        return self.text


def join_texts(deltas: Iterable[AgentResponseUpdate]) -> list[AgentResponseUpdate]:
    """One message's deltas, with neighbours joined where each only adds to the same text."""
    joined = []
    for text_id, group in groupby(deltas, _plain_text_id):
        first, *rest = group
        if text_id is not None and rest:
            text = "".join(delta.text for delta in (first, *rest))
            contents = [first.contents[0].model_copy(update={"text": text})]
            first, rest = first.model_copy(update={"contents": contents}), []
        joined += [first, *rest]
    return joined


def _plain_text_id(delta: AgentResponseUpdate) -> str | None:
    if len(delta.contents) != 1 or type(text := delta.contents[0]) is not TextContent:
        return None
    extras = text.annotations or text.additional_properties or text.merge_mode
    more = delta.additional_properties or delta.author_name or delta.merge_mode == "replace"
    return None if extras or more else text.id or ""
