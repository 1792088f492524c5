"""Replaying many recorded runs as a job, and the report on them."""

import hashlib
import inspect
import uuid
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, Protocol, TypeAlias

from pydantic import Field

from perdure.client.agent import AgentHandle
from perdure.client.connection import Connection
from perdure.client.jobs import Job
from perdure.client.run import Run
from perdure.client.tenants import seconds_of
from perdure.protocol import names
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.jobs import JOB_LABEL, STOPPED_JOB_STATES
from perdure.protocol.labels import check_labels
from perdure.protocol.recording import (
    Difference,
    ReplayReport,
    ReplayRequest,
    ReplaySettings,
    Spending,
)
from perdure.protocol.usage import Costed, Limits
from perdure.protocol.values import preview
from perdure.store.labels import Selection
from perdure.store.replays import Wanted, select_runs

ChangeKind = Literal["hooks", "failure", "calls", "words"]
_KINDS: tuple[ChangeKind, ...] = ("hooks", "failure", "calls", "words")
"""The gravest comes first."""
MAX_COUNT = 2**31


class NamedAgent(Protocol):
    """An `Agent` or an `AgentHandle`."""

    name: str


CompareFunction: TypeAlias = Callable[[str, str], bool | Awaitable[bool]]
Compare: TypeAlias = CompareFunction | NamedAgent | str


class ReplayedRun(ReplayReport):
    """The replay of the run `response_id` of the conversation `run_id`.

    If it differs, `kind` is the gravest change: of its `hooks`, a `failure`, its `calls` or its
    `words`. If its verdict isn't known, `reason` says why.
    """

    run_id: str
    response_id: str
    kind: ChangeKind | None = None
    reason: str | None = None


class ReplaySummary(Costed):
    """The report on a job of replays. Each run is `same`, `different` or `not_replayed`.

    `recorded` and `replayed` are what the same steps took then and now. `cost` is the job's whole
    bill, with the judge's. If the job has `stopped` early, that says why.
    """

    job_id: str
    total: int
    same: list[ReplayedRun] = Field(default_factory=list)
    different: list[ReplayedRun] = Field(default_factory=list)
    not_replayed: list[ReplayedRun] = Field(default_factory=list)
    recorded: Spending = Field(default_factory=Spending)
    replayed: Spending = Field(default_factory=Spending)
    stopped: str | None = None

    @property
    def passed(self) -> bool:
        """Whether every run was replayed, and none differs."""
        return len(self.same) == self.total

    def add(self, run: ReplayedRun) -> None:
        kinds = {_kind_of(found) for found in run.differences if not found.is_unknown}
        run.kind = next((kind for kind in _KINDS if kind in kinds), None)
        if run.kind:
            self.different.append(run)
        elif run.difference:
            run.reason = str(run.difference) if run.difference.step else run.difference.reason
            self.not_replayed.append(run)
        else:
            self.same.append(run)
        self.recorded.merge(run.recorded)
        self.replayed.merge(run.replayed)


def _kind_of(found: Difference) -> ChangeKind:
    if found.answers:
        return "words"
    if found.subject in ("answer", "failure"):
        return "failure"
    return "hooks" if found.subject == "hooks" else "calls"


@dataclass(frozen=True)
class RunFilter:
    """Which runs a caller wants replayed."""

    agent: str | NamedAgent | None
    last: int | timedelta | datetime | None
    labels: Mapping[str, str] | None
    version: str | None
    ids: str | Run | Iterable[str | Run] | None

    def wanted(self, prefix: str) -> Wanted:
        last, agent = self.last, getattr(self.agent, "name", self.agent)
        is_count = type(last) is int and 0 < last < MAX_COUNT
        is_age = isinstance(last, timedelta) and last > timedelta()
        if not (is_count or is_age or isinstance(last, datetime | None)):
            problem = "last is a count such as 50, a timedelta such as timedelta(days=7), or a time"
            raise PerdureError("invalid_input", f"{problem}, not {last!r}")
        for name, value in (("agent", agent), ("version", self.version)):
            if not (value is None or (isinstance(value, str) and value and value.isprintable())):
                raise PerdureError("invalid_input", f"{name} must be a name, not {value!r}")
        since = seconds_of("last", None if isinstance(last, int) else last, 0)
        selection = Selection(prefix, check_labels(self.labels))
        count = last if isinstance(last, int) else None
        return Wanted(selection, None, str(agent) if agent else None, self.version, since, count)

    async def named(self) -> list[tuple[str, str | None]] | None:
        """The `ids`, each with its run if it names one."""
        if self.ids is None:
            return None
        found: list[tuple[str, str | None]] = []
        for each in [self.ids] if isinstance(self.ids, str | Run) else self.ids:
            if isinstance(each, Run):
                address = await each._locate()
                found.append((address.id, address.run))
            elif isinstance(each, str) and each and each.isprintable():
                found.append((each, None))
            else:
                raise PerdureError("invalid_input", f"ids: {each!r} is not an id or a run")
        return list(dict.fromkeys(found))


async def replay(
    connection: Connection,
    items: AgentHandle,
    job: Job,
    runs: RunFilter,
    *,
    model: str | None,
    compare: Compare | None,
    limits: Mapping[str, Any] | None,
    concurrency: int | None,
) -> ReplaySummary:
    """Start the `job`, whose `items` are replays, unless it exists. Then wait for its report."""
    wanted, named = runs.wanted(connection.conversation("")), await runs.named()
    with invalid_input("replay"):
        bounds = Limits.model_validate(limits or {}, extra="forbid")
        each = Limits(max_steps=bounds.max_steps, max_tokens=bounds.max_tokens)
        settings = ReplaySettings(model=model, judge=_judge_in(compare), limits=each)
    labels = dict(wanted.selection.labels)
    asked = (wanted.agent, wanted.version, runs.last, sorted(labels.items()), named)
    is_blank = not any(asked) and named is None
    digest = hashlib.sha256(ascii((asked, model, settings.judge)).encode()).hexdigest()[:16]
    keys: Iterable[str] = ()
    if not await _exists(job, None if is_blank else digest):
        if is_blank:
            raise PerdureError(
                "invalid_input", "name the runs: agent, last, labels, version or ids"
            )
        await _check_judge(connection, settings.judge)
        keys = inputs = await _inputs(connection, wanted, named, every=runs.last is not None)
        labels.pop(JOB_LABEL, None)
        await items.map(
            inputs,
            id=job.id,
            concurrency=concurrency,
            labels=labels | {names.REPLAY_LABEL: digest},
            context=settings.to_dict(),
            limits=bounds.model_dump(include={"max_cost", "max_seconds"}, exclude_none=True),
        )
    return await _summary(job, keys, compare if callable(compare) else None)


def new_job_id() -> str:
    return f"replay-{uuid.uuid4().hex[:12]}"


def _judge_in(compare: Compare | None) -> str | None:
    name = None if callable(compare) else getattr(compare, "name", compare)
    if not isinstance(name, str | None):
        raise ValueError(f"compare is a function, an agent or its name, not {compare!r}")
    return name


async def _check_judge(connection: Connection, judge: str | None) -> None:
    if judge and (served := await connection.catalog()) and judge not in served:
        known = ", ".join(sorted(served))
        raise PerdureError("unknown_agent", f"no agent is named {judge!r}; there are: {known}")


async def _exists(job: Job, digest: str | None) -> bool:
    """Whether there is a job with this id. It has to have been asked for the same replays."""
    try:
        status = await job.status()
    except PerdureError as error:
        if error.kind != "not_found":
            raise
        return False
    if status.agent != names.REPLAY_AGENT or digest not in (
        None,
        status.labels[names.REPLAY_LABEL],
    ):
        raise PerdureError("invalid_input", f"the job {job.id!r} does other work; use another id")
    return True


async def _inputs(
    connection: Connection, wanted: Wanted, named: list[tuple[str, str | None]] | None, every: bool
) -> dict[str, str]:
    """Choose the runs. An id stands for its latest run, unless `every` one is wanted."""
    if named is not None:
        wanted = wanted._replace(conversations=[*{connection.conversation(i) for i, _ in named}])
    database = (await connection.require_store()).database
    found = await database.read(lambda tx: select_runs(tx, wanted), long=True)
    runs = [(key.removeprefix(wanted.selection.prefix), run) for key, run in found]
    if named is not None and not every:
        latest = dict(reversed(runs))
        # An id without a run is an item too, so that the report lists it.
        runs = [(id, run or latest.get(id, "none")) for id, run in named]
    if not runs:
        raise PerdureError("not_found", "the store has no such runs to replay")
    requests = (ReplayRequest(id=id, response_id=run) for id, run in runs)
    return {f"{one.response_id} {one.id}": one.to_json().decode() for one in requests}


async def _summary(job: Job, keys: Iterable[str], compare: CompareFunction | None) -> ReplaySummary:
    reports: dict[str, ReplayReport] = {}
    stopped = None
    try:
        async for item in job.results():
            if item.response:
                reports[str(item.key)] = ReplayReport.model_validate_json(item.response.answer)
            else:
                error = f"{item.error.kind}: {item.error.message}" if item.error else "no report"
                reports[str(item.key)] = _without_verdict(error)
    except PerdureError as error:
        if error.kind not in STOPPED_JOB_STATES:
            raise
        stopped = error.message
    for key in keys:
        reports.setdefault(key, _without_verdict("the job stopped before it"))
    status = await job.status()
    costs: dict[str, Any] = {"cost": status.cost, "known_cost": status.known_cost}
    summary = ReplaySummary(job_id=job.id, total=status.total, stopped=stopped, **costs)
    for key, report in sorted(reports.items(), key=lambda pair: pair[0].split(" ", 1)[::-1]):
        if compare:
            compared = [await _compared(found, compare) for found in report.differences]
            report.keep([found for found in compared if found])
        run, id = key.split(" ", 1)
        summary.add(ReplayedRun(run_id=id, response_id=run, **dict(report)))
    return summary


def _without_verdict(reason: str) -> ReplayReport:
    (report := ReplayReport()).add(Difference.unknown(0, "answer", reason))
    return report


async def _compared(found: Difference, compare: CompareFunction) -> Difference | None:
    """Return the difference, unless it is one of words that the function accepts."""
    if not (answers := found.answers):
        return found
    try:
        verdict: Any = compare(answers.recorded or "", answers.replayed or "")
        verdict = await verdict if inspect.isawaitable(verdict) else verdict
    except Exception as error:
        return found.undecided(f"compare raised {type(error).__name__}: {preview(str(error), 200)}")
    with suppress(AttributeError, ValueError):
        verdict = verdict.item()  # NumPy has its own kind of bool.
    if not isinstance(verdict, bool):
        return found.undecided(f"compare returned {type(verdict).__name__}, not True or False")
    return None if verdict else found
