"""Calls to the clouds whose list of types is a JSON request or two, and needs no SDK."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from adapter_providers.catalogue.access import READ_SECONDS, error_for_status
from autoscaler_adapter.errors import DeniedError, RefusedError, TransientError, with_retry_after
from autoscaler_adapter.model.frozen import EMPTY

if TYPE_CHECKING:
    from email.message import Message


@dataclass(frozen=True, slots=True, repr=False)
class Answer:
    """A successful reply."""

    body: Any
    headers: "Message"


def call(
    action: str, url: str, headers: Mapping[str, str] = EMPTY, body: Any = None, *, as_form: bool = False
) -> Answer:
    """Makes one GET, or a POST if there is a body. An error never quotes the reply, which may echo a key."""
    from http.client import HTTPException
    from urllib.error import HTTPError
    from urllib.request import Request, urlopen

    request = Request(url, headers={"Accept": "application/json", "User-Agent": "autoscaler-adapter"})
    if body is not None:
        request.data = (urlencode(body) if as_form else json.dumps(body)).encode()
        kind = "x-www-form-urlencoded" if as_form else "json"
        request.add_header("Content-Type", f"application/{kind}")
    for name, value in headers.items():
        # Credentials must not follow a redirect to another host.
        request.add_unredirected_header(name, value)
    try:
        with urlopen(request, timeout=READ_SECONDS) as response:
            return Answer(json.load(response), response.headers)
    except HTTPError as error:
        with error:
            ours = error_for_status(error.code, f"{action}: HTTP {error.code}")
            raise with_retry_after(ours, error.headers.get("Retry-After")) from None
    except (OSError, HTTPException, ValueError) as error:
        raise TransientError(f"{action}: no sound answer ({type(error).__name__})") from None


def oauth_header(url: str, client_id: str, secret: str, *, as_form: bool, **more: str) -> dict[str, str]:
    """Signs in with OAuth 2 client credentials. A token lasts minutes, so each listing gets its own."""
    grant = {"grant_type": "client_credentials", "client_id": client_id, "client_secret": secret, **more}
    try:
        token = call("signing in", url, body=grant, as_form=as_form).body["access_token"]
    except RefusedError as error:
        # OAuth answers 400 to a wrong secret.
        raise DeniedError(str(error)) from error
    return {"Authorization": f"Bearer {token}"}
