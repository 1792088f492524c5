"""What a run tells each of its activities. These functions only read the run's state."""

from datetime import datetime
from typing import TypedDict, cast

from perdure.protocol.activity_io import (
    Announcement,
    ClosingTurn,
    ModelTurn,
    Returned,
    ToolInput,
    checksum,
)
from perdure.protocol.errors import Failure
from perdure.protocol.requests import Decision, Injection, RunRequest
from perdure.protocol.updates import RunEvent
from perdure.workflows.open_calls import OpenCall
from perdure.workflows.state import RunState


class _Position(TypedDict):
    """The fields that every `ActivityInput` has."""

    run: str
    step: int
    turn: int
    head: str | None
    store: str | None
    request: RunRequest | None
    carried: bool


def model_turn(state: RunState, now: datetime) -> ModelTurn:
    attempts = state.attempts
    shared_budget = state.orders.budget if state.orders else {}
    is_timed = state.request or state.deadline
    return ModelTurn(
        **_position(state, state.turn),
        inputs=_turn_inputs(state),
        events=_turn_events(state),
        published=state.published,
        usage=state.spent.usage,
        cost=state.spent.cost,
        attempt=attempts.number,
        repairs=attempts.repairs,
        pauses=attempts.pauses,
        fallbacks=attempts.fallbacks,
        compactions=attempts.compactions,
        remedy=attempts.remedy,
        compact=attempts.crowded and not (state.holding_input or state.concluding),
        # A result grows with the run, so only the first answer brings one along.
        want_result=not state.answers,
        needs_price=bool(state.limits.max_cost) or "max_cost" in shared_budget,
        seconds_left=(state.deadline - now).total_seconds() if state.deadline else None,
        seconds_spent=(now - state.started).total_seconds() if is_timed else 0,
        options=state.options,
        noticed=[checksum(notice) for notice in state.notices],
    )


def closing_turn(
    state: RunState, error: Failure | None, decisions: dict[int, Decision]
) -> ClosingTurn:
    return ClosingTurn(
        **_position(state, state.turn),
        inputs=_turn_inputs(state),
        events=_turn_events(state),
        published=state.published,
        usage=state.spent.usage,
        cost=state.spent.cost,
        error=error,
        finish_reason=state.finish_reason,
        keeps_text=state.keeps_text and error is not None and error.kind == "cancelled",
        decisions=decisions,
    )


def tool_input(state: RunState, call: OpenCall, returned: Returned | None) -> ToolInput:
    position = _position(state, state.turn + 1)
    if call.origin:
        position["head"] = call.origin.head
        position["step"] = call.origin.step
    return ToolInput(
        **position,
        index=call.index,
        call=call.summary,
        retry_safe=call.retry_safe,
        decision=call.decision,
        returned=returned,
        model=state.options.get("model"),
        is_external=call.external_id is not None,
        detaches=call.detaches,
        background=call.origin is not None,
    )


def announcement(state: RunState) -> Announcement:
    events = state.events[: state.publishing]
    return Announcement(**_position(state, state.turn + 1), events=events, number=state.published)


def _position(state: RunState, turn: int) -> _Position:
    return _Position(
        run=state.run,
        step=state.step,
        turn=turn,
        head=state.head,
        store=state.store,
        request=state.request,
        carried=state.carried,
    )


def _turn_inputs(state: RunState) -> list[Injection]:
    # Unread input is stashed before a turn begins, which leaves only injections.
    return cast(list[Injection], list(state.inbox.taken))


def _turn_events(state: RunState) -> list[RunEvent]:
    assert state.open_turn
    return state.events[: state.open_turn.events]
