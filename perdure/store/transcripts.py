"""A conversation's messages in memory, and the state that follows from them.

A transcript's messages only refer to their files. Its window has the files that the model is sent.
"""

from collections.abc import Collection, Hashable, Iterable
from copy import copy
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

from pydantic import Field

from perdure.pacing import SLICE_BYTES, hide_from_collector
from perdure.protocol import marks
from perdure.protocol.attachments import without_files
from perdure.protocol.chains import Chain, joined
from perdure.protocol.content import FunctionApprovalResponseContent as Decided
from perdure.protocol.content import FunctionCallContent
from perdure.protocol.messages import (
    Message,
    Omissions,
    after_background,
    compacted,
    limits_in,
    omissions_in,
    results_in,
    workspace_after,
)
from perdure.protocol.state_changes import Values, state_after
from perdure.protocol.values import Wire
from perdure.store.bodies import has_references
from perdure.store.conversations import MessageRow

MESSAGE_OVERHEAD_BYTES = 500
OPENING_LENGTH = 60


class Remembered(NamedTuple):
    """An approval of all calls of an agent's tool: in one `run`, or else in the whole session."""

    agent: str | None
    namespace: str | None
    tool: str
    run: str | None


class LastRequest(NamedTuple):
    """The stored request of the model call `call`, with its messages if they were `edited`."""

    run: str
    call: str
    settings: str
    edited: list[Message]
    blobs: Collection[str] = ()
    """The hashes of the pieces of its settings."""


class RunStart(NamedTuple):
    """A run begins at `position`, `after` that message, and maybe in the middle of a run."""

    position: int = 0
    after: str | None = None
    interrupted_run: str | None = None


class Outline(NamedTuple):
    """A result without its text. It is at `place` in the message that is stored under `id`."""

    id: str
    call_id: str
    place: int | None
    length: int
    opening: str


class Checkpoint(Wire):
    """All the state that follows from a conversation's messages.

    It is stored as it stood at the latest summary, so a step that the cache has lost reads only
    that and the later messages. A new piece of state is one field here and one line in `follow`.
    """

    window: list[Message] = Field(default_factory=list)
    """What the model sees."""
    run_start: RunStart = RunStart()
    """Where the latest run began."""
    last_author: str | None = None
    """The author of the latest answer."""
    decided: set[str] = Field(default_factory=set)
    """The ids of the calls that took a decision or an answer."""
    owners: dict[str, str] = Field(default_factory=dict)
    """For each agent that has taken part in a handoff, the agent that has the conversation now."""
    givers: dict[str, Chain] = Field(default_factory=dict)
    """For each agent, those that have led to it by handoffs."""
    omissions: dict[str, Omissions] = Field(default_factory=dict)
    """What each model's provider has refused."""
    shortened: dict[str, int] = Field(default_factory=dict)
    """The limits of large results, by message id."""
    outlines: dict[str, list[Outline]] = Field(default_factory=dict)
    """The large results and all others in the window, by message id."""
    running: dict[str, str] = Field(default_factory=dict)
    """The calls in the background."""
    remembered: set[Remembered] = Field(default_factory=set)
    """The approvals that cover later calls."""
    workspace: str | None = None
    """The root of the workspace's snapshot."""
    values: Values = Field(default_factory=dict)
    """What users' code gets as `ctx.state`."""

    def follow(self, id: str, run: str, message: Message) -> None:
        """Take in the next message, which is stored under `id`."""
        if message.role == "assistant":
            self.last_author = message.author_name
        for decided in (content for content in message.contents if isinstance(content, Decided)):
            self.decided.add(decided.id)
            if decided.remember and not message.input_id:
                self._remember(decided, run)
        if call_id := marks.EXTERNAL.of(message):
            self.decided.add(call_id)
        self.running = after_background(self.running, message)
        self.workspace = workspace_after([message], self.workspace)
        self.values = state_after(self.values, [message])
        self.owners = _after_handoff(self.owners, message)
        self.givers = _with_giver(self.givers, message)
        for model, omissions in omissions_in(message).items():
            self.omissions[model] = self.omissions.get(model, Omissions()) | omissions
        self.shortened.update(limits_in(message))
        if message.message_id and (results := results_in(message)):
            self.outlines[message.message_id] = [
                Outline(id, call, place, len(text), text[:OPENING_LENGTH])
                for call, text, place in results
            ]
        if _is_summary(id, message):
            self.window = compacted(self.window, message)
        else:
            self.window.append(without_files(message))

    def freeze(self) -> "Checkpoint":
        """Drop what only earlier windows needed, and return a copy that no message will change."""
        needed = {*self.shortened, *(message.message_id for message in self.window)}
        self.outlines = {id: found for id, found in self.outlines.items() if id in needed}
        return self.model_copy(update={name: copy(value) for name, value in self})

    def _remember(self, decided: Decided, run: str) -> None:
        call, scope = decided.function_call, run if decided.remember == "run" else None
        self.remembered.add(Remembered(self.last_author, call.namespace, call.name, scope))


@dataclass(eq=False)
class Transcript:
    """A chain of messages, with the id, the run and the step of each."""

    whole: bool = False
    """Whether it keeps the messages before its latest summary."""
    ids: list[str] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    runs: list[str] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)
    dropped: int = 0
    """How many earlier messages it does not hold."""
    size: int = 0
    state: Checkpoint = field(default_factory=Checkpoint)
    """What follows from all messages so far, the dropped ones included."""
    unsaved: Checkpoint | None = None
    """The state at the latest summary, until the store has it."""
    excerpts: dict[Hashable, Message] = field(default_factory=dict)
    """What the model is shown of large results."""
    converted: dict[Hashable, list[Any]] = field(default_factory=dict)
    """The window in providers' formats."""
    last_request: LastRequest | None = None
    """The latest request that this worker has recorded of this window."""
    referring: dict[int, Message] = field(default_factory=dict)
    """The window's messages that have files, with references in their place, by position."""
    loaded: dict[int, int] = field(default_factory=dict)
    """The bytes of the files that the window holds, by position."""
    visible: list[Message] = field(default_factory=list)
    """The messages that garbage collections still visit. Only a small transcript has any."""

    @classmethod
    def restore(cls, row: MessageRow, summary: Message, json: bytes) -> "Transcript":
        """The transcript that ends with this summary, from the JSON of its checkpoint."""
        checkpoint = Checkpoint.model_validate_json(json)
        if not checkpoint.givers:  # A checkpoint of format 2 has only the owners.
            for name, owner in checkpoint.owners.items():
                checkpoint.givers[owner] = {**checkpoint.givers.get(owner, {}), name: False}
        hide_from_collector(summary, *checkpoint.window)
        return cls(
            ids=[row.id],
            messages=[summary],
            runs=[row.run],
            steps=[row.step],
            dropped=row.depth - 1,
            size=_size_of(checkpoint, json),
            state=checkpoint,
            referring=_referring(checkpoint.window) if has_references(json) else {},
        )

    @property
    def head(self) -> str | None:
        return self.ids[-1] if self.ids else None

    @property
    def length(self) -> int:
        return self.dropped + len(self.ids)

    @property
    def window(self) -> list[Message]:
        """What the model sees."""
        return self.state.window

    def append(
        self, id: str, run: str, step: int, message: Message, size: int, *, refers: bool = False
    ) -> None:
        """Add a message of this size, which `refers` to files in the store or doesn't."""
        if is_summary := _is_summary(id, message):
            self.unload(list(self.loaded))
        self.state.run_start = self.start_of(run)
        self.state.follow(id, run, message)
        self.visible += [message] if self.window[-1] is message else [message, self.window[-1]]
        self.ids.append(id)
        self.messages.append(message)
        self.runs.append(run)
        self.steps.append(step)
        self.size += size + MESSAGE_OVERHEAD_BYTES
        if is_summary or self.size > SLICE_BYTES:
            self.hide()
        if is_summary:
            self._start_from_summary()
        elif refers:
            self.referring |= _referring(self.window[-1:], len(self.window) - 1)
        for model in omissions_in(message) if self.loaded else ():
            self.unload(self.left_out(model))

    def hide(self) -> None:
        """Make garbage collections skip its messages so far."""
        hide_from_collector(*self.visible)
        self.visible = []

    def left_out(self, model: str) -> set[int]:
        """The positions in the window of the messages whose files this model is not sent."""
        omitted = self.state.omissions.get(model, Omissions()).messages
        return {
            position
            for position, message in self.referring.items()
            if message.message_id in omitted
            # A hosted tool's outputs can outlast an omission.
            and not any(getattr(content, "outputs", None) for content in message.contents)
        }

    def hold(self, position: int, message: Message, size: int) -> None:
        """Put a message into the window with its files, which have this size."""
        self.window[position], self.loaded[position] = message, size
        self.size += size
        self.excerpts = {}

    def unload(self, positions: Iterable[int]) -> None:
        """Drop the files at these positions of the window, and all that was made from them."""
        for position in self.loaded.keys() & positions:
            self.window[position] = self.referring[position]
            self.size -= self.loaded.pop(position)
            self.converted, self.excerpts, self.last_request = {}, {}, None

    def _start_from_summary(self) -> None:
        self.converted, self.excerpts, self.last_request = {}, {}, None
        self.referring = _referring(self.window) if self.referring else {}
        if self.whole:
            return
        self.dropped = self.length - 1
        for column in (self.ids, self.messages, self.runs, self.steps):
            del column[:-1]
        self.unsaved = self.state.freeze()
        self.size = _size_of(self.unsaved, self.unsaved.to_json())

    def has_approved(self, agent: str, call: FunctionCallContent, run: str, is_fork: bool) -> bool:
        """Whether a remembered approval covers the call.

        A fork from the middle of a run keeps what was remembered for that run.
        """
        scopes = [None, run, self.start_of(run).interrupted_run if is_fork else None]
        wanted = (Remembered(agent, call.namespace, call.name, scope) for scope in scopes)
        return not self.state.remembered.isdisjoint(wanted)

    def agent_for(self, name: str, coming: Iterable[Message] = ()) -> str:
        """The agent that serves a caller who names `name`, once the `coming` messages are added."""
        return reduce(_after_handoff, coming, self.state.owners).get(name, name)

    def givers_of(self, agent: str, coming: Iterable[Message] = ()) -> Chain:
        """The agents whose handoffs have led to this one, once the `coming` messages are added."""
        return reduce(_with_giver, coming, self.state.givers).get(agent, {})

    def inherited(self, run: str) -> int:
        """How many messages of the window come from before `run`.

        A run without input, such as a regeneration, answers the user's message before it. That
        message counts as its own, so that neither it nor its files are left out.
        """
        count = max(len(self.window) - self.length + self.start_of(run).position, 0)
        if not count or any(first.input_id for first in self.window[count : count + 1]):
            return count
        last = self.window[count - 1]
        return count - (last.role == "user" and bool(last.input_id) and not last.is_summary)

    def has_run(self, run: str) -> bool:
        """Whether the latest message is of this run."""
        return self.runs[-1:] == [run]

    def start_of(self, run: str) -> RunStart:
        """Where `run` begins. It must be the latest run, or else the next."""
        if not self.ids or self.has_run(run):
            return self.state.run_start
        is_interrupted = self.messages[-1].role == "tool"
        return RunStart(self.length, self.head, self.runs[-1] if is_interrupted else None)


def _is_summary(id: str, message: Message) -> bool:
    # Only compaction gives a message this input id, whatever properties a caller's has.
    return message.input_id == f"summary-{id}"


def _referring(messages: Iterable[Message], start: int = 0) -> dict[int, Message]:
    numbered = enumerate(messages, start)
    return {position: each for position, each in numbered if has_references(each.to_json())}


def _size_of(checkpoint: Checkpoint, json: bytes) -> int:
    return len(json) + len(checkpoint.window) * MESSAGE_OVERHEAD_BYTES


def _after_handoff(owners: dict[str, str], message: Message) -> dict[str, str]:
    if not (handoff := marks.HANDOFF.of(message)):
        return owners
    giver, taker = handoff["from"], handoff["to"]
    moved = {name: taker for name, owner in owners.items() if owner == giver}
    return {**owners, **moved, giver: taker, taker: taker}


def _with_giver(givers: dict[str, Chain], message: Message) -> dict[str, Chain]:
    if not (handoff := marks.HANDOFF.of(message)):
        return givers
    giver, taker = handoff["from"], handoff["to"]
    own = {giver: handoff.get("has_guards", False)}
    return {**givers, taker: joined(givers.get(taker, {}), givers.get(giver, {}), own)}
