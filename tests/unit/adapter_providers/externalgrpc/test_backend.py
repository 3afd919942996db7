"""What the contract suite cannot tell: the ways of the autoscaler's own providers behind its wrapper."""

import threading
from concurrent.futures import ThreadPoolExecutor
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
    with pytest.raises(DeniedError, match=r"cert: not a matching pair.*adapter\.key") as raised:
        secured.ids()
    assert "a secret" not in str(raised.value)
    secured.key.unlink()
    with pytest.raises(DeniedError, match=r"adapter\.key: key: No such file"):
        secured.ids()


def test_a_group_whose_machines_are_never_listed_stops_no_other():
    asked, over = threading.Event(), threading.Event()

    class Hanging(Provider):
        def call(self, method, request, reply_type):
            if method == "NodeGroupNodes" and request.id == "stuck":
                asked.set()
                over.wait(10)
                raise TransientError("NodeGroupNodes ended in DEADLINE_EXCEEDED")
            return super().call(method, request, reply_type)

    api = Api(Hanging(Group("stuck", 1), Group("sound", 2)), Clock())
    stuck, sound = (NodeGroupBackend(api, name, Nodes(None)) for name in ("stuck", "sound"))
    with ThreadPoolExecutor() as threads:
        hanging = threads.submit(stuck.read)
        asked.wait()
        assert (sound.read().target, hanging.done()) == (2, False)
        over.set()
    assert isinstance(hanging.exception(), TransientError)
    assert sound.read().target == 2


@pytest.mark.parametrize("code", [StatusCode.UNKNOWN, StatusCode.DEADLINE_EXCEEDED])
@pytest.mark.parametrize("missing", [0, 2])
@pytest.mark.parametrize("took_effect", [True, False])
def test_a_removal_that_failed_is_sent_again_only_if_it_had_no_effect(bench, code, missing, took_effect):
    group = bench.group
    group.size = 3
    group.settle()
    group.size += missing
    # As in AWS's provider, a machine that terminates has no state.
    group.view = lambda: (group.size, list(map(an_instance, group.machines)))
    victim = group.machines[0]
    bench.fail_once(DELETE, code, lambda: took_effect and group.delete([victim]))
    with pytest.raises(TransientError):
        bench.backend.delete(victim)
    bench.clock.now = UNANSWERED_SECONDS
    bench.backend.delete(victim)
    assert (group.size, group.terminating) == (2 + missing, {victim})
    assert Instance(victim, InstanceState.DELETING) in bench.backend.read().instances


@pytest.mark.parametrize(
    ("gpu_label", "name"),
    [
        ("magnum.openstack.org/gpu", "fake:///gpu/5e1f"),
        ("node.kubernetes.ovhcloud.com/gpu", "openstack:///5e1f"),
    ],
)
def test_magnum_is_given_the_server_in_the_one_place_that_survives_the_wrapper(bench, gpu_label, name):
    bench.provider.GPULabel = lambda _request: wire.Label(label=gpu_label)
    bench.group.machines[0] = "openstack:///5e1f"
    bench.backend.delete("openstack:///5e1f")
    assert [(node.provider_id, node.name) for node in bench.provider.deleted] == [("openstack:///5e1f", name)]


def test_a_removal_from_before_a_restart_is_not_sent_again(bench):
    group = bench.group
    group.view = lambda: (group.size, list(map(an_instance, group.machines)))
    victim = group.machines[0]
    bench.backend.delete(victim)
    restarted = NodeGroupBackend(Api(bench.provider, bench.clock), "gpu", Nodes(None))
    with pytest.raises(TransientError):
        restarted.delete(victim)
    group.settle()
    restarted.delete(victim)
    assert (group.size, bench.provider.calls.count(DELETE)) == (1, 1)
