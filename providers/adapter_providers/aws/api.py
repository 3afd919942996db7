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
    """For one thread. A client is made at its first call, as that may look for credentials."""

    def __init__(self, account: Account, connect: Callable[[str, Account], Any] = make_client) -> None:
        self._account = account
        self._connect = connect
        self._clients: dict[str, Any] = {}

    @property
    def region(self) -> str:
        return self._account.region or str(self._client("autoscaling").meta.region_name)

    def call(self, service: str, method: str, **parameters: Any) -> Reply:
        """An error names the call as a policy would: `autoscaling:SetDesiredCapacity`."""
        client = self._client(service)
        with translated(f"{service}:{method.title().replace('_', '')}"):
            reply: Reply = getattr(client, method)(**parameters)
        return reply

    def items(self, service: str, method: str, key: str, **parameters: Any) -> list[Reply]:
        """From every page."""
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
    """By AWS's clock, which also dates its activities. Ours may differ by minutes."""
    try:
        at = parsedate_to_datetime(reply["ResponseMetadata"]["HTTPHeaders"]["date"])
    except (KeyError, ValueError):
        return datetime.now(UTC)
    return at.replace(tzinfo=at.tzinfo or UTC)


def had_no_effect(error: TransientError) -> bool:
    """Whether AWS turned the call away, as when it throttles. Otherwise the call may have gone through."""
    cause = error.__cause__
    return isinstance(cause, ClientError) and cause.response.get("ResponseMetadata", {}).get(
        "HTTPStatusCode"
    ) in range(400, 500)
