import openai
import pytest

from perdure.testing import ScriptedProvider


@pytest.fixture
async def scripted():
    async with ScriptedProvider() as provider:
        yield provider


@pytest.fixture
async def sdk(scripted):
    """The real SDK, checking every response against its own types."""
    async with openai.AsyncOpenAI(
        base_url=scripted.url, api_key="key", max_retries=0, _strict_response_validation=True
    ) as client:
        yield client
