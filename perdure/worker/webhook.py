"""A webhook's address and key, and signing by the Standard Webhooks scheme."""

import base64
import hmac
import time

import httpx

from perdure.protocol.errors import PerdureError

MIN_KEY_BYTES = 24


class Webhook:
    """Hears when a run needs approval, pauses or ends.

    Public members: none.

    Args:
        url: Where to POST. It may hold a token: it is as secret as the secret.
        secret: `whsec_` and the key in base64, as the receiver has it.
    """

    def __init__(self, url: str, secret: str) -> None:
        self._url, self._key = _parse_url(url.strip()), _parse_secret(secret.strip())

    def request(self, id: str, body: bytes) -> httpx.Request:
        now = str(int(time.time()))
        digest = hmac.digest(self._key, f"{id}.{now}.".encode() + body, "sha256")
        headers = {
            "content-type": "application/json",
            "user-agent": "perdure",
            "webhook-id": id,
            "webhook-timestamp": now,
            "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
        }
        return httpx.Request("POST", self._url, headers=headers, content=body)


def _parse_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        raise PerdureError("invalid_input", "the webhook's URL must be like https://host/path")
    return url


def _parse_secret(text: str) -> bytes:
    encoded = text.removeprefix("whsec_").rstrip("=")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < MIN_KEY_BYTES:
        raise PerdureError(
            "invalid_input",
            f"the webhook's secret must be {MIN_KEY_BYTES} or more bytes in base64; "
            "make one with: echo whsec_$(openssl rand -base64 32)",
        )
    return key
