"""Runs that start later, on Temporal's own Schedules and start delays."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from temporalio.client import (
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleHandle,
    ScheduleIntervalSpec,
    SchedulePolicy,
    ScheduleSpec,
    ScheduleUpdate,
    WorkflowExecution,
)
from temporalio.common import TypedSearchAttributes

from perdure.client.connection import Connection
from perdure.client.cron import cron_spec
from perdure.client.local_files import LocalFiles
from perdure.protocol import names
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.inputs import Input
from perdure.protocol.payloads import pack
from perdure.protocol.queue import QueuedTurn, is_reserved
from perdure.protocol.requests import RunSettings, add_files, priority_of, request_of
from perdure.protocol.status import RunStatus
from perdure.protocol.values import Wire, code_span
from perdure.temporal.failures import translated

MAX_SCHEDULED_BYTES = 256_000
"""Temporal copies a schedule's request into its own history at each tick."""
MAX_DELAY = timedelta(days=36_500)
WORKFLOWS = (names.RUN_WORKFLOW, names.TURN_WORKFLOW)
"""What a schedule of ours starts."""


def spec_of(
    cron: str | None, every: timedelta | None, time_zone: str | None, spec: ScheduleSpec | None
) -> ScheduleSpec:
    if [cron, every, spec].count(None) != 2:
        raise PerdureError("invalid_input", "a schedule needs one of cron, every and spec")
    if time_zone is not None and cron is None:
        raise PerdureError("invalid_input", "a time zone applies only to cron")
    if cron is not None:
        if not (isinstance(cron, str) and cron.strip()):
            raise PerdureError("invalid_input", "cron must be text such as '0 9 * * MON-FRI'")
        return cron_spec(cron, time_zone, datetime.now(UTC))
    if spec is not None:
        if not isinstance(spec, ScheduleSpec):
            reason = "spec must be Temporal's ScheduleSpec; pass a cron expression as cron"
            raise PerdureError("invalid_input", reason)
        return spec
    if not (isinstance(every, timedelta) and timedelta(seconds=1) <= every <= MAX_DELAY):
        raise PerdureError("invalid_input", "every must be a timedelta of 1 second to 100 years")
    return ScheduleSpec(intervals=[ScheduleIntervalSpec(every)])


def action_of(
    schedule_id: str, agent: str, input: Input, settings: RunSettings, task_queue: str
) -> ScheduleActionStartWorkflow:
    """What each tick starts.

    Temporal adds the tick's time to the workflow id, which would make each tick a new conversation.
    So a session's tick is a queued turn, which starts the run under the session's own name.
    """
    if not (isinstance(schedule_id, str) and schedule_id and schedule_id.isprintable()):
        raise PerdureError("invalid_input", "a schedule's id must be printable text")
    run_id, request = request_of(agent, input, {**settings, "files": None})
    if (files := settings.get("files")) is not None:
        # A snapshot would belong to one conversation, and could be pruned before a tick.
        advice = f"a schedule has room for {MAX_SCHEDULED_BYTES:,} bytes; add them to a session"
        add_files(request, LocalFiles.of(files).inline(MAX_SCHEDULED_BYTES, advice))
    if (size := len(request.to_json())) > MAX_SCHEDULED_BYTES:
        raise PerdureError(
            "invalid_input",
            f"the request takes {size:,} bytes, and a schedule's limit is {MAX_SCHEDULED_BYTES:,}; "
            "add large input to a session first, or let a tool fetch it",
        )
    if is_reserved(run_id or schedule_id):
        raise PerdureError("invalid_input", "the id is of a kind that queues use")
    argument: Wire = request
    workflow, prefix = names.RUN_WORKFLOW, run_id or schedule_id
    if run_id and request.session:
        with invalid_input("request"):
            argument = QueuedTurn(session=run_id, request=request, until_end=True).checked()
        workflow, prefix = names.TURN_WORKFLOW, schedule_id
    return ScheduleActionStartWorkflow(
        workflow,
        pack(argument),
        id=prefix,
        task_queue=task_queue,
        priority=priority_of(settings),
        static_summary=code_span(agent),
    )


async def save(
    connection: Connection,
    id: str,
    schedule: Schedule,
    agent: str,
    labels: Mapping[str, str],
    *,
    replace: bool,
) -> ScheduleHandle:
    """Create or replace a schedule. It and its ticks can be found by their agent and labels."""
    if not isinstance(schedule.policy, SchedulePolicy):
        raise PerdureError("invalid_input", "policy must be Temporal's SchedulePolicy")
    temporal, action = connection.temporal, schedule.action
    assert isinstance(action, ScheduleActionStartWorkflow)

    async def send(search_attributes: TypedSearchAttributes) -> ScheduleHandle:
        action.typed_search_attributes = search_attributes
        try:
            return await temporal.create_schedule(id, schedule, search_attributes=search_attributes)
        except ScheduleAlreadyRunningError:
            if not replace:
                problem = f"the schedule {id!r} exists already; replace it, or choose another id"
                raise PerdureError("already_running", problem) from None
        handle = temporal.get_schedule_handle(id)
        # A schedule that an operator has paused stays paused.
        schedule.state = (await handle.describe()).schedule.state
        await handle.update(lambda _: ScheduleUpdate(schedule, search_attributes))
        return handle

    with translated(id):
        return await connection.start_indexed(send, agent, labels)


def check_delay(delay: timedelta | None) -> None:
    if delay is not None and not (
        isinstance(delay, timedelta) and timedelta() <= delay <= MAX_DELAY
    ):
        raise PerdureError("invalid_input", f"delay must be a timedelta of 0 to 100 years: {delay}")


def delayed_status(execution: WorkflowExecution) -> RunStatus | None:
    """The status of a workflow whose start is still delayed. It can't answer a query yet."""
    due = execution.execution_time
    if execution.close_time or not due or due <= max(execution.start_time, datetime.now(UTC)):
        return None
    return RunStatus(state="sleeping", waiting_for=f"its start, at {due:%Y-%m-%d %H:%M:%S} UTC")
