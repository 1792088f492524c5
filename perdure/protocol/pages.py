"""Reading a run through Temporal alone."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt

from perdure.protocol.requests import Request
from perdure.protocol.values import Wire


class PageRequest(Request):
    """Ask for what follows `after`: an offset for updates, a count for the transcript.

    `id` is the workflow id and `run` the first Temporal run id. With `wait`, an empty page comes
    only after a while. `skip` is how much of an oversized item the caller already holds.
    """

    id: str = Field(pattern=r"^[^\x00]+$")
    run: str = Field(pattern=r"^[^\x00]*$")
    of: Literal["updates", "transcript"] = "updates"
    after: int = Field(0, ge=0, lt=2**62)
    wait: bool = True
    skip: NonNegativeInt = 0


class Page(Wire):
    """Whole `items`, or else a `fragment` of the JSON text of one, with `more` of it to come.

    A page that didn't wait says whether the run is `missing` from the store.
    """

    store: str
    missing: bool = False
    items: list[dict[str, Any]] = Field(default_factory=list)
    fragment: str | None = None
    more: bool = False
