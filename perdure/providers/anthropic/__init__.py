"""Anthropic's Messages API."""

from perdure.protocol.errors import PerdureError

try:
    from perdure.providers.anthropic.model import AnthropicModel
except ModuleNotFoundError as error:
    if error.name != "anthropic":
        raise
    raise PerdureError(
        "invalid_input", "anthropic: models need an extra; install perdure[anthropic] on the worker"
    ) from None

__all__ = ["AnthropicModel"]
