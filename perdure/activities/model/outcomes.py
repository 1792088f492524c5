"""What follows a model call: tool calls, the run's end, a repair, a retry, or the next model.

These functions do no I/O. They are given how the call ended, and return the decision.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from perdure.activities.messages import Additions, new_id
from perdure.activities.model.answer import value_of
from perdure.activities.model.degrading import LEVEL, Remedy
from perdure.activities.tools import results
from perdure.agents.retry import NOT_COVERED, RetryDecision, may_replay
from perdure.protocol import marks
from perdure.protocol.activity_io import ModelTurn, Outcome, PlannedCall
from perdure.protocol.content import UsageContent
from perdure.protocol.errors import Failure, PerdureError
from perdure.protocol.messages import Message
from perdure.protocol.response import answer_of, bounded_text
from perdure.protocol.updates import CUT_OFF, AgentResponseUpdate, RunEvent
from perdure.protocol.usage import Usage
from perdure.protocol.values import now, preview, shorten
from perdure.providers.errors import ModelError
from perdure.store.attempts import Entry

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
class Answered:
    """The model has finished a message. A `problem` keeps it from being the answer.

    The answer has to fit the `schema`, if there is one. A message that `is_partial` was filtered,
    or cut off at a length that the user didn't set, and will not be repaired.
    """

    message: Message
    finish_reason: str
    plans: list[PlannedCall] = field(default_factory=list)
    problem: str | None = None
    is_crowded: bool = False
    schema: dict[str, Any] | None = None
    is_partial: bool = False


@dataclass(frozen=True)
class Compacted:
    """The `summary` stands for `count` older messages. There is none if nothing was old enough."""

    summary: Message | None = None
    count: int = 0


@dataclass(frozen=True)
class Failed:
    """The attempt has failed. It `can_resume` if a background response goes on.

    The `remedy` is the next change to try on a request that the provider has refused.
    """

    error: PerdureError
    retry: RetryDecision | None = None
    next_model: str | None = None
    can_compact: bool = False
    can_resume: bool = False
    remedy: Remedy | None = None


@dataclass(frozen=True)
class Throttled:
    """The model was not called, because its rate limit has no room for these `seconds`.

    The call was to write a summary if the conversation `is_crowded`.
    """

    reason: str
    seconds: float
    is_crowded: bool = False


Ending = Answered | Compacted | Failed | Throttled | None
"""None stands for a turn that had nothing to answer."""


def decide(turn: ModelTurn, ending: Ending) -> Outcome:
    """The run's next move."""
    match ending:
        case Answered():
            return _after_answer(turn, ending)
        case Failed():
            return _after_failure(ending)
        case Compacted():
            # Results stay shortened, but what the summary needed left out, the answer may not.
            return Outcome(again="answer", remedy=turn.remedy - turn.remedy % LEVEL)
        case Throttled(reason, seconds, is_crowded):
            return Outcome(again="answer", throttled=reason, retry_in=seconds, crowded=is_crowded)
    return Outcome()


def _after_answer(turn: ModelTurn, answer: Answered) -> Outcome:
    outcome = Outcome(
        finish_reason=answer.finish_reason,
        text=preview(answer.message.text),
        calls=answer.plans,
        crowded=answer.is_crowded,
    )
    if answer.is_partial:
        kind, reason = _CUT_OFF_ERRORS[answer.finish_reason]
        text = bounded_text(answer_of(answer.message))
        outcome.failure = Failure(kind=kind, message=reason, partial_text=text)
    elif answer.problem and turn.repairs >= MAX_REPAIRS:
        fault = "didn't fit response_format" if answer.schema else "was of no use"
        reason = f"the answer {fault} after {MAX_REPAIRS} repairs"
        outcome.failure = Failure(kind="invalid_output", message=f"{reason}: {answer.problem}")
    elif answer.problem:
        outcome.again = "repair"
    elif answer.finish_reason == "pause" and not answer.plans:
        outcome.again = "resume"
        if turn.pauses >= MAX_PAUSES:
            reason = f"the model paused its turn {MAX_PAUSES} times in a row"
            outcome.failure = Failure(kind="provider", message=reason)
    if outcome.failure:
        outcome.crowded = False  # With a failure, this would mean to compact and try again.
    return outcome


def is_chosen_length(options: Mapping[str, Any], usage: Usage) -> bool:
    """Whether an answer of this `usage` has ended at a length that the request's options set.

    One that ends well short of that has met another limit, such as the end of the context window.
    """
    places = [options, *(options.get("provider_options") or {}).values()]
    limits = [place.get(name) for place in places for name in _TOKEN_LIMITS]
    return any(
        usage.estimated_calls or usage.output_token_count >= limit * 0.9 - _LIMIT_SLACK
        for limit in limits
        if isinstance(limit, int)
    )


def _after_failure(failed: Failed) -> Outcome:
    error, retry = failed.error, failed.retry
    outcome = Outcome(failure=Failure(kind=error.kind, message=_explained(failed)))
    outcome.again = "resume" if failed.can_resume else None
    if retry and retry.retry:
        outcome.retry_in = retry.delay or 0
    elif failed.remedy:
        outcome.remedy = failed.remedy.number
    elif failed.can_compact:
        outcome.crowded = True
    elif retry and failed.next_model and isinstance(error, ModelError) and may_replay(error):
        outcome.again = "fallback"
    return outcome


def _explained(failed: Failed) -> str:
    """The error's message, with the retry decision's reason where that adds something."""
    error, retry = failed.error, failed.retry
    reason = retry.reason if retry else None
    if not (retry and reason) or reason == NOT_COVERED or reason.startswith(error.kind):
        return error.message
    verdict = "retried" if retry.retry else "not retried"
    return f"{shorten(error.message, 1700)} ({verdict}: {preview(reason)})"


def additions_for(
    turn: ModelTurn, ending: Ending, outcome: Outcome, total: UsageContent
) -> Additions:
    """What the transcript and the stream gain. The `total` is the run's, with this turn's."""
    additions = Additions()
    match ending:
        case Answered():
            _add_answer(additions, turn.run, ending, outcome, total)
        case Compacted(summary=Message() as summary):
            additions.add(turn.run, summary, publish=False)
            news = f"summarised {ending.count} older messages"
            additions.announce(RunEvent(type="compaction", message=news))
        case Throttled(reason, seconds):
            additions.announce(RunEvent(type="throttled", message=reason, delay=seconds))
        case Failed(error=error) if outcome.retry_in is not None:
            event = RunEvent(type="retry", kind=error.kind, message=_explained(ending))
            event.attempt, event.delay = turn.attempt, outcome.retry_in
            additions.announce(event)
        case Failed(error=error, remedy=Remedy() as remedy):
            news = f"trying again {remedy.description}, after {error.message}"
            additions.announce(RunEvent(type="retry", kind=error.kind, message=news, delay=0))
        case Failed(error=error) if outcome.again == "fallback":
            news = f"{ending.next_model} takes over, after {error.message}"
            additions.announce(RunEvent(type="fallback", kind=error.kind, message=news))
    return additions


def _add_answer(
    additions: Additions, run: str, answer: Answered, outcome: Outcome, total: UsageContent
) -> None:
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
    if outcome.again == "repair":
        additions.add(run, repair_request(_repair_prompt(answer)))


def repair_request(prompt: str) -> Message:
    """A message of our own that asks the model for a better answer."""
    # Released clients leave a message out of the response only if it has an input id.
    stamp = {"message_id": new_id(), "input_id": marks.new_repair_id(), "created_at": now()}
    return Message("user", prompt, **stamp)


def _repair_prompt(answer: Answered) -> str:
    """It repeats the schema, because a server that ignores one has never shown it to the model."""
    if answer.schema is None:
        return "Your reply was empty. Go on with the task, or give your answer."
    return (
        f"That answer doesn't fit the required JSON schema: {answer.problem}\n"
        f"The schema is: {json.dumps(answer.schema, ensure_ascii=False)}\n"
        "Reply with only the JSON."
    )
