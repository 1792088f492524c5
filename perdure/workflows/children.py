"""The two small workflows that let a run's delegated work outlive the run's executions."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy

from perdure.protocol import names
from perdure.protocol.activity_io import Caller, Delegation
from perdure.protocol.payloads import pack, unpack
from perdure.protocol.values import code_span
from perdure.workflows.notification import GIVE_UP_AFTER, await_end


@workflow.defn(name=names.ACTIVITY_WORKFLOW, sandboxed=False)
class AgentRunActivity:
    """Runs a delegated activity. Temporal would drop an activity of the run's own at a rollover."""

    @workflow.run
    async def run(self, start: RawValue) -> RawValue:
        work = unpack(start, Delegation)
        return await run_activity(work, work.name) or pack(None)


@workflow.defn(name=names.GUARD_WORKFLOW, sandboxed=False)
class AgentRunGuard:
    """Cancels the children of an execution that is terminated or times out, and so runs no code.

    Temporal's parent close policy can't do that, because it also applies at a rollover.
    """

    @workflow.run
    async def run(self, start: RawValue) -> None:
        async def cancel_orphans() -> RawValue:
            ending: RawValue = await workflow.execute_activity(
                names.CANCEL_ORPHANS,
                start,
                result_type=RawValue,
                start_to_close_timeout=timedelta(seconds=30),
                schedule_to_close_timeout=GIVE_UP_AFTER,
                retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=30)),
            )
            return ending

        await await_end(unpack(start, Caller), cancel_orphans)


async def run_activity(work: Delegation, summary: str) -> RawValue | None:
    result: RawValue | None = await workflow.execute_activity(
        work.name,
        args=[pack(argument) for argument in work.arguments],
        result_type=RawValue,
        task_queue=work.task_queue,
        summary=code_span(summary, 120),
        # With one timeout for it all, an attempt whose worker was lost would use that up.
        schedule_to_start_timeout=timedelta(seconds=work.seconds or 0),
        start_to_close_timeout=timedelta(seconds=work.seconds or 0),
        retry_policy=RetryPolicy(maximum_attempts=5 if work.retry_safe else 1),
    )
    return result
