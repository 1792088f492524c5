"""The workflows through which a caller has a worker read a run from the store, or replay it."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from perdure.protocol import names
from perdure.protocol.errors import PerdureError
from perdure.protocol.pages import PageRequest
from perdure.protocol.payloads import pack
from perdure.workflows import versions
from perdure.workflows.execute import heartbeat_timeout
from perdure.workflows.waiting import history_is_long

IDLE = timedelta(seconds=30)

REPLAY_TIMEOUT = timedelta(days=1)


@workflow.defn(name=names.READER_WORKFLOW, sandboxed=False)
class AgentRunReader:
    """Answers each update with one page of a run, which an activity reads from the store.

    It holds no state, since each request brings its own position. So it simply ends when it is idle
    or its history is long, and a caller's next update-with-start brings up another.
    """

    def __init__(self) -> None:
        self._used = False

    @workflow.run
    async def run(self) -> None:
        with suppress(TimeoutError):
            while not history_is_long():
                self._used = False
                await workflow.wait_condition(lambda: self._used, timeout=IDLE)
        while not workflow.all_handlers_finished():
            await workflow.wait_condition(workflow.all_handlers_finished)

    @workflow.update(dynamic=True)
    async def read(self, name: str, arguments: Sequence[RawValue]) -> RawValue:
        self._used = True
        try:
            page: RawValue = await workflow.execute_activity(
                names.READ_PAGE,
                pack(versions.read(PageRequest, arguments)),
                result_type=RawValue,
                start_to_close_timeout=timedelta(minutes=5),
                heartbeat_timeout=heartbeat_timeout(),
                retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=5)),
            )
        except ActivityError as error:
            raise error.cause or error from None
        except PerdureError as error:
            raise ApplicationError(error.message, type=error.kind) from None
        return page


@workflow.defn(name=names.REPLAY_WORKFLOW, sandboxed=False)
class AgentRunReplay:
    """Replays a run in one activity. That isn't retried, which would pay for the model twice."""

    @workflow.run
    async def run(self, request: RawValue) -> RawValue:
        try:
            report: RawValue = await workflow.execute_activity(
                names.REPLAY,
                request,
                result_type=RawValue,
                schedule_to_close_timeout=REPLAY_TIMEOUT,
                heartbeat_timeout=heartbeat_timeout(),
                retry_policy=RetryPolicy(maximum_attempts=1),
            )
        except ActivityError as error:
            raise error.cause or error from None
        return report
