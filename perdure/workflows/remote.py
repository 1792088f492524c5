"""The workflow that hands a message to a remote agent, and follows its task."""

import asyncio
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from perdure.protocol import names
from perdure.protocol.activity_io import Returned
from perdure.protocol.payloads import pack, unpack
from perdure.protocol.remote_calls import RemoteCall, RemoteNews, RemoteStep
from perdure.timings import TIMINGS
from perdure.workflows.children import GIVE_UP_AFTER
from perdure.workflows.execute import heartbeat_timeout
from perdure.workflows.waiting import is_cancelled, until

TRIES = 8
UNKNOWN = (
    "Outcome unknown: the remote agent may have taken the message, and can't say whether it has. "
    "Check before you send it again."
)


@workflow.defn(name=names.REMOTE_WORKFLOW, sandboxed=False)
class AgentRunRemote:
    """Sends the message at most once, polls the task, and cancels it if the call is given up.

    Temporal's retries do the polling, so a wait of any length holds no worker and adds no history.
    """

    @workflow.init
    def __init__(self, start: RawValue) -> None:
        self._call = unpack(start, RemoteCall)
        self._is_sending = False

    @workflow.run
    async def run(self, start: RawValue) -> RawValue:
        if self._call.step == "cancel":
            return pack(Returned(value=await self._cancel(0)))
        work, seconds = asyncio.create_task(self._work()), self._call.seconds
        with suppress(asyncio.CancelledError, TimeoutError):
            await workflow.wait_condition(lambda: work.done() or is_cancelled(), timeout=seconds)
        # A message on its way may start a task, which can be cancelled only once its id is known.
        while self._is_sending:
            with suppress(asyncio.CancelledError):
                await until(lambda: not self._is_sending, None, "")
        if work.done():
            return pack(work.result())
        work.cancel()
        work.add_done_callback(lambda _: work.cancelled() or work.exception())
        outcome = await self._cancel(0 if is_cancelled() else TRIES)
        if is_cancelled():
            raise asyncio.CancelledError
        return pack(Returned(error=f"The remote agent timed out after {seconds:g} s. {outcome}"))

    async def _work(self) -> Returned:
        try:
            news = await self._step("check", TRIES)
        except ActivityError as error:
            return Returned(error=f"The message was not sent: {_reason(error)}")
        self._call.asked = news.asked
        if not (returned := news.returned or await self._deliver()):
            try:
                returned = (await self._step("poll", 0)).returned
            except ActivityError as error:
                returned = Returned(error=f"Outcome unknown: {_reason(error)}")
        assert returned
        return returned

    async def _deliver(self) -> Returned | None:
        """Get the message to the server. Return the call's result, if there is no task to poll."""
        problem = ""
        may_have_arrived = False
        for number in range(TRIES):
            if number:
                await workflow.sleep(min(2.0**number / 4, TIMINGS.child_poll))
            self._is_sending = True
            try:
                news = await self._send()
            finally:
                self._is_sending = False
            if news and not news.unsent:
                self._call.task_id = news.task_id or self._call.task_id
                return news.returned
            if not (news or self._call.retry_safe):
                return Returned(error=UNKNOWN)
            may_have_arrived |= not news
            problem = f"The message was not sent: {news.unsent}" if news else problem
        return Returned(error=UNKNOWN if may_have_arrived else problem)

    async def _send(self) -> RemoteNews | None:
        """Send once. If the answer is lost, look for the task. None means that nobody knows."""
        with suppress(ActivityError):
            return await self._step("send", 1)
        with suppress(ActivityError):
            news = await self._step("find", TRIES)
            return news if news.task_id else None
        return None

    async def _cancel(self, tries: int) -> str:
        """Cancel the task, and say what came of that. After a timeout the model waits for this."""
        if not self._call.task_id:
            return "No task is known to have begun."
        with suppress(ActivityError):
            if not (await self._step("cancel", tries)).returned:
                return "Its task was cancelled, and may have had its effect."
        return f"Its task {self._call.task_id} could not be cancelled, and may have its effect."

    async def _step(self, step: RemoteStep, tries: int) -> RemoteNews:
        """Run the activity up to `tries` times, where 0 is no limit."""
        message = {} if step == "send" else {"text": "", "data": None}
        raw = await workflow.execute_activity(
            names.CALL_REMOTE,
            pack(self._call.model_copy(update={"step": step, **message})),
            result_type=RawValue,
            summary=step,
            start_to_close_timeout=timedelta(minutes=15),
            schedule_to_close_timeout=GIVE_UP_AFTER if step == "cancel" else None,
            heartbeat_timeout=heartbeat_timeout(),
            retry_policy=RetryPolicy(
                initial_interval=timedelta(seconds=min(0.25, TIMINGS.child_poll)),
                maximum_interval=timedelta(seconds=TIMINGS.child_poll),
                backoff_coefficient=2 if tries else 1.3,
                maximum_attempts=tries,
            ),
        )
        return unpack(raw, RemoteNews)


def _reason(error: ActivityError) -> str:
    return error.cause.message if isinstance(error.cause, ApplicationError) else "a worker was lost"
