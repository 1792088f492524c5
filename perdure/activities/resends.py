"""Input that a conversation has received before. It changes nothing, and gets the first answer."""

from functools import partial

from perdure.activities.runtime import Runtime, conversation
from perdure.protocol.attachments import files_in
from perdure.protocol.errors import PerdureError
from perdure.protocol.inputs import InputIds
from perdure.protocol.messages import Message
from perdure.store.attempts import Attempt
from perdure.store.endings import read_record
from perdure.store.runs import note_repeat, select_delivered


async def find_resends(runtime: Runtime, inputs: InputIds) -> InputIds:
    """Tell the workflow which of these inputs the transcript already has."""
    select = partial(select_delivered, conversation=conversation(), ids=inputs.ids)
    return InputIds(ids=list(await runtime.store_of(inputs.store).database.read(select)))


async def repeat(runtime: Runtime, attempt: Attempt, first: str) -> None:
    """Make this run end as the run `first` did. Raises that run's error, if it had one."""
    key, store = attempt.writer.conversation, runtime.store
    record = await read_record(store, key, first)
    if record and (failure := record.status.error):
        raise PerdureError(failure.kind, failure.message)
    await store.database.write(
        partial(note_repeat, conversation=key, run=attempt.writer.run, first=first)
    )


async def repeated_run(runtime: Runtime, attempt: Attempt) -> str | None:
    """The earlier run whose answer this one gives again."""
    return await runtime.store.link(attempt.writer.conversation, attempt.writer.run, "repeats")


async def first_answer(
    runtime: Runtime, attempt: Attempt
) -> tuple[list[Message], str | None] | None:
    """The messages and the finish reason of the run that this one repeats, if it repeats one."""
    if not (first := await repeated_run(runtime, attempt)):
        return None
    key, store = attempt.writer.conversation, runtime.store
    record = await read_record(store, key, first)
    whole = await store.transcripts.load(key, attempt.transcript.head, whole=True)
    own = (message for message, run in zip(whole.messages, whole.runs, strict=True) if run == first)
    # Of its inputs, only a background call's result can hold files for the response.
    messages = [message for message in own if not message.input_id or files_in([message])]
    return messages, record.result.get("finish_reason") if record and record.result else None
