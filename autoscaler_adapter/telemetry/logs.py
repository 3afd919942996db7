"""Log formats. Everything goes to standard error, one line a record."""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime

from autoscaler_adapter.model.text import printable

_OWN_LOGGERS = ("autoscaler_adapter", "adapter_providers")


def _message(record: logging.LogRecord) -> str:
    """An unexpected exception shows its type and place only: its text may quote a secret."""
    message = record.getMessage()
    if record.exc_info and record.exc_info[0]:
        frames = traceback.extract_tb(record.exc_info[2])[-3:]
        places = ", ".join(f"{frame.filename.rsplit('/', 1)[-1]}:{frame.lineno}" for frame in frames)
        message += f" ({record.exc_info[0].__name__} at {places})"
    return message


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")


class _Notice(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = "notice" if record.levelno <= logging.INFO else record.levelname.lower()
        return f"{level}: {printable(_message(record))}"


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"{_time(record)} {record.levelname.lower()}: {printable(_message(record))}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = record.levelname.lower()
        return json.dumps(
            {"time": _time(record), "level": level, "logger": record.name, "message": _message(record)}
        )


def _install(formatter: logging.Formatter, level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(formatter)
    for name in _OWN_LOGGERS:
        logger = logging.getLogger(name)
        logger.handlers = [handler]
        logger.setLevel(level.upper())
    # SDKs log requests and replies, credentials included. Their failures reach us as exceptions.
    if not logging.getLogger().handlers:
        logging.getLogger().addHandler(logging.NullHandler())


def log_notices() -> None:
    """For commands that run once."""
    _install(_Notice(), "info")


def log_for_server(log_format: str, level: str) -> None:
    _install(_Json() if log_format == "json" else _Text(), level)
