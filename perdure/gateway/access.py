"""Who may reach the gateway at all, judged by the connection and the headers."""

import hmac
import os
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Any, TypeAlias, get_args

from starlette.requests import Request

from perdure.protocol.errors import PerdureError
from perdure.protocol.queue import IfBusy
from perdure.protocol.values import preview


@dataclass(frozen=True, kw_only=True)
class Grant:
    """What `authorize` returns to let a request through, with settings for a run that it starts.

    Args:
        context: Overrides the caller's `context`, key by key.
        labels: Overrides the caller's `labels`, key by key.
        if_busy: Overrides the caller's choice. With `queue` or `reject`, the caller can't add input
            to a run that is going, and so to one that has someone else's context.
        priority: The run's priority, which a caller can't set.
        fairness_key: The run's fairness key, which a caller can't set.
    """

    context: Mapping[str, Any] = field(default_factory=dict, repr=False)
    labels: Mapping[str, str] = field(default_factory=dict)
    if_busy: IfBusy | None = None
    priority: int | None = None
    fairness_key: str | None = None

    def __post_init__(self) -> None:
        if self.if_busy not in (None, *get_args(IfBusy)):
            raise ValueError(f"if_busy is join, queue or reject, not {self.if_busy!r}")


Authorize: TypeAlias = Callable[[Request, str | None, str], bool | Grant | Awaitable[bool | Grant]]
"""Takes the request, the agent and the run id. The agent is None if it can't be known."""


@dataclass(frozen=True)
class Access:
    token: str | None = field(repr=False)
    authorize: Authorize | None
    origins: Collection[str]
    hosts: Collection[str]

    def admit(self, request: Request) -> None:
        self._check_origin(request)
        if self.token:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            right = hmac.compare_digest(given.strip().encode("latin-1"), self.token.encode())
            if scheme.lower() != "bearer" or not right:
                raise PerdureError("unauthorized", "send the token as `Authorization: Bearer …`")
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
    return os.environ.get("PERDURE_GATEWAY_TOKEN", "").strip() or None


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"


def _on_loopback(address: tuple[str, int | None] | None) -> bool:
    return address is not None and is_loopback(address[0])
