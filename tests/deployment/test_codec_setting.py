"""Every way of making a worker applies PERDURE_CODEC, or refuses to start."""

import pytest
import sealing
from temporalio.client import Client as TemporalClient
from temporalio.converter import DataConverter, PayloadCodec
from temporalio.worker import Worker

import perdure
from perdure import PerdureError, RunError
from perdure.client import pairing
from perdure.store.locations import sqlite_path
from perdure.testing import Fault, environment
from perdure.worker import PerdurePlugin, create_worker
from support import agent


class Plain(PayloadCodec):
    async def encode(self, payloads):
        return list(payloads)

    async def decode(self, payloads):
        return list(payloads)


@pytest.fixture(autouse=True)
def _named_codec(rig, monkeypatch):
    monkeypatch.setenv("PERDURE_CODEC", "sealing:Codec")


def client_with(rig, codec, **settings):
    converter = DataConverter(payload_codec=codec)
    return TemporalClient(rig.temporal.service_client, data_converter=converter, **settings)


async def assert_nothing_is_readable(rig, client):
    """The run fails with an error that quotes the conversation."""
    run = await client.agent("agent").start("said-input")
    with pytest.raises(RunError, match="said-failure"):
        await run.result()
    [history] = await rig.histories(run.id)
    assert not [event for event in history.events if b"said-" in event.SerializeToString()]
    store = (await client._connection.require_store()).database.location
    file = sqlite_path(store)
    assert b"said-" not in b"".join(each.read_bytes() for each in file.parent.glob("store.db*"))


@pytest.mark.parametrize("way", ["create_worker", "plugin"])
async def test_a_worker_on_ones_own_client_applies_it(rig, way):
    rig.provider.script = [Fault(400, message="said-failure")]
    where = {"task_queue": rig.task_queue, "store": rig.store}
    if way == "plugin":
        plugins = [PerdurePlugin([agent()], store=rig.store)]
        own = client_with(rig, sealing.Codec(), plugins=plugins)
        worker = Worker(own, task_queue=rig.task_queue)
    else:
        worker = create_worker(rig.temporal, [agent()], **where)
    async with worker, await perdure.connect(rig.server.address, **where) as client:
        await assert_nothing_is_readable(rig, client)


async def test_an_environment_applies_it(rig):
    script = [Fault(400, message="said-failure")]
    async with environment([agent()], script, temporal=rig.temporal) as env:
        await assert_nothing_is_readable(rig, env.client)


async def test_the_plugin_refuses_a_client_without_it(rig):
    with pytest.raises(PerdureError, match=r"PERDURE_CODEC names a Codec.*no codec.*connect"):
        rig.worker()


async def test_a_client_with_another_codec_is_refused(rig):
    with pytest.raises(PerdureError, match="has a Plain"):
        create_worker(client_with(rig, Plain()), [agent()], store=rig.store)


async def test_a_worker_that_has_lost_the_setting_is_refused(rig, monkeypatch):
    rig.provider.script = ["Hello"]
    where = {"task_queue": rig.task_queue, "store": rig.store}
    client = perdure.Client(rig.temporal, task_queue=rig.task_queue, store=False)
    async with create_worker(rig.temporal, [agent()], **where):
        assert (await client.agent("agent").run("Hi")).answer == "Hello"
    monkeypatch.delenv("PERDURE_CODEC")
    with pytest.raises(PerdureError, match=r"codec_missing.*Set PERDURE_CODEC"):
        await rig.worker().run()

    store = await rig.client._connection.require_store()
    assert await pairing.move(rig.temporal, rig.task_queue, store) == [
        "The task queue's workers no longer need a codec."
    ]
    assert (await (await rig.serve(["Plain"])).run("Hi")).answer == "Plain"
