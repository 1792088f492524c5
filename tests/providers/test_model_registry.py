import subprocess
import sys

import pytest

from perdure.protocol.errors import PerdureError
from perdure.providers.errors import ModelError
from perdure.providers.model import Model
from perdure.providers.openai.models import shared_client
from perdure.providers.registry import check_model_name, resolve_model


@pytest.mark.parametrize("name", ["openai:gpt-5.4", "openai-chat:llama3:8b"])
def test_a_name_resolves(name):
    model = resolve_model(name)
    assert isinstance(model, Model)
    assert model.name == name
    assert resolve_model(model) is model


@pytest.mark.parametrize("name", ["gpt-5.4", "opnai:gpt", "openai:", ""])
def test_a_bad_name_lists_the_valid_forms(name):
    with pytest.raises(PerdureError, match=r"invalid_input: .*openai:NAME, openai-chat:NAME"):
        check_model_name(name)


@pytest.mark.slow
def test_checking_a_name_loads_no_sdk():
    code = (
        "import sys; from perdure.providers.registry import check_model_name;"
        "check_model_name('openai:m'); assert 'openai' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("base_url", "api_key", "message"),
    [
        (None, None, "auth: .*OPENAI_API_KEY"),
        (None, "sk-…", "auth: .*OPENAI_API_KEY"),
        ("localhost:8000", "k", "invalid_input: .*OPENAI_BASE_URL"),
    ],
)
async def test_bad_settings_name_their_variable(monkeypatch, base_url, api_key, message):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    with pytest.raises(ModelError, match=message):
        shared_client(base_url, api_key)
