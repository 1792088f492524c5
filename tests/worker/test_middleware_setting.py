"""PERDURE_MIDDLEWARE gives `perdure worker` its middleware."""

import pytest

from perdure import PerdureError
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
