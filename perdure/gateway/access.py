"""Who may reach the gateway at all, judged by the connection and the headers."""

import hmac
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Self

from starlette.requests import Request

from perdure.gateway.grants import Authorize
from perdure.protocol.errors import PerdureError
from perdure.protocol.values import preview
from perdure.variables import variable


@dataclass(frozen=True)
class Access:
    """The checks that every request passes before its route is called."""

    token: str | None = field(repr=False)
    authorize: Authorize | None
    origins: Collection[str]
    hosts: Collection[str]

    @classmethod
    def of(
        cls,
        *,
        token: str | None = None,
        authorize: Authorize | None = None,
        open: bool = False,
        allow_origins: Collection[str] = (),
        allow_hosts: Collection[str] = (),
    ) -> Self:
        """Read the settings of `create_app`, and refuse those that leave it open unasked."""
        if token is not None and not token.strip():
            raise PerdureError("invalid_input", "the token is empty")
        origins = {_origin(text) for text in names(allow_origins)}
        token = token.strip() if token else environment_token()
        if not (token or authorize or open):
            raise PerdureError(
                "invalid_input",
                "the gateway needs a token or an `authorize` hook, since a proxy on this machine "
                "makes every caller look local; set PERDURE_GATEWAY_TOKEN to a secret, or let "
                "in all local callers with --open or open=True",
            )
        return cls(token, authorize, origins, names(allow_hosts))

    def admit(self, request: Request) -> None:
        self._check_origin(request)
        if self.token:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            right = hmac.compare_digest(given.strip().encode("latin-1"), self.token.encode())
            if scheme.lower() != "bearer":
                raise PerdureError("unauthorized", "send the token as `Authorization: Bearer …`")
            if not right:
                reason = "the bearer token, or API key, is not the gateway's token"
                raise PerdureError("unauthorized", reason)
            return
        if not self.authorize and not _on_loopback(request.scope.get("client")):
            raise PerdureError(
                "forbidden", "without a token or an authorize hook, only this machine is served"
            )
        if not self.authorize or _on_loopback(request.scope.get("server")):
            self._check_host(request)

    def _check_origin(self, request: Request) -> None:
        origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
        if site:
            own = site in ("same-origin", "none")
        else:
            own = origin is None or origin.partition("://")[2] == request.headers.get("host")
        if not (own or origin in self.origins or "*" in self.origins):
            raise PerdureError(
                "forbidden",
                f"pages from {preview(origin or 'other origins')} aren't allowed; "
                "see allow_origins or --allow-origin",
            )

    def _check_host(self, request: Request) -> None:
        """A page whose own name resolves to this machine passes for the same origin."""
        host = request.headers.get("host", "").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if not (is_loopback(name) or name in self.hosts):
            raise PerdureError(
                "forbidden",
                f"the host {preview(name)!r} isn't allowed; see allow_hosts or --allow-host",
            )


def environment_token() -> str | None:
    return variable("PERDURE_GATEWAY_TOKEN") or None


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"


def names(given: Collection[str]) -> set[str]:
    """Normalise the names in a setting, which may also be one string."""
    return {name.strip().lower() for name in ([given] if isinstance(given, str) else given)}


def _origin(text: str) -> str:
    """Spell an origin as browsers do."""
    if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[^/*\s]+/?", text):
        reason = f"{text!r} is not an origin such as https://app.example.com"
        raise PerdureError("invalid_input", reason)
    return text.removesuffix("/").removesuffix(":443" if text.startswith("https:") else ":80")


def _on_loopback(address: tuple[str, int | None] | None) -> bool:
    return address is not None and is_loopback(address[0])
