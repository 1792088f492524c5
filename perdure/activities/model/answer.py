"""Reading a model's message, and returning to one that goes on in the background."""

import asyncio
from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json

from perdure.activities.step import ResolvedAgent
from perdure.agents.output import json_in, without_thoughts
from perdure.log import log
from perdure.protocol import marks
from perdure.protocol.attachments import files_in
from perdure.protocol.content import (
    Content,
    FunctionCallContent,
    FunctionResultContent,
    TextContent,
    TextReasoningContent,
    UsageContent,
)
from perdure.protocol.messages import Message
from perdure.protocol.response import (
    AgentResponse,
    answer_of,
    assistant_messages,
    produced_in,
)
from perdure.protocol.values import Wire
from perdure.providers.model import BackgroundModel
from perdure.store.attempts import Attempt

CANCEL_SECONDS = 10
STRUCTURED = marks.OUTPUT_KIND.properties("json")
"""The properties of a message whose text is the run's structured value."""


class Continuation(Wire):
    """What the store keeps of a background response, which goes on at the provider without us."""

    run: str
    model: str
    token: str

    @classmethod
    def left_in(cls, attempt: Attempt) -> "Continuation | None":
        return cls.model_validate_json(attempt.continuation) if attempt.continuation else None

    async def cancel(self, agent: ResolvedAgent) -> None:
        """A failure costs only tokens, so it doesn't hold the run up."""
        try:
            async with asyncio.timeout(CANCEL_SECONDS):
                if isinstance(model := await agent.other_model(self.model), BackgroundModel):
                    await model.cancel(self.token)
        except Exception as error:
            log.warning("could not cancel a background response", error=type(error).__name__)


def says_nothing(contents: Sequence[Content]) -> bool:
    return all(
        isinstance(content, UsageContent | TextReasoningContent)
        or (isinstance(content, TextContent) and not content.text.strip())
        for content in contents
    )


def only_prepares(message: Message) -> bool:
    """Whether a message has thoughts, commentary or a search, and no answer or file after them."""
    steps = TextContent | TextReasoningContent | FunctionCallContent | FunctionResultContent
    if says_nothing(message.contents) or not all(isinstance(c, steps) for c in message.contents):
        return False
    return not without_thoughts(answer_of(message)).strip()


def is_refusal(message: Message) -> bool:
    return any(isinstance(c, TextContent) and c.is_refusal for c in message.contents)


def value_of(message: Message) -> Any:
    kind = marks.OUTPUT_KIND.of(message)
    return from_json(json_in(answer_of(message))) if kind == "json" else None


def response_of(
    run: str,
    messages: list[Message],
    total: UsageContent,
    finish_reason: str | None,
    head: str | None,
) -> AgentResponse:
    produced = produced_in(messages)
    said = assistant_messages(produced)
    return AgentResponse(
        messages=produced,
        files=files_in(messages),
        value=value_of(said[-1]) if said else None,
        usage=total.usage_details,
        cost=total.cost,
        known_cost=total.known_cost,
        finish_reason=finish_reason,
        head=head,
        response_id=run,
    )
