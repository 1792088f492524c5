"""What each model has used of its rate limit, and the line of calls that wait for it.

Each call adds a request and its tokens to the model's debt, which drains at the pace of the limit.
A call may go once that debt, plus the calls ahead of it, would drain within `BURST_SECONDS`. So
the line reserves room for its first calls, and its members wake one after another. A call's own
size doesn't count against it, or else a large one would never go.

A line is fairer than polling, which would let small calls starve large ones and wake all at once.
Fixed reservations would put every tenant behind one tenant's backlog.

`RateLimiter.admit` reserves a call's estimate, and `settle` replaces that with what the call used.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf
from typing import Annotated, NamedTuple

from pydantic import Field, TypeAdapter

from perdure.protocol.errors import invalid_input
from perdure.protocol.values import Wire
from perdure.store.database import Database, Transaction

BURST_SECONDS = 6.0
"""A model that was idle may use this many seconds of its limit at once."""
MIN_WAIT = 0.25
LONG_WAIT = 30.0
"""A longer wait is checked halfway, because the calls ahead may be smaller or gone by then."""
MAX_WAIT = 300.0
LATE_SECONDS = 10.0
"""Others pass a call that is this late, as when its run is paused. It keeps its place."""
FORGET_SECONDS = 3600.0

PerMinute = Annotated[float, Field(ge=0.001, le=1e15, strict=True)]


class RateLimit(Wire):
    """What all workers together may ask of one model."""

    requests_per_minute: PerMinute | None = None
    tokens_per_minute: PerMinute | None = None

    def reservation_for(self, tokens: int) -> int:
        """How many of a call's estimated tokens to reserve: at most a minute's worth.

        Providers refuse larger requests, and until then other calls would be told to wait for long.
        """
        return int(min(tokens, self.tokens_per_minute or inf))

    def seconds_for(self, requests: float, tokens: float) -> float:
        """How long it takes for both of these debts to drain."""
        return 60 * max(
            requests / (self.requests_per_minute or inf), tokens / (self.tokens_per_minute or inf)
        )


RateLimits = Mapping[str, Mapping[str, float]]
"""The fields of a `RateLimit` by the name of the model, as users write them."""


def check_rate_limits(limits: RateLimits) -> dict[str, RateLimit]:
    with invalid_input("rate_limits"):
        checked = TypeAdapter(dict[str, RateLimit]).validate_python(limits, extra="forbid")
    return {model.strip(): limit for model, limit in checked.items() if limit.to_dict()}


@dataclass(frozen=True)
class Applicant:
    """A model call that wants to go. `tokens` is what it reserves."""

    conversation: str
    model: str
    priority: int
    fairness_key: str
    tokens: int


class Deferral(NamedTuple):
    """When a call should ask again, and how many calls are `ahead` of it."""

    seconds: float
    ahead: int


class _Debt(NamedTuple):
    """What a model has used, and the limit had not yet drained at the time `counted_at`."""

    requests: float
    tokens: float
    counted_at: float


class _Place(NamedTuple):
    """The line is sorted by these. Each fairness key has one call in a `round`."""

    priority: int
    round: int
    since: float


class RateLimiter:
    """Counts the model calls of all workers of a store against their limits."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def admit(self, call: Applicant, limit: RateLimit) -> Deferral | None:
        """Count the call against the limit, or else keep its place in the line."""
        return await self._database.write(lambda tx: admit(tx, call, limit), durable=False)

    async def settle(self, call: Applicant, limit: RateLimit, requests: int, tokens: int) -> None:
        """Replace what an admitted call has reserved with what it has used."""
        extra = (requests - 1, tokens - call.tokens)

        def add(tx: Transaction) -> None:
            _add(tx, call.model, _lock(tx, call.model, limit), *extra)

        if limit.seconds_for(*map(abs, extra)):
            await self._database.write(add, durable=False)

    async def leave(self, conversation: str) -> None:
        """Give up the conversation's places in all lines."""
        await self._database.write(lambda tx: _leave(tx, conversation), durable=False)


def admit(tx: Transaction, call: Applicant, limit: RateLimit) -> Deferral | None:
    """Count the call against the limit, or else keep its place in the line."""
    debt = _lock(tx, call.model, limit)
    now = debt.counted_at
    place = _place_of(tx, call, now)
    ahead, tokens = _ahead_of(tx, call, place, now)
    seconds = limit.seconds_for(debt.requests + ahead, debt.tokens + tokens) - BURST_SECONDS
    if seconds <= 0:
        _leave(tx, call.conversation)
        _add(tx, call.model, debt, 1, call.tokens)
        return None
    seconds = max(seconds, MIN_WAIT) if seconds <= LONG_WAIT else min(seconds / 2, MAX_WAIT)
    _keep_place(tx, call, place, now + seconds)
    return Deferral(seconds, ahead)


def wait_in_line(
    tx: Transaction, call: Applicant, now: float, seconds_for: Callable[[int, float], float]
) -> Deferral:
    """Keep a call's place in a line of another limit, which its `model` names.

    The caller holds that limit's lock. It chooses the wait by the number of calls ahead, and by the
    seconds that this one has waited.
    """
    place = _place_of(tx, call, now)
    ahead, _ = _ahead_of(tx, call, place, now)
    seconds = seconds_for(ahead, max(now - place.since, 0))
    _keep_place(tx, call, place, now + seconds)
    return Deferral(seconds, ahead)


def leave_line(tx: Transaction, conversation: str, model: str) -> None:
    tx.defer("DELETE FROM rate_waits WHERE conversation = ? AND model = ?", conversation, model)


def _ahead_of(tx: Transaction, call: Applicant, place: _Place, now: float) -> tuple[int, int]:
    """Count the calls before this place, and their tokens."""
    select = """
        SELECT COUNT(*), COALESCE(SUM(tokens), 0) FROM rate_waits
        WHERE model = ? AND (priority, round, since) < (?, ?, ?) AND due BETWEEN ? AND ?
    """
    [(ahead, tokens)] = tx.execute(select, call.model, *place, *_expected(now))
    return ahead, int(tokens)


def _keep_place(tx: Transaction, call: Applicant, place: _Place, due: float) -> None:
    upsert = """
        INSERT INTO rate_waits
            (conversation, model, fairness_key, priority, round, since, tokens, due)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?)
        ON CONFLICT (conversation, model) DO UPDATE SET tokens = excluded.tokens, due = excluded.due
    """
    who = (call.conversation, call.model, call.fairness_key)
    tx.execute(upsert, *who, *place, call.tokens, due)


def _expected(now: float) -> tuple[float, float]:
    """The times between which a call must be due, for others to wait behind it.

    It is due later than that only if the database's clock has been set back.
    """
    return now - LATE_SECONDS, now + MAX_WAIT


def _leave(tx: Transaction, conversation: str) -> None:
    tx.execute("DELETE FROM rate_waits WHERE conversation = ?", conversation)


def _lock(tx: Transaction, model: str, limit: RateLimit) -> _Debt:
    """Lock the model's row, and return what is left of its debt at the database's time."""
    # If the clock has been set back, the debt drains from the new time on.
    upsert = f"""
        INSERT INTO rate_limits AS r (model) VALUES (?)
        ON CONFLICT (model) DO UPDATE
        SET counted_at = CASE WHEN r.counted_at > {tx.now} THEN {tx.now} ELSE r.counted_at END
        RETURNING requests, tokens, counted_at, {tx.now}
    """
    [(requests, tokens, counted_at, now)] = tx.execute(upsert, model)
    minutes = max(now - counted_at, 0) / 60

    def left(owed: float, per_minute: float | None) -> float:
        return max(owed - minutes * per_minute, 0) if per_minute else 0

    return _Debt(
        left(requests, limit.requests_per_minute),
        left(tokens, limit.tokens_per_minute),
        now,
    )


def _add(tx: Transaction, model: str, debt: _Debt, requests: int, tokens: int) -> None:
    update = "UPDATE rate_limits SET requests = ?, tokens = ?, counted_at = ? WHERE model = ?"
    # Part of what is given back may have drained already.
    owed = (max(debt.requests + requests, 0), max(debt.tokens + tokens, 0))
    tx.execute(update, *owed, debt.counted_at, model)


def _place_of(tx: Transaction, call: Applicant, now: float) -> _Place:
    """A new call follows the round that is being served, and the other calls of its key."""
    select = "SELECT priority, round, since FROM rate_waits WHERE conversation = ? AND model = ?"
    if rows := tx.execute(select, call.conversation, call.model):
        return _Place(*rows[0])
    forget = "DELETE FROM rate_waits WHERE model = ? AND due < ?"
    tx.execute(forget, call.model, now - FORGET_SECONDS)
    select = """
        SELECT MIN(round), MAX(CASE WHEN fairness_key = ? THEN round END) FROM rate_waits
        WHERE model = ? AND priority = ? AND due BETWEEN ? AND ?
    """
    rivals = (call.model, call.priority, *_expected(now))
    [(current, own)] = tx.execute(select, call.fairness_key, *rivals)
    return _Place(call.priority, (own or current or 0) + 1, now)
