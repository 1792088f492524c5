"""Tool results as messages."""

import json

from perdure.protocol.content import FunctionCallContent, FunctionResultContent
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import Message
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import plain, shorten

MAX_RESULT_LENGTH = 64_000_000
MAX_ERROR_LENGTH = 10_000

NOT_RUN = "The tool was not run."
OUTCOME_UNKNOWN = (
    "Outcome unknown: the tool was interrupted while it ran, and may or may not have had its "
    "effect. Check before you call it again."
)


def result_id(asking: Message, index: int) -> str:
    """Names a call's step in the store, and its result in the stream."""
    return f"{asking.message_id}-{index}"


def placeholders(asking: Message) -> list[AgentResponseUpdate]:
    """Empty updates that put parallel results in call order, in whatever order they finish."""
    count = len(asking.calls)
    ids = [result_id(asking, index) for index in range(count)] if count > 1 else []
    return [AgentResponseUpdate(role="tool", message_id=message_id) for message_id in ids]


def result_message(asking: Message, index: int, content: FunctionResultContent) -> Message:
    return Message("tool", [content], message_id=result_id(asking, index))


def succeeded(call: FunctionCallContent, value: object) -> FunctionResultContent:
    data = plain(value)
    text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
    if len(text) > MAX_RESULT_LENGTH:
        raise PerdureError(
            "too_large",
            f"{call.name} returned {len(text):,} characters; the limit is {MAX_RESULT_LENGTH:,}",
        )
    return FunctionResultContent(call_id=call.call_id, result=text)


def failed(call: FunctionCallContent, reason: str) -> FunctionResultContent:
    reason = shorten(reason, MAX_ERROR_LENGTH)
    return FunctionResultContent(call_id=call.call_id, result=f"Error: {reason}", exception=reason)
