"""The log of a long-running process: one record for each event, on standard error, with no secret in it."""

import logging
import sys
import threading
from collections.abc import Iterable
from types import TracebackType
from urllib.parse import quote, quote_plus

import structlog
from pydantic import SecretStr
from structlog.typing import EventDict, Processor

from agora_service.settings import Settings, notify_urls

_HIDDEN = "[hidden]"
_LONGEST_FIELD = 2_000
_OWN_LOGGERS = ("agora_service", "agora_predictor", "uvicorn.error")

_log = logging.getLogger(__name__)


def start_logging(settings: Settings) -> None:
    """Send every record of this process through one formatter: the libraries', warnings and crashes too."""
    handler = logging.StreamHandler()
    handler.setFormatter(log_formatter(settings))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for name in _OWN_LOGGERS:
        logging.getLogger(name).setLevel(logging.INFO)
    logging.captureWarnings(True)
    sys.excepthook = _log_crash
    threading.excepthook = lambda crash: _log_crash(crash.exc_type, crash.exc_value, crash.exc_traceback)


def log_formatter(settings: Settings) -> logging.Formatter:
    secrets = [value.get_secret_value() for _, value in settings if isinstance(value, SecretStr)]
    secrets += notify_urls(settings.notify)
    return structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=[
            structlog.processors.TimeStamper("iso", utc=True),
            structlog.stdlib.add_log_level,
            structlog.stdlib.add_logger_name,
            structlog.contextvars.merge_contextvars,
            structlog.stdlib.ExtraAdder(),
        ],
        processors=[
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            structlog.processors.format_exc_info,
            _Censor(secrets),
            _renderer(settings),
        ],
    )


def _renderer(settings: Settings) -> Processor:
    if settings.log_format == "json":
        return structlog.processors.JSONRenderer()
    # Fields are quoted, so that a line break in a request's path cannot forge a record.
    return structlog.dev.ConsoleRenderer(
        colors=False, repr_native_str=True, sort_keys=False, exception_formatter=structlog.dev.plain_traceback
    )


class _Censor:
    """Hides each secret however it is spelt, and only then shortens a field, so that no part of one is left."""

    def __init__(self, secrets: Iterable[str]) -> None:
        spellings = {spelling for secret in secrets for spelling in _spellings(secret.strip()) if spelling}
        self._spellings = sorted(spellings, key=len, reverse=True)

    def __call__(self, _logger: object, _method: str, record: EventDict) -> EventDict:
        record.pop("color_message", None)  # uvicorn's copy of the message
        return {key: self._censored(key, value) for key, value in record.items()}

    def _censored(self, key: str, value: object) -> object:
        if value is None or isinstance(value, int | float):
            return value
        text = str(value)
        for spelling in self._spellings:
            text = text.replace(spelling, _HIDDEN)
        return text if key == "exception" or len(text) <= _LONGEST_FIELD else f"{text[:_LONGEST_FIELD]}..."


def _spellings(secret: str) -> set[str]:
    raw = secret.encode(errors="surrogateescape")
    return {secret, quote(raw), quote(raw, safe=""), quote_plus(raw), repr(secret)[1:-1], repr(raw)[2:-1]}


def _log_crash(kind: type[BaseException], error: BaseException | None, trace: TracebackType | None) -> None:
    if error is not None and not isinstance(error, KeyboardInterrupt | SystemExit):
        _log.critical("An error was not handled.", exc_info=(kind, error, trace))
