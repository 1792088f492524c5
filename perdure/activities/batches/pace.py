"""When a pool submits and polls. These functions do no I/O.

Every wait starts short and grows with what is under way. So a lone run, or a test, is served in a
second or two, while a large job makes a few large batches and polls each rarely.
"""

from perdure.store.pools import PoolView
from perdure.timings import TIMINGS

MAX_GAP = 120.0
MAX_PAUSE = 300.0
REQUESTS_PER_SECOND = 500
"""How quickly a vendor is expected to take in a batch's requests, at the least."""


def submit_time(view: PoolView, *, is_full: bool) -> float:
    """Return when the queued requests are to be submitted.

    That is once no more are coming, or they have gathered for long enough. The gap between two
    batches grows with the number that are running, which keeps a trickle of requests far from the
    vendors' limits on batches per hour.
    """
    if is_full:
        return view.now
    quiet = TIMINGS.batch_quiet + (view.newest - view.oldest) / 10
    gathered = min(view.newest + quiet, view.oldest + TIMINGS.batch_gathering)
    running = view.running
    gap = min(len(running) ** 2 * TIMINGS.batch_quiet / 10, MAX_GAP)
    return max(gathered, running[-1].created_at + gap) if running else gathered


def poll_pause(age: float) -> float:
    """Return the pause before the next poll of a batch that is this many seconds old."""
    return min(max(age / 5, TIMINGS.batch_poll), MAX_PAUSE)


def congestion_pause(congestions: int) -> float:
    """Return how long to submit nothing, after the vendor has had no room this often."""
    return float(min(TIMINGS.batch_poll * 2 ** min(congestions, 30), MAX_PAUSE))


def doubt_seconds(count: int) -> float:
    """Return how long after a lost submit of this many requests its batch may still appear."""
    return TIMINGS.lost_batch + count / REQUESTS_PER_SECOND
