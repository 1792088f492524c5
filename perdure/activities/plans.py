"""Telling the workflow how to run a message's tool calls."""

import json

from perdure.protocol.content import FunctionCallContent
from perdure.protocol.messages import Message
from perdure.protocol.steps import PlannedCall
from perdure.protocol.values import preview

MAX_CALLS = 500
"""Per message. The model is told that those beyond were not run."""


def plan_calls(message: Message) -> list[PlannedCall]:
    calls = enumerate(message.calls[:MAX_CALLS])
    return [PlannedCall(index=index, summary=summarise(call)) for index, call in calls]


def summarise(call: FunctionCallContent) -> str:
    """Such as `refund(order=7)`."""
    try:
        shown = ", ".join(
            f"{name}={preview(json.dumps(value, ensure_ascii=False), 40)}"
            for name, value in call.parse_arguments().items()
        )
    except ValueError:
        shown = call.arguments_json
    return f"{preview(call.name, 64)}({preview(shown, 80)})"
