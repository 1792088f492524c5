"""What a model call leaves on the shared rate limit, however it ends."""

import asyncio
from contextlib import suppress

import pytest

from perdure import Middleware, RunError, Usage
from perdure.store.database import query
from perdure.testing import Fault, Reply
from servers import free_port
from support import MODEL, agent, eventually

LIMIT = {MODEL: {"requests_per_minute": 0.01, "tokens_per_minute": 6000}}
LARGE = "word " * 8000
"""More than a minute's worth of tokens."""


async def debt(rig):
    """The requests and the tokens that the limit counts."""
    database = (await rig.client._connection.require_store()).database
    rows = await query(database, "SELECT requests, tokens FROM rate_limits")
    return next(((round(requests), tokens) for requests, tokens in rows), None)


async def test_a_refused_request_gives_its_tokens_back(rig):
    limits = {MODEL: {"tokens_per_minute": 6000}}
    handle = await rig.serve([Fault(401), "Hello"], rate_limits=limits)
    with pytest.raises(RunError, match="auth"):
        await handle.run(LARGE, fairness_key="a")
    assert (await debt(rig))[1] == 0
    assert (await handle.run("Hi", fairness_key="b", limits={"max_seconds": 20})).text == "Hello"


@pytest.mark.parametrize("is_sent", [True, False])
async def test_a_failed_request_counts_only_if_it_reached_the_provider(rig, monkeypatch, is_sent):
    if not is_sent:
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{free_port()}/v1")
    handle = await rig.serve([Fault(429)], rate_limits=LIMIT, retry={"max_retries": 0})
    with pytest.raises(RunError, match="rate_limit" if is_sent else "network"):
        await handle.run(LARGE)
    assert await debt(rig) == (int(is_sent), 0)


async def test_a_call_that_is_cancelled_before_it_is_sent_gives_all_back(rig):
    has_entered = asyncio.Event()

    class Stall(Middleware):
        async def model(self, ctx, request, next):
            has_entered.set()
            await asyncio.Event().wait()
            yield

    async def is_given_back():
        return await debt(rig) == (0, 0)

    run = await (await rig.serve([], agent(middleware=[Stall()]), rate_limits=LIMIT)).start(LARGE)
    await has_entered.wait()
    assert await debt(rig) == (1, 6000)
    await run.cancel()
    with suppress(RunError):
        await run.result()
    await eventually(is_given_back)


async def test_a_call_that_is_larger_than_its_reservation_pays_in_full(rig):
    usage = Usage(input_token_count=9999, output_token_count=1, total_token_count=10_000)
    await (await rig.serve([Reply("Yes", usage=usage)], rate_limits=LIMIT)).run(LARGE)
    assert await debt(rig) == (1, pytest.approx(10_000, abs=2000))
