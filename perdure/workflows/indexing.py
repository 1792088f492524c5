"""Keeping a run's search attributes current, so that list queries find it.

Each upsert is billed, so it must change something. One that names an attribute which the namespace
lacks hangs the run. A replay compares when upserts are made, but not what is in them.
"""

from collections.abc import Mapping
from typing import Any

from temporalio import workflow
from temporalio.common import (
    SearchAttributeKey,
    SearchAttributePair,
    SearchAttributeUpdate,
    TypedSearchAttributes,
)

from perdure.protocol import names
from perdure.protocol.labels import keywords_of
from perdure.protocol.waits import WaitKind, kinds_of
from perdure.workflows.open_calls import pending_calls
from perdure.workflows.stages import Phase
from perdure.workflows.state import RunState
from perdure.workflows.versions import Patch


def inherited_labels() -> TypedSearchAttributes | None:
    """The search attributes for a run that this workflow starts, so that it has labels at once."""
    keywords = workflow.info().typed_search_attributes.get(names.LABELS_ATTRIBUTE)
    if not keywords:
        return None
    return TypedSearchAttributes([SearchAttributePair(names.LABELS_ATTRIBUTE, keywords)])


def index_turn(agent: str, labels: Mapping[str, str]) -> None:
    """Give a queued turn its labels, if its caller has set no search attribute for them."""
    if _must_add(labels):
        workflow.upsert_search_attributes(
            [
                names.AGENT_ATTRIBUTE.value_set(agent),
                names.LABELS_ATTRIBUTE.value_set(keywords_of(labels)),
            ]
        )


def waits_of(state: RunState, phase: Phase) -> list[WaitKind]:
    """The kinds of wait of a run and its sub-agents, also those that its state hides."""
    calls, parked = state.open_calls, state.parked
    if phase.name in ("completed", "failed", "cancelled") or not (calls or parked):
        return []
    # A run passes its pause on to its sub-agents, and only that run has to be resumed.
    is_passed_on = state.orders and state.orders.paused
    pauses = [parked.failure] if parked and (parked.failure or not is_passed_on) else []
    below = [agent.report.status for agent in state.sub_agents if agent.report]
    pauses += [sub.error for sub in below if sub.state == "paused" and (sub.error or not parked)]
    return kinds_of(any(call.stage.approvals for call in calls), pending_calls(calls), pauses)


class RunIndex:
    """The search attributes of one execution of a run."""

    def __init__(self, state: RunState) -> None:
        self._state = state
        attributes = workflow.info().typed_search_attributes
        self._indexed = attributes.get(names.AGENT_ATTRIBUTE), attributes.get(names.STATE_ATTRIBUTE)
        self._waits = list(attributes.get(names.WAITS_ATTRIBUTE) or ())
        self._has_waited = bool(self._waits)
        self._waits_are_registered = bool(self._waits)
        self._added_labels: dict[str, str] | None = None
        """The run's labels, if it has had to index those itself."""
        self._has_upserted = False

    def update(self, phase: str, waits: list[WaitKind]) -> None:
        """Make an upsert if the agent, the state, the labels or the kinds of wait have changed."""
        request, policy = self._state.request, self._state.policy
        labels = request.labels if request else policy.labels
        # The worker of the first step may not have known yet that Temporal has the attributes.
        if not (policy.indexes_labels or self._added_labels) and _must_add(labels):
            self._added_labels = labels
            self._upsert(phase, waits)
        elif self._is_due(phase) or (waits != self._waits and self._may_add_waits()):
            self._upsert(phase, waits)

    def _is_due(self, phase: str) -> bool:
        policy, has_changed = self._state.policy, (self._state.agent, phase) != self._indexed
        if not policy.searchable:
            # No worker has answered yet, but Temporal knows the attributes that the run has.
            return None not in self._indexed and has_changed and Patch.INDEX_EARLY.applies()
        lacks_labels = policy.indexes_labels and policy.labels != self._added_labels
        is_incomplete = lacks_labels or not policy.keeps_start_attributes
        return has_changed or (is_incomplete and not self._has_upserted)

    def _may_add_waits(self) -> bool:
        """Whether to make an upsert for the kinds of wait alone."""
        is_known = self._waits_are_registered or _is_registered(names.WAITS_ATTRIBUTE)
        if not _takes(Patch.INDEX_WAITS, is_known):
            return False
        self._waits_are_registered = True
        return True

    def _upsert(self, phase: str, waits: list[WaitKind]) -> None:
        state, policy = self._state, self._state.policy
        values: list[SearchAttributeUpdate[Any]] = [
            names.AGENT_ATTRIBUTE.value_set(state.agent),
            names.STATE_ATTRIBUTE.value_set(phase),
        ]
        if labels := policy.labels if policy.indexes_labels else self._added_labels:
            values.append(names.LABELS_ATTRIBUTE.value_set(keywords_of(labels)))
        self._has_waited |= bool(waits)
        key = names.WAITS_ATTRIBUTE
        if self._has_waited and (self._waits_are_registered or _is_registered(key)):
            values.append(key.value_set(waits) if waits else key.value_unset())
        workflow.upsert_search_attributes(values)
        self._indexed, self._waits = (state.agent, phase), list(waits)
        self._has_upserted = policy.searchable


def _must_add(labels: Mapping[str, str]) -> bool:
    """Whether a workflow has to index the labels of its request, since its start did not."""
    indexed = workflow.info().typed_search_attributes.get(names.LABELS_ATTRIBUTE)
    if indexed or not labels:
        return False
    return _takes(Patch.INDEX_LABELS, _is_registered(names.LABELS_ATTRIBUTE))


def _is_registered(key: SearchAttributeKey[Any]) -> bool:
    """Whether this worker has found that Temporal knows the attribute, and the two basic ones."""
    setting = workflow.extern_functions().get(names.ATTRIBUTES_SETTING)
    needed = {key.name, names.AGENT_ATTRIBUTE.name, names.STATE_ATTRIBUTE.name}
    return bool(setting and needed <= setting())


def _takes(patch: Patch, is_possible: bool) -> bool:
    """Take a patch's path if it `is_possible`. A replay goes by the marker, as workers differ."""
    return (
        patch.would_apply() if workflow.unsafe.is_replaying() else is_possible
    ) and patch.applies()
