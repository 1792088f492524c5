"""The activity that takes large input off the workflow's hands."""

from perdure.activities.runtime import Runtime, conversation
from perdure.protocol.inputs import Stored
from perdure.protocol.steps import Batch


async def stash_input(runtime: Runtime, batch: Batch) -> Stored:
    return await runtime.store_of(batch.store).upload(conversation(), batch.injections)
