"""What a run does with each signal and update."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from functools import partial

from pydantic_core import from_json, to_json
from temporalio import workflow
from temporalio.common import RawValue

from perdure.protocol import names
from perdure.protocol.activity_io import Orders, Report
from perdure.protocol.errors import PerdureError
from perdure.protocol.labels import merge_labels
from perdure.protocol.options import merge_options
from perdure.protocol.payloads import unpack
from perdure.protocol.requests import (
    MAX_CONTROL_BYTES,
    Answer,
    Decision,
    Injection,
    KeepText,
    Mode,
    Obstacle,
    Pause,
    Receipt,
    Resume,
)
from perdure.protocol.status import AnswerReceipt, DecisionReceipt
from perdure.protocol.values import preview
from perdure.timings import TIMINGS
from perdure.workflows.bursts import Work
from perdure.workflows.delegation import take_report
from perdure.workflows.execute import heartbeat_timeout
from perdure.workflows.limits import why_resume_fails
from perdure.workflows.loop import Loop
from perdure.workflows.open_calls import awaiting, check_reply, decide, may_be_early
from perdure.workflows.state import URGENT
from perdure.workflows.versions import Patch, admit, read
from perdure.workflows.waiting import until

EARLY_REPLY = timedelta(seconds=7)
"""How much longer than the heartbeat timeout a decision or an answer waits for its call.
Subscribers see a call before the workflow does, by that timeout if the worker is lost just then."""
MAX_UNCHECKED = 500
FORWARDED_ANSWER = timedelta(seconds=15)
"""How long an answer to a sub-agent's call waits for the sub-agent's verdict."""


class Handlers:
    """Handles the signals and updates of one execution."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._state = loop.state
        self._messages = 0
        self._has_left_unread = False
        self._signals = 0
        self._injections = 0
        self._told_askers_in: tuple[int, int] | None = None
        self._info = workflow.info()
        self._answer_locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @property
    def is_flooded(self) -> bool:
        """Whether the execution has had many messages, or large ones faster than they are stashed.

        Temporal fails a workflow task during which 2 MB of signals arrive, so a flood can keep a
        run from ever acting. Once a run has tried to roll over, Temporal makes the senders wait.
        """
        is_outpaced = self._has_left_unread and self._state.inbox.unread > 1
        return is_outpaced or self._messages >= TIMINGS.rollover_messages

    @property
    def _is_burst(self) -> bool:
        return self._messages > TIMINGS.rollover_messages

    async def signal(self, name: str, arguments: Sequence[RawValue]) -> Work | None:
        """Handle a signal. For a reply in a burst, return that work instead."""
        self._messages += 1
        self._signals += 1
        state = self._state
        place = f"signal-{self._signals}"
        match name:
            case "inject":
                self._inject(arguments, place)
            case "approve" | "respond":
                if self._is_burst and Patch.PACE_REPLIES.applies_from_now():
                    return partial(self._reply, name, arguments, place)
                await self._reply(name, arguments, place)
            case "pause":
                admit(Pause, arguments, place)
                state.park(workflow.now())
            case "resume":
                self._resume(self._within_bounds(admit(Resume, arguments, place)))
            case "keep_text":
                admit(KeepText, arguments, place)
                state.keeps_text = True
            case names.OBSTACLE_SIGNAL:
                self._loop.runner.reported_obstacle = admit(Obstacle, arguments, place).reason
            case names.BATCH_SIGNAL:
                state.end_batch_wait()
            case names.REPORT_SIGNAL:
                take_report(state, unpack(arguments[0], Report))
            case names.ORDERS_SIGNAL if state.orders:
                state.orders = unpack(arguments[0], Orders)
                if state.orders.paused:
                    state.park(workflow.now())
                else:
                    state.resume(workflow.now(), Resume())
            case names.BUDGET_SIGNAL if state.orders:
                state.orders = unpack(arguments[0], Orders)
            case _:
                admit(None, arguments, place)
        return None

    def check_update(
        self, name: str, arguments: Sequence[RawValue]
    ) -> Injection | Decision | Answer:
        if name == "send":
            injection = read(Injection, arguments)
            merge_labels(self._state.policy.labels, injection.labels)
            return injection
        if name not in ("decide", "respond"):
            known = "`send`, `decide` or `respond`"
            raise PerdureError("invalid_input", f"there is no such update; use {known}")
        reply = read(Decision, arguments) if name == "decide" else read(Answer, arguments)
        if not self._may_be_early(reply):
            check_reply(self._state.open_calls, reply)
        return reply

    async def update(
        self, name: str, arguments: Sequence[RawValue]
    ) -> Receipt | DecisionReceipt | AnswerReceipt:
        self._messages += 1
        state = self._state
        request = self.check_update(name, arguments)
        if isinstance(request, Decision):
            await self._decide(request)
            return DecisionReceipt(call_id=request.call_id, approved=request.approved)
        if isinstance(request, Answer):
            await self._respond(request)
            return AnswerReceipt(call_id=request.call_id)
        info = workflow.current_update_info()
        assert info
        own_id = request.id
        # Temporal applies a resent update again after a rollover. The store then knows its id.
        request.id = own_id or preview(info.id)
        if self._should_defer(arguments):
            self._leave_unread(request.mode, info.id, own_id)
        else:
            state.accept(request, may_be_resend=self._loop.will_check(own_id))
        receipt = Receipt(id=request.id, queued=state.inbox.waiting)
        await self._loop.children.secure_input()
        return receipt

    def _within_bounds(self, resume: Resume) -> Resume:
        """Refuse a resume whose options, with those of earlier ones, are too large to carry."""
        size = len(to_json(merge_options(self._state.options, resume.options)))
        if size > MAX_CONTROL_BYTES and Patch.BOUND_STATE.applies_from_now():
            problem = f"with those of earlier resumes, the options take {size:,} bytes"
            raise PerdureError("too_large", f"{problem}; the limit is {MAX_CONTROL_BYTES:,}")
        return resume

    def _inject(self, arguments: Sequence[RawValue], place: str) -> None:
        self._injections += 1
        if self._should_defer(arguments):
            mode, id = _envelope_of(arguments[0])
            self._leave_unread(mode, self._injections, id)
        else:
            injection = admit(Injection, arguments, place)
            self._state.accept(injection, may_be_resend=self._loop.will_check(injection.id))

    def _leave_unread(self, mode: Mode, place: int | str, id: str | None) -> None:
        self._has_left_unread = True
        # The state has no room for the ids of a whole burst.
        has_room = len(self._state.inbox.unchecked) < MAX_UNCHECKED
        id = id if has_room and self._loop.will_check(id) else None
        # Nothing changes who asks between the `inject` signals that follow each other in one task.
        series = self._info.get_current_history_length(), self._messages - self._injections
        has_told = self._told_askers_in == series
        self._state.accept_unread(mode, self._info.run_id, place, id, has_told_askers=has_told)
        if mode in URGENT and not id:
            self._told_askers_in = series

    def _should_defer(self, arguments: Sequence[RawValue]) -> bool:
        """Whether to leave input in the history for an activity, as it is large or in a burst.

        Checking it here would delay the workflow task, and passing it on would double the history.
        """
        if len(arguments) != 1:
            return False
        size = arguments[0].payload.ByteSize()
        is_too_much = self._is_burst or not self._state.inbox.has_room(size)
        return is_too_much and Patch.CARRY_WORK.applies()

    def _resume(self, changes: Resume) -> None:
        if reason := why_resume_fails(self._state, changes):
            self._state.keep_notice(workflow.now(), f"a resume was not enough: {reason}")
        self._state.resume(workflow.now(), changes)

    async def _reply(self, name: str, arguments: Sequence[RawValue], place: str) -> None:
        if name == "approve":
            await self._decide(admit(Decision, arguments, place))
        else:
            await self._respond(admit(Answer, arguments, place))

    async def _decide(self, decision: Decision) -> None:
        await self._await_call(decision)
        decide(self._state.open_calls, decision)

    async def _respond(self, answer: Answer) -> None:
        """Submit an answer. Those to one call take turns, so each learns whether it was right."""
        await self._await_call(answer)
        check_reply(self._state.open_calls, answer)
        async with self._answer_locks[answer.call_id]:
            await self._submit(answer)

    async def _submit(self, answer: Answer) -> None:
        state, call_id = self._state, answer.call_id
        call = check_reply(state.open_calls, answer)

        async def await_verdict() -> None:
            end = workflow.now() + FORWARDED_ANSWER if call.sub_agent else None
            reason = "a sub-agent's verdict on an answer"
            await until(lambda: not (state.holds(call) and call.is_checking(call_id)), end, reason)

        await await_verdict()
        while call.answer and state.holds(call):  # The call's timeout, or a message, came first.
            await await_verdict()
        check_reply(state.open_calls, answer).take(answer)
        await await_verdict()
        if call.is_checking(call_id) and not state.holds(call):
            raise PerdureError("invalid_input", f"the call {preview(call_id)!r} has been stopped")
        if not (call.sub_agent and call.is_checking(call_id)) and (
            problem := call.problem_with(call_id)
        ):
            raise PerdureError("invalid_input", f"the answer to {preview(call_id)!r}: {problem}")

    def _may_be_early(self, reply: Decision | Answer) -> bool:
        """Whether subscribers may have seen the reply's call before the run has."""
        return self._loop.is_calling_model or may_be_early(self._state.open_calls, reply)

    async def _await_call(self, reply: Decision | Answer) -> None:
        await until(
            lambda: not self._may_be_early(reply) or awaiting(self._state.open_calls, reply),
            workflow.now() + heartbeat_timeout() + EARLY_REPLY,
            "a reply to a call that the run has not seen yet",
        )


def _envelope_of(argument: RawValue) -> tuple[Mode, str | None]:
    """The mode and the id of an injection that hasn't been validated."""
    try:
        sent = from_json(argument.payload.data, cache_strings=False)
    except ValueError:
        sent = None
    if not isinstance(sent, dict):
        return "steer", None
    mode, id = sent.get("mode"), sent.get("id")
    is_id = isinstance(id, str) and id.isprintable() and len(id) <= 1000
    return mode if mode in ("queue", "interrupt", "add") else "steer", id if is_id else None
