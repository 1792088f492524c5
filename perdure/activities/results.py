"""Tool results as messages."""

from perdure.protocol.content import Content, FunctionCallContent, FunctionResultContent
from perdure.protocol.errors import PerdureError
from perdure.protocol.files import check_files
from perdure.protocol.messages import Message
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import plain, shorten

MAX_RESULT_BYTES = 64_000_000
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
    # Bytes have no media type, so no provider would take them as a file.
    value = plain(value) if isinstance(value, bytes | bytearray) else value
    content = Content.from_function_result(call.call_id, value)
    if content.items:
        content = FunctionResultContent.model_validate(check_files(content.to_dict(), "result"))
    if (size := len(content.to_json())) > MAX_RESULT_BYTES:
        limit = f"the limit is {MAX_RESULT_BYTES:,}"
        raise PerdureError("too_large", f"{call.name} returned {size:,} bytes; {limit}")
    return content


def failed(call: FunctionCallContent, reason: str) -> FunctionResultContent:
    reason = shorten(reason, MAX_ERROR_LENGTH)
    return FunctionResultContent(call_id=call.call_id, result=f"Error: {reason}", exception=reason)
