"""What the contract suite cannot tell: the ways of the autoscaler's own providers behind its wrapper."""

from types import SimpleNamespace

import pytest
from grpc import StatusCode

from adapter_providers.externalgrpc.api import Api
from adapter_providers.externalgrpc.backend import CACHE_SECONDS, UNANSWERED_SECONDS, NodeGroupBackend
from adapter_providers.externalgrpc.connection import Connection, Upstream
from adapter_providers.externalgrpc.nodes import Nodes
from autoscaler_adapter._proto import externalgrpc_pb2 as wire
from autoscaler_adapter.errors import DeniedError, NotFoundError, RefusedError, TransientError
from autoscaler_adapter.model.group import Instance, InstanceState, LaunchFailure
from tests.contract.harness import Clock
from tests.support.fake_upstream import Group, Provider, StatusError, an_instance
from tests.support.pki import Authority

INCREASE, DELETE = "NodeGroupIncreaseSize", "NodeGroupDeleteNodes"


class Bench:
    def __init__(self, client=None):
        self.group, self.clock = Group("gpu", 2), Clock()
        self.provider = Provider(self.group)
        self.backend = NodeGroupBackend(Api(self.provider, self.clock), "gpu", Nodes(client))

    def fail_once(self, method, code, after=lambda: None):
        def around(called, effect):
            if called != method or self.provider.calls.count(method) > 1:
                return effect()
            after()
            raise StatusError("no servers left", code)

        self.provider.around = around


@pytest.fixture
def bench():
    return Bench()


def test_a_growth_that_is_still_running_is_waited_for_and_only_the_rest_is_ordered(bench):
    bench.fail_once(INCREASE, StatusCode.DEADLINE_EXCEEDED)
    for bench.clock.now in (0, 100, UNANSWERED_SECONDS - 1):
        with pytest.raises(TransientError):
            bench.backend.set_target(5)
    bench.group.increase(2)
    bench.clock.now = UNANSWERED_SECONDS
    bench.backend.set_target(5)
    assert (bench.group.size, bench.provider.calls.count(INCREASE)) == (5, 2)


def test_a_growth_whose_answer_was_lost_is_done_once_a_read_shows_it(bench):
    bench.fail_once(INCREASE, StatusCode.UNAVAILABLE, lambda: bench.group.increase(3))
    with pytest.raises(TransientError):
        bench.backend.set_target(5)
    bench.backend.set_target(5)
    assert (bench.group.size, bench.provider.calls.count(INCREASE)) == (5, 1)


def test_a_growth_that_fails_in_part_is_refused_and_its_hidden_machines_are_not_bought_again(bench):
    bench.group.stale = bench.group.view()
    bench.fail_once(INCREASE, StatusCode.UNKNOWN, lambda: bench.group.increase(2))
    with pytest.raises(RefusedError, match="no servers left"):
        bench.backend.set_target(5)
    with pytest.raises(TransientError):
        bench.backend.set_target(5)
    bench.group.settle()
    bench.clock.now = CACHE_SECONDS
    bench.backend.set_target(5)
    assert bench.group.size == 5


def test_a_growth_that_took_effect_despite_its_error_counts(bench):
    bench.fail_once(INCREASE, StatusCode.UNKNOWN, lambda: bench.group.increase(3))
    bench.backend.set_target(5)
    assert bench.group.size == 5


def test_a_decrease_waits_for_a_cache_that_hides_new_machines(bench):
    bench.backend.set_target(4)
    stale = bench.group.view()
    bench.group.settle()
    bench.group.stale = stale
    with pytest.raises(TransientError):
        bench.backend.set_target(2)
    assert bench.group.size == 4


def test_a_machine_that_terminates_with_no_state_is_removed_once(bench):
    victim, other = bench.group.machines
    bench.backend.delete(victim)
    bench.group.stale = 1, [an_instance(victim), an_instance(other)]
    bench.backend.delete(victim)
    assert bench.group.size == 1
    assert bench.backend.read().instances == (Instance(victim, InstanceState.DELETING), Instance(other))


def test_only_an_error_code_on_a_machine_that_is_being_created_is_a_failure(bench):
    creating, running = wire.Instances.CREATING, wire.Instances.RUNNING
    listed = [an_instance("a", creating), an_instance("b", running, "x"), an_instance("c", creating, "quota")]
    bench.group.stale = 3, listed
    failures = [each.failure for each in bench.backend.read().instances]
    assert failures == [None, None, LaunchFailure("quota", "quota", out_of_capacity=True)]


@pytest.mark.parametrize("key", ["aws:///us-east-1a/i-placeholder-gpu-0", "instance_placeholderocid1-0", ""])
def test_a_providers_placeholder_is_no_machine_and_gives_its_failure_to_the_group(bench, key):
    bench.group.stale = 1, [an_instance(key, wire.Instances.CREATING, "sold-out")]
    state = bench.backend.read()
    assert (state.instances, state.failure.code) == ((), "sold-out")


def test_a_removal_carries_the_nodes_name_and_labels():
    nodes = []
    bench = Bench(type("Client", (), {"list": lambda _self, _path: nodes})())
    joined, bare = bench.group.machines
    nodes.append({"metadata": {"name": "node-a", "labels": {"id": "7"}}, "spec": {"providerID": joined}})
    bench.backend.delete(joined)
    bench.backend.delete(bare)
    sent = [(node.provider_id, node.name, dict(node.labels)) for node in bench.provider.deleted]
    assert sent == [(joined, "node-a", {"id": "7"}), (bare, bare, {})]


def test_pools_at_rest_share_one_refresh_and_a_missing_group_stops_no_other():
    names, clock = [f"gpu{number}" for number in range(5)], Clock()
    provider = Provider(*map(Group, names))
    api = Api(provider, clock)
    lost, *backends = (NodeGroupBackend(api, name, Nodes(None)) for name in ("lost", *names))
    for clock.now in (0, 10):
        provider.calls.clear()
        assert [backend.read().target for backend in backends] == [0] * 5
    assert provider.calls.count("Refresh") == 1
    with pytest.raises(NotFoundError, match="no node group 'lost'"):
        lost.read()


@pytest.fixture
def secured(tmp_path):
    authority = Authority(tmp_path)
    with Provider(Group("gpu")).listening(authority) as provider:
        cert, key = authority.issue("adapter")
        upstream = Upstream(provider.address, str(cert), str(key), str(authority.certificate))
        api = Api(Connection(upstream))
        yield SimpleNamespace(authority=authority, key=key, ids=lambda: [g.id for g in api.node_groups()])


def test_mutual_tls_follows_renewed_certificates_and_outlasts_a_half_written_one(secured, tmp_path):
    Authority(tmp_path, "stranger").issue("adapter")
    with pytest.raises(TransientError, match="agree on TLS"):
        secured.ids()
    secured.authority.issue("adapter")
    assert secured.ids() == ["gpu"]
    secured.key.write_text("")
    assert secured.ids() == ["gpu"]


def test_a_bad_certificate_file_is_named(secured):
    secured.key.write_text("a secret")
    with pytest.raises(DeniedError, match=r"adapter\.key are not a matching pair") as raised:
        secured.ids()
    assert "a secret" not in str(raised.value)
    secured.key.unlink()
    with pytest.raises(DeniedError, match=r"key .*adapter\.key: No such file"):
        secured.ids()
