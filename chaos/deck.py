"""How a seed mixes the kinds of run."""

from collections.abc import Iterator
from random import Random

from chaos import deploys, kinds, tenants, workspaces
from chaos.kinds import Story

EARLY_SHARE = 0.15
"""The part of the stories that begins before the upgrade is due."""

KINDS: dict[type[Story], int] = {
    Story: 16,
    kinds.SubAgents: 2,
    kinds.Delegated: 2,
    kinds.Compacted: 1,
    kinds.Cancelled: 2,
    kinds.Session: 2,
    kinds.QueuedSession: 1,
    kinds.Forked: 1,
    kinds.ForkedWhileWaiting: 1,
    kinds.Reset: 2,
    kinds.HandedOff: 2,
    kinds.Refused: 1,
    kinds.External: 2,
    kinds.Background: 2,
    kinds.ReadOnly: 2,
    kinds.CancelledWithOpenCalls: 1,
    workspaces.ForkedWorkspace: 2,
    workspaces.ResetWorkspace: 2,
    tenants.SharedSession: 1,
    tenants.Guarded: 3,
    tenants.Gated: 1,
    tenants.ReusedIds: 1,
    tenants.Resent: 1,
    tenants.Scheduled: 1,
    tenants.Erased: 1,
    tenants.CutOff: 1,
    tenants.Billed: 1,
}
"""How often each kind is in a deck. The stories are dealt from one shuffled deck after another."""
CAUGHT = (
    deploys.ToolsChanged,
    deploys.OptionalToolGone,
    deploys.HandoffTargetGone,
    deploys.SubAgentsGone,
)
"""These are not in the deck. They begin together, halfway between the upgrade and the end."""
RUNS_PER_CAUGHT_SET = 150
MAX_CAUGHT_SETS = 10
"""They all wait at once for the deploy, and must leave room for other runs."""


def plan_stories(seed: int, runs: int) -> list[Story]:
    """Stories with this many runs in all. Turns and forks count, and sub-agents come on top."""
    sets = min(max(1, runs // RUNS_PER_CAUGHT_SET), MAX_CAUGHT_SETS)
    caught = [
        kind(f"run-caught{number}", Random(f"{seed}/caught{number}"))
        for number, kind in enumerate(CAUGHT * sets)
    ]
    runs -= len(caught)
    stories: list[Story] = []
    deck = _deal(Random(seed))
    while runs:
        name, random = f"run-{len(stories)}", Random(f"{seed}/{len(stories)}")
        story = next(deck)(name, random)
        if len(story.plans) <= runs:
            stories.append(story)
            runs -= len(story.plans)
    # One that waits for the upgrade must not hold up those that come before it.
    count = count_early([*stories, *caught])
    early = [story for story in stories if not story.needs_upgrade][:count]
    later = [story for story in stories if story not in early]
    return [*early, *later[: len(later) // 2], *caught, *later[len(later) // 2 :]]


def count_early(stories: list[Story]) -> int:
    return max(int(len(stories) * EARLY_SHARE), sum(not kind.needs_upgrade for kind in KINDS))


def _deal(random: Random) -> Iterator[type[Story]]:
    yield from random.sample(list(KINDS), len(KINDS))  # So that a short trial has every kind.
    deck = [kind for kind, times in KINDS.items() for _ in range(times)]
    while True:
        yield from random.sample(deck, len(deck))
