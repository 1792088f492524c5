"""Where a model of the AI SDK sends its requests, and which credentials may go there.

The AI SDK sends the key in a provider's variable to whichever base URL that provider was given.
"""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import ai
from ai import _modelsdev

from perdure.providers import addresses
from perdure.providers.bodies import origin_of
from perdure.providers.clients import drop_environment
from perdure.providers.profile import Api, Profile, profile_of

NAMESPACE = "aisdk"

_APIS: dict[str, Api] = {
    "openai_responses": "responses",
    "openai_chat_completions": "chat",
    "anthropic_messages": "anthropic",
    "gateway_v3": "gateway",
    "gateway_v4": "gateway",
}
_VENDORS = {"openai": addresses.OPENAI, "anthropic": addresses.ANTHROPIC}


def has_own_client(provider: ai.Provider[Any]) -> bool:
    """Whether the address and key are those of a client that the user made."""
    return getattr(provider, "_has_user_sdk_client", False)


def credentials_of(provider: ai.Provider[Any]) -> object:
    """The key and the headers that tell a provider's account from another on the same server."""
    client = provider.client if has_own_client(provider) else None
    own = getattr(client, "api_key", None), getattr(client, "_custom_headers", None)
    return provider.api_key, dict(provider.headers), own


@dataclass(frozen=True)
class Destination:
    """The API and the server that a model of the AI SDK talks to."""

    api: Api
    provider: str
    vendor: str
    """The provider behind a gateway."""
    profile: Profile
    origin: str
    """Reasoning is sent back only to the origin that it came from."""

    @classmethod
    def of(cls, model: ai.Model, override: Profile | None = None) -> "Destination":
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


def must_withhold_key(model: ai.Model) -> bool:
    """Whether the model's key would come from the environment, and is for another server."""
    provider = model.provider
    name = provider.api_key_env
    if has_own_client(provider) or provider.api_key_value or not name or provider.env.get(name):
        return False
    if provider.provider_class_id == "gateway":
        own = type(provider).model_fields["default_base_url"].default
        return not addresses.is_among(provider.base_url, [own])
    listed = _modelsdev.get_provider_by_id(provider.name)
    if listed is None or name not in listed.env:  # The user has paired this variable and address.
        return False
    if provider.name in _VENDORS:
        return not _takes_environment(provider.base_url, provider.name)
    entry = _modelsdev.get_model_by_id(f"{listed.id}:{model.id}")
    urls = [listed.api, entry.provider_config.api if entry and entry.provider_config else None]
    # A listed address can hold variables, so it is compared before they are filled in.
    url = provider.default_base_url
    return not (url in urls or addresses.is_among(url, filter(None, urls)))


def drop_foreign_headers(client: Any, provider: ai.Provider[Any]) -> None:
    """Take the headers in a vendor's variables off a client that leads to another server."""
    sdk = type(client).__module__.partition(".")[0]
    if sdk in _VENDORS and not _takes_environment(provider.base_url, sdk):
        own = dict(provider.headers)
        if version := getattr(provider, "anthropic_version", None):
            own["anthropic-version"] = version
        drop_environment(client, own)


def _takes_environment(url: str, vendor: str) -> bool:
    return addresses.takes_environment(url.strip(), vendor.upper(), _VENDORS[vendor])
