"""Where an MCP server is, and the secrets that it takes to reach it."""

import copy
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

Command = Sequence[str | os.PathLike[str]]

MIN_SECRET_LENGTH = 8
"""A shorter value is a setting such as `1` or `debug`, and hiding it would garble messages."""
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CREDENTIAL = re.compile(
    r"auth|key|token|secret|cookie|pass|signature|credential|jwt", re.IGNORECASE
)


class Target:
    """A server's `url` and `headers`, or its `command` and `env`.

    Any of these can hold a key, so messages name the server only by its `label`.
    """

    def __init__(
        self, server: str | Command, headers: Mapping[str, str], env: Mapping[str, str]
    ) -> None:
        self.headers = _checked_headers(headers)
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

    def with_headers(self, headers: object) -> "Target":
        """The same server, reached with other headers."""
        target = copy.copy(self)
        target.headers = _checked_headers(headers)
        return target

    def redact(self, text: str) -> str:
        """Hide the URL and every header, variable and argument, for an error or the log.

        An absolute path stays, since an error is often about one.
        """
        words = [word for value in self.headers.values() for word in _words(value)]
        lines = [line.strip() for value in self.env.values() for line in value.splitlines()]
        for argument in self.command[1:]:
            if not Path(argument).is_absolute():
                words += [*_words(argument), *re.split(r"[:/@?&=]", argument)]
        return _hide([self.url, *words, *lines], text)

    def redact_credentials(self, text: str) -> str:
        """Hide only the headers that are credentials. A result may well name its tenant."""
        values = [value for name, value in self.headers.items() if _CREDENTIAL.search(name)]
        return _hide([word for value in values for word in _words(value)], text)


def _words(value: str) -> list[str]:
    """The parts that a server may quote, such as a token without `Bearer`, or one cookie."""
    return [value, *value.split(), *re.split(r"[\s;,=\"]+", value)]


def _hide(values: Sequence[str], text: str) -> str:
    secrets = {value for value in values if len(value) >= MIN_SECRET_LENGTH}
    pattern = "|".join(map(re.escape, sorted(secrets, key=len, reverse=True)))
    return re.sub(pattern, "[redacted]", text) if pattern else text


def _checked_headers(headers: object) -> dict[str, str]:
    """No error quotes a value, or an invalid name, which may be a whole header by mistake."""
    if not isinstance(headers, Mapping):
        raise TypeError(f"headers must be a mapping, not {type(headers).__name__}")
    if not all(isinstance(name, str) and _HEADER_NAME.fullmatch(name) for name in headers):
        raise ValueError("headers: a name must be a word such as Authorization, without a colon")
    checked = {name: value.strip() for name, value in _texts("headers", headers).items()}
    for name, value in checked.items():
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"headers: {name} must be one line of ASCII text")
    return checked


def _texts(setting: str, values: Mapping[str, str]) -> dict[str, str]:
    for name, value in values.items():
        if not isinstance(value, str):
            raise TypeError(f"{setting}: {name} must be a string, not {type(value).__name__}")
    return dict(values)
