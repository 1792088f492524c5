"""The logger that all of Perdure uses. It writes through the application's structlog setup."""

import logging
import os
import re
import sys
import traceback
from functools import partialmethod

import structlog

LIBRARY_LOGGERS = (
    *("temporalio.activity", "temporalio.worker._activity", "temporalio.worker._workflow_instance"),
    *("asyncio", "uvicorn.error"),
)
"""These log the exceptions that escape from Perdure's code."""
_SERVING = ("perdure.activities", "perdure.agents", "perdure.gateway", "perdure.workflows")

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


class Log:
    """A logger that turns exceptions into text before any processor or renderer sees them.

    Rich tracebacks, which are structlog's default, show each frame's local variables, and those
    include keys, prompts and the run's `context`.
    """

    def __init__(self) -> None:
        self._logger = structlog.get_logger("perdure")

    def _write(
        self, level: str, event: str, /, *, exc_info: BaseException | bool = False, **fields: object
    ) -> None:
        for name, value in fields.items():
            if isinstance(value, BaseException):
                fields[name] = without_credentials(f"{type(value).__name__}: {value}")
        error = sys.exception() if exc_info is True else exc_info
        if isinstance(error, BaseException):
            fields["exception"] = traceback_of(error)
        getattr(self._logger, level)(event, **fields)

    debug = partialmethod(_write, "debug")
    info = partialmethod(_write, "info")
    warning = partialmethod(_write, "warning")
    error = partialmethod(_write, "error")
    # structlog's own `exception` would attach the live exception again.
    exception = partialmethod(_write, "error", exc_info=True)


def hide_locals(record: logging.LogRecord) -> bool:
    """A filter that does the same for a library's record, if its traceback has Perdure's frames."""
    if record.exc_info and (error := record.exc_info[1]):
        frames = traceback.walk_tb(record.exc_info[2])
        if any(str(frame.f_globals.get("__name__")).startswith(_SERVING) for frame, _ in frames):
            record.msg, record.args = f"{record.getMessage()}\n{traceback_of(error)}", ()
            record.exc_info = None
    return True


def traceback_of(error: BaseException, *, with_causes: bool = True) -> str:
    lines = traceback.format_exception(error, chain=with_causes)
    return without_credentials("".join(lines).rstrip())


log = Log()
for _name in LIBRARY_LOGGERS:
    logging.getLogger(_name).addFilter(hide_locals)
