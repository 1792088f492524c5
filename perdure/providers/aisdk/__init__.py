"""Models of Vercel's AI SDK for Python. Importing this package doesn't need that SDK."""

import sys
from importlib import metadata
from typing import TYPE_CHECKING

from perdure.providers.model import Model
from perdure.providers.profile import Profile

if TYPE_CHECKING:
    import ai

__all__ = ["aisdk"]

_SERIES = "0.8"
_INSTALL = "pip install 'perdure[aisdk]'"


def aisdk(
    model: "ai.Model",
    params: "ai.InferenceRequestParams | None" = None,
    *,
    profile: Profile | None = None,
) -> Model:
    """A Perdure model from one of the AI SDK, such as `ai.get_model("anthropic/claude-opus-5")`.

    `params` are sent with each request, and a run's options are laid over them.
    """
    _check_installation()
    from perdure.providers.aisdk.model import AiSdkModel

    return AiSdkModel(model, params, profile)


def _check_installation() -> None:
    python = sys.version_info[:2]
    if python < (3, 12):
        raise ImportError(f"aisdk() needs Python 3.12 or later, not {python[0]}.{python[1]}")
    try:
        version = metadata.version("ai")
    except metadata.PackageNotFoundError:
        raise ImportError(f"aisdk() needs the package `ai`: {_INSTALL}") from None
    if not version.startswith(f"{_SERIES}."):
        raise ImportError(f"aisdk() supports `ai` {_SERIES}.x, not {version}: {_INSTALL}")
