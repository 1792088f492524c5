"""Noticing a model that makes one failing call again and again."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from perdure.agents.tool import full_name
from perdure.protocol.content import FunctionCallContent, FunctionResultContent
from perdure.protocol.messages import Message

MAX_REPEATS = 10

_Call = tuple[str, str]
"""A tool's name, and its arguments in one spelling."""


def runaway_tool(messages: Sequence[Message]) -> str | None:
    """The tool whose identical call has failed ten more times in a row, as of the latest step.

    It is named at 10 failures, at 20 and so on, so a run that is resumed gets ten more tries.
    """
    steps = _failed_steps(messages)
    latest = next(steps, Counter())
    counts, unbroken = Counter(latest), set(latest)
    for step in steps:
        if not (unbroken := unbroken & step.keys()):
            break
        counts.update({call: step[call] for call in unbroken})
    for call, count in counts.items():
        if count // MAX_REPEATS > (count - latest[call]) // MAX_REPEATS:
            return call[0]
    return None


def _failed_steps(messages: Sequence[Message]) -> Iterator[Counter[_Call]]:
    """The calls of each step, from the latest back to the last success, answer or input."""
    for message in reversed(messages):
        if message.is_summary:
            continue
        results = (c for c in message.contents if isinstance(c, FunctionResultContent))
        if message.role == "tool" and not message.input_id:
            if any(result.exception is None for result in results):
                return
        elif message.role == "assistant" and message.calls and not message.input_id:
            yield Counter(map(_identity, message.calls))
        else:
            return


def _identity(call: FunctionCallContent) -> _Call:
    try:
        arguments = json.dumps(call.parse_arguments(), sort_keys=True)
    except ValueError:
        arguments = call.arguments_json
    return full_name(call.namespace, call.name), arguments
