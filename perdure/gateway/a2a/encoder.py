"""A turn's events as an A2A task and its updates, without I/O."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from a2a import types as a2a

from perdure.gateway.a2a.parts import data_part, file_part, parts_of
from perdure.gateway.a2a.waits import request_parts
from perdure.gateway.threads import events as turn
from perdure.gateway.threads.asks import question_text
from perdure.gateway.threads.projection import PlainText
from perdure.protocol.attachments import File, file_id, safe_name
from perdure.protocol.errors import RunError, failure_of
from perdure.protocol.messages import Message, is_internal
from perdure.protocol.response import AgentResponse
from perdure.protocol.status import PendingCall
from perdure.protocol.updates import CUT_OFF, RunEvent
from perdure.workflows.stages import REPLIED

TaskEvent: TypeAlias = a2a.Task | a2a.TaskStatusUpdateEvent | a2a.TaskArtifactUpdateEvent
State = a2a.TaskState

ANSWER = "answer"


class TaskEncoder:
    """Keeps a `task` up to date, and returns the updates that do the same for a client.

    The answer is an artifact that comes at the run's end, so no draft can pass for it. With
    `is_live`, drafts are streamed into that artifact, and one that is withdrawn raises an error.
    """

    def __init__(self, id: str, context_id: str, *, is_live: bool = False) -> None:
        status = a2a.TaskStatus(state=State.TASK_STATE_SUBMITTED)
        self.task = a2a.Task(id=id, context_id=context_id, status=status)
        self.is_paused = False
        self._is_live = is_live
        self._text: PlainText | None = PlainText() if is_live else None
        """It is None while a step is held."""
        self._shown = ""
        """What the client has in the answer's artifact."""
        self._is_shown_final = False
        self._questions: set[str] = set()
        self._files: set[str] = set()

    def catch_up(self, event: turn.TurnEvent) -> None:
        """Take an event from before the client came. A step that it came too late for is held."""
        self._text = None
        list(self.encode(event))
        if self._is_live and not isinstance(event, turn.Delta | turn.Withdrawn | turn.Noticed):
            self._text = PlainText()

    def forget(self, message_id: str | None) -> None:
        """Leave out a step that the run had taken back before the client came."""
        kept = [each for each in self.task.history if each.message_id != message_id]
        self.task.ClearField("history")
        self.task.history.extend(kept)
        if self.task.status.message.message_id == message_id:
            self.task.status.ClearField("message")

    def encode(self, event: turn.TurnEvent) -> Iterator[TaskEvent]:
        if self.task.status.state == State.TASK_STATE_SUBMITTED:
            yield self._status(State.TASK_STATE_WORKING)
        if self._text and (text := self._text.add(event)):
            yield self._chunk(text)
        match event:
            case turn.InputAdded(message=message) if not is_internal(message):
                role = a2a.Role.ROLE_AGENT if message.role == "assistant" else a2a.Role.ROLE_USER
                if message.role in ("user", "assistant"):
                    self._remember(role, message.input_id, parts_of(message.contents))
            case turn.StepDone(message=message):
                yield from self._step(message)
            case turn.Asked(requests=requests):
                self._remember_questions(requests)
            case turn.CallEnded():
                self._remember_answer(event)
                yield from self._new_files(event.files)
            case turn.Noticed(event=notice):
                yield from self._notice(notice)

    def ask(self, requests: Sequence[turn.Ask], note: str = "") -> TaskEvent:
        return self._status(State.TASK_STATE_INPUT_REQUIRED, request_parts(requests, note))

    def end(self, outcome: AgentResponse | RunError) -> Iterator[TaskEvent]:
        if isinstance(outcome, AgentResponse) and outcome.finish_reason in CUT_OFF:
            # A2A has no state for an incomplete answer, which must not pass for a whole one.
            kind = "cut_off" if outcome.finish_reason == "length" else "content_filter"
            yield from self._new_files(outcome.files)
            outcome = RunError(kind, "the model's answer is incomplete", outcome.answer)
        if isinstance(outcome, RunError):
            if self._shown:
                yield self._take_back()
            was_stopped = outcome.kind in ("cancelled", "terminated")
            state = State.TASK_STATE_CANCELED if was_stopped else State.TASK_STATE_FAILED
            error = data_part({"error": failure_of(outcome).to_dict()})
            yield self._status(state, [a2a.Part(text=str(outcome)), error])
            return
        yield from self._new_files(outcome.files)
        # A client that takes the first artifact for the answer is then right.
        answer = self.task.artifacts.add(artifact_id=ANSWER, name=ANSWER)
        answer.parts.add(text=outcome.answer)
        self.task.artifacts.sort(key=lambda artifact: artifact.artifact_id != ANSWER)
        is_sent = bool(self._shown) and self._shown == outcome.answer
        yield self._answer("" if is_sent else outcome.answer, append=is_sent, is_last=True)
        if outcome.value is not None:
            yield self._artifact("value", "value", data_part(outcome.value))
        yield self._status(State.TASK_STATE_COMPLETED)

    def _step(self, message: Message) -> Iterator[TaskEvent]:
        self._text, self._is_shown_final = PlainText() if self._is_live else None, True
        if message.calls and self._shown:
            yield self._take_back()
        if message.text.strip():
            parts = [a2a.Part(text=message.text)]
            self._remember(a2a.Role.ROLE_AGENT, message.message_id, parts)
            if message.calls:
                yield self._status(State.TASK_STATE_WORKING, parts, message.message_id)
        yield from self._new_files(turn.files_made_in(message))

    def _notice(self, notice: RunEvent) -> Iterator[TaskEvent]:
        if notice.type == "paused":
            self.is_paused = True
            cause = f" ({notice.kind}: {notice.message})" if notice.kind else ""
            text = f"The run is paused until an operator resumes it{cause}."
            data = data_part({"paused": {"kind": notice.kind, "message": notice.message}})
            yield self._status(State.TASK_STATE_WORKING, [a2a.Part(text=text), data])
        elif notice.type == "resumed":
            self.is_paused = False
            yield self._status(State.TASK_STATE_WORKING)

    def _remember_questions(self, requests: Sequence[turn.Ask]) -> None:
        for call in requests:
            if isinstance(call, PendingCall) and call.is_question and not call.run_id:
                self._questions.add(call.call_id)
                question = a2a.Part(text=question_text(call.arguments))
                self._remember(a2a.Role.ROLE_AGENT, None, [question])

    def _remember_answer(self, ended: turn.CallEnded) -> None:
        if ended.call_id in self._questions and (output := ended.output):
            self._questions.remove(ended.call_id)
            if output.error is None and output.text != REPLIED:
                self._remember(a2a.Role.ROLE_USER, None, [a2a.Part(text=output.text)])

    def _remember(self, role: a2a.Role, id: str | None, parts: Iterable[a2a.Part]) -> None:
        if listed := list(parts):
            self.task.history.append(self._message(role, id, listed))

    def _message(self, role: a2a.Role, id: str | None, parts: Sequence[a2a.Part]) -> a2a.Message:
        """Make a message. One without an id gets one that every replica agrees on."""
        task = self.task
        if id is None:
            place = f"{task.id}/{len(task.history)}/{parts[0].text}"
            id = str(uuid.uuid5(uuid.NAMESPACE_URL, place))
        return a2a.Message(
            message_id=id, task_id=task.id, context_id=task.context_id, role=role, parts=parts
        )

    def _status(
        self, state: a2a.TaskState, parts: Sequence[a2a.Part] = (), id: str | None = None
    ) -> TaskEvent:
        task = self.task
        message = self._message(a2a.Role.ROLE_AGENT, id, parts) if parts else None
        task.status.CopyFrom(a2a.TaskStatus(state=state, message=message))
        return a2a.TaskStatusUpdateEvent(
            task_id=task.id, context_id=task.context_id, status=task.status
        )

    def _new_files(self, files: Iterable[File]) -> Iterator[TaskEvent]:
        for file in files:
            if (id := file_id(file)) not in self._files:
                self._files.add(id)
                yield self._artifact(id, safe_name(file), file_part(file))

    def _chunk(self, text: str) -> TaskEvent:
        before = "" if self._is_shown_final else self._shown
        self._shown, self._is_shown_final = before + text, False
        return self._answer(text, append=bool(before))

    def _take_back(self) -> TaskEvent:
        """Empty the answer's artifact, whose text has turned out to be no answer."""
        self._shown = ""
        return self._answer("", append=False)

    def _answer(self, text: str, *, append: bool, is_last: bool = False) -> TaskEvent:
        artifact = a2a.Artifact(artifact_id=ANSWER, name=ANSWER, parts=[a2a.Part(text=text)])
        return self._update(artifact, append=append, is_last=is_last)

    def _artifact(self, id: str, name: str, part: a2a.Part) -> TaskEvent:
        artifact = self.task.artifacts.add(artifact_id=id, name=name, parts=[part])
        return self._update(artifact, append=False, is_last=True)

    def _update(self, artifact: a2a.Artifact, *, append: bool, is_last: bool) -> TaskEvent:
        return a2a.TaskArtifactUpdateEvent(
            task_id=self.task.id,
            context_id=self.task.context_id,
            artifact=artifact,
            append=append,
            last_chunk=is_last,
        )
