"""Which servers may be sent a request's credentials."""

from collections.abc import Iterable
from contextlib import suppress

import httpx2

from perdure.providers.errors import ModelError
from perdure.variables import variable

OPENAI = "https://api.openai.com/v1"
ANTHROPIC = "https://api.anthropic.com"
OLLAMA = "https://ollama.com"
MAX_REDIRECTS = 20


def is_among(address: str, known: Iterable[str]) -> bool:
    """Whether a base URL is one of the `known` ones, however it is spelt.

    The path counts, because a gateway can lead to another vendor under each path.
    """
    with suppress(httpx2.InvalidURL):
        place = _place(address)
        return any(_place(other) == place for other in known if other)
    return False


def takes_environment(address: str, prefix: str, vendor: str) -> bool:
    """Whether the credentials in the variables that begin with `prefix` are for this base URL."""
    with suppress(httpx2.InvalidURL):
        url, own = httpx2.URL(address), httpx2.URL(vendor)
        # A vendor has regional hosts below its own, such as eu.api.openai.com.
        if (url.scheme, url.port) == ("https", None) and f".{url.host}".endswith(f".{own.host}"):
            return True
    return is_among(address, [variable(f"{prefix}_BASE_URL")])


def _place(address: str) -> tuple[str, str, int | None, str]:
    url = httpx2.URL(address.strip())
    return url.scheme, url.host, url.port, url.path.rstrip("/").removesuffix("/v1")


def redirect_in(response: httpx2.Response, model: str, followed: int) -> httpx2.Request | None:
    """The request that a redirect asks for. One that leaves its server is a `ModelError`.

    httpx would follow it, and would withhold only `Authorization`. Keys also travel in other
    headers, and the body holds the conversation and its tools' tokens.
    """
    if (request := response.next_request) is None:
        return None
    if not _is_same_server(response.request.url, request.url):
        server = f"{request.url.scheme}://{request.url.netloc.decode()}"
        raise _redirected(f"{model} redirects to another server, {server}, which was sent nothing")
    if followed >= MAX_REDIRECTS:
        raise _redirected(f"{model} redirects more than {MAX_REDIRECTS} times in a row")
    return request


def _is_same_server(old: httpx2.URL, new: httpx2.URL) -> bool:
    is_upgrade = (old.scheme, old.port, new.scheme, new.port) == ("http", None, "https", None)
    return old.host == new.host and (is_upgrade or (old.scheme, old.port) == (new.scheme, new.port))


def _redirected(problem: str) -> ModelError:
    advice = "set the model's base URL to the address that serves it"
    return ModelError("provider", f"{problem}; {advice}", suggested=False, replay_safety="safe")
