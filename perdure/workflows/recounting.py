"""Putting back the spending that a reset takes out of a run's state. It was paid all the same."""

import asyncio

from temporalio import workflow

from perdure.protocol import names
from perdure.protocol.errors import PerdureError
from perdure.protocol.usage import Recount, Spent
from perdure.workflows.execute import ActivityRunner
from perdure.workflows.state import RunState
from perdure.workflows.versions import Patch


class Recounter:
    """Notices each reset of an execution, and takes the run's spending from the record."""

    def __init__(self, state: RunState, runner: ActivityRunner) -> None:
        self._state = state
        self._runner = runner
        self._noticed: int | None = None
        """The random seed at the latest reset. Each reset brings a new one."""

    def start(self) -> None:
        """Watch for resets, so that a run which only waits is recounted too."""
        self._watching = asyncio.create_task(self._watch())

    def is_due(self) -> bool:
        """Whether the run has to be recounted. This records the marker of a new reset."""
        if self._is_newly_reset() and Patch.RECOUNT.applies():
            self._noticed = workflow.random_seed()
            self._state.needs_recount = True
            self._state.end_batch_wait()  # A reset can drop the pool's signal.
        return self._state.needs_recount

    async def recount(self) -> None:
        """Ask the record. No model call of the run's own may be under way."""
        state = self._state
        before, asked = state.spent, self._question()
        try:
            recorded = await self._runner.run(names.RECOUNT, asked, Spent, "recount after a reset")
        except PerdureError:
            recorded = before + Spent.unknown()
        if (state.spent, self._question()) != (before, asked):
            return  # A sub-agent has begun or ended meanwhile, and could be counted twice.
        state.needs_recount = False
        # A store that was upgraded in mid-run has no record of the earlier calls.
        if recorded.usage.total_token_count >= before.usage.total_token_count:
            state.spent = recorded.model_copy(update={"steps": before.steps})

    async def recount_at_end(self) -> None:
        """Make a recount that is still due, for a run whose work has been stopped."""
        patch, state = Patch.RECOUNT_AT_END, self._state
        if patch.would_apply() and self.is_due() and patch.applies():
            was_known = state.spent.totals()["cost"] is not None
            await self.recount()
            if not was_known:  # Work that was told to stop may still add to the record.
                state.spent += Spent.unknown()

    def _question(self) -> Recount:
        state = self._state
        return Recount(run=state.run, store=state.store, open=[a.id for a in state.sub_agents])

    async def _watch(self) -> None:
        while True:
            await workflow.wait_condition(self._is_newly_reset)
            self.is_due()

    def _is_newly_reset(self) -> bool:
        if workflow.random_seed() == self._noticed:
            return False
        if workflow.unsafe.is_replaying():  # A replayer doesn't know the execution's real id.
            return Patch.RECOUNT.would_apply()
        info = workflow.info()
        return info.run_id != info.original_execution_run_id
