"""The record of the agents that led to a step, by calling a sub-agent or by handing off."""

from collections.abc import Mapping

Chain = Mapping[str, bool]
"""Agents by name, outermost first, each with whether it had guards to pass on at the time."""


def joined(*chains: Chain) -> dict[str, bool]:
    """Each agent keeps its first place, and has had guards if any of the chains says so."""
    found: dict[str, bool] = {}
    for chain in chains:
        for name, had_guards in chain.items():
            found[name] = had_guards or found.get(name, False)
    return found
