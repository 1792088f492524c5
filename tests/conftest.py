import gc
import os
import signal
import uuid
from dataclasses import asdict

import pytest
from hypothesis import settings

from perdure.timings import TIMINGS
from perdure.worker.dev_server import dev_server
from postgres import Postgres
from support import Rig

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell makes its background jobs ignore Ctrl-C, and the tests' processes would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ.setdefault("GOGC", "400")  # The Temporal server then trades memory for CPU.


def pytest_collection_finish():
    """Spare the garbage collector all that the tests have imported."""
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Every test that needs PostgreSQL is slow."""
    for item in items:
        store = getattr(item, "callspec", None) and item.callspec.params.get("store_url")
        if store == "postgres" or "postgres" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def timings():
    """The product's waits and thresholds. What a test changes is put back after it."""
    before = asdict(TIMINGS)
    yield TIMINGS
    for name, value in before.items():
        setattr(TIMINGS, name, value)


@pytest.fixture(scope="session")
async def temporal():
    async with dev_server() as server:
        yield server


@pytest.fixture
def store_url(request, tmp_path):
    """SQLite, unless the test or PERDURE_TEST_STORE asks for `postgres`."""
    if getattr(request, "param", os.environ.get("PERDURE_TEST_STORE")) == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{tmp_path}/store.db"


@pytest.fixture(scope="session")
async def postgres():
    async with Postgres("fsync=off") as server:
        yield server


@pytest.fixture
async def postgres_url(postgres):
    return await postgres.new_database()


@pytest.fixture
async def rig(temporal, store_url, tmp_path, monkeypatch):
    async with Rig(temporal, f"queue-{uuid.uuid4()}", store_url, tmp_path) as rig:
        for name, value in rig.provider.env.items():
            monkeypatch.setenv(name, value)
        yield rig
