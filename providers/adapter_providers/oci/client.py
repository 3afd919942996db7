"""The OCI compute client, and its errors in our terms."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from oci import config, exceptions, retry
from oci.circuit_breaker import NoCircuitBreakerStrategy
from oci.core import ComputeClient

from adapter_providers.catalogue.access import CONNECT_SECONDS, READ_SECONDS, endpoint_of
from autoscaler_adapter.errors import DeniedError, TransientError, error_for_status, with_retry_after


def make_client(login: Mapping[str, str] | str, region: str) -> tuple[Any, str]:
    """Returns a compute client and the tenancy. `login` is the SDK's settings, or their file."""
    endpoint = endpoint_of("oci")
    try:
        settings = config.from_file(login) if isinstance(login, str) else login
        client = ComputeClient(
            {**settings, "region": region},
            timeout=(CONNECT_SECONDS, READ_SECONDS),
            retry_strategy=retry.NoneRetryStrategy(),
            circuit_breaker_strategy=NoCircuitBreakerStrategy(),
            **({"service_endpoint": endpoint} if endpoint else {}),
        )
    except (exceptions.ClientError, ValueError, OSError) as error:
        # Not chained: the cause can quote the key.
        raise DeniedError(f"the OCI credentials are not usable ({type(error).__name__})") from None
    return client, settings["tenancy"]


@contextmanager
def translated(action: str) -> Iterator[None]:
    """Turns the SDK's errors into ours. `action` starts the message."""
    try:
        yield
    except exceptions.ServiceError as error:
        # OCI hides a missing permission behind a 404.
        status = 403 if error.code == "NotAuthorizedOrNotFound" else error.status
        ours = error_for_status(status, f"{action}: {error.status} {error.code}")
        raise with_retry_after(ours, error.headers.get("Retry-After")) from error
    except OSError as error:
        raise TransientError(f"{action}: no sound answer from OCI ({type(error).__name__})") from error
