"""Which models the live tests use: those named, else the vendors with a key, else a local one."""

import os
import uuid

import pytest
from llama_server import MODEL_NAME, LlamaServer, find_model, find_server

from support import Rig

LOCAL_MODELS = [f"{api}:{MODEL_NAME}" for api in ("openai", "openai-chat", "anthropic")]
VENDOR_MODELS = {
    "OPENAI_API_KEY": ["openai:gpt-5.4-mini", "openai-chat:gpt-5.4-mini"],
    "ANTHROPIC_API_KEY": ["anthropic:claude-haiku-4-5"],
}


def remote_models():
    if named := os.environ.get("PERDURE_LIVE_MODELS", "").replace(",", " ").split():
        return named
    return [
        model for key, models in VENDOR_MODELS.items() if os.environ.get(key) for model in models
    ]


def pytest_collection_finish():
    # The downloads happen here, so that they don't count against the first test's time limit.
    if not remote_models():
        find_server()
        find_model()


def pytest_generate_tests(metafunc):
    metafunc.parametrize("model", remote_models() or LOCAL_MODELS)


@pytest.fixture(scope="session")
async def llama(tmp_path_factory):
    """The local server, which the SDKs' variables then name. None if the models are remote."""
    if remote_models():
        yield None
        return
    async with LlamaServer(tmp_path_factory.mktemp("llama") / "server.log") as server:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
            patch.setenv("ANTHROPIC_BASE_URL", server.url)
            yield server


@pytest.fixture
def options(llama):
    """A remote model needs room to reason. The local one is slow, and rarely stops by itself."""
    return {"max_tokens": int(os.environ.get("PERDURE_LIVE_MAX_TOKENS") or (40 if llama else 2000))}


@pytest.fixture
async def rig(llama, temporal, store_url, tmp_path):
    """Unlike the other tests' rig, it doesn't point the SDKs at the scripted provider."""
    async with Rig(temporal, f"queue-{uuid.uuid4()}", store_url, tmp_path) as rig:
        yield rig
