"""What a run does after a model's turn.

An activity decides on a `Move`, and the workflow makes it. In between, the move is stored as a
combination of an `Outcome`'s fields. Only `outcome_of` and `move_of` know those combinations.
"""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Literal

from perdure.protocol.activity_io import Outcome, PlannedCall
from perdure.protocol.errors import Failure
from perdure.protocol.values import shorten


@dataclass(frozen=True)
class Degradation:
    """How much is left out of a request that a provider has refused. By default nothing is."""

    level: int = 0
    """How far large results are shortened, from 1."""
    place: int = 0
    """The place, from 1, of the remedy that leaves out files, reasoning or whole messages."""

    @classmethod
    def unpack(cls, remedy: int) -> "Degradation":
        return cls(*divmod(remedy, 10))

    @property
    def packed(self) -> int:
        """The one number that is stored, in the fields named `remedy`."""
        return self.level * 10 + self.place


@dataclass(frozen=True, kw_only=True)
class AfterMessage:
    """A move that ends a step, because the model has finished a message."""

    is_crowded: bool = False
    """Whether the conversation must be summarised before the next step."""
    is_open: ClassVar[bool] = False
    """Whether the provider's response is still open, so that no input can be put before it."""


@dataclass(frozen=True)
class CallTools(AfterMessage):
    """Run the calls that the message has made."""

    calls: list[PlannedCall]


@dataclass(frozen=True)
class Finish(AfterMessage):
    """The run has its answer, or had nothing to answer. It ends unless more input has come."""


@dataclass(frozen=True)
class Repair(AfterMessage):
    """Call the model again, to correct its answer. The transcript ends with that request."""


@dataclass(frozen=True)
class Continue(AfterMessage):
    """Call the model again, because its provider has paused the response."""

    is_open: ClassVar[bool] = True


@dataclass(frozen=True)
class UseSummary:
    """Call the model for the same step, now that the conversation has been summarised."""

    degradation: Degradation = Degradation()
    is_open: ClassVar[bool] = False


@dataclass(frozen=True)
class Compact:
    """Summarise the conversation, which has overflowed the model's context."""

    failure: Failure
    _: KW_ONLY
    is_open: bool = False


@dataclass(frozen=True)
class Fallback:
    """Call the agent's next model."""

    failure: Failure
    is_open: ClassVar[bool] = False


@dataclass(frozen=True)
class Degrade:
    """Send the refused request again, with more left out."""

    failure: Failure
    degradation: Degradation
    _: KW_ONLY
    is_for_summary: bool = False
    """Whether the request was for a summary, so that the next turn has to write one too."""
    is_open: bool = False


@dataclass(frozen=True)
class Later:
    """Repeat the turn after these `seconds`. The wait holds no worker, and shows its `reason`."""

    reason: str
    seconds: float
    _: KW_ONLY
    failure: Failure | None = None
    """How the call failed. Without one the model was not called, so the turn counts as no try."""
    is_for_summary: bool = False
    is_for_batch: bool = False
    """Whether a batch has the call. Its pool then ends the wait, and `seconds` is only a bound."""
    is_open: bool = False

    @classmethod
    def after(cls, failure: Failure, seconds: float, *, is_open: bool = False) -> "Later":
        """Return the retry of a call that has failed."""
        reason = f"{failure.kind}: {shorten(failure.message, 200)}"
        return cls(reason, seconds, failure=failure, is_open=is_open)


@dataclass(frozen=True)
class Fail:
    """Pause or end the run, because nothing is left to try."""

    failure: Failure
    _: KW_ONLY
    is_open: bool = False
    pauses: Literal["always", "with_caller"] | None = None
    """When a run that would fail at its own limits pauses, because this limit is shared."""


AfterFailure = Compact | Fallback | Degrade | Later | Fail
Move = CallTools | Finish | Repair | Continue | UseSummary | AfterFailure


def outcome_of(move: Move) -> Outcome:
    """Encode a move. The caller adds the turn's other facts, such as its head and its cost."""
    outcome = Outcome(again="resume" if move.is_open else None)
    if isinstance(move, AfterMessage):
        outcome.crowded = move.is_crowded
    elif isinstance(move, AfterFailure):
        outcome.failure = move.failure
    match move:
        case CallTools():
            outcome.calls = move.calls
        case Repair():
            outcome.again = "repair"
        case UseSummary():
            outcome.again, outcome.remedy = "answer", move.degradation.packed
        case Compact():
            outcome.crowded = True
        case Fallback():
            outcome.again = "fallback"
        case Degrade():
            outcome.remedy, outcome.crowded = move.degradation.packed, move.is_for_summary
        case Later(failure=None):
            outcome.again, outcome.throttled = "answer", move.reason
            outcome.retry_in, outcome.crowded = move.seconds, move.is_for_summary
            outcome.batched = move.is_for_batch
        case Later():
            outcome.retry_in = move.seconds
        case Fail():
            outcome.pauses = move.pauses
    return outcome


def move_of(outcome: Outcome) -> Move:
    """Decode the move of a model's turn, whichever release has stored it."""
    is_crowded = outcome.crowded
    if outcome.throttled:
        reason, seconds = outcome.throttled, outcome.retry_in or 0
        return Later(reason, seconds, is_for_summary=is_crowded, is_for_batch=outcome.batched)
    if outcome.failure:
        return _after_failure(outcome, outcome.failure)
    match outcome.again:
        case "answer":
            return UseSummary(Degradation.unpack(outcome.remedy))
        case "repair":
            return Repair(is_crowded=is_crowded)
        case "resume":
            return Continue(is_crowded=is_crowded)
    if outcome.calls:
        return CallTools(outcome.calls, is_crowded=is_crowded)
    return Finish(is_crowded=is_crowded)


def _after_failure(outcome: Outcome, failure: Failure) -> AfterFailure:
    is_open = outcome.again == "resume"
    if outcome.remedy:
        degradation = Degradation.unpack(outcome.remedy)
        return Degrade(failure, degradation, is_for_summary=outcome.crowded, is_open=is_open)
    if outcome.crowded:
        return Compact(failure, is_open=is_open)
    if outcome.again == "fallback":
        return Fallback(failure)
    if outcome.retry_in is not None:
        return Later.after(failure, outcome.retry_in, is_open=is_open)
    return Fail(failure, is_open=is_open, pauses=outcome.pauses)
