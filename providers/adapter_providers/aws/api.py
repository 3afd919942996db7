"""AWS's calls for one account, one attempt each."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from botocore.exceptions import ClientError

from adapter_providers.aws.client import make_client, translated
from autoscaler_adapter.errors import TransientError
from autoscaler_adapter.model.pool import Account

Reply = Mapping[str, Any]


class Api:
    """One account's AWS clients, for one thread. Each is made on first use, as that may sign in."""

    def __init__(self, account: Account, connect: Callable[[str, Account], Any] = make_client) -> None:
        self._account = account
        self._connect = connect
        self._clients: dict[str, Any] = {}

    @property
    def region(self) -> str:
        return self._account.region or str(self._client("autoscaling").meta.region_name)

    def call(self, service: str, method: str, **parameters: Any) -> Reply:
        """Makes one call. An error names it as a policy would: `autoscaling:SetDesiredCapacity`."""
        client = self._client(service)
        with translated(f"{service}:{method.title().replace('_', '')}"):
            reply: Reply = getattr(client, method)(**parameters)
        return reply

    def items(self, service: str, method: str, key: str, **parameters: Any) -> list[Reply]:
        """Returns the items under `key` from every page of a call."""
        page = self.call(service, method, **parameters)
        items = list(page.get(key, ()))
        while token := page.get("NextToken"):
            page = self.call(service, method, **parameters, NextToken=token)
            items += page.get(key, ())
        return items

    def _client(self, service: str) -> Any:
        if service not in self._clients:
            self._clients[service] = self._connect(service, self._account)
        return self._clients[service]


def answered_at(reply: Reply) -> datetime:
    """Returns the reply's time by AWS's clock, which dates its activities and may be minutes from ours."""
    try:
        at = parsedate_to_datetime(reply["ResponseMetadata"]["HTTPHeaders"]["date"])
    except (KeyError, ValueError):
        return datetime.now(UTC)
    return at.replace(tzinfo=at.tzinfo or UTC)


def had_no_effect(error: TransientError) -> bool:
    """Returns whether AWS rejected the call, as when it throttles. Otherwise it may have gone through."""
    cause = error.__cause__
    return isinstance(cause, ClientError) and cause.response.get("ResponseMetadata", {}).get(
        "HTTPStatusCode"
    ) in range(400, 500)
