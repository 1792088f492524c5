"""Models as objects. Each is imported on first use, so that only its own SDK is needed."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from perdure.providers.errors import ModelError
from perdure.providers.model import Model, ModelRequest, ToolSpec
from perdure.providers.profile import Profile
from perdure.providers.transforms import transform_output_text

if TYPE_CHECKING:
    from perdure.providers.aisdk import aisdk
    from perdure.providers.anthropic import AnthropicModel
    from perdure.providers.openai import OllamaModel, OpenAIChatModel, OpenAIResponsesModel

__all__ = [
    "AnthropicModel",
    "Model",
    "ModelError",
    "ModelRequest",
    "OllamaModel",
    "OpenAIChatModel",
    "OpenAIResponsesModel",
    "Profile",
    "ToolSpec",
    "aisdk",
    "transform_output_text",
]

_PROVIDERS = {
    "AnthropicModel": "anthropic",
    "OllamaModel": "openai",
    "OpenAIChatModel": "openai",
    "OpenAIResponsesModel": "openai",
    "aisdk": "aisdk",
}


def __getattr__(name: str) -> object:
    if name not in _PROVIDERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"perdure.providers.{_PROVIDERS[name]}:{name}")
