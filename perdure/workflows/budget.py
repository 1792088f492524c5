"""Holding a run and its sub-agents to their limits."""

from datetime import datetime

from perdure.protocol.errors import Failure
from perdure.protocol.history import Orders
from perdure.protocol.usage import DEFAULT_MAX_STEPS, Spent
from perdure.workflows.state import RunState


def check_time(state: RunState, now: datetime) -> None:
    if state.deadline and now >= state.deadline:
        _reached(state, now, f"max_seconds of {state.limits.max_seconds:g}", state.policy.parks)


def check_limits(state: RunState, now: datetime) -> None:
    """Park or fail a run that may not begin another step."""
    own = state.spent.exhausts(state.limits.budget)
    if not state.limits.max_steps and state.step >= DEFAULT_MAX_STEPS:
        own = f"max_steps of {DEFAULT_MAX_STEPS}"
    if own:
        _reached(state, now, own, state.policy.parks)
    elif state.orders and (shared := state.spent.exhausts(state.orders.budget)):
        _reached(state, now, f"{shared}, its share of its caller's limit", state.orders.parks)


def _reached(state: RunState, now: datetime, limit: str, parks: bool) -> None:
    state.stop(now, Failure(kind="limit_exceeded", message=f"reached {limit}"), parks=parks)


def orders_for_sub_agent(state: RunState) -> Orders:
    """Sub-agents that run side by side get equal shares, so that together they keep the limit."""
    budget = state.limits.budget
    for name, amount in state.orders.budget.items() if state.orders else ():
        budget[name] = min(amount, budget.get(name, amount))
    share = state.spent.share(budget, parts=max(sum(call.is_agent for call in state.calls), 1))
    return Orders(budget=share, parks=state.parks, paused=state.parked is not None)


def total_spent(state: RunState) -> Spent:
    agents = (call.sub_agent for call in state.calls)
    return sum((agent.report.spent for agent in agents if agent and agent.report), state.spent)
