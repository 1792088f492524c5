"""Responses that go on at the provider without us."""

import asyncio

from perdure.activities.runtime import Runtime
from perdure.activities.setup import Setup
from perdure.log import log
from perdure.protocol.errors import PerdureError
from perdure.protocol.values import Wire
from perdure.providers.model import BackgroundModel
from perdure.store.attempts import Attempt

CANCEL_SECONDS = 10


class Continuation(Wire):
    """What the store keeps of a background response that a run is waiting for."""

    run: str
    model: str
    token: str

    @classmethod
    def left_in(cls, attempt: Attempt) -> "Continuation | None":
        return cls.model_validate_json(attempt.continuation) if attempt.continuation else None

    async def cancel(self, runtime: Runtime, attempt: Attempt) -> None:
        """A failure costs only tokens, so it doesn't hold the run up."""
        try:
            model = Setup.of(runtime, attempt.request).model_named(self.model)
            if isinstance(model, BackgroundModel):
                await asyncio.wait_for(model.cancel(self.token), CANCEL_SECONDS)
        except (PerdureError, TimeoutError) as error:
            log.warning("could not cancel a background response", error=str(error))
