"""What every turn does first: settle the past, and deliver input."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

from perdure.activities import results
from perdure.activities.runtime import Runtime
from perdure.protocol.content import UsageContent
from perdure.protocol.errors import PerdureError
from perdure.protocol.history import ClosingTurn, ModelTurn, Turn
from perdure.protocol.inputs import Stored
from perdure.protocol.messages import Message
from perdure.protocol.requests import Injection
from perdure.protocol.updates import AgentResponseUpdate, RunEvent
from perdure.protocol.usage import Usage
from perdure.store.attempts import Attempt, Entry
from perdure.store.conversations import store_behind


def new_id() -> str:
    return secrets.token_hex(10)


def withdrawal(message_id: str) -> AgentResponseUpdate:
    return AgentResponseUpdate(message_id=message_id, role="assistant", merge_mode="replace")


def running_total(usage: Usage) -> UsageContent:
    return UsageContent(usage_details=usage, merge_mode="replace")


@dataclass
class Additions:
    """Messages for the transcript, and the updates that keep the stream in step with it."""

    entries: list[Entry] = field(default_factory=list)
    updates: list[AgentResponseUpdate] = field(default_factory=list)

    def add(self, run: str, message: Message, *, publish: bool = True) -> None:
        # Input can be forked from by its message id. A result's would come again after a reset.
        entry_id = message.message_id if message.input_id else None
        self.entries.append(Entry(entry_id or new_id(), run, message))
        if publish:
            self.updates.append(AgentResponseUpdate.from_message(message))

    def announce(self, *events: RunEvent) -> None:
        self.updates += [AgentResponseUpdate(event=event) for event in events]


async def catch_up(runtime: Runtime, attempt: Attempt, turn: Turn, *, strict: bool) -> Additions:
    """Bring the conversation to where a model can be called.

    It starts from the store's head, so it is right however far an earlier attempt or an
    interrupted turn got. Unless `strict`, input that can't be found is reported and passed over.
    """
    additions = Additions()
    if attempt.draft:
        additions.updates.append(withdrawal(attempt.draft))
    await _settle_calls(attempt, turn, additions)
    additions.announce(*turn.events)

    inputs: list[tuple[str, list[Message]]] = []
    for injection in turn.inputs:
        try:
            inputs += await _unpack(runtime, attempt, [injection])
        except PerdureError as error:
            if strict or error.kind != "invalid_input":
                raise
            additions.announce(RunEvent(type="notice", message=error.message))
    seen = await attempt.delivered([input_id for input_id, _ in inputs])
    for input_id, messages in inputs:
        for message in () if input_id in seen else messages:
            stamp = {"message_id": new_id(), "input_id": input_id}
            additions.add(turn.run, message.model_copy(update=stamp))
        seen.add(input_id)
    return additions


async def _settle_calls(attempt: Attempt, turn: Turn, additions: Additions) -> None:
    """Give each open call its result, in call order, or else the reason why it has none."""
    transcript = attempt.transcript
    if not transcript.messages or not (calls := results.open_items(transcript.messages[-1])):
        return
    asking, owner = transcript.messages[-1], transcript.runs[-1]
    left = await attempt.results([results.result_id(asking, i) for i in range(len(calls))])
    # The workflow calls the model again only when it has seen each call finish.
    has_finished_calls = isinstance(turn, ModelTurn) and turn.head == transcript.head
    error = turn.error if isinstance(turn, ClosingTurn) else None
    is_behind = error is not None and error.kind == "store_behind"
    for index in range(len(calls)):
        step = left.get(results.result_id(asking, index))
        if step and step.json:
            message = Message.model_validate_json(step.json)
        elif not step and index < results.MAX_CALLS and has_finished_calls:
            raise store_behind()
        else:
            reason = results.OUTCOME_UNKNOWN if step or is_behind else results.NOT_RUN
            message = results.unanswered(asking, index, reason)
        additions.add(owner, message, publish=False)
        # An earlier run's calls are closed for the model's sake, and aren't part of this response.
        if owner == turn.run and not (step and step.in_stream):
            additions.updates.append(AgentResponseUpdate.from_message(message, "replace"))


async def _unpack(
    runtime: Runtime, attempt: Attempt, injections: Sequence[Injection]
) -> list[tuple[str, list[Message]]]:
    """Each injection's id and messages, fetching those that are in the store."""
    found, stack = [], list(reversed(injections))
    while stack:
        outer = stack.pop()
        if isinstance(outer.input, Stored):
            inner = await runtime.store.download(attempt.writer.conversation, outer.input)
            stack += [item.model_copy(update={"id": item.id or outer.id}) for item in inner[::-1]]
        else:
            found.append((outer.id or new_id(), outer.input))
    return found
