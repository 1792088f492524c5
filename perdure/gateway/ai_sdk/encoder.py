"""A turn's events as the chunks of one UI message, without I/O."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

from perdure.gateway.ai_sdk.parts import Chunk, ShownStep, input_available, readable
from perdure.gateway.threads import events as turn
from perdure.gateway.threads.events import Retries, ShownCall, TakesBack
from perdure.protocol.attachments import file_id
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import Message
from perdure.protocol.status import PendingApproval, PendingCall
from perdure.protocol.updates import CUT_OFF

TAKES_BACK: dict[Retries, TakesBack] = {"hold": "nothing", "reset": "drafts"}

_APPROVED = turn.CallOutput({"approved": True}, "")
_FINISH_REASONS: dict[str | None, str] = {
    "stop": "stop",
    "length": "length",
    "content_filter": "content-filter",
    "tool_calls": "tool-calls",
}


class ChunkEncoder:
    """Encodes one response. If it continues a message, it leaves out what the page already has.

    Args:
        answered: The decisions that the page has posted, by the id of their approval.
        outputs: The ids of the calls whose outputs it has posted.
        shown: The ids of the other approvals that it has.
    """

    def __init__(
        self,
        answered: Mapping[str, bool] | None = None,
        outputs: Collection[str] = (),
        shown: Collection[str] = (),
    ) -> None:
        self._answered = answered or {}
        self._unseen_approvals, self._unseen_calls = set(self._answered), set(outputs)
        self._held: list[Chunk] = []
        """The results of the step so far, which a page that has left a response early may lack."""
        self._steps = 0
        self._step = ShownStep(0)
        self._calls: dict[str, ShownCall] = {}
        self._approvals: dict[str, str] = {}
        """The id of the approval of each call that has asked for one."""
        self._uses: Counter[str] = Counter()
        self._shown = {*self._answered, *shown}
        self._files: set[str] = set()

    @property
    def is_catching_up(self) -> bool:
        """Whether the events have yet to reach the requests that the page has replied to."""
        return bool(self._unseen_approvals or self._unseen_calls)

    def encode(self, event: turn.TurnEvent) -> Iterator[Chunk]:
        match event:
            case turn.Asked(requests):
                yield from self._note(requests)
            case turn.CallEnded():
                self._held += self._result(event)
            case turn.StillAsked(requests):
                yield from self._ask(requests)
            case turn.Waiting():
                yield from self._wait(event)
            case turn.Ended():
                yield from self._end(event)
            case _:
                chunks = list(self._content(event))
                yield from () if self.is_catching_up else chunks
        if self._held and not self.is_catching_up:
            held, self._held = self._held, []
            yield from held

    def _content(self, event: turn.TurnEvent) -> Iterator[Chunk]:
        match event:
            case turn.Delta(contents=contents):
                for content in contents:
                    yield from self._step.extend(content)
            case turn.Withdrawn(draft):
                yield from self._step.show(draft)
            case turn.StepDone(message):
                yield from self._step.finish(message)
                self._steps += 1
                self._step, self._held = ShownStep(self._steps), []
                self._calls = turn.calls_in(message)
                for call_id in self._calls:
                    self._approvals.pop(call_id, None)
            case turn.Noticed(notice):
                data = {name: value for name, value in notice.to_dict().items() if name != "type"}
                yield {"type": f"data-{notice.type}", "data": readable(data), "transient": True}

    def _approval_id(self, call_id: str) -> str:
        """Name a call's request. Some providers use a call's id again, and a page must tell."""
        if call_id not in self._approvals:
            self._uses[call_id] += 1
            uses = self._uses[call_id]
            self._approvals[call_id] = call_id if uses == 1 else f"{call_id}~{uses}"
        self._unseen_approvals.discard(self._approvals[call_id])
        return self._approvals[call_id]

    def _note(self, requests: Iterable[turn.Ask]) -> Iterator[Chunk]:
        """Take note of requests. They are shown only once it is known that they still wait."""
        for request in requests:
            call_id = request.call_id
            if isinstance(request, PendingCall):
                self._unseen_calls.discard(call_id)
            elif call_id in self._calls:
                self._approval_id(call_id)
            else:
                # A sub-agent's call, or a late request, gets no result under this id.
                self._approvals.pop(call_id, None)
                if (id := self._approval_id(call_id)) in self._answered:
                    yield _ending(call_id, _APPROVED, is_denied=not self._answered[id])

    def _ask(self, requests: Iterable[turn.Ask]) -> Iterator[Chunk]:
        for request in requests:
            if isinstance(request, PendingApproval):
                link = {"consent_link": request.consent_link} if request.consent_link else None
                call = ShownCall(request.call_id, request.name, link or request.arguments)
                yield from self._show_approval(call.id, None if call.id in self._calls else call)

    def _show_approval(self, call_id: str, new_part: ShownCall | None = None) -> Iterator[Chunk]:
        if (id := self._approval_id(call_id)) not in self._shown:
            self._shown.add(id)
            if new_part:
                yield input_available(new_part)
            yield {"type": "tool-approval-request", "approvalId": id, "toolCallId": call_id}

    def _result(self, ended: turn.CallEnded) -> Iterator[Chunk]:
        self._unseen_calls.discard(ended.call_id)
        if ended.decision:  # The call needs no decision now, but its part records that it had one.
            yield from self._show_approval(ended.call_id)
        is_denied = bool(ended.decision and not ended.decision.approved)
        yield _ending(ended.call_id, ended.output or _APPROVED, is_denied=is_denied)
        for file in ended.files:
            if (id := file_id(file)) not in self._files:
                self._files.add(id)
                yield {"type": "data-file", "id": id, "data": turn.file_details(file)}

    def _wait(self, end: turn.Waiting) -> Iterator[Chunk]:
        yield from self._ask(end.requests)
        for taken in end.taken:
            data = {"call_id": taken.call_id}
            yield {"type": "data-handed_over", "data": data, "transient": True}
        for handed in end.handed:
            call = self._calls.get(handed.call_id) or ShownCall(handed.call_id, handed.name, {})
            # An approval can have replaced the arguments.
            call = call if handed.truncated else call._replace(arguments=handed.arguments)
            # Sent again as the browser's own, the call makes `useChat` call `onToolCall`.
            yield {**input_available(call), "providerExecuted": False}
        yield {"type": "finish", "finishReason": "tool-calls"}

    def _end(self, end: turn.Ended) -> Iterator[Chunk]:
        error = end.error
        if self._unseen_approvals and not error:
            reason = f"the run has not asked for the approval {min(self._unseen_approvals)!r}"
            error = PerdureError("not_found", reason)
        if error:
            yield from self._fail(error, is_text_kept=end.finish_reason == "interrupted")
            return
        finish = {"finishReason": _FINISH_REASONS.get(end.finish_reason, "other")}
        if end.finish_reason in CUT_OFF:
            yield {"type": "message-metadata", "messageMetadata": finish}
        yield {"type": "finish", **finish}

    def _fail(self, error: PerdureError, *, is_text_kept: bool) -> Iterator[Chunk]:
        if is_text_kept:
            yield {"type": "message-metadata", "messageMetadata": {"interrupted": True}}
        if not self.is_catching_up:
            yield from self._step.show(Message("assistant", []))
        if error.kind == "cancelled":
            yield {"type": "abort", "reason": error.message}
        else:
            yield {"type": "error", "errorText": str(error)}
            yield {"type": "finish", "finishReason": "error"}


def _ending(call_id: str, output: turn.CallOutput, *, is_denied: bool) -> Chunk:
    if is_denied:
        return {"type": "tool-output-denied", "toolCallId": call_id}
    # The flag takes a call back from the browser, which would otherwise post its output again.
    about = {"toolCallId": call_id, "providerExecuted": True}
    if output.error is not None:
        return {"type": "tool-output-error", **about, "errorText": output.error}
    return {"type": "tool-output-available", **about, "output": readable(output.value)}
