"""Log formats. Everything goes to standard error, one line a record."""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime

from autoscaler_adapter.errors import shortened
from autoscaler_adapter.model.text import printable

_OWN_LOGGERS = ("autoscaler_adapter", "adapter_providers")


def _message(record: logging.LogRecord) -> str:
    """Returns the message, with only the type and place of an exception: its text may quote a secret."""
    message = shortened(record.getMessage())
    if record.exc_info and record.exc_info[0]:
        frames = traceback.extract_tb(record.exc_info[2])[-3:]
        places = ", ".join(f"{frame.filename.rsplit('/', 1)[-1]}:{frame.lineno}" for frame in frames)
        message += f" ({record.exc_info[0].__name__} at {places})"
    return message


class _Formatter(logging.Formatter):
    def __init__(self, log_format: str) -> None:
        super().__init__()
        self._format = log_format

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), _message(record)
        if self._format == "json":
            return json.dumps({"time": time, "level": level, "logger": record.name, "message": message})
        if self._format == "text":
            return f"{time} {level}: {printable(message)}"
        return f"{'notice' if record.levelno <= logging.INFO else level}: {printable(message)}"


def configure_logs(log_format: str = "notices", level: str = "info") -> None:
    """Logs to standard error: `text` or `json` for `serve`, or `notices`, which have no time."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(log_format))
    for name in _OWN_LOGGERS:
        logger = logging.getLogger(name)
        logger.handlers = [handler]
        logger.setLevel(level.upper())
    # SDKs log requests and replies, credentials included. Their failures reach us as exceptions.
    if not logging.getLogger().handlers:
        logging.getLogger().addHandler(logging.NullHandler())
