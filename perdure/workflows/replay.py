"""The `AgentRunReplay` workflow, through which a caller has a worker replay a run."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError

from perdure.protocol import names
from perdure.workflows.execute import heartbeat_timeout

TIMEOUT = timedelta(days=1)


@workflow.defn(name=names.REPLAY_WORKFLOW, sandboxed=False)
class AgentRunReplay:
    """One activity does the whole replay. It isn't retried, which would pay for the model twice."""

    @workflow.run
    async def run(self, request: RawValue) -> RawValue:
        try:
            report: RawValue = await workflow.execute_activity(
                names.REPLAY,
                request,
                result_type=RawValue,
                schedule_to_close_timeout=TIMEOUT,
                heartbeat_timeout=heartbeat_timeout(),
                retry_policy=RetryPolicy(maximum_attempts=1),
            )
        except ActivityError as error:
            raise error.cause or error from None
        return report
