"""Keeping a late query from spoiling the run that it asks about.

A query that waited for a worker arrives with events for which no workflow task has started.
Temporal's SDK applies them, with the last task's clock, and sends the resulting commands with the
next task. Replay applies them together with that task's own events, which can give other commands
or another order, and the run is then stuck for good. So the copy that ran ahead answers the query
and is dropped, and the next task starts from the history.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from temporalio._workflow_context import _WorkflowLogicFlag
from temporalio.bridge.proto.workflow_activation import WorkflowActivation
from temporalio.bridge.proto.workflow_completion import WorkflowActivationCompletion
from temporalio.worker import Worker, WorkflowInstance, WorkflowInstanceDetails, WorkflowRunner

from perdure.protocol import names

_ONE_BATCH = _WorkflowLogicFlag.PROCESS_WORKFLOW_ACTIVATION_JOBS_AS_SINGLE_BATCH


@dataclass
class EvictingRunner(WorkflowRunner):
    """Evicts from these workers' caches each workflow that a query has run ahead."""

    runner: WorkflowRunner
    workers: list[Worker]

    def prepare_workflow(self, defn: Any) -> None:
        self.runner.prepare_workflow(defn)

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        if det.defn.name == names.RUN_WORKFLOW:
            # Otherwise a task's signals run before its cancel is known, and a rollover loses it.
            flags = det.default_workflow_logic_flags | {_ONE_BATCH}
            det = replace(det, default_workflow_logic_flags=flags)
        instance = self.runner.create_instance(det)
        instance.activate = _Watch(instance.activate, self._evict)  # type: ignore[method-assign]
        return instance

    def _evict(self, run_id: str) -> None:
        for worker in self.workers:
            worker._bridge_worker.request_workflow_eviction(run_id)  # There is no public way.


@dataclass
class _Watch:
    activate: Callable[[WorkflowActivation], WorkflowActivationCompletion]
    evict: Callable[[str], None]
    clock: int = 0
    is_ahead: bool = False
    """May be true by mistake, which costs one replay."""

    def __call__(self, act: WorkflowActivation) -> WorkflowActivationCompletion:
        if not act.jobs[0].HasField("query_workflow"):
            clock = act.timestamp.ToNanoseconds()
            self.clock, self.is_ahead = clock, act.is_replaying and clock == self.clock
        elif self.is_ahead:
            self.evict(act.run_id)
        return self.activate(act)
