"""Finding runs by agent, state, label and kind of wait."""

import asyncio
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from typing import Annotated, SupportsIndex

from pydantic import Field
from temporalio.client import Client as TemporalClient
from temporalio.client import WorkflowExecution
from temporalio.client import WorkflowExecutionStatus as Status
from temporalio.common import RawValue
from temporalio.exceptions import TemporalError
from temporalio.service import RPCError, RPCStatusCode

from perdure.client.origins import agent_of, read_origin, read_schedules
from perdure.client.schedules import delayed_status
from perdure.protocol import names
from perdure.protocol.errors import PerdureError
from perdure.protocol.labels import check_labels, keywords_of
from perdure.protocol.payloads import unpack
from perdure.protocol.queue import is_reserved, session_of_turn
from perdure.protocol.status import RunStatus
from perdure.protocol.values import SPARSE, Wire, preview
from perdure.protocol.waits import WAIT_KINDS, kinds_in
from perdure.temporal.executions import describe
from perdure.temporal.failures import translated
from perdure.timings import TIMINGS

OPEN_STATES = ("running", "retrying", "waiting", "sleeping", "paused")
_ENDINGS = {
    Status.COMPLETED: "completed",
    Status.FAILED: "failed",
    Status.CANCELED: "cancelled",
    Status.TERMINATED: "terminated",
    Status.TIMED_OUT: "timed_out",
}
STATES = (*OPEN_STATES, "queued", "scheduled", *_ENDINGS.values())

PAGE_SIZE = 50
_UNINDEXED = f"{names.AGENT_ATTRIBUTE.name} IS NULL AND {names.LABELS_ATTRIBUTE.name} IS NULL"
"""Work that was started without search attributes. Its labels are only in its start argument."""


class RunInfo(Wire):
    """A run in a list, a session's waiting turn, whose `id` is its `turn_id`, or a schedule."""

    id: str
    agent: str | None = None
    state: str
    """As in RunStatus, `scheduled` for a schedule, or `unknown` if only a worker could tell and
    none answered."""
    started_at: datetime
    """The time of its start, or of its latest rollover."""
    ended_at: datetime | None = None
    parent: str | None = None
    """The run or workflow that started it."""
    labels: Annotated[dict[str, str], SPARSE] = Field(default_factory=dict)


def check_filters(state: str | None, waits_for: str | None) -> None:
    """Refuse a state or a kind of wait that doesn't exist."""
    if state is not None and state not in STATES:
        known = ", ".join(STATES)
        raise PerdureError("invalid_input", f"there is no state {preview(state)!r}; use {known}")
    if waits_for is not None and waits_for not in WAIT_KINDS:
        problem = f"there is no kind of wait {preview(waits_for)!r}; use {', '.join(WAIT_KINDS)}"
        raise PerdureError("invalid_input", problem)


async def list_runs(
    temporal: TemporalClient,
    state: str | None,
    agent: str | None,
    labels: Mapping[str, str] | None,
    limit: int,
    waits_for: str | None = None,
) -> list[RunInfo]:
    check_filters(state, waits_for)
    check_limit(limit)
    search = partial(_Search, temporal, state, agent, check_labels(labels), waits_for)
    with translated("*"):
        if waits_for:
            with _unless_unregistered():
                return await search(indexed=True, has_waits=True).run(limit)
        try:
            return await search(indexed=True).run(limit)
        except RPCError as error:
            if error.status != RPCStatusCode.INVALID_ARGUMENT:
                raise
            if labels:
                needed = f"the search attribute {names.LABELS_ATTRIBUTE.name}"
                problem = f"listing runs by label needs {needed} ({error.message})"
                raise PerdureError("unavailable", problem) from None
        return await search(indexed=False).run(limit)


@contextmanager
def _unless_unregistered() -> Iterator[None]:
    """Go on after a list query that names an attribute which the namespace lacks."""
    try:
        yield
    except RPCError as error:
        if error.status != RPCStatusCode.INVALID_ARGUMENT:
            raise


def check_limit(limit: object, most: float = math.inf) -> None:
    if not isinstance(limit, SupportsIndex) or int(limit) < 1:
        raise PerdureError("invalid_input", "limit must be a whole number of at least 1")
    if int(limit) > most:
        raise PerdureError("invalid_input", f"limit must be at most {most:,}")


def is_plain(text: str) -> bool:
    """Whether a list query can hold this text. Temporal's databases differ in escaping."""
    return bool(re.fullmatch(r"[\w.=/ -]+", text, re.A))


def label_query(labels: Mapping[str, str]) -> str:
    """A list query for all that has these labels. Check its results, since it can match more."""
    matches = (f"= '{word}'" if is_plain(word) else "IS NOT NULL" for word in keywords_of(labels))
    return " AND ".join(f"{names.LABELS_ATTRIBUTE.name} {match}" for match in matches)


def labels_of(execution: WorkflowExecution) -> dict[str, str]:
    keywords = execution.typed_search_attributes.get(names.LABELS_ATTRIBUTE) or ()
    return dict(keyword.partition("=")[::2] for keyword in keywords)


class _Search:
    """Temporal narrows the runs down as far as it can, and each is then checked here."""

    def __init__(
        self,
        temporal: TemporalClient,
        state: str | None,
        agent: str | None,
        labels: Mapping[str, str],
        waits_for: str | None,
        *,
        indexed: bool,
        has_waits: bool = False,
    ) -> None:
        self._temporal, self._state, self._agent, self._indexed = temporal, state, agent, indexed
        self._labels, self._waits_for, self._has_waits = labels, waits_for, has_waits
        self._unserved: set[str] = set()

    async def run(self, limit: int) -> list[RunInfo]:
        runs = [] if self._state == "scheduled" else await self._runs(limit)
        has_schedules = self._state == "scheduled" or (self._labels and not self._state)
        if has_schedules and not self._waits_for:
            runs = sorted([*runs, *await self._schedules()], key=lambda run: bool(run.ended_at))
        return runs[:limit]

    async def _runs(self, limit: int) -> list[RunInfo]:
        found: dict[str, RunInfo] = {}
        pages = self._temporal.list_workflows(self._query(), page_size=PAGE_SIZE)
        while True:
            await pages.fetch_next_page()
            for run in await asyncio.gather(*map(self._info, pages.current_page or ())):
                if run and self._matches(run):
                    found.setdefault(run.id, run)
            if len(found) >= limit or not pages.next_page_token:
                return list(found.values())

    async def _schedules(self) -> list[RunInfo]:
        query = f"({label_query(self._labels)}) OR ({_UNINDEXED})" if self._labels else None
        found = [
            RunInfo(
                id=id, agent=origin.agent, state="scheduled", started_at=at, labels=origin.labels
            )
            for id, at, origin in await read_schedules(self._temporal, query)
        ]
        return list(filter(self._matches, found))

    def _query(self) -> str:
        endings = {name: status for status, name in _ENDINGS.items()}
        status = "!= 'ContinuedAsNew'"
        if self._state:
            # An attribute keeps its last value when a run is terminated.
            spelt = endings.get(self._state, Status.RUNNING).name.title().replace("_", "")
            status = f"= '{spelt}'"
        # Until a session's turn begins, its own workflow stands for its run.
        turn = f"WorkflowType = '{names.TURN_WORKFLOW}' AND ExecutionStatus = 'Running'"
        terms = [
            f"(WorkflowType = '{names.RUN_WORKFLOW}' OR ({turn}))",
            f"ExecutionStatus {status}",
        ]
        if self._indexed:
            state = self._state if self._state in OPEN_STATES else None
            agent = self._agent if is_plain(self._agent or "") else None
            for key, value in ((names.STATE_ATTRIBUTE, state), (names.AGENT_ATTRIBUTE, agent)):
                # A run may lack them until its first model call is over. With nothing to match
                # this is always true, but still fails where they aren't registered.
                match = f"= '{value}'" if value else "IS NOT NULL"
                terms.append(f"({key.name} {match} OR {key.name} IS NULL)")
        if self._labels:
            unread = f"{_UNINDEXED} AND ExecutionStatus = 'Running'"
            terms.append(f"(({label_query(self._labels)}) OR ({unread}))")
        if self._waits_for:
            terms.append(self._waits_query())
        return " AND ".join(terms)

    def _waits_query(self) -> str:
        """Select the runs that have the wait, and those that may have it without saying so."""
        is_open = f"WorkflowType = '{names.RUN_WORKFLOW}' AND ExecutionStatus = 'Running'"
        state, waits = names.STATE_ATTRIBUTE.name, names.WAITS_ATTRIBUTE.name
        if not self._has_waits:
            return is_open
        # A run can have begun to wait before the namespace had the attribute.
        unmarked = f"{waits} IS NULL AND {state} IN ('waiting', 'paused')"
        return f"{is_open} AND ({waits} = '{self._waits_for}' OR ({unmarked}))"

    async def _has_wait(self, execution: WorkflowExecution) -> bool:
        if waits := execution.typed_search_attributes.get(names.WAITS_ATTRIBUTE):
            return self._waits_for in waits
        if delayed_status(execution):
            return False
        status = await self._status(execution)
        if status is None and execution.task_queue in self._unserved:
            needed = f"a worker on the task queue {execution.task_queue!r}"
            problem = f"only {needed} can tell what the run {execution.id!r} waits for"
            raise PerdureError("unavailable", problem)
        kinds = kinds_in(status) if status else []
        # A status doesn't say whether a sub-agent's pause is only its caller's.
        is_passed_on = self._has_waits and self._waits_for == "pause" and bool(execution.parent_id)
        return self._waits_for in kinds and not is_passed_on

    def _matches(self, run: RunInfo) -> bool:
        if not self._labels.items() <= run.labels.items():
            return False
        might_be = run.state == "unknown" and self._state in OPEN_STATES
        return self._agent in (None, run.agent) and (might_be or self._state in (None, run.state))

    async def _info(self, execution: WorkflowExecution) -> RunInfo | None:
        attributes, labels = execution.typed_search_attributes, labels_of(execution)
        agent = attributes.get(names.AGENT_ATTRIBUTE)
        if not (agent or labels):
            labels = (await read_origin(self._temporal, execution)).labels
        if not self._labels.items() <= labels.items():
            return None
        if self._waits_for and not await self._has_wait(execution):
            return None
        state = _ENDINGS.get(execution.status or Status.RUNNING) or attributes.get(
            names.STATE_ATTRIBUTE
        )
        if not state and (status := delayed_status(execution)):
            state = status.state
        elif execution.workflow_type == names.TURN_WORKFLOW:
            if await _has_started_run(self._temporal, execution):
                return None
            state = "queued"
        elif not state and (status := await self._status(execution)):
            agent, state = status.agent, status.state
        return RunInfo(
            id=execution.id,
            agent=agent or await agent_of(self._temporal, execution),
            state=state or ("running" if self._indexed else "unknown"),
            started_at=execution.start_time,
            ended_at=execution.close_time,
            parent=None if is_reserved(execution.parent_id or "") else execution.parent_id,
            labels=labels,
        )

    async def _status(self, execution: WorkflowExecution) -> RunStatus | None:
        if execution.task_queue in self._unserved:
            return None
        handle = self._temporal.get_workflow_handle(execution.id)
        try:
            raw = await handle.query(
                "status", result_type=RawValue, rpc_timeout=timedelta(seconds=TIMINGS.listed_status)
            )
        except TemporalError as error:
            if isinstance(error, RPCError) and error.status != RPCStatusCode.NOT_FOUND:
                self._unserved.add(execution.task_queue)  # Later pages skip the wait.
            return None
        return unpack(raw, RunStatus)


async def _has_started_run(temporal: TemporalClient, turn: WorkflowExecution) -> bool:
    """A schedule's tick stays open for as long as its run, which has a row of its own."""
    if session_of_turn(turn.id):
        return False
    described = await describe(temporal, turn.id, turn.run_id)
    children = described.raw_description.pending_children if described else ()
    return any(child.workflow_type_name == names.RUN_WORKFLOW for child in children)
