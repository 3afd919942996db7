"""What every cloud's client needs: its endpoint, its credentials, and errors that hold no secret."""

import os
from urllib.parse import urlsplit

from autoscaler_adapter.errors import DeniedError, RefusedError
from autoscaler_adapter.model.pool import Account

CONNECT_SECONDS = 5
READ_SECONDS = 30
_LOOPBACK = ("127.0.0.1", "::1", "localhost")


class NoCredentialsError(DeniedError):
    """No credentials were found, in a Secret or by the SDK's usual chain."""


def endpoint_of(cloud: str) -> str | None:
    """Returns the address that the user set in place of the cloud's own, if any."""
    variable = f"AUTOSCALER_ADAPTER_{cloud.upper()}_ENDPOINT"
    url = os.environ.get(variable, "").strip()
    return checked_url(url, variable) if url else None


def checked_url(url: str, what: str) -> str:
    """Returns a base URL if credentials may be sent to it. Raises RefusedError, which names `what`."""
    url = url.strip().rstrip("/")
    try:
        parts = urlsplit(url)
        sound = parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in _LOOPBACK)
    except ValueError:
        sound = False
    if not sound:
        raise RefusedError(f"{what} must begin with https://, or with http:// for a loopback address")
    return url


def is_mock(endpoint: str | None) -> bool:
    """Returns whether the endpoint is a local mock (plain HTTP), which needs no sign-in."""
    return endpoint is not None and endpoint.startswith("http://")


def secret_values(account: Account, *keys: str) -> list[str] | None:
    """Returns the values of these keys in the account's Secret, or None if it has none of them."""
    values = [account.credentials.get(key, "").strip() for key in keys]
    if not any(values):
        return None
    if missing := [key for key, value in zip(keys, values, strict=True) if not value]:
        # Going on with the ambient credentials could act on another account than the one meant.
        raise DeniedError(f"the {account.cloud} Secret lacks {', '.join(missing)}")
    return values


def required_values(account: Account, **variables: str) -> list[str]:
    """Returns the values of these keys in the account's Secret, or else of each key's variable."""
    ambient = [os.environ.get(name, "").strip() for name in variables.values()]
    values = secret_values(account, *variables) or ambient
    if not all(values):
        names = ", ".join(variables.values())
        raise NoCredentialsError(f"no {account.cloud} credentials were found, in a Secret or in {names}")
    return values
