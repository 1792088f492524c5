import asyncio

import pytest


@pytest.mark.parametrize("method", ["send", "approve"])
async def test_a_callers_timeout_is_not_taken_for_an_outage(rig, method):
    run = await rig.client.agent("agent").start("Hi")  # No worker is there to answer.
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.2):
            await getattr(run, method)("anything")
