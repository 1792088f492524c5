"""The logger that all of Perdure uses. It writes through the application's structlog setup."""

import logging
import sys
import traceback
from functools import partialmethod

import structlog

from perdure.credentials import without_credentials

LIBRARY_LOGGERS = (
    *("temporalio.activity", "temporalio.worker._activity", "temporalio.worker._workflow_instance"),
    *("asyncio", "uvicorn.error"),
)
"""These log the exceptions that escape from Perdure's code."""
_SERVING = ("perdure.activities", "perdure.agents", "perdure.gateway", "perdure.workflows")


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
