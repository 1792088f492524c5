"""Where an MCP server is, and the secrets that it takes to reach it."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

Command = Sequence[str | os.PathLike[str]]

MIN_SECRET_LENGTH = 8
"""A shorter value is a setting such as `1` or `debug`, and hiding it would garble messages."""


class Target:
    """A server's `url` and `headers`, or its `command` and `env`.

    Any of these can hold a key, so messages name the server only by its `label`.
    """

    def __init__(
        self, server: str | Command, headers: Mapping[str, str], env: Mapping[str, str]
    ) -> None:
        self.headers = {name: value.strip() for name, value in _texts("headers", headers).items()}
        self.env = _texts("env", env)
        self.url, self.command = "", []
        if isinstance(server, str):
            self.url = server.strip()
            url = urlsplit(self.url)
            if url.scheme not in ("http", "https") or not url.hostname:
                raise ValueError("give an http(s) URL, or a command as a list: ['uvx', 'server']")
            place = url.netloc.rpartition("@")[2]
        else:
            self.command = [os.fspath(part) for part in server]
            if not self.command:
                raise ValueError("the command is empty")
            place = Path(self.command[0]).name
        self.label = f"the MCP server {place}"
        if self.env if self.url else self.headers:
            raise ValueError("`headers` go with a URL, and `env` with a command")
        for name, value in self.headers.items():
            if not (value.isascii() and value.isprintable()):
                raise ValueError(f"headers: {name} must be one line of ASCII text")

    def redact(self, text: str) -> str:
        """Servers quote the keys that they refuse, with or without the word `Bearer`."""
        words = [word for value in self.headers.values() for word in value.split()]
        lines = [line.strip() for value in self.env.values() for line in value.splitlines()]
        secrets = [s for s in (self.url, *words, *lines) if len(s) >= MIN_SECRET_LENGTH]
        pattern = "|".join(map(re.escape, sorted(secrets, key=len, reverse=True)))
        return re.sub(pattern, "[redacted]", text) if pattern else text


def _texts(setting: str, values: Mapping[str, str]) -> dict[str, str]:
    for name, value in values.items():
        if not isinstance(value, str):
            raise TypeError(f"{setting}: {name} must be a string, not {type(value).__name__}")
    return dict(values)
