"""Summarising older turns, so that a conversation fits the model's context again."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from perdure.activities.model.answer import is_refusal
from perdure.activities.tools.excerpts import Shortened
from perdure.agents.middleware import Updates
from perdure.agents.output import without_thoughts
from perdure.protocol.content import (
    Content,
    FunctionCallContent,
    FunctionResultContent,
    TextContent,
)
from perdure.protocol.messages import Message, new_id, summary_message
from perdure.protocol.response import Fold
from perdure.protocol.updates import CUT_OFF
from perdure.protocol.values import preview
from perdure.providers.errors import ModelError
from perdure.providers.model import ModelRequest

CROWDED = 0.8
"""The part of the context window at which a run compacts without waiting for an overflow."""
MAX_IN_A_ROW = 3
RECENT = 0.25
"""The part of the conversation that is kept as it is."""
MAX_MESSAGE_LENGTH = 200_000
MIN_PIECE_LENGTH = 500
MAX_LISTED_RESULTS = 10
_OPTIONS = ("idle_timeout", "store", "user", "safety_identifier", "metadata", "service_tier")

INSTRUCTIONS = (
    "Summarise an agent's conversation, so that the agent can go on from your summary alone. "
    "Keep the task and its constraints, decisions, findings with their exact names and numbers, "
    "what has been done, and what remains. If there is an earlier summary, merge it in. "
    "Be brief, and reply with only the summary."
)


@dataclass(frozen=True)
class Split:
    """Which messages of a window a summary stands for."""

    pinned: list[int]
    """The indexes of the older messages that stay."""
    recent: int
    """All messages from this index on stay."""
    older: list[str]
    """The messages to summarise, as text."""


class UnusableSummary(ModelError):
    """The model has answered a request for a summary with something else."""

    def __init__(self, problem: str) -> None:
        super().__init__("provider", f"the model's summary {problem}", suggested=True)


def side_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a run's options that also apply to our own requests, such as for a summary."""
    return {name: options[name] for name in _OPTIONS if name in options}


def is_crowded(tokens: int, size: int | None) -> bool:
    """Whether these tokens call for a summary, in a context window of this size, if it is known."""
    return bool(size and tokens >= size * CROWDED)


def is_overflow(error: ModelError) -> bool:
    """Whether a request had too many tokens, or too many bytes."""
    return error.kind == "context_overflow" or error.status == 413


def split(window: Sequence[Message], inherited: int, *, drastic: bool) -> Split | None:
    """Choose what to summarise, if anything. Input stays until the model has seen it."""
    sizes = [len(message.to_json()) for message in window]
    said = [i for i, m in enumerate(window) if i < inherited or m.role in ("assistant", "tool")]
    if not said:
        return None
    room, recent, kept = 0 if drastic else sum(sizes) * RECENT, said[-1] + 1, 0
    for index in reversed(range(said[0] + 1, recent)):
        if (kept := kept + sizes[index]) > room:
            break
        # A model's turn stays whole, with its results and what follows them.
        if window[index].role == "assistant":
            recent = index
    asked = [i for i in range(recent) if window[i].role == "user" and not window[i].is_summary]
    task = [index for index in asked[:1] if sizes[index] <= room / 2]
    pinned = sorted([*task, *(i for i in range(recent) if window[i].role == "system")])
    older = [_render(message) for message in window[:recent] if message.role != "system"]
    return Split(pinned, recent, older)


@dataclass(frozen=True)
class Summariser:
    """Writes summaries. `stream` calls the model through the middleware, and counts the cost."""

    stream: Callable[[ModelRequest], Updates]
    instructions: str | None
    options: Mapping[str, Any]

    async def summarise(self, older: Sequence[str]) -> str:
        """Summarise the text piece by piece, and halve a piece that overflows the context."""
        text, summary, start = "\n\n".join(older), "", 0
        length = len(text)
        while start < len(text):
            piece = text[start : start + length]
            earlier = f"<earlier_summary>\n{summary}\n</earlier_summary>\n" if summary else ""
            try:
                summary = await self._ask(f"{earlier}<conversation>\n{piece}\n</conversation>")
                start += len(piece)
            except ModelError as error:
                if not is_overflow(error) or len(piece) <= MIN_PIECE_LENGTH:
                    raise
                length = len(piece) // 2
        return summary

    async def _ask(self, text: str) -> str:
        """Ask for one summary. One that was cut off for its length counts as an overflow."""
        # No later request begins like this one, so a cache entry would be paid for in vain.
        options = {**side_options(self.options), "cache": False}
        instructions = self.instructions or INSTRUCTIONS
        request = ModelRequest([Message("user", text)], instructions, options=options)
        fold = Fold()
        async with aclosing(self.stream(request)) as updates:
            async for update in updates:
                fold.add(update)
        if fold.finish_reason == "length":
            raise ModelError("context_overflow", "the model's summary was cut off (length)")
        if fold.finish_reason in CUT_OFF:
            raise UnusableSummary(f"was cut off ({fold.finish_reason})")
        response = fold.response()
        if any(map(is_refusal, response.messages)):
            raise UnusableSummary("is a refusal")
        if not (summary := without_thoughts(response.text)).strip():
            raise UnusableSummary("is empty")
        return summary


def as_message(
    summary: str, parts: Split, readable: Mapping[str, Shortened], new_limits: Mapping[str, int]
) -> Message:
    """Return the summary as a message, with the ids of the latest `readable` results.

    The model may have dropped those ids from its text.
    """
    rows = [
        f'- call_id="{name}", {item.result.length} characters: {preview(item.result.opening)}'
        for name, item in list(readable.items())[-MAX_LISTED_RESULTS:]
    ]
    if rows:
        summary = "\n".join([summary, "", "You can still read these shortened results:", *rows])
    return summary_message(new_id(), summary, parts.pinned, parts.recent, new_limits)


def _render(message: Message) -> str:
    text = "\n".join(filter(None, map(describe, message.contents)))
    if len(text) > MAX_MESSAGE_LENGTH:
        half = MAX_MESSAGE_LENGTH // 2
        text = f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
    return f"[{message.role}] {text}"


def describe(content: Content) -> str:
    """Any content as plain text."""
    match content:
        case TextContent():
            return content.text
        case FunctionCallContent():
            return f"calls {content.name} {content.arguments_json}"
        case FunctionResultContent():
            return content.result
    return "" if content.type == "text_reasoning" else f"({content.type})"
