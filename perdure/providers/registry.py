"""From a name such as `openai:gpt-5.4` to a model."""

from collections.abc import Sequence
from pkgutil import resolve_name

from perdure.protocol.errors import PerdureError
from perdure.protocol.values import preview
from perdure.providers.model import Model

# Named and not imported, because loading an SDK takes over a second.
_ADAPTERS = {
    "openai": "perdure.providers.openai:OpenAIResponsesModel",
    "openai-chat": "perdure.providers.openai:OpenAIChatModel",
    "anthropic": "perdure.providers.anthropic:AnthropicModel",
    "ollama": "perdure.providers.openai:OllamaModel",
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


def resolve_among(models: Sequence[Model], name: str) -> Model:
    """The model of that name, with the address and key of the first of its provider's `models`."""
    if same := [model for model in models if model.name == name]:
        return same[0]
    provider, own_name = _split(name)
    for model in models:
        if model.name.startswith(f"{provider}:") and hasattr(model, "_with_name"):
            return with_name(model, own_name)
    return resolve_model(name)


def names_provider(name: str) -> bool:
    """Whether a name starts with a provider. Some servers' own names have a colon too."""
    return name.partition(":")[0].strip() in _ADAPTERS or not name.strip()


def with_name(model: Model, name: str) -> Model:
    """Another model of the same provider, at the same address and with the same key."""
    if not (rename := getattr(model, "_with_name", None)):
        forms = ", ".join(f"{prefix}:NAME" for prefix in _ADAPTERS)
        reason = f"the agent's model can't be changed to {preview(name)!r}; use one of {forms}"
        raise PerdureError("invalid_input", reason)
    other: Model = rename(name.strip())
    return other


def _split(name: str) -> tuple[str, str]:
    provider, _, model = (part.strip() for part in name.partition(":"))
    if provider not in _ADAPTERS or not model:
        forms = ", ".join(f"{prefix}:NAME" for prefix in _ADAPTERS)
        raise PerdureError("invalid_input", f"unknown model {preview(name)!r}; use one of {forms}")
    return provider, model
