"""The Azure compute client, and its errors in our terms."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from azure.core.exceptions import AzureError, ClientAuthenticationError, HttpResponseError
from azure.core.pipeline.policies import SansIOHTTPPolicy
from azure.identity import ClientSecretCredential, DefaultAzureCredential
from azure.mgmt.compute import ComputeManagementClient

from adapter_providers.catalogue.access import (
    CONNECT_SECONDS,
    READ_SECONDS,
    endpoint_of,
    error_for_status,
    is_mock,
)
from autoscaler_adapter.errors import DeniedError, TransientError

_ONE_ATTEMPT = {"retry_total": 0, "connection_timeout": CONNECT_SECONDS, "read_timeout": READ_SECONDS}


def make_client(subscription: str, principal: list[str] | None) -> Any:
    """Returns a compute client, signed in as `principal` (tenant, client, secret) or by the SDK's chain."""
    endpoint = endpoint_of("azure")
    options: dict[str, Any] = {"base_url": endpoint} if endpoint else {}
    if is_mock(endpoint):
        credential, options["authentication_policy"] = object(), SansIOHTTPPolicy()
    elif principal:
        try:
            credential = ClientSecretCredential(*principal, **_ONE_ATTEMPT)
        except ValueError:
            raise DeniedError("tenantid in the azure Secret is not a tenant's id") from None
    else:
        credential = DefaultAzureCredential()
    return ComputeManagementClient(credential, subscription, **options, **_ONE_ATTEMPT)


@contextmanager
def translated(action: str) -> Iterator[None]:
    """Turns the SDK's errors into ours. `action` starts the message."""
    try:
        yield
    except ClientAuthenticationError as error:
        raise DeniedError(f"{action}: signing in to Azure failed") from error
    except HttpResponseError as error:
        code = error.error.code if error.error else error.reason
        raise error_for_status(error.status_code, f"{action}: {error.status_code} {code}") from error
    except AzureError as error:
        raise TransientError(f"{action}: no sound answer from Azure ({type(error).__name__})") from error
