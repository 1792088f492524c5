"""From a name such as `openai:gpt-5.4` to a model."""

from pkgutil import resolve_name

from perdure.protocol.errors import PerdureError
from perdure.protocol.values import preview
from perdure.providers.model import Model

# Named and not imported, because loading an SDK takes over a second.
_ADAPTERS = {
    "openai": "perdure.providers.openai:OpenAIResponsesModel",
    "openai-chat": "perdure.providers.openai:OpenAIChatModel",
    "anthropic": "perdure.providers.anthropic:AnthropicModel",
}


def check_model_name(name: str) -> None:
    """Raise `invalid_input` unless this is `PROVIDER:NAME` with a known provider. Loads no SDK."""
    _split(name)


def resolve_model(name_or_model: str | Model) -> Model:
    """The model of that name. The first call for a provider imports its SDK."""
    if not isinstance(name_or_model, str):
        return name_or_model
    provider, name = _split(name_or_model)
    model: Model = resolve_name(_ADAPTERS[provider])(name)
    return model


def _split(name: str) -> tuple[str, str]:
    provider, _, model = (part.strip() for part in name.partition(":"))
    if provider not in _ADAPTERS or not model:
        forms = ", ".join(f"{prefix}:NAME" for prefix in _ADAPTERS)
        raise PerdureError("invalid_input", f"unknown model {preview(name)!r}; use one of {forms}")
    return provider, model
