"""Lists of runs, and a run's status and transcript, as text."""

from collections.abc import Iterable, Iterator, Mapping
from textwrap import indent

from perdure.cli.hints import Hints, call_text
from perdure.client.listing import OPEN_STATES, RunInfo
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
from perdure.protocol.messages import Message
from perdure.protocol.status import RunStatus
from perdure.protocol.updates import AgentResponseUpdate, background_mark
from perdure.protocol.values import preview


def list_lines(runs: Iterable[RunInfo]) -> Iterator[str]:
    rows = [("STATE", "AGENT", "STARTED (UTC)", "ID")] + [
        (run.state, preview(run.agent or "-", 40), f"{run.started_at:%Y-%m-%d %H:%M:%S}", run.id)
        for run in runs
    ]
    width = max(len(row[1]) for row in rows)
    for state, agent, started, id in rows:
        yield f"{state:<10}  {agent:<{width}}  {started:<19}  {id}".replace("\n", "\\n")


def spending(status: RunStatus) -> str:
    usage, cost = status.usage, f", ${status.cost:.4f}" if status.cost else ""
    return f"{usage.input_token_count:,} tokens in, {usage.output_token_count:,} out{cost}"


def status_lines(status: RunStatus, hints: Hints) -> Iterator[str]:
    error = status.error
    fields = [
        ("state", status.state),
        ("agent", status.agent),
        ("step", str(status.step)),
        ("usage", spending(status)),
        ("waiting for", status.waiting_for),
        ("queued", status.queued),
        *(
            ("sub-agent", f"{a.agent} is {a.state} at step {a.step} (run {a.id})")
            for a in status.sub_agents
        ),
        *(("notice", notice) for notice in status.notices),
        ("error", error and f"{error.kind}: {error.message}"),
    ]
    yield from (f"{name:<12} {preview(str(value), 2000)}" for name, value in fields if value)
    if status.state in OPEN_STATES:
        yield from map(hints.approval, status.pending_approvals)
        yield from map(hints.pending_call, status.pending_calls)
    if status.state == "paused":
        yield hints.resume(error.kind if error else None)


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
            yield indent(background_text(message, tool_names), "  ")
            contents = [item for item in contents if not isinstance(item, TextContent)]
        else:
            yield "summary of the above:" if message.is_summary else f"{message.role}:"
        for content in contents:
            if text := _describe(content, tool_names):
                yield indent(text, "  ")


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
