"""Holding a run to its limits, and sharing them with its sub-agents.

A sub-agent gets a share of what is unclaimed, and asks for more when that is spent, or claimed by
its own sub-agents. So the shares never add up to more than the limit, and nothing stays unclaimed
while a sub-agent lacks it.
"""

import json
import math
from datetime import datetime
from typing import Literal

from perdure.protocol.activity_io import LimitReached, Orders
from perdure.protocol.errors import Failure
from perdure.protocol.requests import Resume
from perdure.protocol.usage import DEFAULT_MAX_STEPS, SLACK, Budget, Limits, Spent
from perdure.protocol.values import preview
from perdure.workflows.open_calls import OpenCall, SubAgent
from perdure.workflows.state import RunState

MAX_REACHED = 10

Outlook = Literal["available", "claimed", "ask", "spent"]
"""Whether there is budget: now, once sub-agents return theirs, from the calling run, or never."""


def enforce_deadline(state: RunState, now: datetime) -> None:
    """Pause or fail a run that has used up its time."""
    if state.deadline and now >= state.deadline:
        _reached(state, now, f"max_seconds of {state.limits.max_seconds:g}", state.policy.parks)


def enforce_budget(state: RunState, now: datetime) -> None:
    """Pause or fail a run that may not begin another step."""
    spent = state.total_spent
    own = spent.exhausts(state.limits.budget)
    if not state.limits.max_steps and state.step >= DEFAULT_MAX_STEPS:
        own = f"max_steps of {DEFAULT_MAX_STEPS}"
    if own:
        _reached(state, now, own, state.policy.parks)
    elif state.orders and (shared := spent.exhausts(state.orders.budget)):
        _reached(state, now, f"{shared}, its share of its caller's limit", state.orders.parks)


def _reached(state: RunState, now: datetime, limit: str, parks: bool) -> None:
    state.stop(now, Failure(kind="limit_exceeded", message=f"reached {limit}"), parks=parks)


def limits_reached(state: RunState) -> list[LimitReached]:
    """The limits at which the run and the agents below it are paused, the run's own first."""
    own = _own_reached(state, state.limits)
    return [*filter(None, [own]), *_reached_below(state)][:MAX_REACHED]


def has_spent_its_share(state: RunState) -> bool:
    """Whether a sub-agent is paused because a run above it has reached a limit."""
    orders = state.orders
    if not (orders and _is_stopped(state)) or orders.may_ask:
        return False
    return state.total_spent.exhausts(orders.budget) is not None


def why_resume_fails(state: RunState, changes: Resume) -> str | None:
    """Why a resume that is about to be applied won't get the run going, if it won't."""
    if own := _own_reached(state, state.limits.under(changes.limits)):
        data = json.dumps({"limits": own.higher.to_dict()})
        return f"the run is still at its {own.reached}; resume it with {data}"
    if has_spent_its_share(state):
        return "the run has used up its caller's limit; resume the calling run with a higher one"
    if below := _reached_below(state):
        whose = f"the sub-agent {preview(below[0].run_id or '')!r}"
        return f"{whose} is at its own {below[0].reached}; resume that run with a higher limit"
    is_waiting = any(call.stage.phase.name in ("waiting", "sleeping") for call in state.calls)
    if is_waiting and not (state.parked or state.sub_agents or changes.to_dict()):
        return "the run is not paused, but waits for a call"
    return None


def _is_stopped(state: RunState) -> bool:
    """Whether a limit may be what pauses the run, or an agent with which it shares its budget."""
    failure = state.parked.failure if state.parked else None
    is_own = failure is not None and failure.kind == "limit_exceeded"
    return is_own or any(agent.is_paused for agent in state.sub_agents)


def _own_reached(state: RunState, limits: Limits) -> LimitReached | None:
    """All of these limits that a stopped run has reached. Twice what it has used is proposed."""
    if not _is_stopped(state):
        return None
    spent = state.total_spent
    amounts = {
        name: (limit, spent.against(name))
        for name, limit in limits.to_dict().items()
        if name != "max_seconds"
    }
    amounts.setdefault("max_steps", (DEFAULT_MAX_STEPS, state.step))
    if limits.max_seconds and state.parked:
        seconds = (state.parked.since - state.started).total_seconds()
        amounts["max_seconds"] = (limits.max_seconds, seconds)
    reached, higher = [], {}
    for name, (limit, used) in amounts.items():
        if used >= limit - SLACK:
            reached.append(f"{name} of {limit:.10g}")
            twice = 2 * max(used, limit)
            higher[name] = float(f"{twice:.2g}") if name == "max_cost" else math.ceil(twice)
    if not reached:
        return None
    return LimitReached(reached=" and ".join(reached), higher=Limits.model_validate(higher))


def _reached_below(state: RunState) -> list[LimitReached]:
    return [
        limit.model_copy(update={"run_id": limit.run_id or agent.id})
        for agent in state.sub_agents
        for limit in (agent.report.limits_reached if agent.report else ())
    ]


def outlook(state: RunState) -> Outlook:
    if _is_used_up(_left(state, state.limits.budget, unclaimed=False)):
        return "spent"
    if state.orders and _is_used_up(_left(state, state.orders.budget, unclaimed=False)):
        return "ask" if state.orders.may_ask else "spent"
    if _is_used_up(_left(state, state.limits.budget)):
        return "claimed"
    if state.orders and _is_used_up(_left(state, state.orders.budget)):
        return "ask" if state.orders.may_ask else "claimed"
    return "available"


def awaits_budget(state: RunState) -> bool:
    """Whether the run's next step has to wait for budget."""
    is_due = state.has_work and state.begins_step and not (state.calls or state.parked)
    return is_due and outlook(state) in ("claimed", "ask")


def asks_for_budget(state: RunState) -> bool:
    """Whether a sub-agent needs more from its caller, for itself or for its own sub-agents."""
    is_needed = awaits_budget(state) or any(agent.asks for agent in state.sub_agents)
    return is_needed and outlook(state) == "ask"


def grant(state: RunState, call: OpenCall, agent: SubAgent) -> Orders:
    """Give a sub-agent what it has spent or claimed, plus an equal share with all that lack one."""
    others = [other for other in state.open_calls if other.is_agent and other is not call]
    parts = 1 + sum(other.sub_agent is None or other.sub_agent.asks for other in others)
    parts += call.origin is not None  # The run itself goes on spending.
    budget: Budget = {}
    for name, left in _left(state, _bound(state)).items():
        spent = agent.spent.against(name)
        held = max(spent, agent.claim.get(name, 0))
        # Less than nothing is left after an overshoot, or if a resume has lowered the limit.
        share = left / parts if left > 0 else left
        budget[name] = max(spent, held + (share if name == "max_cost" else math.ceil(share)))
    agent.budget = budget
    agent.granted = agent.report.number if agent.report else 0
    return Orders(
        budget=agent.budget,
        may_ask=bool(agent.budget) and outlook(state) != "spent",
        parks=state.parks,
        paused=state.parked is not None,
    )


def _bound(state: RunState) -> Budget:
    """The lower of the run's own limits and its share of its caller's."""
    bound = state.limits.budget
    for name, amount in state.orders.budget.items() if state.orders else ():
        bound[name] = min(amount, bound.get(name, amount))
    return bound


def _left(state: RunState, budget: Budget, *, unclaimed: bool = True) -> Budget:
    """What is left of the budget. Unless it must be `unclaimed`, only spending counts."""
    takers: list[tuple[Spent, Budget]] = [(state.spent, {})]
    for agent in state.sub_agents if budget else ():
        takers.append((agent.spent, agent.claim if unclaimed else {}))
    return {
        name: total - sum(max(spent.against(name), claim.get(name, 0)) for spent, claim in takers)
        for name, total in budget.items()
    }


def _is_used_up(left: Budget) -> bool:
    return any(amount <= SLACK for amount in left.values())
