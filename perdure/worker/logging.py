"""Logging for the processes that Perdure starts. As a library it leaves logging alone."""

import logging
import sys
from contextlib import suppress

import structlog
from structlog.typing import Processor
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig

from perdure.log import LIBRARY_LOGGERS, hide_locals


def configure_logging(json: bool = False, level: str = "info") -> None:
    shared: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    # Tracebacks are plain, because rich ones show local variables, and those include keys.
    render: list[Processor] = (
        [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
        if json
        else [
            structlog.dev.ConsoleRenderer(
                colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
            )
        ]
    )
    structlog.configure(
        processors=[*shared, *render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=shared,
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *render],
        )
    )
    # Libraries stay at warnings whatever the level, since their debug lines can hold headers.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    # These renderers are safe, and they keep a traceback in a field of its own.
    for name in LIBRARY_LOGGERS:
        logging.getLogger(name).removeFilter(hide_locals)
    # Our activities log their own failures, without the stack trace.
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)


def forward_core_logs() -> None:
    """Temporal's core would print coloured lines. An application's own runtime stays as it is."""
    forwarding = LogForwardingConfig(logging.getLogger("temporalio.core"))
    config = LoggingConfig(LoggingConfig.default.filter, forwarding)
    with suppress(RuntimeError):
        Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=config)))
