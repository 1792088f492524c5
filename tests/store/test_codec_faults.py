"""A payload codec that fails or hangs, as a remote one can."""

import asyncio
from dataclasses import replace

import pytest
from temporalio.client import Client as TemporalClient
from temporalio.converter import PayloadCodec

from perdure import Client
from perdure.store import bodies
from support import assert_folds_to, collect, events, eventually, status_when


class Codec(PayloadCodec):
    """While it has a `fault`, that befalls each of the store's payloads that holds `word`."""

    def __init__(self):
        self.fault, self.word, self.side = None, b"Unlucky", "encode"
        self.faults = 0

    async def encode(self, payloads):
        return await self._pass("encode", payloads)

    async def decode(self, payloads):
        return await self._pass("decode", payloads)

    async def _pass(self, side, payloads):
        ours = [p for p in payloads if p.metadata.get("encoding") == b"binary/plain"]
        if self.fault and side == self.side and any(self.word in p.data for p in ours):
            self.faults += 1
            await self.fault()
        return list(payloads)


async def refuse():
    raise ConnectionError("the key service is down")


async def cancel():
    raise asyncio.CancelledError


async def hang():
    await asyncio.Event().wait()


@pytest.fixture
async def codec(rig):
    codec, config = Codec(), rig.temporal.config()
    config["data_converter"] = replace(config["data_converter"], payload_codec=codec)
    rig.temporal = TemporalClient(**config)
    async with Client(rig.temporal, task_queue=rig.task_queue, store=rig.store) as rig.client:
        yield codec


def script(request):
    return "Unlucky words" if request.user_texts == ["13"] else "Other words"


@pytest.mark.parametrize("side", ["encode", "decode"])
@pytest.mark.parametrize("fault", [refuse, cancel, hang])
async def test_one_failed_call_costs_nothing(rig, codec, timings, fault, side):
    async def once():
        codec.fault = None
        await fault()

    timings.codec_call = 0.2
    codec.fault, codec.side = once, side
    run = await (await rig.serve(script)).start("13")
    updates = await collect(run.stream())
    assert_folds_to(updates, await run.result())
    assert (codec.faults, len(rig.provider.requests), events(updates, "retry")) == (1, 1, [])


async def test_a_stall_holds_up_no_other_run(rig, codec, timings):
    timings.codec_call = 3600
    release = asyncio.Event()
    codec.fault = release.wait
    handle = await rig.serve(script)
    stalled = await handle.start("13")
    await eventually(lambda: codec.faults)
    other = await handle.start("7")
    assert_folds_to(await collect(other.stream()), await other.result())
    release.set()
    assert_folds_to(await collect(stalled.stream()), await stalled.result())


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "said"), [(refuse, "key service is down"), (hang, "no answer")])
async def test_a_lasting_fault_is_shown_and_waited_out(rig, codec, timings, fault, said):
    timings.codec_call = 0.2
    codec.fault = fault
    handle = await rig.serve(script)
    unlucky, *others = await asyncio.gather(*map(handle.start, ["13", "1", "2", "3"]))
    status = await status_when(unlucky, lambda status: status.state == "retrying")
    assert "payload codec" in status.waiting_for and said in status.waiting_for
    codec.fault = None
    assert_folds_to(await collect(unlucky.stream()), await unlucky.result())
    for other in others:
        assert events(await collect(other.stream()), "retry") == []


async def test_a_subscriber_outlasts_a_codec_that_cannot_decode(rig, codec):
    codec.fault, codec.side = refuse, "decode"
    run = await (await rig.serve(script)).start("13")
    updates = asyncio.create_task(collect(run.stream()))
    await eventually(lambda: codec.faults > len(bodies.CODEC_DELAYS) + 1)
    codec.fault = None
    assert_folds_to(await updates, await run.result())
