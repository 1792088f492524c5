"""The logger that all of Perdure uses. It writes through the application's structlog setup."""

import sys
import traceback
from functools import partialmethod

import structlog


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
                fields[name] = f"{type(value).__name__}: {value}"
        error = sys.exception() if exc_info is True else exc_info
        if isinstance(error, BaseException):
            fields["exception"] = "".join(traceback.format_exception(error)).rstrip()
        getattr(self._logger, level)(event, **fields)

    debug = partialmethod(_write, "debug")
    info = partialmethod(_write, "info")
    warning = partialmethod(_write, "warning")
    error = partialmethod(_write, "error")
    # structlog's own `exception` would attach the live exception again.
    exception = partialmethod(_write, "error", exc_info=True)


log = Log()
