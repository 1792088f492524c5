"""The workflow that keeps time for one pool of batch requests."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue

from perdure.protocol import names
from perdure.protocol.errors import PerdureError
from perdure.protocol.payloads import pack, unpack
from perdure.protocol.pools import PoolState
from perdure.protocol.values import code_span
from perdure.workflows.execute import ActivityRunner
from perdure.workflows.waiting import check_cancelled, history_is_long, until

PAUSE_AFTER_ERROR = 30.0


@workflow.defn(name=names.POOL_WORKFLOW, sandboxed=False, failure_exception_types=[Exception])
class AgentBatchPool:
    """Has an activity look after the pool whenever something is due, and ends when it is empty."""

    def __init__(self) -> None:
        self._has_news = False

    @workflow.run
    async def run(self, start: RawValue) -> None:
        state, runner = unpack(start, PoolState), ActivityRunner()
        while True:
            self._has_news = False
            try:
                state = await runner.run(names.TEND_POOL, state, PoolState, "tend the pool")
            except PerdureError as error:
                state.next_look, state.summary = PAUSE_AFTER_ERROR, str(error)
            check_cancelled()
            # No await stands between this look at the news and the end, so no signal is lost.
            if state.next_look is None and not self._has_news:
                return
            workflow.set_current_details(code_span(state.summary))
            due = workflow.now() + timedelta(seconds=state.next_look or 0)
            await until(lambda: self._has_news, due, state.summary)
            if history_is_long():
                workflow.continue_as_new(pack(state))

    @workflow.signal(name=names.BATCH_SIGNAL)
    def take_news(self) -> None:
        """For Perdure's own use: a request has come while none was queued."""
        self._has_news = True
