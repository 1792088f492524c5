"""Finding the unsafe calls that a reset has taken out of the transcript, but could not undo."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from temporalio import activity
from temporalio.client import WorkflowFailureError

from perdure.activities.runtime import conversation
from perdure.activities.tools import results
from perdure.protocol import marks
from perdure.protocol.activity_io import MAX_NOTICES
from perdure.protocol.content import (
    FunctionApprovalResponseContent,
    FunctionCallContent,
    FunctionResultContent,
)
from perdure.protocol.messages import Message, own_input, workspace_after
from perdure.protocol.values import preview
from perdure.store.attempts import Attempt, StepResult
from perdure.store.calls import Child
from perdure.temporal.closings import result_of
from perdure.temporal.failures import unless_not_found

STOP_SECONDS = 30.0
"""How long a sub-agent that a reset has left gets to stop, before its calls are listed."""
MAX_LISTED = 100
"""The model is told of this many calls one by one, and of the others by their number."""

_FINISHED, _FAILED, _UNKNOWN = "finished", "ended with an error", "may or may not have finished"


class Effect(NamedTuple):
    """A call of an unsafe tool that has run, with the `agent` that made it."""

    agent: str | None
    call: FunctionCallContent
    ending: str

    def __str__(self) -> str:
        arguments = preview(self.call.arguments_json, 300)
        caller = self.agent or "the provider"
        return f"{self.call.name}({arguments}), called by {caller}, {self.ending}"


class Told(NamedTuple):
    """What the status and the model are told. There is no `message` if the transcript has it."""

    notices: list[str]
    message: Message | None


async def report(attempt: Attempt, abandoned: Sequence[Message]) -> Told | None:
    """Tell of the unsafe calls among the messages that a reset has abandoned, if any."""
    if not (effects := await _effects_of(attempt, attempt.writer.conversation, abandoned)):
        return None
    input_id = f"reset-{attempt.first_offset}"
    if await attempt.delivered([input_id]):
        return Told(notices_of(effects), None)
    text = (
        "This run was reset to an earlier point. You no longer see the calls below, but they were "
        "made, and nothing has undone them. Don't repeat them without checking.\n"
    ) + listing(effects)
    if workspace_after(abandoned):
        text += "\nOnly the workspace's files are back as they were at that point."
    return Told(notices_of(effects), own_input(text, input_id, marks.RESET.properties(True)))


def listing(effects: Sequence[Effect]) -> str:
    others = Counter(effect.call.name for effect in effects[MAX_LISTED:])
    lines = [*effects[:MAX_LISTED], *(f"{n} more calls of {name}" for name, n in others.items())]
    return "\n".join(f"- {line}" for line in lines)


def notices_of(effects: Sequence[Effect]) -> list[str]:
    """One for each call, as far as a status has room."""
    shown = effects if len(effects) <= MAX_NOTICES else effects[: MAX_NOTICES - 1]
    notices = [f"a reset did not undo the call {effect}" for effect in shown]
    if more := len(effects) - len(shown):
        notices.append(f"a reset did not undo {more} more calls, which the transcript lists")
    return notices


async def effects_below(
    attempt: Attempt, agent: str | None, call: FunctionCallContent, child: Child
) -> list[Effect]:
    """Stop the sub-agent of a call, and list the unsafe calls that it and its sub-agents made."""
    has_stopped = await _stop(child)
    key = conversation(child.id)
    effects = await _effects_of(attempt, key, await attempt.messages_of(key))
    return effects if has_stopped else [*effects, Effect(agent, call, _UNKNOWN)]


async def _stop(child: Child) -> bool:
    handle = activity.client().get_workflow_handle(child.id)
    try:
        async with asyncio.timeout(STOP_SECONDS):
            with unless_not_found(), suppress(WorkflowFailureError):
                await handle.cancel()
                await result_of(activity.client(), child.id)
    except TimeoutError:
        return False
    return True


async def _effects_of(attempt: Attempt, key: str, messages: Sequence[Message]) -> list[Effect]:
    calls = {
        results.step_name(results.result_id(message, index), background): (message, call)
        for message in messages
        if results.open_items(message)
        for index, call in enumerate(message.calls)
        for background in (False, True)
    }
    steps = await attempt.results(list(calls), key) if calls else {}
    found = await asyncio.gather(
        *(
            _effects_of_step(attempt, message.author_name, call, steps[name])
            for name, (message, call) in calls.items()
            if name in steps
        )
    )
    return [*(effect for effects in found for effect in effects), *_hosted_effects(messages)]


def _hosted_effects(messages: Sequence[Message]) -> list[Effect]:
    """The calls that a provider made, or was allowed to make, to the servers of its MCP tools."""
    made = [
        Effect(message.author_name, content, _FINISHED)
        for message in messages
        for content in message.contents
        if isinstance(content, FunctionCallContent) and content.hosted and content.server_name
    ]
    # The answer that would show the call is missing if the reset came before its end.
    allowed = filter(None, map(_approved_at_provider, messages))
    names = {effect.call.name for effect in made}
    return made + [Effect(None, call, _UNKNOWN) for call in allowed if call.name not in names]


def _approved_at_provider(message: Message) -> FunctionCallContent | None:
    """The provider's own call that this message allows. Ours has its result beside its approval."""
    match message.contents:
        case [FunctionApprovalResponseContent(approved=True) as approval]:
            return approval.function_call
    return None


def is_spent(decision: Message, abandoned: Sequence[Message]) -> bool:
    """Whether this approval of a provider's call was sent before a reset, and would repeat it."""
    sent = (message for message in abandoned if message.message_id == decision.message_id)
    return bool(_approved_at_provider(decision)) and any(map(_approved_at_provider, sent))


async def _effects_of_step(
    attempt: Attempt, agent: str | None, call: FunctionCallContent, step: StepResult
) -> list[Effect]:
    child = step.notes.child
    if child and child.is_agent:
        return await effects_below(attempt, agent, call, child)
    result = Message.model_validate_json(step.json) if step.json else None
    waits = marks.WAITS.of(result) if result else None
    # A function that the caller runs has no effect on the worker, but may have had one there.
    is_unsafe_elsewhere = (child and child.is_unsafe) or (waits and waits.get("is_for_caller"))
    if step.has_effect is False and not is_unsafe_elsewhere:
        return []
    if not result:
        return [Effect(agent, call, _UNKNOWN)]
    for content in result.contents:
        if isinstance(content, FunctionApprovalResponseContent):
            # Only the steps of an earlier format don't say whether their tool has run.
            if step.has_effect is None and not content.approved:
                return []
            call = content.function_call
    last = result.contents[-1]
    error = last.exception if isinstance(last, FunctionResultContent) else None
    if waits or (error or "").startswith(results.OUTCOME_UNKNOWN):
        return [Effect(agent, call, _UNKNOWN)]
    return [Effect(agent, call, _FAILED if error else _FINISHED)]
