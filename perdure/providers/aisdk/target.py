"""Where a model of the AI SDK sends its requests."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import ai

from perdure.providers.bodies import origin_of
from perdure.providers.profile import Api, Profile, profile_of

NAMESPACE = "aisdk"

_APIS: dict[str, Api] = {
    "openai_responses": "responses",
    "openai_chat_completions": "chat",
    "anthropic_messages": "anthropic",
    "gateway_v3": "gateway",
    "gateway_v4": "gateway",
}


def has_own_client(provider: ai.Provider[Any]) -> bool:
    """Whether the address and key are those of a client that the user made."""
    return getattr(provider, "_has_user_sdk_client", False)


@dataclass(frozen=True)
class Target:
    """The API and the server that a model of the AI SDK talks to.

    `vendor` is the provider behind a gateway. Reasoning is sent back only to the same `origin`.
    """

    api: Api
    provider: str
    vendor: str
    profile: Profile
    origin: str

    @classmethod
    def of(cls, model: ai.Model, override: Profile | None = None) -> "Target":
        provider = model.provider
        try:
            api = _APIS.get((model.protocol or provider.protocol).protocol_class_id, "custom")
        except RuntimeError:  # A provider that streams by itself has no protocol.
            api = "custom"
        vendor = model.id.partition("/")[0] if api == "gateway" else provider.name
        url = str(provider.client.base_url) if has_own_client(provider) else provider.base_url
        origin = origin_of(f"{NAMESPACE}-{api}", provider.name, model.id, url)
        profile = profile_of(api, model.id, urlsplit(url).hostname or "", override)
        return cls(api, provider.name, vendor, profile, origin)
