"""Running the activities of a run."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import TypeVar

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from perdure.protocol import names
from perdure.protocol.activity_io import AGENT_UNAVAILABLE, HEARTBEAT_SECONDS, OBSTACLES
from perdure.protocol.errors import PerdureError
from perdure.protocol.markdown import label
from perdure.protocol.payloads import pack, unpack
from perdure.protocol.values import Wire
from perdure.workflows.versions import Patch
from perdure.workflows.waiting import until

W = TypeVar("W", bound=Wire)

# Activities keep their own deadlines, which come from settings that only the worker knows.
NO_DEADLINE = timedelta(days=366)
TASK_BYTES = 2_500_000
"""Temporal takes at most 4 MB from one workflow task, however many commands it has."""


def heartbeat_timeout() -> timedelta:
    """The worker's setting. It may change during a run, since a replay compares no durations."""
    setting = workflow.extern_functions().get(names.HEARTBEAT_SETTING)
    return timedelta(seconds=setting() if setting else HEARTBEAT_SECONDS)


class ActivityRunner:
    """Runs the activities of one execution.

    Temporal repeats an activity whose worker, store or agent was lost. The workflow handles other
    errors.
    """

    def __init__(self) -> None:
        self.reported_obstacle: str | None = None
        """What a running activity has said that it waits for."""
        self.pinned = 0
        """How many operations are under way that a rollover would lose."""
        self.has_rolled_over = False
        self._obstacles: list[str] = []
        self._sent = (0, 0)

    @property
    def obstacle(self) -> str | None:
        return self._obstacles[-1] if self._obstacles else self.reported_obstacle

    @asynccontextmanager
    async def pin(self) -> AsyncIterator[None]:
        """Keep the run from rolling over during the block."""
        await self._halt_after_rollover()
        self.pinned += 1
        try:
            yield
        finally:
            self.pinned -= 1

    async def run(self, name: str, argument: Wire, returns: type[W], summary: str) -> W:
        try:
            return await self._execute(name, argument, returns, summary, OBSTACLES)
        except PerdureError as error:
            if error.kind not in OBSTACLES:
                raise
            if error.kind == AGENT_UNAVAILABLE and not Patch.AWAIT_AGENT.applies():
                raise
            # `status` has the reason now, so Temporal can do the waiting, which adds no history.
            self._obstacles.append(obstacle := str(error))
        try:
            return await self._execute(name, argument, returns, summary, ())
        finally:
            self._obstacles.remove(obstacle)

    async def make_room(self, size: int) -> None:
        """Wait for a workflow task that can carry this many bytes more."""
        while True:
            await self._halt_after_rollover()
            task = workflow.info().get_current_history_length()
            sent = self._sent[1] if self._sent[0] == task else 0
            if not sent or sent + size <= TASK_BYTES:
                self._sent = (task, sent + size)
                return
            await workflow.sleep(0.01, summary="make room for a large payload")

    async def _halt_after_rollover(self) -> None:
        """Block after a rollover. Tasks still run then, and must not start or stop any work."""
        await until(lambda: not self.has_rolled_over, None, "")

    async def _execute(
        self, name: str, argument: Wire, returns: type[W], summary: str, final: tuple[str, ...]
    ) -> W:
        payload = pack(argument)
        await self.make_room(len(payload.payload.data))
        try:
            raw = await workflow.execute_activity(
                name,
                payload,
                result_type=RawValue,
                summary=label(summary),
                start_to_close_timeout=NO_DEADLINE,
                heartbeat_timeout=heartbeat_timeout(),
                retry_policy=RetryPolicy(
                    initial_interval=timedelta(seconds=0.25),
                    maximum_interval=timedelta(seconds=5),
                    non_retryable_error_types=final,
                ),
            )
        except ActivityError as error:
            if not isinstance(cause := error.cause, ApplicationError):
                raise
            if not cause.details:
                raise PerdureError(cause.type or "internal", cause.message) from None
            # A failed model call is a failure in the Temporal UI, and carries its outcome.
            return returns.model_validate(cause.details[0])
        finally:
            self.reported_obstacle = None
        return unpack(raw, returns)
