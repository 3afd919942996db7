import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from adapter_providers.groups.listing import Intervals, Listing, Reader
from adapter_providers.groups.pool_builder import Memo
from autoscaler_adapter.errors import DeniedError, NotFoundError, TransientError, with_retry_after
from tests.contract.harness import Clock


class Cloud:
    def __init__(self):
        self.groups, self.calls, self.clock = dict.fromkeys("abc", "at rest"), [], Clock()
        self.before_reply = lambda: None
        self.listing = Listing(
            self.list, self.get, lambda group: group != "growing", Intervals(10, 2), self.clock
        )
        self.readers = {name: Reader(self.listing, name) for name in self.groups}
        self.read_all()
        self.calls.clear()

    def list(self, names):
        self.calls.append(names)
        reply = dict(self.groups)
        self.before_reply()
        return reply

    def get(self, name):
        self.calls.append(name)
        if name not in self.groups:
            raise NotFoundError(name)
        return self.groups[name]

    def read_all(self):
        return [reader.read() for reader in self.readers.values()]

    def fail_listings(self, error):
        def fail():
            raise error

        self.before_reply = fail
        self.clock.now += 10


@pytest.fixture
def cloud():
    return Cloud()


@pytest.mark.parametrize(("state", "listings"), [("at rest", 3), ("growing", 15)])
def test_listings_keep_their_interval_however_often_pools_read(cloud, state, listings):
    cloud.groups["b"] = state
    cloud.readers["b"].read_fresh()
    for _ in range(30):
        cloud.clock.now += 1
        cloud.read_all()
    assert cloud.calls == ["b"] + [["a", "b", "c"]] * listings


@pytest.mark.parametrize("how", ["write", "failed write", "fresh read", "write under older credentials"])
def test_a_slow_listing_never_hides_a_later_write_or_read(cloud, how):
    begun, released, reader = threading.Event(), threading.Event(), cloud.readers["b"]
    if how == "write under older credentials":
        reader = Reader(cloud.listing, "b")
    cloud.before_reply = lambda: (begun.set(), released.wait(60))
    cloud.clock.now += 10
    with ThreadPoolExecutor(1) as threads:
        slow = threads.submit(cloud.readers["a"].read)
        assert begun.wait(60)
        cloud.groups["b"] = "resized"
        if how == "fresh read":
            reader.read_fresh()
        elif how != "write under older credentials":
            with suppress(TransientError), reader.writing():
                if how == "failed write":
                    raise TransientError
        released.set()
        slow.result()
    assert reader.read() == "resized"


def test_a_write_that_reads_lag_behind_is_looked_for_promptly(cloud):
    with cloud.readers["a"].writing():
        pass
    assert cloud.readers["a"].read() == "at rest"
    cloud.groups["a"] = "resized"
    cloud.clock.now += 2
    assert cloud.readers["a"].read() == "resized"


@pytest.mark.parametrize(("retry_after", "calls"), [(None, 3), (60, 1), (10**9, 1)])
def test_pools_share_a_failure_and_wait_as_long_as_they_are_told(cloud, retry_after, calls):
    cloud.fail_listings(TransientError("throttled", retry_after=retry_after))
    for _ in range(3):
        for reader in cloud.readers.values():
            with pytest.raises(TransientError):
                reader.read()
        cloud.clock.now += 20
    assert len(cloud.calls) == calls
    cloud.before_reply = lambda: None
    cloud.clock.now += 240 if retry_after == 10**9 else 0
    assert cloud.read_all() == ["at rest"] * 3


def test_a_refused_listing_leaves_each_group_to_be_read_alone_for_a_while(cloud):
    cloud.fail_listings(DeniedError("no right to list"))
    assert cloud.read_all() == cloud.read_all() == ["at rest"] * 3
    cloud.before_reply = lambda: None
    cloud.clock.now += 60
    cloud.read_all()
    assert cloud.calls == [["a", "b", "c"], "a", "b", "c", ["a", "b", "c"]]


def test_a_missing_group_fails_alone_and_causes_no_more_listings(cloud):
    del cloud.groups["a"]
    cloud.clock.now += 10
    for _ in range(2):
        with pytest.raises(NotFoundError):
            cloud.readers["a"].read()
    assert cloud.readers["b"].read() == "at rest"
    assert cloud.calls == [["a", "b", "c"], "a", "a"]


def test_a_removed_pools_group_is_no_longer_listed(cloud):
    del cloud.readers["a"]
    cloud.clock.now += 10
    cloud.read_all()
    assert cloud.calls == [["b", "c"]]


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), ("Wed, 21 Oct 2015 07:28:00 GMT", 0), ("soon", None), ("-1", None), (None, None)],
)
def test_retry_after_is_seconds_or_a_date(header, seconds):
    assert with_retry_after(TransientError(), header).retry_after == seconds


def test_values_that_were_kept_together_are_renewed_one_at_a_time():
    clock, asked = Clock(), []
    memo = Memo(clock, 120)
    for clock.now in range(0, 750, 15):
        for key in map(str, range(50)):
            memo.get(key, lambda key=key: asked.append((clock.now, key)))
    renewals = asked[50:]
    assert len({key for _, key in renewals}) == 50
    assert max(sum(start <= at < start + 30 for at, _ in renewals) for start, _ in renewals) == 3
