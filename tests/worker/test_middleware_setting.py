"""PERDURE_MIDDLEWARE gives every worker its middleware."""

import pytest

from perdure import Middleware, PerdureError
from perdure.testing import environment
from perdure.worker import create_worker
from support import agent

POLICIES = """
from perdure import Middleware

class Sign(Middleware):
    def __init__(self, mark="outer"):
        self.mark = mark

    async def input(self, ctx, message):
        return f"{message.text} {self.mark}"

inner = Sign("inner")
"""


@pytest.mark.slow
async def test_a_worker_process_loads_classes_and_instances_in_order(rig, monkeypatch):
    (rig.folder / "policies.py").write_text(POLICIES)
    monkeypatch.setenv("PERDURE_MIDDLEWARE", "policies:Sign, policies:inner")
    rig.provider.script = ["Hello"]
    await rig.spawn()
    await rig.client.agent("agent").run("Hi")
    assert rig.provider.requests[0].user_texts == ["Hi outer inner"]


@pytest.mark.parametrize(
    ("name", "problem"), [("absent:Sign", "No module named 'absent'"), ("os:sep", "it is a str")]
)
async def test_a_wrong_name_keeps_the_worker_from_starting(rig, monkeypatch, name, problem):
    monkeypatch.setenv("PERDURE_MIDDLEWARE", name)
    with pytest.raises(PerdureError, match=f"PERDURE_MIDDLEWARE must name a Middleware.*{problem}"):
        create_worker(rig.temporal, [agent()], store=rig.store)


class Sign(Middleware):
    def __init__(self, mark):
        self.mark = mark

    async def input(self, ctx, message):
        return f"{message.text} {self.mark}"


named = Sign("named")


@pytest.mark.parametrize("way", ["plugin", "create_worker", "environment"])
async def test_every_worker_puts_it_around_its_own_middleware(rig, monkeypatch, way):
    monkeypatch.setenv("PERDURE_MIDDLEWARE", f"{__name__}:named")
    own, client = [Sign("own"), named], rig.client
    rig.provider.script = echo = lambda request: request.user_texts[0]
    where = {"task_queue": rig.task_queue, "store": rig.store}
    serving = {
        "plugin": lambda: rig.worker(middleware=own),
        "create_worker": lambda: create_worker(rig.temporal, [agent()], middleware=own, **where),
        "environment": lambda: environment([agent()], echo, temporal=rig.temporal, middleware=own),
    }
    async with serving[way]() as served:
        client = served.client if way == "environment" else client
        assert (await client.agent("agent").run("Hi")).answer == "Hi named own"
