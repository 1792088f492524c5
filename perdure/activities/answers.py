"""What a model's finished message leads to: tool calls, another try, or the run's answer."""

from typing import Any

from pydantic_core import from_json

from perdure.activities import results
from perdure.activities.plans import plan_calls
from perdure.activities.setup import Setup
from perdure.activities.turns import Additions, new_id
from perdure.protocol.content import TextContent
from perdure.protocol.errors import Failure
from perdure.protocol.history import ModelTurn, Outcome
from perdure.protocol.messages import Message
from perdure.protocol.response import AgentResponse, answer_of, assistant_messages
from perdure.protocol.updates import CUT_OFF
from perdure.protocol.usage import Usage
from perdure.protocol.values import get_namespaced_value

MAX_REPAIRS = 2
MAX_PAUSES = 20
STRUCTURED = {"core": {"model_output_kind": "json"}}
"""The properties of a message whose text fits the run's `response_format`."""


def is_final_text(message: Message, finish_reason: str | None) -> bool:
    refused = any(isinstance(c, TextContent) and c.is_refusal for c in message.contents)
    return (
        not refused
        and finish_reason != "pause"
        and (not results.open_items(message) or finish_reason in CUT_OFF)
    )


async def follow_calls(
    message: Message, setup: Setup, turn: ModelTurn, outcome: Outcome, additions: Additions
) -> None:
    count = len(results.open_items(message))
    if outcome.finish_reason in CUT_OFF:
        reason = f"The call was cut off ({outcome.finish_reason}), and was not run."
        for index in range(count):
            additions.add(turn.run, results.unanswered(message, index, reason))
    elif count:
        outcome.calls = await plan_calls(message, await setup.functions())
        additions.updates += results.placeholders(message, outcome.calls)
    elif outcome.finish_reason == "pause":
        outcome.again = "resume"
        if turn.pauses >= MAX_PAUSES:
            reason = f"the model paused its turn {MAX_PAUSES} times in a row"
            outcome.failure = Failure(kind="provider", message=reason)


def ask_for_repair(problem: str, turn: ModelTurn, outcome: Outcome, additions: Additions) -> None:
    if turn.repairs >= MAX_REPAIRS:
        message = f"the answer didn't fit response_format after {MAX_REPAIRS} repairs: {problem}"
        outcome.failure = Failure(kind="invalid_output", message=message)
        return
    text = f"That answer doesn't fit the required JSON schema: {problem}\nReply with only the JSON."
    feedback = Message("user", text, message_id=new_id(), input_id=f"repair-{new_id()}")
    additions.add(turn.run, feedback)
    outcome.again = "repair"


def value_of(message: Message) -> Any:
    kind = get_namespaced_value(message.additional_properties, "core", "model_output_kind")
    return from_json(answer_of(message)) if kind == "json" else None


def response_of(
    messages: list[Message], usage: Usage, finish_reason: str | None, head: str | None
) -> AgentResponse:
    produced = [message for message in messages if not message.input_id]
    said = assistant_messages(produced)
    return AgentResponse(
        messages=produced,
        value=value_of(said[-1]) if said else None,
        usage=usage,
        finish_reason=finish_reason,
        head=head,
    )
