import os
import uuid

import pytest

from support import Rig


def pytest_generate_tests(metafunc):
    names = [name.strip() for name in os.environ.get("PERDURE_LIVE_MODELS", "").split(",")]
    if not any(names):
        pytest.exit("Set PERDURE_LIVE_MODELS, as in openai:gpt-5.4,openai-chat:gpt-5.4", 4)
    metafunc.parametrize("model", [name for name in names if name])


@pytest.fixture
async def rig(temporal, store_url, tmp_path):
    """Unlike the other tests' rig, it leaves the SDKs' variables as they are."""
    async with Rig(temporal, f"queue-{uuid.uuid4()}", store_url, tmp_path) as rig:
        yield rig
