"""Hiding credentials in text that is logged, or that goes to a model."""

import os
import re

MIN_SECRET_LENGTH = 8
"""A shorter value is a setting such as `1` or `debug`, and hiding it would garble messages."""
_SECRET = r"(?:key|token|secret|passw(?:or)?d|pwd|signature|credentials?|authorization|cookie)"
_SECRET_VARIABLE = re.compile(rf"(?<!^OLD)(?!^PWD$){_SECRET}$|SECRET_|_KEY_ID$", re.IGNORECASE)
_CREDENTIALS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(://)[^\s/]+(?=@)",  # A URL's user and password.
        r"([?&][\w.%\[\]-]{1,64}=)[^\s&'\"<>]+",  # A key can have any name in a URL's query.
        r"(\b(?:bearer|basic) )(?=[a-z]*[^a-z\s])[\w.~+/=-]{8,}",
        r"(header value )b?['\"].*",
        rf"({_SECRET}['\"]?(?:=|: ?| = ))"
        r"(?:b?'[^'\n]*'|b?\"[^\"\n]*\"|\w+ \[redacted\]|[^\s,;&'\"]+)",
        r"()\b(?:[sr]k[-_]|gh[pousr]_|xox[a-z]-|AIza|eyJ)[\w.-]{16,}",  # Vendors' keys, and JWTs.
    )
]
_URL = re.compile(r"(://[^\s/]+)(/[^\s'\"<>?]+)")
_TOKEN_IN_PATH = re.compile(r"(?<=/)(?=[\w:-]*\d)[\w:-]{20,}")


def without_credentials(text: str) -> str:
    """Hide the secrets of this process's environment, and whatever has the form of a credential."""
    values = {value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)}
    for value in sorted(values, key=len, reverse=True):
        if len(value) >= MIN_SECRET_LENGTH:
            text = text.replace(value, "[redacted]")
    for pattern in _CREDENTIALS:
        text = pattern.sub(r"\1[redacted]", text)
    return _URL.sub(lambda url: url[1] + _TOKEN_IN_PATH.sub("[redacted]", url[2]), text)
