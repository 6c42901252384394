"""Every log line, the libraries' included, goes through structlog to standard error."""

import logging
import sys

import structlog
from structlog.typing import Processor

from berth.service.options import LogFormat, LogLevel


def configure_logs(level: LogLevel, style: LogFormat) -> None:
    number = logging.getLevelNamesMapping()[level.upper()]
    terminal = sys.stderr.isatty()
    renderer: Processor
    if style is LogFormat.JSON or (style is LogFormat.AUTO and not terminal):
        renderer = structlog.processors.JSONRenderer()
    else:
        renderer = structlog.dev.ConsoleRenderer(colors=terminal)
    common: list[Processor] = [
        structlog.stdlib.add_log_level,
        structlog.stdlib.add_logger_name,
        structlog.processors.TimeStamper(fmt="iso"),
        # As plain text: a richer traceback would print local variables, tokens among them.
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[*common, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        # A call below the level returns at once, so the hot path can log each pod at debug.
        wrapper_class=structlog.make_filtering_bound_logger(number),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(renderer, foreign_pre_chain=common))
    # The libraries' info lines are about their own workings, so they show only at debug.
    libraries = number if level is LogLevel.DEBUG else max(number, logging.WARNING)
    logging.basicConfig(handlers=[handler], level=libraries, force=True)
    logging.getLogger("berth").setLevel(number)
    logging.captureWarnings(True)
