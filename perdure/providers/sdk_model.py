"""What the models that go through a provider's own SDK have in common."""

import copy
from typing import ClassVar, Generic, Self, TypeVar

from perdure.providers.clients import SharedClients
from perdure.providers.profile import Api, Profile, profile_of

SdkClient = TypeVar("SdkClient")


class SdkModel(Generic[SdkClient]):
    """A model's name, with the client to reach it or the address and key to make one."""

    _prefix: ClassVar[str]
    _api: ClassVar[Api]
    _client_types: tuple[type[SdkClient], ...]
    _shared_client: SharedClients[SdkClient]

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        client: SdkClient | None = None,
        profile: Profile | None = None,
    ) -> None:
        if client is not None and not isinstance(client, self._client_types):
            kind = self._client_types[0]
            wanted = f"{kind.__module__.partition('.')[0]}.{kind.__name__}"
            raise TypeError(f"client must be an {wanted}, not {type(client).__name__}")
        if client and (base_url or api_key):
            raise ValueError("pass either client, or base_url and api_key: a client has its own")
        if not isinstance(profile, Profile | None):
            raise TypeError(f"profile must be a Profile, not {type(profile).__name__}")
        self._model = model
        self._base_url = base_url
        self._api_key = api_key
        self._client = client
        self._override = profile

    @property
    def name(self) -> str:
        return f"{self._prefix}:{self._model}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._model!r})"

    def _with_name(self, name: str) -> Self:
        other = copy.copy(self)
        other._model = name
        return other

    def _profile(self, host: str) -> Profile:
        return profile_of(self._api, self._model, host, self._override)

    def _connect(self) -> SdkClient:
        return self._client or self._shared_client(self._base_url, self._api_key)
