"""What operators send to a run: decisions, and orders to pause or resume."""

from typing import Annotated, Self

from pydantic import Field, StrictBool

from perdure.protocol.limits import Limits
from perdure.protocol.requests import Request, check_options
from perdure.protocol.values import SPARSE, JsonObject, Name, Text

MAX_CONTROL_BYTES = 256_000


class _Control(Request):
    def checked(self) -> Self:
        if (size := len(self.to_json())) > MAX_CONTROL_BYTES:
            raise ValueError(f"it takes {size:,} bytes; the limit is {MAX_CONTROL_BYTES:,}")
        return self


class Decision(_Control):
    """Approves or denies a call. An approval can replace the call's `arguments`."""

    call_id: Annotated[Text, Field(min_length=1)]
    approved: StrictBool
    arguments: JsonObject | None = None
    reason: Annotated[Text, Field(max_length=2000)] | None = None
    by: Name | None = None


class Pause(_Control):
    """Parks a run once the calls under way have finished."""


class Obstacle(Request):
    """From an activity that has to wait, so that `status` can show the `reason`."""

    reason: Annotated[Text, Field(max_length=3000)]


class Resume(_Control):
    """Continues a run. These options and limits go over its own, from now on."""

    options: Annotated[JsonObject, SPARSE] = Field(default_factory=dict)
    limits: Limits | None = None

    def checked(self) -> Self:
        return super().checked().model_copy(update={"options": check_options(self.options)})
