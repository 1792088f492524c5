"""From updates to AG-UI events, without I/O."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from ag_ui import core as ag

from perdure.gateway.ag_ui.thread import Thread, reasoning_id, written
from perdure.protocol import content as c
from perdure.protocol.messages import Message
from perdure.protocol.response import Fold
from perdure.protocol.updates import AgentResponseUpdate, RunEvent

Events: TypeAlias = Iterator[ag.BaseEvent]


class Translator:
    """Keeps a client's messages equal to the thread's, while one turn is answered.

    It begins with a snapshot of what is stored, and skips the updates that led there. Text and
    reasoning are then sent as they come. Calls are sent once their message is final, so that a
    client never runs a tool for an attempt that is withdrawn.
    """

    def __init__(self, held: Sequence[ag.Message]) -> None:
        self.thread = Thread()
        self.asked: dict[str, str | None] = {}
        """The calls that may wait for somebody, each with the sub-agent that made it, if any."""
        self._held = list(held)
        """What the client holds that is not in `thread`."""
        self._earlier: list[Message] = []
        self._answer: dict[str | None, Message] = {}
        self._skip_to: str | None = None
        self._draft_id: str | None = None
        self._draft = Fold()
        self._open: type[c.Content] | None = None
        self._sub_agents = _SubAgents()

    @property
    def may_wait(self) -> bool:
        """Whether the run may be waiting for somebody at this point of the stream."""
        return bool(self.asked) and not (self._skip_to or self._draft_id)

    def load(self, earlier: list[Message], answer: list[Message]) -> Events:
        """Show the stored messages: those up to the turn's question, and its answer so far."""
        self._earlier = earlier
        self._answer = {message.message_id: message for message in answer}
        said = (message for message in reversed(answer) if message.role == "assistant")
        self._skip_to = next((message.message_id for message in said), None)
        yield from self._rebuild()

    def add(self, update: AgentResponseUpdate) -> Events:
        if update.event:
            yield from self._event(update.event)
            return
        if self._skip_to not in (None, update.message_id):
            return
        self._skip_to = None
        contents = [item for item in update.contents if not isinstance(item, c.UsageContent)]
        if contents and update.message_id != self._draft_id:
            yield from self.finish_message()
        for item in contents:
            if isinstance(item, c.UserInputRequest):
                self.asked[item.id or ""] = None
            elif isinstance(item, c.FunctionApprovalResponseContent):
                self.asked.pop(item.id, None)
        if update.input_id or update.role not in (None, "assistant"):
            yield from self._take(_message_of(update))
        elif contents or update.message_id == self._draft_id:
            yield from self._write(update)

    def finish_message(self) -> Events:
        """Take the model's message as final, and send its calls."""
        yield from self._close()
        drafted, self._draft, self._draft_id = self._draft.response().messages, Fold(), None
        for message in drafted:
            stored = self._answer.get(message.message_id)
            if stored is None:
                yield from self._take(message)
            elif Thread([stored]).messages != Thread([message]).messages:
                self._answer[message.message_id] = message
                yield from self._rebuild()

    def withdraw(self) -> Events:
        """Take back a message that will never be final."""
        yield from self._close()
        self._held, self._draft, self._draft_id = self._drafted(), Fold(), None
        if self._held:
            yield from self._snapshot(self.thread)

    def leave_sub_agents(self, *, is_waiting: bool) -> Events:
        yield from self._sub_agents.leave(is_waiting)

    def _write(self, update: AgentResponseUpdate) -> Events:
        self._draft_id = update.message_id or self._draft_id
        if self._draft_id in self._answer:  # The client has this message from the snapshot.
            self._draft.add(update)
        elif any(getattr(x, "merge_mode", None) == "replace" for x in (update, *update.contents)):
            before = self._drafted()
            self._draft.add(update)
            if not before:
                for message in self._draft.response().messages:
                    yield from self._extend(message.contents)
            elif before != self._drafted():
                yield from self._close()
                self._held = before
                yield from self._snapshot(self.thread)
        else:
            self._draft.add(update)
            yield from self._extend(update.contents)
        if update.finish_reason:
            yield from self.finish_message()

    def _extend(self, contents: Sequence[c.Content]) -> Events:
        id, thinking = self._draft_id or "", reasoning_id(self._draft_id)
        for item in contents:
            if isinstance(item, c.TextContent) and item.text:
                if self._open is not c.TextContent:
                    yield from self._close()
                    yield ag.TextMessageStartEvent(message_id=id, role="assistant")
                self._open = c.TextContent
                yield ag.TextMessageContentEvent(message_id=id, delta=item.text)
            elif isinstance(item, c.TextReasoningContent) and item.text:
                if self._open is not c.TextReasoningContent:
                    yield from self._close()
                    yield ag.ReasoningStartEvent(message_id=thinking)
                    yield ag.ReasoningMessageStartEvent(message_id=thinking)
                self._open = c.TextReasoningContent
                yield ag.ReasoningMessageContentEvent(message_id=thinking, delta=item.text)

    def _close(self) -> Events:
        if self._open is c.TextContent:
            yield ag.TextMessageEndEvent(message_id=self._draft_id or "")
        elif self._open is c.TextReasoningContent:
            yield ag.ReasoningMessageEndEvent(message_id=reasoning_id(self._draft_id))
            yield ag.ReasoningEndEvent(message_id=reasoning_id(self._draft_id))
        self._open = None

    def _take(self, message: Message) -> Events:
        """Add a whole message to the thread, and send what has not been streamed of it."""
        self._answer[message.message_id] = message
        for shown in self.thread.add(message):
            if isinstance(shown, ag.ToolMessage):
                yield ag.ToolCallResultEvent(
                    message_id=shown.id,
                    tool_call_id=shown.tool_call_id,
                    content=shown.content,
                    metadata=shown.metadata,
                )
            elif message.input_id:
                yield from self._snapshot(self.thread)
            elif isinstance(shown, ag.AssistantMessage):
                for call in shown.tool_calls or ():
                    yield from _call_events(call, shown.id)
        for item in message.contents:
            if isinstance(item, c.FunctionResultContent):
                self.asked.pop(item.call_id, None)
                if item.exception is not None:
                    yield from self._sub_agents.fail(item.call_id, item.result)

    def _event(self, event: RunEvent) -> Events:
        run_id, call_id = event.run_id or "", event.call_id or ""
        if pending := event.approval or event.call:
            self.asked[pending.call_id] = event.run_id
        elif event.type == "sub_agent_started":
            yield from self._sub_agents.start(run_id, call_id, self.thread.calls.get(call_id))
        elif event.type == "sub_agent_answered":
            self.asked = {id: asker for id, asker in self.asked.items() if asker != run_id}
            yield from self._sub_agents.finish(run_id)
        elif self._skip_to or event.type == "end":
            return
        elif event.type == "start":  # The run was reset, and repeats what it keeps.
            yield from self.withdraw()
            yield from self.load(self._earlier, [])
        elif event.type == "tool_progress":
            id = self.thread.call_id(call_id)
            yield _activity(event, id, {"toolCallId": id, "data": event.data})
        elif event.type == "progress":
            yield _activity(event, run_id, {"subagentRunId": run_id, "message": event.message})
        else:
            details = {name: value for name, value in event.to_dict().items() if name != "type"}
            yield ag.CustomEvent(name=event.type, value=details)

    def _drafted(self) -> list[ag.Message]:
        """What the client has been sent of the message that the model is writing."""
        drafts = [] if self._draft_id in self._answer else self._draft.response().messages
        return [shown for message in drafts for shown in written(message)]

    def _rebuild(self) -> Events:
        yield from self._snapshot(Thread([*self._earlier, *self._answer.values()]))

    def _snapshot(self, thread: Thread) -> Events:
        held = [*self.thread.messages.values(), *self._held]
        self.thread, self._held = thread, []
        for messages in snapshots(held, [*thread.messages.values(), *self._drafted()]):
            yield ag.MessagesSnapshotEvent(messages=messages)


def snapshots(held: list[ag.Message], wanted: list[ag.Message]) -> list[list[ag.Message]]:
    """The snapshots that bring a client from the `held` messages to the `wanted` ones.

    A client keeps the order of the messages that it knows, and appends the others. So it must
    first forget those that are out of place. It also keeps all its reasoning if a snapshot has
    none. So withdrawn reasoning is first replaced by an empty message, which the client does drop.
    """
    steps = []
    if not any(message.role == "reasoning" for message in wanted):
        stale = [ag.AssistantMessage(id=each.id) for each in held if each.role == "reasoning"]
        if stale:
            steps.append([*wanted, *stale])
    ids = {message.id for message in wanted}
    kept = (message.id for message in held if message.id in ids)
    for place, (id, message) in enumerate(zip(kept, wanted, strict=False)):
        if id != message.id:
            steps.append(wanted[:place])
            break
    return [*steps, wanted]


class _SubAgents:
    """The sub-agents of one response. A client demands one start and one end for each."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._calls: dict[str, str] = {}
        """The call of each sub-agent that has not ended."""

    def start(self, run_id: str, call_id: str, call: ag.ToolCall | None) -> Events:
        if call and run_id not in self._seen:
            self._seen.add(run_id)
            self._calls[run_id] = call_id
            yield ag.SubagentStartedEvent(
                subagent_run_id=run_id, name=call.function.name, parent_tool_call_id=call.id
            )

    def finish(self, run_id: str) -> Events:
        if self._calls.pop(run_id, None):
            yield ag.SubagentFinishedEvent(subagent_run_id=run_id)

    def fail(self, call_id: str, reason: str) -> Events:
        for run_id in [run_id for run_id, call in self._calls.items() if call == call_id]:
            del self._calls[run_id]
            yield ag.SubagentErrorEvent(subagent_run_id=run_id, message=reason)

    def leave(self, is_waiting: bool) -> Events:
        for run_id in self._calls:
            if is_waiting:
                outcome = ag.SubagentFinishedSuspendedOutcome()
                yield ag.SubagentFinishedEvent(subagent_run_id=run_id, outcome=outcome)
            else:
                reason = "the turn ended before this sub-agent answered"
                yield ag.SubagentErrorEvent(subagent_run_id=run_id, message=reason)
        self._calls.clear()


def _message_of(update: AgentResponseUpdate) -> Message:
    """Input and results come whole, in one update."""
    return Message(
        update.role or "user",
        update.contents,
        message_id=update.message_id,
        input_id=update.input_id,
        additional_properties=update.additional_properties,
    )


def _call_events(call: ag.ToolCall, message_id: str) -> Events:
    yield ag.ToolCallStartEvent(
        tool_call_id=call.id, tool_call_name=call.function.name, parent_message_id=message_id
    )
    yield ag.ToolCallArgsEvent(tool_call_id=call.id, delta=call.function.arguments)
    yield ag.ToolCallEndEvent(tool_call_id=call.id)


def _activity(event: RunEvent, subject: str, content: dict[str, object]) -> ag.BaseEvent:
    """Each report takes the place of the last one about the same subject."""
    id = f"progress-{subject}"
    return ag.ActivitySnapshotEvent(message_id=id, activity_type=event.type, content=content)
