"""Starting a request's run only once, however often a client's SDK sends that request.

The SDKs mark a retry with a count, and with nothing that names the first try. The gateway keeps no
state, so the runs' ids are the record: one caller's equal requests of one hour take the ids of one
series, in order. A first try takes the next free id, and a retry looks among those that are taken.
The store notes which of those runs have been answered or found, so that a retry passes over the
runs of other requests.
"""

import hashlib
import math
import secrets
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from pydantic_core import to_json

from perdure.client.inspector import Inspector
from perdure.client.run import Run
from perdure.gateway.openai.errors import unknown_model
from perdure.gateway.scope import RequestScope, StartRequest
from perdure.pacing import off_loop
from perdure.protocol.errors import PerdureError, RunError
from perdure.store.database import StoreError
from perdure.timings import TIMINGS

COMPLETION_PREFIX = "chatcmpl-"
ID_DIGITS = 24
SERIES_SECONDS = 3600
READ_TIMEOUT = 600
"""How long the SDKs wait for a reply, unless a header says otherwise."""
MAX_CANDIDATES = 32
"""Among how many runs of equal requests a retry looks for its own."""
MAX_RACES = 3
"""How often a request tries for the next id of a series, while equal requests take it first."""
_COUNT_HEADER = "x-stainless-retry-count"
_ANSWERED, _RETRIED = "openai:answered", "openai:retried"
"""The store's notes on a run: when it was answered, and by which tries it was found."""
_CALLER_HEADERS = ("authorization", "api-key", "x-api-key", "openai-organization", "openai-project")


async def check_may_use(call: RequestScope, agent: str) -> None:
    """Ask the hook about a new run of the agent, under an id such as a completion would get."""
    await call.authorize(agent, COMPLETION_PREFIX + secrets.token_hex(ID_DIGITS // 2))


async def check_model(call: RequestScope, agent: str) -> None:
    """Raise unless the caller may use the agent, and a worker may have it."""
    await check_may_use(call, agent)
    catalog = await (await call.inspector()).catalog()
    if catalog and agent not in catalog:
        raise unknown_model(agent)


async def start_once(
    call: RequestScope, request: StartRequest, prefix: str, **trusted: Any
) -> tuple[Run, bool]:
    """Start a run under a new id with this `prefix`, unless an earlier try has started it.

    Return the run, and whether it is that of an earlier try.
    """
    headers, inspector = call.request.headers, await call.inspector()

    async def start(id: str) -> Run | None:
        try:
            return await call.start(request.model_copy(update={"id": id}), is_new=True, **trusted)
        except PerdureError as error:
            if error.kind != "already_running":
                raise
            return None

    if key := headers.get("idempotency-key"):
        id = prefix + _digest(await _fingerprint(call, request.agent, prefix), key)
        if not await call.find(id, request.agent) and (run := await start(id)):
            return run, False
        return await call.run(id), True

    if _COUNT_HEADER in headers:
        fingerprint = await _fingerprint(call, request.agent, prefix)
        hour = int(time.time() // SERIES_SECONDS)
        series = [partial(_id, prefix, fingerprint, each) for each in (hour, hour - 1)]
        if earlier := await _earlier_try(inspector, series, headers):
            await call.find(earlier.id, request.agent)
            return earlier, True
        for _ in range(MAX_RACES):
            if run := await start(series[0](await _length(inspector, series[0]))):
                return run, False

    id = prefix + secrets.token_hex(ID_DIGITS // 2)
    return await call.start(request.model_copy(update={"id": id}), **trusted), False


@asynccontextmanager
async def answering(call: RequestScope, run: Run) -> AsyncIterator[None]:
    """Note that the caller has their answer, or the run's error, if the block comes that far."""

    async def note() -> None:
        if _COUNT_HEADER in call.request.headers and "idempotency-key" not in call.request.headers:
            await _claim(await call.inspector(), run, _ANSWERED, str(time.time()))

    try:
        yield
    except RunError:
        await note()
        raise
    await note()


async def _fingerprint(call: RequestScope, agent: str, prefix: str) -> str:
    """Digest a request and who sends it, without the headers that a proxy changes for each try."""
    headers, body = call.request.headers, await call.request.body()
    content = await off_loop(lambda: hashlib.sha256(body).hexdigest(), size=len(body))
    caller = [headers.get(name) for name in _CALLER_HEADERS]
    queue = (await call.inspector()).task_queue
    sent = _digest(content, queue, caller if any(caller) else headers.get("cookie"))
    # The hook may know callers by something else, which then shows in its grant.
    await call.authorize(agent, prefix + sent)
    grant = call.grant_for(prefix + sent, agent)
    return _digest(sent, grant and [dict(grant.labels), dict(grant.context), grant.by])


def _number(headers: Mapping[str, str], name: str) -> float:
    try:
        value = float(headers.get(name, 0))
    except ValueError:
        return 0
    return value if 0 < value < math.inf else 0


async def _earlier_try(
    inspector: Inspector, series: Sequence[Callable[[int], str]], headers: Mapping[str, str]
) -> Run | None:
    """Find the run of a retry's first try. Those that nobody has had an answer from come first."""
    if not (count := _number(headers, _COUNT_HEADER)):
        return None
    timeouts = (_number(headers, f"x-stainless-{name}") for name in ("read-timeout", "timeout"))
    timeout = next(filter(None, timeouts), READ_TIMEOUT)
    now, pause = time.time(), TIMINGS.sdk_retry_pause
    paused_at = now - count * pause
    unanswered, maybe_lost = list[Run](), list[Run]()
    for run, began in await _runs_since(inspector, series, paused_at - count * timeout):
        answered: list[str] = []
        with suppress(StoreError):
            answered = await inspector.claimed_calls(run.id, _ANSWERED)
        # An SDK tries again at once if its connection breaks, and after its timeout if that only
        # falls silent. The run began a little after the SDK had started its clock.
        has_timed_out = (now - began + pause) % timeout < (count + 1) * pause
        if not answered:
            unanswered.append(run)
        elif has_timed_out or min(map(float, answered)) >= paused_at:
            maybe_lost.append(run)
    for run in (*unanswered, *maybe_lost):
        # A request has one try with each count, so a second one belongs to another request.
        if await _claim(inspector, run, _RETRIED, str(count)):
            return run
    return None


async def _claim(inspector: Inspector, run: Run, note: str, value: str) -> bool:
    """Add a note to a run, and return whether it is new. It is, where the store lacks the run."""
    try:
        return bool(await inspector.claim_calls(run.id, [(note, value)]))
    except StoreError:
        return True


async def _runs_since(
    inspector: Inspector, series: Sequence[Callable[[int], str]], since: float
) -> list[tuple[Run, float]]:
    """List the runs of these series since this time, the newest first, each with its start."""
    runs: list[tuple[Run, float]] = []
    for id_at in series:
        for place in reversed(range(await _length(inspector, id_at))):
            run = await inspector.latest(id_at(place), in_store=False)
            if not (run and (found := await inspector.describe(run))):
                continue
            if (began := found.start_time.timestamp()) < since or len(runs) == MAX_CANDIDATES:
                return runs
            runs.append((run, began))
    return runs


async def _length(inspector: Inspector, id_at: Callable[[int], str]) -> int:
    """Count the ids of a series that are taken, by doubling and then halving."""
    low, high = 0, 0
    while await inspector.latest(id_at(high), in_store=False):
        low, high = high + 1, 2 * high + 1
    while low < high:
        middle = (low + high) // 2
        if await inspector.latest(id_at(middle), in_store=False):
            low = middle + 1
        else:
            high = middle
    return low


def _id(prefix: str, fingerprint: str, hour: int, place: int) -> str:
    return prefix + _digest(fingerprint, hour, place)


def _digest(*values: object) -> str:
    return hashlib.sha256(to_json(values, fallback=repr)).hexdigest()[:ID_DIGITS]
