"""The Hetzner Cloud client, and its errors in our terms."""

from collections.abc import Iterator
from contextlib import contextmanager

from hcloud import APIException, Client

from adapter_providers.catalogue.access import CONNECT_SECONDS, READ_SECONDS, endpoint_of
from autoscaler_adapter.errors import DeniedError, TransientError


def make_client(token: str) -> Client:
    """Returns a client. The SDK retries throttling and time-outs five times, with no setting for that."""
    endpoint = (endpoint_of("hetzner") or "https://api.hetzner.cloud").removesuffix("/v1")
    return Client(token, api_endpoint=f"{endpoint}/v1", timeout=(CONNECT_SECONDS, READ_SECONDS))


@contextmanager
def translated(action: str) -> Iterator[None]:
    """Turns the SDK's errors into ours. `action` starts the message."""
    try:
        yield
    except APIException as error:
        kind = DeniedError if error.code in ("unauthorized", "forbidden", 401, 403) else TransientError
        raise kind(f"{action}: {error.code}") from error
    except OSError as error:
        raise TransientError(f"{action}: no sound answer from Hetzner ({type(error).__name__})") from error
