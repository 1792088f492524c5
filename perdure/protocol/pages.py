"""Reading a run through Temporal alone."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt

from perdure.protocol.errors import Failure
from perdure.protocol.requests import CallerRequest
from perdure.protocol.status import RunStatus
from perdure.protocol.usage import Spent, Usage
from perdure.protocol.values import SPARSE, Wire
from perdure.protocol.workspace_entries import WorkspaceState


class PageRequest(CallerRequest):
    """Ask for what follows `after`: an offset for updates, a count for the transcript or steps.

    `id` is the workflow id and `run` the first Temporal run id. With `wait`, an empty page comes
    only after a while. `skip` is how much of an oversized item the caller already holds.
    The `record` is one item, and with an empty `run` it is that of the latest run. A `request`
    is one item too, that of the step `after`. So is the `next_run`: the one that follows `run`,
    whose `cursor` is in `after`, or with an empty `run`, the one at the offset `after`. So is the
    `run_of_input`: the run that took the input whose id is in `run`.

    So is the `workspace`, after `step` and with its base at `since`. With that item as `state`, the
    `entries`, `contents` and `patch` at the percent-encoded `path` are read by a count of items.

    The `id` of a `job`, which is one item, and of its `results` is `perdure-job/` and the job's id.
    Results are read after a cursor. If they are `ordered` like the inputs, they stop before the
    first item without one, unless the read `skips` those.
    """

    id: str = Field(pattern=r"^[^\x00]+$")
    run: str = Field(pattern=r"^[^\x00]*$")
    of: Literal[
        "updates",
        "transcript",
        "record",
        "steps",
        "request",
        "next_run",
        "run_of_input",
        "workspace",
        "entries",
        "contents",
        "patch",
        "job",
        "results",
    ] = "updates"
    after: int = Field(0, ge=0, lt=2**62)
    wait: bool = True
    skip: NonNegativeInt = 0
    step: NonNegativeInt | None = None
    since: NonNegativeInt | None = None
    state: WorkspaceState | None = None
    path: str | None = None
    ordered: Annotated[bool, SPARSE] = False
    skips: Annotated[bool, SPARSE] = False


class PagePart(Wire):
    """The item of `contents`, with the next bytes in `base64`, or of a `patch`, with its `text`."""

    base64: str | None = None
    text: str | None = None


class Page(Wire):
    """Whole `items`, or else a `fragment` of the JSON text of one, with `more` of it to come.

    A page that didn't wait says whether the run is `missing` from the store. What else is not
    found, such as a file, is the page's `error`: a failed update with that kind is sent again.
    """

    store: str
    missing: bool = False
    items: list[dict[str, Any]] = Field(default_factory=list)
    fragment: str | None = None
    more: bool = False
    error: Failure | None = None


class TranscriptPage(Wire):
    """One of the `pages` of a conversation's text, from 1. A request for it has no `lines`."""

    id: str
    page: int
    pages: int = 0
    lines: list[str] = Field(default_factory=list)


class RunRecord(Wire):
    """What the store knows of a run that is over. It has a `result` or else a `status.error`."""

    run: str
    status: RunStatus
    result: dict[str, Any] | None = None

    @classmethod
    def of(
        cls,
        run: str,
        end: dict[str, Any] | Failure,
        agent: str,
        step: int,
        usage: Usage,
        cost: float | None,
    ) -> Self:
        """The `usage` and the `cost` are those of the run's `Spent`."""
        totals = Spent(usage=usage, cost=cost or 0).totals()
        status = RunStatus(state="completed", agent=agent, step=step, **totals)
        if not isinstance(end, Failure):
            return cls(run=run, status=status, result=end)
        status.state = "cancelled" if end.kind == "cancelled" else "failed"
        status.error = end
        return cls(run=run, status=status)
