"""A turn's events as AG-UI events, without I/O."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from ag_ui import core as ag

from perdure.gateway.ag_ui import waits
from perdure.gateway.ag_ui.messages import Thread, reasoning_id, snapshots, written
from perdure.gateway.threads import events as turn
from perdure.gateway.threads.turns import TurnEnd
from perdure.protocol import content as c
from perdure.protocol.messages import Message, is_internal
from perdure.protocol.updates import RunEvent

Events: TypeAlias = Iterator[ag.BaseEvent]


class AgUiEncoder:
    """Keeps a client's messages equal to the thread's, while one turn is answered.

    It begins with a snapshot of what is stored, and skips the events that led there. Text and
    reasoning are then sent as they come. Calls are sent once their message is final, so that a
    client never runs a tool for an attempt that is withdrawn.
    """

    def __init__(self, posted: ag.RunAgentInput) -> None:
        self._thread_id, self._run_id = posted.thread_id, posted.run_id
        self._thread = Thread()
        self._held: list[ag.Message] = list(posted.messages)
        """What the client holds that is not in the thread or the draft."""
        self._earlier: list[Message] = []
        self._skip_to: str | None = None
        self._draft = Message("assistant", [])
        """The text and the reasoning that the client has of the step, in fragments."""
        self._open: type[c.Content] | None = None
        self._sub_agents = _SubAgents()

    def start(self) -> ag.BaseEvent:
        return ag.RunStartedEvent(
            thread_id=self._thread_id, run_id=self._run_id, protocol_version=ag.PROTOCOL_VERSION
        )

    def load(self, earlier: list[Message], answer: list[Message]) -> Events:
        """Show the stored messages: those up to the turn's question, and its answer so far."""
        self._earlier = earlier
        steps = [m for m in answer if m.role == "assistant" and m.contents and not is_internal(m)]
        self._skip_to = steps[-1].message_id if steps else None
        yield from self._snapshot(Thread([*earlier, *answer]))

    def encode(self, event: turn.TurnEvent) -> Events:
        match event:
            case turn.Noticed():
                yield from self._notice(event.event)
            case turn.CallEnded():
                yield from self._result(event)
            case turn.StillAsked(requests=[_, *_]):
                asked = [waits.interrupt_for(each, self._thread) for each in event.requests]
                value = [each.model_dump(by_alias=True, exclude_none=True) for each in asked]
                yield ag.CustomEvent(name="interrupts", value=value)
            case turn.Waiting():
                yield from self._sub_agents.leave(is_waiting=True)
                yield self._finished(waits.outcome(event, self._thread))
            case turn.Ended():
                yield from self._end(event)
            case turn.StepDone(message) if message.message_id == self._skip_to:
                self._skip_to = None
            case _ if not self._skip_to:
                yield from self._message_event(event)

    def _message_event(self, event: turn.TurnEvent) -> Events:
        match event:
            case turn.Delta(message_id, contents):
                yield from self._extend(message_id, contents)
            case turn.Withdrawn(draft):
                yield from self._redraft(draft)
            case turn.StepDone(message):
                yield from self._close()
                self._draft = Message("assistant", [])
                for call in self._thread.add_step(message):
                    yield from _call_events(call, message.message_id or "")
                if message.is_interrupted:  # Only a snapshot can bring a message's metadata.
                    yield from self._snapshot(self._thread)
            case turn.InputAdded(message):
                if self._thread.add_input(message):
                    yield from self._snapshot(self._thread)
            case turn.Restarted():
                yield from self.load(self._earlier, [])

    def _extend(self, message_id: str | None, contents: Sequence[c.Content]) -> Events:
        self._draft.message_id = message_id
        id, thinking = message_id or "", reasoning_id(message_id)
        for item in contents:
            if isinstance(item, c.TextContent) and item.text:
                if self._open is not c.TextContent:
                    yield from self._close()
                    yield ag.TextMessageStartEvent(message_id=id, role="assistant")
                self._open = c.TextContent
                self._draft.contents.append(item)
                yield ag.TextMessageContentEvent(message_id=id, delta=item.text)
            elif isinstance(item, c.TextReasoningContent) and item.text:
                if self._open is not c.TextReasoningContent:
                    yield from self._close()
                    yield ag.ReasoningStartEvent(message_id=thinking)
                    yield ag.ReasoningMessageStartEvent(message_id=thinking)
                self._open = c.TextReasoningContent
                self._draft.contents.append(item)
                yield ag.ReasoningMessageContentEvent(message_id=thinking, delta=item.text)

    def _close(self) -> Events:
        id = self._draft.message_id
        if self._open is c.TextContent:
            yield ag.TextMessageEndEvent(message_id=id or "")
        elif self._open is c.TextReasoningContent:
            yield ag.ReasoningMessageEndEvent(message_id=reasoning_id(id))
            yield ag.ReasoningEndEvent(message_id=reasoning_id(id))
        self._open = None

    def _redraft(self, draft: Message) -> Events:
        """Replace what the client has of the step."""
        draft = Message("assistant", list(draft.contents), message_id=draft.message_id)
        if not (sent := written(self._draft)):
            yield from self._extend(draft.message_id, draft.contents)
        elif sent != written(draft):
            yield from self._close()
            self._held, self._draft = sent, draft
            yield from self._snapshot(self._thread)

    def _result(self, ended: turn.CallEnded) -> Events:
        if not self._skip_to and (result := self._thread.add_result(ended)):
            yield ag.ToolCallResultEvent(
                message_id=result.id,
                tool_call_id=result.tool_call_id,
                content=result.content,
                metadata=result.metadata,
            )
        if ended.output and ended.output.error is not None:
            yield from self._sub_agents.fail(ended.call_id, ended.output.text)

    def _notice(self, event: RunEvent) -> Events:
        run_id, call_id = event.run_id or "", event.call_id or ""
        if event.type == "sub_agent_started":
            yield from self._sub_agents.start(run_id, call_id, self._thread.calls.get(call_id))
        elif event.type == "sub_agent_answered":
            yield from self._sub_agents.finish(run_id)
        elif self._skip_to or event.call:
            return
        elif event.type == "tool_progress":
            id = self._thread.call_id(call_id)
            yield _activity(event, id, {"toolCallId": id, "data": event.data})
        elif event.type == "progress":
            yield _activity(event, run_id, {"subagentRunId": run_id, "message": event.message})
        else:
            details = {name: value for name, value in event.to_dict().items() if name != "type"}
            yield ag.CustomEvent(name=event.type, value=details)

    def _end(self, end: turn.Ended) -> Events:
        yield from self._redraft(Message("assistant", []))
        if end.error and end.error.kind != "cancelled":
            yield ag.RunErrorEvent(code=end.error.kind, message=end.error.message)
            return
        yield from self._sub_agents.leave(is_waiting=False)
        if end.error:
            yield self._finished(ag.RunFinishedCancelledOutcome())
        else:
            yield self._finished(
                ag.RunFinishedSuccessOutcome(), TurnEnd.of(None, end.finish_reason)
            )

    def _finished(self, outcome: ag.RunFinishedOutcome, end: TurnEnd | None = None) -> ag.BaseEvent:
        return ag.RunFinishedEvent(
            thread_id=self._thread_id,
            run_id=self._run_id,
            outcome=outcome,
            metadata=end.metadata() if end else None,
        )

    def _snapshot(self, thread: Thread) -> Events:
        held = [*self._thread.messages.values(), *self._held]
        self._thread, self._held = thread, []
        for messages in snapshots(held, [*thread.messages.values(), *written(self._draft)]):
            yield ag.MessagesSnapshotEvent(messages=messages)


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

    def leave(self, *, is_waiting: bool) -> Events:
        for run_id in self._calls:
            if is_waiting:
                outcome = ag.SubagentFinishedSuspendedOutcome()
                yield ag.SubagentFinishedEvent(subagent_run_id=run_id, outcome=outcome)
            else:
                reason = "the turn ended before this sub-agent answered"
                yield ag.SubagentErrorEvent(subagent_run_id=run_id, message=reason)
        self._calls.clear()


def _call_events(call: ag.ToolCall, message_id: str) -> Events:
    yield ag.ToolCallStartEvent(
        tool_call_id=call.id, tool_call_name=call.function.name, parent_message_id=message_id
    )
    yield ag.ToolCallArgsEvent(tool_call_id=call.id, delta=call.function.arguments)
    yield ag.ToolCallEndEvent(tool_call_id=call.id)


def _activity(event: RunEvent, subject: str, content: dict[str, object]) -> ag.BaseEvent:
    """Make a report, which takes the place of the last one about the same subject."""
    id = f"progress-{subject}"
    return ag.ActivitySnapshotEvent(message_id=id, activity_type=event.type, content=content)
