"""Beginning a response: in a new run, in a fork, or in the run that waits for its replies."""

import asyncio
import time
from contextlib import aclosing, suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from perdure.client.run import Run, polled
from perdure.gateway.openai.errors import Refused
from perdure.gateway.openai.posted import answer_for, permitted, start_request
from perdure.gateway.openai.response_input import FollowUp, PostedResponse, Reply, history_in
from perdure.gateway.openai.response_parts import (
    PREFIX,
    CallerAsk,
    LatestStep,
    ResponseId,
    ResponseNotes,
)
from perdure.gateway.openai.response_reading import FoundResponse, Snapshot, no_response
from perdure.gateway.openai.starting import start_once
from perdure.gateway.replies import EARLY_ANSWER_SECONDS, Replies
from perdure.gateway.scope import RequestScope, StartRequest
from perdure.gateway.threads.endings import first_update
from perdure.gateway.threads.events import Ask, CallEnded, calls_in
from perdure.gateway.threads.follow import is_live
from perdure.protocol import content as c
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import Message
from perdure.protocol.requests import Decision
from perdure.protocol.state_changes import changes_in

POLL_SECONDS = 0.25


@dataclass(frozen=True)
class ResponseStart:
    """One request to create a response."""

    call: RequestScope
    posted: PostedResponse

    @property
    def is_live(self) -> bool:
        """Whether to stream drafts, which can be neither resumed nor checked against a format."""
        posted = self.posted
        format = posted.settings["response_format"] or {}
        is_held = posted.background or format.get("type", "text") != "text"
        return is_live(self.call) and bool(posted.stream) and not is_held

    async def begin(self) -> FoundResponse:
        follow_up = FollowUp.of(self.posted)
        if not (follow_up and (found := await self._previous(follow_up))):
            return await self._start(await self._request(history_in(self.posted.items)))
        previous, seen = found
        if seen.requests:
            return await self._reply(previous, seen, follow_up)
        if not seen.has_ended:
            reason = f"{previous.id} is still in progress; wait for it, or cancel it"
            raise Refused("invalid_input", reason, param="previous_response_id")
        if follow_up.has_decisions:
            raise Refused("invalid_input", f"{previous.id} asks for no approval", param="input")
        request = await self._request(history_in(follow_up.items), previous.run)
        # A run whose input was refused has no message of its own.
        point = seen.cutter.head or (previous.request.fork_from if previous.request else None)
        return await self._start(request, point)

    async def _previous(self, follow_up: FollowUp) -> tuple[FoundResponse, Snapshot] | None:
        """Read the response to follow. A whole history can do without one that is gone."""
        is_named = bool(self.posted.previous_response_id)
        try:
            previous = await FoundResponse.find(self.call, follow_up.previous)
            seen = await previous.look()
            if is_named and not seen.cutter.notes.store:
                raise no_response(previous.id)
        except PerdureError as error:
            if error.kind != "not_found":
                raise
            if not (is_named or follow_up.has_decisions):
                return None
            raise Refused(
                "invalid_input",
                no_response(follow_up.previous).message,
                param="previous_response_id" if is_named else "input",
                code="previous_response_not_found",
            ) from None
        return (previous, seen) if is_named or seen.requests else None

    async def _request(
        self, items: list[dict[str, Any]], source: Run | None = None
    ) -> StartRequest:
        posted = self.posted
        return await start_request(
            self.call,
            posted.model,
            items,
            instructions=posted.instructions,
            source=source,
            **posted.settings,
        )

    async def _start(self, request: StartRequest, point: object = None) -> FoundResponse:
        """Start the response's own run, as a fork from `point` if there is one."""
        posted = self.posted
        functions = (tool for tool in request.tools if isinstance(tool, dict))
        notes = ResponseNotes(
            created_at=int(time.time()),
            background=bool(posted.background),
            store=posted.store is not False,
            is_live=self.is_live,
            previous=posted.previous_response_id,
            metadata=posted.metadata or {},
            functions=[t.get("function", t)["name"] for t in functions if t["type"] == "function"],
            instructions=posted.prompts_digest,
        )
        assert isinstance(request.input, list)
        request.input[0] = notes.attach(request.input[0])
        fork = {"fork_from": point} if point else {}
        run, is_retry = await start_once(self.call, request, PREFIX, **fork)
        if point and posted.background:
            # Until the fork has its copy, deleting its source would fail it.
            with suppress(TimeoutError):
                async with asyncio.timeout(EARLY_ANSWER_SECONDS):
                    await first_update(run, lambda update: True)
        if is_retry:
            return await FoundResponse.find(self.call, ResponseId(run.id))
        return FoundResponse(self.call, ResponseId(run.id), run, request)

    async def _reply(
        self, previous: FoundResponse, seen: Snapshot, follow_up: FollowUp
    ) -> FoundResponse:
        """Reply to a response's requests.

        If the step has only calls of the caller's functions, nothing is under way in its run. Their
        outputs then begin a fork, which has this request's settings. Otherwise the run goes on.
        """
        replies, others = follow_up.replies(seen.requests)
        step = seen.cutter.step
        assert step
        functions = {each.ask.call_id for each in seen.requests if each.is_function}
        is_only_functions = functions == {call.call_id for call in step.message.calls}
        if is_only_functions and len(replies) == len(functions) and _is_plain(seen):
            fork = await self._fork(previous.run, seen, step, replies, others)
            with suppress(PerdureError):  # The fork's caller has no use for an error of the source.
                await stop_waiting(previous, seen)
            return fork
        if others:
            reason = "send only the replies now, and further messages once the agent has answered"
            raise Refused("invalid_input", reason, param="input")
        late = await self._deliver(previous, seen, replies)
        after = (await previous.next.look()).cutter.resumed if late else None
        if not after or all(self._was_taken(r, after.ended.get(r.call_id)) for r in late):
            return previous.next
        return await self._fork(previous.run, seen, after, replies, [])

    async def _deliver(
        self, previous: FoundResponse, seen: Snapshot, replies: dict[str, Reply]
    ) -> list[Reply]:
        """Give the run its replies, and return those for which it no longer waits."""
        sending = Replies(self.call, previous.run)
        checked = {
            id: reply if isinstance(reply, Decision) else answer_for(self.call, id, reply)
            for id, reply in replies.items()
        }
        waiting, late = await still_waiting(previous, seen), []
        for request in seen.requests:
            if request.ask.call_id in waiting:
                _check_was_shown(request, replies[request.ask.call_id])
        for id, reply in checked.items():
            if id not in waiting:
                late.append(replies[id])
                continue
            try:
                await (
                    sending.decide(reply) if isinstance(reply, Decision) else sending.answer(reply)
                )
            except PerdureError as error:
                is_refusal = error.kind in ("invalid_input", "run_ended")
                if not is_refusal or id in await _pending(previous, seen):
                    raise
                late.append(replies[id])
        return late

    def _was_taken(self, reply: Reply, ended: CallEnded | None) -> bool:
        """Whether the run has had this very reply before."""
        if ended is None:
            # The log shows a decision only once its call has ended, and never a sub-agent's.
            return self.call.request.headers.get("x-stainless-retry-count", "0") != "0"
        if isinstance(reply, Decision):
            return bool(ended.decision and ended.decision.approved == reply.approved)
        return bool(ended.output and ended.output.text == reply.result)

    async def _fork(
        self,
        source: Run,
        seen: Snapshot,
        step: LatestStep,
        replies: dict[str, Reply],
        others: list[Message],
    ) -> FoundResponse:
        """Take the step again in a fork, with these results, and those that its other calls had."""
        results = [self._result(call.call_id, step, replies) for call in step.message.calls]
        if replies.keys() - {call.call_id for call in step.message.calls}:
            raise _answered()
        if not step.can_be_copied(id for id, r in replies.items() if not isinstance(r, Decision)):
            reason = (
                "this step has been answered, and has changed files or state that a fork would "
                f"lose; go on from {seen.cutter.id.next}, or from the response before this one"
            )
            raise Refused("already_answered", reason, param="input")
        posted, gateway = self.posted, self.call.gateway
        # Instructions that became a user's message are in the conversation already.
        is_said = posted.prompts_digest == seen.cutter.notes.instructions
        prompts = [] if is_said and "instructions" not in gateway.overrides else posted.prompts
        stand_in = {"role": "user", "content": "The step takes the place of this message."}
        request = await start_request(
            self.call, posted.model, [*prompts, stand_in], source=source, **posted.settings
        )
        assert isinstance(request.input, list)
        kinds = (c.TextContent, c.TextReasoningContent)
        said = [item for item in step.message.contents if isinstance(item, kinds)]
        request.input[-1:] = [
            Message(
                "assistant", [*said, *step.message.calls], author_name=step.message.author_name
            ),
            *(Message("tool", result) for result in results),
            *await permitted(self.call, others),
        ]
        return await self._start(request, step.after)

    def _result(
        self, call_id: str, step: LatestStep, replies: dict[str, Reply]
    ) -> c.FunctionResultContent:
        reply, ended = replies.get(call_id), step.ended.get(call_id)
        if isinstance(reply, c.FunctionResultContent):
            answer_for(self.call, call_id, reply)  # It checks what the caller may send.
            return reply
        if not (ended and ended.output) or (reply and not self._was_taken(reply, ended)):
            raise _answered()
        text, error = ended.output.text, ended.output.error
        return c.FunctionResultContent(call_id=call_id, result=text, exception=error)


async def still_waiting(response: FoundResponse, seen: Snapshot) -> set[str]:
    """Return the ids of the response's requests that its run still waits for."""
    if not (seen.is_running and seen.requests):
        return set()
    ids = {request.ask.call_id for request in seen.requests}
    if (waiting := await _pending(response, seen)) == ids:
        return waiting
    # A request is in the log a moment before it is in the status.
    later = await response.next.look()
    step = later.cutter.resumed
    if later.has_ended or not step or step is not later.cutter.step:
        return waiting
    with suppress(TimeoutError):
        looks = polled(lambda: _pending(response, seen), max_pause=POLL_SECONDS)
        async with asyncio.timeout(EARLY_ANSWER_SECONDS), aclosing(looks):
            while not ids <= waiting | step.ended.keys():
                waiting = await anext(looks)
    return waiting


async def stop_waiting(response: FoundResponse, seen: Snapshot) -> bool:
    """Cancel a run that is still at this response, and return whether it was."""
    if not seen.is_running or (seen.has_ended and not await still_waiting(response, seen)):
        return False
    try:
        await response.run.cancel()
    except PerdureError as error:
        if error.kind != "run_ended":
            raise
    return True


async def _pending(response: FoundResponse, seen: Snapshot) -> set[str]:
    """Return the ids of the response's requests that its run lists, and not of later namesakes."""
    status = await response.run.status()
    listed: list[Ask] = [*status.pending_approvals, *status.pending_calls]
    asks = (request.ask for request in seen.requests)
    ids = {ask.call_id for ask in asks if any(_is_listed_as(ask, each) for each in listed)}
    if not (ids and (step := seen.cutter.step)):
        return ids
    # The transcript is read last, so it has the step of every call that was listed.
    latest = reversed(await response.run.transcript())
    later = takewhile(lambda message: message.message_id != step.message.message_id, latest)
    return ids - {id for message in later if not message.input_id for id in calls_in(message)}


def _check_was_shown(request: CallerAsk, reply: Reply) -> None:
    if request.is_unshown and isinstance(reply, Decision) and reply.approved:
        reason = (
            f"the arguments of {request.id!r} were too large to show, so it can only be denied "
            f"here; the stream of the run {request.ask.run_id!r} has them"
        )
        raise Refused("invalid_input", reason, param="input")


def _is_listed_as(ask: Ask, listed: Ask) -> bool:
    if (type(ask), ask.call_id, ask.run_id) != (type(listed), listed.call_id, listed.run_id):
        return False
    # A sub-agent renames a call whose id has waited before, but not a request of its provider.
    return not ask.run_id or ask.truncated or listed.truncated or ask.arguments == listed.arguments


def _is_plain(seen: Snapshot) -> bool:
    """Whether a fork would lose nothing: no state, and no work of a tool or the provider."""
    assert seen.cutter.step
    kinds = (c.TextContent, c.TextReasoningContent)
    message = seen.cutter.step.message
    is_plain = all(isinstance(i, kinds) or i in message.calls for i in message.contents)
    return is_plain and not (seen.cutter.has_outside_work or changes_in(message))


def _answered() -> PerdureError:
    reason = "this response's requests have been answered differently, or their run has ended"
    return Refused("already_answered", reason, param="input")
