"""AWS's calls for one account, one attempt each."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from botocore.exceptions import ClientError

from adapter_providers.aws.client import make_client, translated
from adapter_providers.groups.accounts import Throttle, login, shared
from autoscaler_adapter.errors import TransientError
from autoscaler_adapter.model.pool import Account

Reply = Mapping[str, Any]


class Api:
    """One account's AWS clients, for any thread. Each is made on first use, as that may sign in."""

    def __init__(
        self,
        account: Account,
        connect: Callable[[str, Account], Any] = make_client,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._account = account
        self._connect = connect
        self._clients: dict[str, Any] = {}
        self._connecting = threading.Lock()
        self._throttle = Throttle(clock)

    @property
    def region(self) -> str:
        return self._account.region or str(self._client("autoscaling").meta.region_name)

    def call(self, service: str, method: str, **parameters: Any) -> Reply:
        """Makes one call. An error names it as a policy would: `autoscaling:SetDesiredCapacity`."""
        client = self._client(service)
        with self._throttle.obeyed(), translated(f"{service}:{method.title().replace('_', '')}"):
            reply: Reply = getattr(client, method)(**parameters)
        return reply

    def items(self, service: str, method: str, key: str, **parameters: Any) -> list[Reply]:
        """Returns the items under `key` from every page of a call."""
        return [item for page in self.pages(service, method, **parameters) for item in page.get(key, ())]

    def pages(self, service: str, method: str, **parameters: Any) -> Iterator[Reply]:
        yield (page := self.call(service, method, **parameters))
        while token := page.get("NextToken"):
            yield (page := self.call(service, method, **parameters, NextToken=token))

    def _client(self, service: str) -> Any:
        with self._connecting:
            if service not in self._clients:
                self._clients[service] = self._connect(service, self._account)
            return self._clients[service]


def api_for(account: Account, region: str) -> Api:
    """Returns the clients that all the pools and searches of an account share in a region."""
    return shared(Api, login(account, region))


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
