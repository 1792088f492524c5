import uuid

import pytest
from hypothesis import settings

from perdure.worker.dev_server import dev_server
from support import Rig

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
async def temporal():
    async with dev_server() as server:
        yield server


@pytest.fixture
def store_url(tmp_path):
    return f"sqlite:///{tmp_path}/store.db"


@pytest.fixture
async def rig(temporal, store_url, tmp_path, monkeypatch):
    async with Rig(temporal, f"queue-{uuid.uuid4()}", store_url, tmp_path) as rig:
        for name, value in rig.provider.env.items():
            monkeypatch.setenv(name, value)
        yield rig
