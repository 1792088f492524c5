"""A conversation as text, for the command line and the Temporal UI."""

import json
from collections.abc import Iterable, Iterator, Mapping
from textwrap import indent

from perdure.protocol.content import (
    Content,
    FunctionApprovalRequestContent,
    FunctionApprovalResponseContent,
    FunctionCallContent,
    FunctionResultContent,
    OAuthConsentRequestContent,
    TextContent,
    TextReasoningContent,
)
from perdure.protocol.marks import background_mark
from perdure.protocol.messages import Message
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import preview, shorten

ARGUMENT_LENGTH = 4000
MARGIN = "  "
"""What stands before each line of a message, and never before a heading."""


def call_text(name: str, arguments: Mapping[str, object] | str) -> str:
    """One line. Whoever decides on a call sees much more of it than a preview."""
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False)
    return f"{preview(name)} {shorten(arguments, ARGUMENT_LENGTH)}".replace("\n", " ")


def decision_text(decision: FunctionApprovalResponseContent) -> str:
    call = decision.function_call
    verdict = "✓ approved" if decision.approved else "✗ denied"
    who = f" by {preview(decision.by)}" if decision.by else ""
    why = f" ({preview(decision.reason, 2000)})" if decision.reason else ""
    scope = f" for the {decision.remember}" if decision.remember else ""
    return f"{verdict}{scope}{who}{why}: {call_text(call.name, call.arguments_json)}"


def background_text(message: Message | AgentResponseUpdate, tool_names: Mapping[str, str]) -> str:
    """The result that a background call delivers, without its introduction for the model."""
    mark = background_mark(message)
    assert mark
    name = tool_names.get(str(mark.get("call_id")), "tool")
    failed = " failed" if mark.get("is_error") else ""
    result = message.text.split("\n\n", 1)[-1]
    return f"← {name}{failed} (background): {result}"


def transcript_lines(messages: Iterable[Message]) -> Iterator[str]:
    """Contents are indented, so that no text can pass for the start of another message."""
    tool_names: dict[str, str] = {}
    for message in messages:
        tool_names |= {call.call_id: call.name for call in message.calls}
        contents = message.contents
        if background_mark(message):
            yield "tool:"
            yield indent(background_text(message, tool_names), MARGIN)
            contents = [item for item in contents if not isinstance(item, TextContent)]
        else:
            yield "summary of the above:" if message.is_summary else f"{message.role}:"
        for content in contents:
            if text := _describe(content, tool_names):
                yield indent(text, MARGIN)


def _describe(content: Content, tool_names: Mapping[str, str]) -> str:
    match content:
        case TextContent():
            return content.text
        case TextReasoningContent():
            return content.text and f"(reasoning) {content.text}"
        case FunctionCallContent():
            return f"→ {content.name} {content.arguments_json}"
        case FunctionResultContent():
            failed = "" if content.exception is None else " failed"
            return f"← {tool_names.get(content.call_id, 'tool')}{failed}: {content.result}"
        case FunctionApprovalRequestContent(function_call=call):
            return f"? needs approval: {call.name} {call.arguments_json}"
        case FunctionApprovalResponseContent():
            return decision_text(content)
        case OAuthConsentRequestContent():
            return f"? needs consent at {content.consent_link}"
    return f"({content.type})"
