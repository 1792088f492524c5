"""Content that came from the Responses API, or answers it, as input items."""

from perdure.protocol.content import (
    CodeInterpreterToolResultContent,
    Content,
    DataContent,
    FunctionApprovalResponseContent,
    ImageGenerationToolResultContent,
    UriContent,
)
from perdure.protocol.messages import Message
from perdure.providers.openai import wire
from perdure.providers.openai.wire import Object


def kept_item(content: Content, text: str = "") -> Object | None:
    """The raw item that `content` keeps, with its images or its `text` put back."""
    raw: Object | None = wire.private(content, "item")
    if not raw:
        return None
    raw = wire.without(raw, "created_by")  # The API sends it, but does not take it.
    match content:
        case ImageGenerationToolResultContent(outputs=[DataContent(uri=uri), *_]):
            return {**raw, "result": uri.partition(",")[2]}
        case CodeInterpreterToolResultContent() if content.outputs:
            outputs = [
                {**kept, "url": ours.uri} if isinstance(ours, DataContent | UriContent) else kept
                for kept, ours in zip(raw["outputs"], content.outputs, strict=False)
            ]
            return {**raw, "outputs": outputs}
    parts = wire.private(content, "parts")
    # Text that has been edited since no longer fits the parts, or their citations.
    if parts and sum(part["length"] for part in parts) == len(text):
        return {**raw, "content": _filled(parts, text)}
    return raw


def _filled(parts: list[Object], text: str) -> list[Object]:
    filled, end = [], 0
    for part in parts:
        start, end = end, end + part["length"]
        filled.append({**wire.without(part, "length"), "text": text[start:end]})
    return filled


def approvals(message: Message) -> list[Object]:
    """Decisions on the provider's own calls. Those on the worker's tools are not its business."""
    return [
        {
            "type": "mcp_approval_response",
            "approval_request_id": content.id,
            "approve": content.approved,
            # The API takes a reason only with a denial.
            **({"reason": content.reason} if content.reason and not content.approved else {}),
        }
        for content in message.contents
        if isinstance(content, FunctionApprovalResponseContent) and content.function_call.hosted
    ]
