"""Keeping credentials out of error messages."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

_PUBLIC_HEADER = re.compile(
    r"accept|content-|connection$|host$|user-agent$|x-stainless-|anthropic-version$", re.IGNORECASE
)


def redact(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        # A placeholder key such as "x" must not eat the letters of other words.
        pattern = re.escape(secret) if len(secret) >= 8 else rf"\b{re.escape(secret)}\b"
        text = re.sub(pattern, "[redacted]", text)
    return text


def client_secrets(client: Any) -> list[str]:
    query = [*client.default_query.values(), *client.base_url.params.values()]
    return [
        client.api_key,
        client.base_url.password,
        *header_secrets({**client.auth_headers, **client.default_headers}),
        *(value for value in query if isinstance(value, str)),
    ]


def header_secrets(headers: Mapping[str, object]) -> list[str]:
    """The header values that must not show in an error, with and without their scheme."""
    private = [value for name, value in headers.items() if not _PUBLIC_HEADER.match(name)]
    return [s for value in private if isinstance(value, str) for s in (value, *value.split()[-1:])]


def tool_secrets(tools: Iterable[object]) -> list[str]:
    """The credentials in hosted tools, such as a remote MCP server's."""
    found = []
    for tool in tools:
        if isinstance(tool, Mapping):
            tokens = {key: tool.get(key) for key in ("authorization", "authorization_token")}
            found += header_secrets({**(tool.get("headers") or {}), **tokens})
    return found
