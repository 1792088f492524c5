"""How a replayed step is compared with the recorded one. These functions do no I/O."""

import json
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from operator import eq
from typing import Any

from perdure.activities.tools import results
from perdure.agents.agent import Handoff
from perdure.agents.hook_records import identity, name_in
from perdure.agents.middleware import Middleware
from perdure.agents.tool import Tool, full_name
from perdure.protocol import marks
from perdure.protocol.activity_io import PlannedCall
from perdure.protocol.content import (
    FunctionApprovalResponseContent,
    FunctionCallContent,
    FunctionResultContent,
)
from perdure.protocol.errors import explain
from perdure.protocol.messages import Message, is_summary_or_repair
from perdure.protocol.recording import Difference, Recording, Subject
from perdure.protocol.response import answer_of
from perdure.providers.model import ToolSpec

LEAD = 150
"""How many characters are shown before the first one that differs."""
SHOWN = 600


def difference(step: int, subject: Subject, recorded: object, replayed: object) -> Difference:
    texts = [_as_json(recorded), _as_json(replayed)]
    start = max(sum(takewhile(bool, map(eq, *texts))) - LEAD, 0)
    end = start + SHOWN
    old, new = ("…" * bool(start) + text[start:end] + "…" * (len(text) > end) for text in texts)
    return Difference(step=step, subject=subject, recorded=old, replayed=new)


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def calls_in(answer: Message) -> list[FunctionCallContent]:
    """The calls that wait for a result or for a decision."""
    return [results.call_of(item, index) for index, item in enumerate(results.open_items(answer))]


def signature(call: FunctionCallContent, recorded_ids: Mapping[str, str]) -> str:
    """Return a text that is equal for calls that mean the same, whatever ids they refer to."""
    try:
        arguments = _as_json(
            {
                name: recorded_ids.get(value, value) if isinstance(value, str) else value
                for name, value in call.parse_arguments().items()
            }
        )
    except ValueError:
        arguments = call.arguments_json
    return f"{full_name(call.namespace, call.name)}({arguments})"


def pair_calls(
    recorded: Message, replayed: Message, recorded_ids: Mapping[str, str]
) -> list[int] | None:
    """The place of each replayed call among the recorded ones, or None if the calls differ.

    Calls of one message run in parallel, so their order doesn't count.
    """
    places: dict[str, deque[int]] = defaultdict(deque)
    for place, call in enumerate(calls_in(recorded)):
        places[signature(call, {})].append(place)
    paired = []
    for call in calls_in(replayed):
        if not (same := places[signature(call, recorded_ids)]):
            return None
        paired.append(same.popleft())
    return None if any(places.values()) else paired


def calls_difference(step: int, recorded: Message, replayed: Message) -> Difference:
    """Show how two messages differ in their calls. One without calls is shown by its answer."""

    def shown(message: Message) -> object:
        calls = [_shown(call) for call in calls_in(message)]
        return sorted(calls, key=_as_json) or answer_of(message)

    return difference(step, "calls", shown(recorded), shown(replayed))


def _shown(call: FunctionCallContent) -> dict[str, object]:
    name = full_name(call.namespace, call.name)
    try:
        return {name: call.parse_arguments()}
    except ValueError:
        return {name: call.arguments_json}


def meaning(answer: Message) -> object:
    """The answer's text, or its value if that is JSON, in which spacing and order don't count."""
    text = answer_of(answer).strip()
    try:
        return json.loads(text) if text.startswith(("{", "[")) else text
    except (ValueError, RecursionError):
        return text


def changes_in_handling(
    call: FunctionCallContent, plan: PlannedCall, tool: Tool[..., Any], result: Message
) -> Iterator[tuple[str, str]]:
    """How the call was handled and how today's tool would handle it, wherever the two differ."""
    was_decided = any(isinstance(c, FunctionApprovalResponseContent) for c in result.contents)
    if was_decided and not plan.approval:
        yield "needed approval", "needs no approval"
    content = result.contents[-1]
    if not isinstance(content, FunctionResultContent) or content.exception:
        return  # A call that failed may not have got far enough to show any more.
    if plan.approval and not was_decided:
        yield "needed no approval", "needs approval"
    if tool.ends_run != bool(marks.ENDS_RUN.of(result)):
        yield f"had ends_run={not tool.ends_run}", f"has ends_run={tool.ends_run}"
    if tool.background != bool(marks.STARTED.of(result)):
        yield f"had background={not tool.background}", f"has background={tool.background}"
    handoff = marks.HANDOFF.of(result)
    was, now = handoff["to"] if handoff else None, getattr(tool, "target", None)
    is_refused = not was and any((marks.TOOL_HOOKS.of(result) or {}).values())
    if (was or isinstance(tool, Handoff)) and was != now and not is_refused:
        yield f"handed off to {was or 'nobody'}", f"hands off to {now or 'nobody'}"
    try:
        tool.bind(call.parse_arguments())
    except Exception as error:
        yield "took the arguments", f"refuses the arguments: {explain(error)}"


def lost_hooks(
    step: int, editors: Iterable[str], today: Sequence[Middleware], what: str
) -> Iterator[Difference]:
    """Report each of the hooks that edited something, and is now gone or not as it was."""
    present = set(map(identity, today))
    for name in (name_in(hook) for hook in editors if hook not in present):
        if name in map(name_in, present):
            reason = f"{name} has changed, and {what} is on record only as it left that"
            yield Difference.unknown(step, "hooks", reason)
        else:
            yield difference(step, "hooks", f"{name} edited {what}", f"{name} is gone")


def is_among(name: str, tools: Iterable[ToolSpec | Mapping[str, Any]]) -> bool:
    return any(isinstance(t, ToolSpec) and full_name(t.namespace, t.name) == name for t in tools)


def has_hosted_effects(answer: Message) -> bool:
    """Whether the answer used a provider's tool of a kind that a replay may have to leave out."""
    return any(c.type.startswith(("mcp_", "shell_", "code_interpreter")) for c in answer.contents)


def was_called_as(sub_agent: Recording, tool: str) -> bool:
    """A sub-agent's id ends with the name of its tool and a hash."""
    return sub_agent.id.rpartition("-")[0].endswith(f".{tool}")


def readdressed(result: Message, call: FunctionCallContent) -> Message:
    """A recorded result as that of a replayed call."""
    contents = [
        content.model_copy(update={"call_id": call.call_id})
        if isinstance(content, FunctionResultContent)
        else content
        for content in result.contents
    ]
    return result.model_copy(update={"contents": contents})


def given_from_outside(messages: Sequence[Message]) -> list[Message]:
    """Leave out summaries, repairs and unfinished answers, which a model makes for itself."""
    return [
        message
        for message in messages
        if not is_summary_or_repair(message) and (message.input_id or message.role != "assistant")
    ]
