"""What follows a model call: tool calls, the run's end, a repair, a retry, or the next model.

These functions do no I/O. They are given how the call ended, and return the `Move`.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from perdure.activities.messages import Additions
from perdure.activities.model import degrading
from perdure.activities.model.answer import value_of
from perdure.activities.model.degrading import Remedy
from perdure.activities.tools import results
from perdure.agents.retry import NOT_COVERED, RetryDecision, may_replay
from perdure.protocol import marks
from perdure.protocol.activity_io import ModelTurn, PlannedCall
from perdure.protocol.budgets import BudgetSpent
from perdure.protocol.content import UsageContent
from perdure.protocol.errors import Failure, PerdureError
from perdure.protocol.messages import Message, own_input
from perdure.protocol.moves import (
    CallTools,
    Compact,
    Continue,
    Degradation,
    Degrade,
    Fail,
    Fallback,
    Finish,
    Later,
    Move,
    Repair,
    UseSummary,
)
from perdure.protocol.response import answer_of, bounded_text
from perdure.protocol.updates import CUT_OFF, AgentResponseUpdate, RunEvent
from perdure.protocol.usage import Usage
from perdure.protocol.values import preview, shorten
from perdure.providers.errors import ModelError
from perdure.store.attempts import Entry

EMPTY = "it is empty"
"""The problem of an answer that says nothing."""
MAX_REPAIRS = 2
MAX_PAUSES = 20
_TOKEN_LIMITS = ("max_tokens", "max_output_tokens", "max_completion_tokens", "maxOutputTokens")
"""Our name for the limit on an answer's length, and those that `provider_options` can have."""
_LIMIT_SLACK = 1024
"""Servers count loosely, so an answer that ends this many tokens short has reached its limit."""
_CUT_OFF_ERRORS = {
    "length": (
        "cut_off",
        "the answer was cut off at the model's own limit, or at the end of its context window; "
        "ask for less, or set the option max_tokens",
    ),
    "content_filter": ("content_filter", "the provider's content filter stopped the answer"),
}


@dataclass(frozen=True)
class Tries:
    """What the turns before this one have tried. The workflow's `StepCounters` has the counts."""

    number: int = 1
    repairs: int = 0
    pauses: int = 0
    fallbacks: int = 0
    compactions: int = 0
    degradation: Degradation = field(default_factory=Degradation)
    needs_summary: bool = False
    """Whether one of them has found that this turn must summarise the conversation."""

    @classmethod
    def before(cls, turn: ModelTurn) -> "Tries":
        counts = turn.attempt, turn.repairs, turn.pauses, turn.fallbacks, turn.compactions
        return cls(*counts, Degradation.unpack(turn.remedy), turn.compact)

    @property
    def may_repair(self) -> bool:
        return self.repairs < MAX_REPAIRS


@dataclass(frozen=True)
class Answered:
    """The model has finished a message."""

    message: Message
    finish_reason: str
    plans: list[PlannedCall] = field(default_factory=list)
    problem: str | None = None
    """What keeps the message from being the answer."""
    is_crowded: bool = False
    schema: dict[str, Any] | None = None
    """What the answer has to fit."""
    is_partial: bool = False
    """Whether it was filtered, or cut off at a length that the user didn't set, beyond repair."""


@dataclass(frozen=True)
class Compacted:
    """The `summary` stands for `count` older messages. There is none if nothing was old enough."""

    summary: Message | None = None
    count: int = 0


@dataclass(frozen=True)
class Failed:
    """The attempt has failed. The other fields are the facts from which the next move follows."""

    error: PerdureError
    retry: RetryDecision | None = None
    """The retry policy's verdict. It is asked only about a `ModelError`."""
    model: str | None = None
    """The attempt's model, if the attempt got as far as choosing one."""
    next_model: str | None = None
    """The model that could take over."""
    can_resume: bool = False
    """Whether a background response goes on at the provider."""
    is_for_summary: bool = False
    is_stuck: bool = False
    """Whether an error of this kind has also kept an earlier run from getting an answer."""
    is_overflow: bool = False
    """Whether the conversation was too large for the attempt's model to answer."""
    can_compact: bool = False
    """Whether a summary could cure that overflow."""
    shows_huge_result: bool = False
    shortening: Remedy | None = None
    """The next way to shorten the large results of the request that was sent."""
    omission: Remedy | None = None
    """The next way to leave parts of that request out."""


Ending = Answered | Compacted | Failed | Later | None
"""A call that has to wait is not made, and ends as `Later`. None had nothing to answer."""


def decide(ending: Ending, tries: Tries) -> Move:
    """Return the run's next move."""
    match ending:
        case Answered():
            return _after_answer(ending, tries)
        case Failed():
            return _after_failure(ending)
        case Compacted():
            # Results stay shortened, but what the summary needed left out, the answer may not.
            return UseSummary(Degradation(level=tries.degradation.level))
    return ending or Finish()


def _after_answer(answer: Answered, tries: Tries) -> Move:
    if answer.is_partial:
        kind, reason = _CUT_OFF_ERRORS[answer.finish_reason]
        text = bounded_text(answer_of(answer.message))
        return Fail(Failure(kind=kind, message=reason, partial_text=text))
    if answer.problem and tries.may_repair:
        return Repair(is_crowded=answer.is_crowded)
    if answer.problem:
        fault = "didn't fit response_format" if answer.schema else "was of no use"
        reason = f"the answer {fault} after {MAX_REPAIRS} repairs"
        return Fail(Failure(kind="invalid_output", message=f"{reason}: {answer.problem}"))
    if answer.plans:
        return CallTools(answer.plans, is_crowded=answer.is_crowded)
    if answer.finish_reason != "pause":
        return Finish(is_crowded=answer.is_crowded)
    if tries.pauses < MAX_PAUSES:
        return Continue(is_crowded=answer.is_crowded)
    reason = f"the model paused its turn {MAX_PAUSES} times in a row"
    return Fail(Failure(kind="provider", message=reason), is_open=True)


def is_chosen_length(options: Mapping[str, Any], usage: Usage) -> bool:
    """Whether an answer of this `usage` has ended at a length that the request's options set.

    One that ends well short of that has met another limit, such as the end of the context window.
    """
    return any(
        usage.estimated_calls or usage.output_token_count >= limit * 0.9 - _LIMIT_SLACK
        for limit in chosen_lengths(options)
    )


def chosen_lengths(options: Mapping[str, Any]) -> list[int]:
    """Return the limits on an answer's tokens that a request's options set."""
    places = [options, *(options.get("provider_options") or {}).values()]
    limits = [place.get(name) for place in places for name in _TOKEN_LIMITS]
    return [limit for limit in limits if isinstance(limit, int)]


def _after_failure(failed: Failed) -> Move:
    error, is_open = failed.error, failed.can_resume
    failure = Failure(kind=error.kind, message=_explained(failed))
    if isinstance(error, BudgetSpent):
        return Fail(failure, pauses="always" if error.pauses else "with_caller")
    if failed.retry and failed.retry.retry:
        return Later.after(failure, failed.retry.delay or 0, is_open=is_open)
    if remedy := remedy_for(failed):
        is_for_summary = failed.is_for_summary
        return Degrade(failure, remedy.degradation, is_for_summary=is_for_summary, is_open=is_open)
    if failed.can_compact:
        return Compact(failure, is_open=is_open)
    if failed.next_model and isinstance(error, ModelError) and may_replay(error):
        return Fallback(failure)
    return Fail(failure, is_open=is_open)


def remedy_for(failed: Failed) -> Remedy | None:
    """Return the change to try on a request that is not retried as it is, if one is called for."""
    blames_content = _blames_content(failed)
    is_too_large = failed.is_overflow or (blames_content and failed.shows_huge_result)
    if is_too_large and failed.shortening:
        return failed.shortening
    if not (blames_content and failed.omission):
        return None
    is_last_resort = failed.is_stuck and not failed.next_model
    return failed.omission if is_last_resort or not failed.omission.drops_history else None


def _blames_content(failed: Failed) -> bool:
    """Whether it is time to suspect the request's content.

    Summaries and other models come first, because they lose less. But a session is stuck if they
    were of no help to an earlier run.
    """
    error = failed.error
    if not isinstance(error, ModelError):
        return failed.is_stuck
    if not may_replay(error):
        return False
    if degrading.is_refusal(error):
        return failed.is_stuck or not failed.next_model
    has_other_way = failed.can_compact or failed.next_model
    return failed.is_stuck and degrading.may_be_refusal(error) and not has_other_way


def _explained(failed: Failed) -> str:
    """Return the error's message, with the retry decision's reason where that adds something."""
    error, retry = failed.error, failed.retry
    reason = retry.reason if retry else None
    if not (retry and reason) or reason == NOT_COVERED or reason.startswith(error.kind):
        return error.message
    verdict = "retried" if retry.retry else "not retried"
    return f"{shorten(error.message, 1700)} ({verdict}: {preview(reason)})"


def additions_for(
    run: str, ending: Ending, move: Move, tries: Tries, total: UsageContent
) -> Additions:
    """Return what the transcript and the stream gain. The `total` is the run's, with this turn."""
    additions = Additions()
    match ending:
        case Answered():
            _add_answer(additions, run, ending, total)
            if isinstance(move, Repair):
                additions.add(run, repair_request(_repair_prompt(ending)))
        case Compacted(summary=Message() as summary):
            additions.add(run, summary, publish=False)
            news = f"summarised {ending.count} older messages"
            additions.announce(RunEvent(type="compaction", message=news))
        case Later(reason, is_for_batch=True):
            additions.announce(RunEvent(type="batched", message=reason))
        case Later(reason, seconds):
            additions.announce(RunEvent(type="throttled", message=reason, delay=seconds))
        case Failed() if event := _news_of(ending, move, tries):
            additions.announce(event)
    return additions


def _news_of(failed: Failed, move: Move, tries: Tries) -> RunEvent | None:
    """Return what subscribers hear of the move that follows a failure."""
    kind, cause = failed.error.kind, failed.error.message
    match move:
        case Later(seconds=delay):
            news = _explained(failed)
            return RunEvent(
                type="retry", kind=kind, message=news, attempt=tries.number, delay=delay
            )
        case Degrade() if remedy := remedy_for(failed):
            news = f"trying again {remedy.description}, after {cause}"
            return RunEvent(type="retry", kind=kind, message=news, delay=0)
        case Fallback():
            news = f"{failed.next_model} takes over, after {cause}"
            return RunEvent(type="fallback", kind=kind, message=news)
    return None


def _add_answer(additions: Additions, run: str, answer: Answered, total: UsageContent) -> None:
    message = answer.message
    additions.entries.append(Entry(message.message_id or "", run, message))
    additions.updates.append(
        AgentResponseUpdate(
            message_id=message.message_id,
            role="assistant",
            author_name=message.author_name,
            created_at=message.created_at,
            contents=[total],
            finish_reason=answer.finish_reason,
            value=value_of(message),
        )
    )
    if answer.finish_reason in CUT_OFF:
        reason = f"The call was cut off ({answer.finish_reason}), and was not run."
        for index in range(len(results.open_items(message))):
            additions.add(run, results.unanswered(message, index, reason))
    else:
        additions.updates += results.placeholders(message, answer.plans)


def repair_request(prompt: str) -> Message:
    """Return a message of our own that asks the model for a better answer."""
    return own_input(prompt, marks.new_repair_id())


def _repair_prompt(answer: Answered) -> str:
    """Say what is wrong, and repeat the schema, which a server may never have shown the model."""
    if answer.schema is None and answer.problem == EMPTY:
        return "Your reply was empty. Go on with the task, or give your answer."
    if answer.schema is None:
        return f"That reply can't be your answer: {answer.problem}."
    return (
        f"That answer doesn't fit the required JSON schema: {answer.problem}\n"
        f"The schema is: {json.dumps(answer.schema, ensure_ascii=False)}\n"
        "Reply with only the JSON."
    )
