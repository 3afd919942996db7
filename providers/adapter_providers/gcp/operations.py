"""Writes to a group, which GCP carries out as operations that can outlast a call."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from adapter_providers.gcp.api import Api, GroupRef, Reply
from adapter_providers.gcp.failures import is_out_of_capacity
from autoscaler_adapter.errors import (
    AdapterError,
    DeniedError,
    NotFoundError,
    OutOfCapacityError,
    RefusedError,
    TransientError,
)

_PASSING_CODES = ("RATE_LIMIT", "RATE_EXCEEDED", "NOT_READY", "INTERNAL_ERROR", "UNAVAILABLE", "TIMEOUT")


@dataclass(slots=True)
class _Write:
    what: str
    request_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    operation: str = ""
    """Once GCP has named it."""


class Operations:
    """One write at a time. Until its outcome is known, a repeat takes it up again and starts nothing new."""

    def __init__(self, api: Api, ref: GroupRef) -> None:
        self._api = api
        self._ref = ref
        self._open: _Write | None = None

    def resume(self, what: str) -> bool:
        """Waits for the running operation, so that writes land in order. True if it did `what`."""
        write = self._open
        if write is None or not write.operation:
            return False
        try:
            operation = self._api.wait(self._ref, write.operation)
        except RefusedError:
            # The group itself still tells what happened, and so does a repeat with the same request id.
            write.operation = ""
            return False
        error = self._outcome(write, operation)
        if error and write.what == what:
            raise error
        return write.what == what

    def start(self, what: str, send: Callable[[str], Reply]) -> None:
        """`send` takes the request id."""
        if self._open is None or self._open.what != what:
            self._open = _Write(what)
        write = self._open
        operation = send(write.request_id)
        write.operation = operation["name"]
        if operation.get("status") != "DONE":
            try:
                operation = self._api.wait(self._ref, write.operation)
            except RefusedError as error:
                raise TransientError(f"{what} has begun, but its outcome is not known: {error}") from error
        if failure := self._outcome(write, operation):
            raise failure

    def forget(self) -> None:
        """The group shows that no write is needed. A later one must not be taken for a repeat."""
        self._open = None

    def _outcome(self, write: _Write, operation: Reply) -> AdapterError | None:
        if operation.get("status") != "DONE":
            raise TransientError(f"{write.what} is still under way")
        self._open = None
        errors = operation.get("error", {}).get("errors", ())
        if not errors:
            return None
        codes = " ".join(each.get("code", "") for each in errors)
        message = f"{write.what}: {codes}: {'; '.join(each.get('message', '') for each in errors)}"
        if any(part in codes for part in _PASSING_CODES):
            return TransientError(message)
        if is_out_of_capacity(codes):
            return OutOfCapacityError(message)
        status = operation.get("httpErrorStatusCode", 400)
        kinds: dict[int, type[AdapterError]] = {403: DeniedError, 404: NotFoundError, 429: TransientError}
        return kinds.get(status, TransientError if status >= 500 else RefusedError)(message)
