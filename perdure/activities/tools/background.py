"""What the model is told about calls that run in the background."""

from collections import Counter
from collections.abc import Sequence

from perdure.activities.runtime import Runtime
from perdure.activities.step import ResolvedAgent
from perdure.activities.tools import excerpts, results
from perdure.agents.tool import full_name
from perdure.protocol import marks
from perdure.protocol.attachments import files_in, with_files
from perdure.protocol.content import (
    Content,
    FunctionCallContent,
    FunctionResultContent,
    TextContent,
)
from perdure.protocol.messages import Message, delivery_id
from perdure.protocol.requests import Injection
from perdure.protocol.state_changes import StateChange, changes_in, with_changes
from perdure.protocol.values import preview
from perdure.store.attempts import Attempt
from perdure.store.transcripts import Transcript

MAX_RUNNING = 250
INLINE_BYTES = 2000
"""A larger result goes through the store, so that it doesn't fill the workflow's history."""

CANCELLED = "The call is cancelled. It may have had some of its effect."
FULL = f"At most {MAX_RUNNING} calls can run in the background. Wait for some to finish."
_WITHHELD = "has ended.\n\nIts result was refused by a check on input."
_LOST = "has ended.\n\nIts result was lost, but it may have had its effect."
_LEFT = "belongs to an earlier run.\n\nIts result won't arrive, but it may have had its effect."


async def has_room(
    transcript: Transcript, agent: ResolvedAgent, earlier: Sequence[FunctionCallContent]
) -> bool:
    """Whether one more call may start. The `earlier` calls of its message may be starting too."""
    room = MAX_RUNNING - len(transcript.state.running)
    if len(earlier) < room:  # Looking a tool up can mean asking a server.
        return True
    for name, count in Counter(full_name(call.namespace, call.name) for call in earlier).items():
        if (tool := await agent.function(name)) and tool.background:
            room -= count
    return room > 0


def started(call: FunctionCallContent) -> FunctionResultContent:
    return results.succeeded(
        call,
        f"Started in the background as {call.call_id}. Its result will arrive in a later message. "
        "Go on meanwhile, or end your turn to wait for it.",
    )


def find(transcript: Transcript, call_id: str) -> str:
    """The result id of a running call. If a server has used the id twice, it is the later one."""
    result_ids = {call: result for result, call in transcript.state.running.items()}
    if call_id.strip() not in result_ids:
        running = preview(", ".join(result_ids), 2000) or "none"
        reason = f"No call {preview(call_id)!r} runs in the background. Those that do: {running}."
        raise results.InvalidArguments(reason)
    return result_ids[call_id.strip()]


async def delivery(runtime: Runtime, attempt: Attempt, result_id: str) -> Injection:
    """The input that brings a finished call's result to the model."""
    [stored] = await results.load(attempt, [result_id], background=True)
    assert stored.message
    injection = Injection(input=[_as_input(stored.message)], id=delivery_id(result_id))
    if len(injection.to_json()) > INLINE_BYTES:
        injection.input = await runtime.store.uploads.save(attempt.writer.conversation, [injection])
    return injection


async def left_behind(attempt: Attempt, running: dict[str, str]) -> list[tuple[str, list[Message]]]:
    """Input about the calls that an earlier run started and never reported on, with its ids."""
    found = await results.load(attempt, list(running), background=True) if running else []
    inputs = []
    for (result_id, call_id), stored in zip(running.items(), found, strict=True):
        if (result := stored.message) and not marks.WAITS.of(result):
            message = _as_input(result)
        else:
            message = _without_result(call_id, _LEFT)
        inputs.append((delivery_id(result_id), [message]))
    return inputs


async def changes_of(
    attempt: Attempt, running: dict[str, str], input_id: str, messages: list[Message]
) -> list[StateChange]:
    """The changes to the state of the call whose result this input brings, if it brings one.

    A caller can send any input, so they are read from the call's own result.
    """
    ended = [result_id for result_id in running if delivery_id(result_id) == input_id]
    if not (ended and any(map(changes_in, messages))):
        return []
    [stored] = await results.load(attempt, ended, background=True)
    return changes_in(stored.message) if stored.message else []


def withheld(running: dict[str, str], input_id: str) -> list[Message]:
    """What the model gets in place of refused input: nothing, unless it waits for that input."""
    return _in_place_of(running, input_id, _WITHHELD)


def lost(running: dict[str, str], input_id: str) -> list[Message]:
    """The same for input that the store no longer has."""
    return _in_place_of(running, input_id, _LOST)


def _in_place_of(running: dict[str, str], input_id: str, news: str) -> list[Message]:
    ended = (call for result, call in running.items() if delivery_id(result) == input_id)
    return [_without_result(call_id, news) for call_id in ended]


def _without_result(call_id: str, news: str) -> Message:
    mark = marks.BACKGROUND.properties({"call_id": call_id, "is_error": True})
    return Message("user", f"The background call {call_id} {news}", additional_properties=mark)


def _as_input(stored: Message) -> Message:
    result = stored.contents[-1]
    assert isinstance(result, FunctionResultContent)
    text = excerpts.introduction(result.call_id) + result.result
    files: list[Content] = [item for item in result.items if not isinstance(item, TextContent)]
    is_error = bool(result.exception)
    properties = marks.BACKGROUND.properties({"call_id": result.call_id, "is_error": is_error})
    if limit := marks.MAX_RESULT.of(stored):
        properties = marks.MAX_RESULT.properties(limit, properties)
    if passed := marks.TOOL_HOOKS.of(stored):
        properties = marks.TOOL_HOOKS.properties(passed, properties)
    message = Message("user", [text, *files], additional_properties=properties)
    return with_changes(with_files(message, files_in([stored])), changes_in(stored))
