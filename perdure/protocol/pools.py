"""What a pool's workflow and its activity tell each other."""

import hashlib
from typing import Annotated

from perdure.protocol.activity_io import Count
from perdure.protocol.values import SPARSE, Wire


class PoolState(Wire):
    """What a pool keeps between two looks. The store has all that must not be lost.

    Its times are by the store's clock.
    """

    pool: str
    store: str
    next_look: float | None = None
    """The seconds until there is more to do. Without them, the pool is empty."""
    summary: Annotated[str, SPARSE] = ""
    """Where the pool stands, for the Temporal UI."""
    max_requests: int | None = None
    """The size to which refusals have brought its batches down."""
    refusals: Count = 0
    """How many batches in a row the vendor has refused for their content."""
    congestions: Count = 0
    """How many it has turned away for lack of room, since one last ended."""
    held_until: Annotated[float, SPARSE] = 0
    keyless_since: float | None = None
    """Since when no worker has had the key of the queued requests."""


def pool_id(task_queue: str, store: str, pool: str) -> str:
    digest = hashlib.sha256(f"{store}/{pool}/{task_queue}".encode()).hexdigest()
    return f"perdure-pool-{digest[:32]}"
