"""The Lease and the ConfigMap, on a real API server."""

import time
from unittest.mock import patch

import pytest

from autoscaler_adapter.controller.controller import Controller
from autoscaler_adapter.controller.state_store import State, StateStore
from autoscaler_adapter.errors import DeniedError, TransientError
from autoscaler_adapter.kube.client import KubeClient
from autoscaler_adapter.kube.leader_election import LEASE_SECONDS, Lease
from tests.support.scripted import Clock
from tests.support.tabletop import Tabletop


def two_copies(plane, clock, hosts="ab"):
    client = KubeClient.from_kubeconfig(plane.shipped_kubeconfig())
    first, second = (Lease(client, "kube-system", host=host, clock=clock) for host in hosts)
    first.renew(called=False)
    second.renew(called=False)
    return first, second


def test_a_holder_that_stops_renewing_lets_go_before_the_other_takes_over(control_plane):
    clock = Clock()
    first, second = two_copies(control_plane, clock)
    held = []
    for _ in range(LEASE_SECONDS + 1):
        clock.advance(1)
        second.renew(called=False)
        held.append((first.held, second.held))
    assert list(dict.fromkeys(held)) == [(True, False), (False, False), (False, True)]


def test_the_copy_that_the_autoscaler_calls_takes_over_and_keeps_the_lease(control_plane):
    first, second = two_copies(control_plane, Clock())
    second.renew(called=True)
    first.renew(called=True)
    assert (first.held, second.held) == (False, True)


def test_a_restarted_container_takes_its_old_lease_at_once(control_plane):
    _, restarted = two_copies(control_plane, Clock(), hosts="aa")
    assert restarted.held


@pytest.mark.parametrize("verb", ["get", "put"])
def test_a_copy_that_is_refused_the_lease_does_not_lead_once_it_has_seen_a_holder(control_plane, verb):
    clock = Clock()
    _, second = two_copies(control_plane, clock)
    with patch.object(KubeClient, verb, side_effect=DeniedError("forbidden")):
        for _ in range(2):
            second.renew(called=True)
            assert not second.held
            clock.advance(2 * LEASE_SECONDS)
    second.renew(called=True)
    assert second.held


def test_a_lone_copy_with_no_right_to_the_lease_leads(control_plane, caplog):
    lease = Lease(KubeClient.from_kubeconfig(control_plane.shipped_kubeconfig()), "default")
    lease.renew(called=False)
    assert (lease.held, "HTTP 403" in caplog.text) == (True, True)


def test_strikes_outlast_a_restart(control_plane):
    client = KubeClient.from_kubeconfig(control_plane.shipped_kubeconfig())
    for did_not_land in ({"default/a": 5.0}, {"default/b": 6.0}):
        StateStore(client, "kube-system").save(State(did_not_land))
        assert StateStore(client, "kube-system").load().did_not_land == did_not_land


def stored(plane, text):
    metadata = {"name": "autoscaler-adapter", "namespace": "kube-system"}
    plane.create(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"state.json": text}}
    )
    return StateStore(plane.client, "kube-system")


def test_version_1_of_the_state_opens_whole(control_plane):
    store = stored(control_plane, '{"version": 1, "didNotLand": {"default/uid": 1800000000.5}}')
    assert store.load().did_not_land == {"default/uid": 1800000000.5}


def test_the_state_of_a_later_release_is_not_overwritten(control_plane, caplog):
    store = stored(control_plane, '{"version": 2}')
    assert store.load().did_not_land == {}
    store.save(State({"default/a": 5.0}))
    config_map = control_plane.client.get("/api/v1/namespaces/kube-system/configmaps/autoscaler-adapter")
    assert (config_map["data"], "later release" in caplog.text) == ({"state.json": '{"version": 2}'}, True)


def test_a_save_after_a_failed_read_erases_nothing(control_plane):
    store = stored(control_plane, '{"version": 1, "didNotLand": {"default/old": 7.0}}')
    with patch.object(KubeClient, "get", side_effect=TransientError("no answer")):
        store.load()
    store.save(State({"default/new": 5.0}))
    assert store.load().did_not_land == {"default/old": 7.0, "default/new": 5.0}


def test_the_leader_reads_again_and_saves_nothing_until_a_pass_has_taken_the_state_in(control_plane):
    state = {"default/old": 4e9}
    store = stored(control_plane, '{"version": 1, "didNotLand": {"default/old": 4e9}}')
    table = Tabletop()
    table.clock.now = time.time()
    controller = Controller(control_plane.client, table.manager, table.planning, dry_run=False)
    with patch.object(StateStore, "_decode", side_effect=TransientError("no answer")):
        controller._renew_lease()
    for _ in range(2):
        controller._renew_lease()
    assert store.load().did_not_land == state
    table.loop()
    assert table.core.steering.fail_open.did_not_land.keys() == state.keys()


def test_times_are_stored_by_the_wall_clock_even_after_it_has_jumped(control_plane):
    store = StateStore(control_plane.client, "kube-system", lambda: time.time() - 3600)
    store.save(State({"default/a": 5.0}))
    assert StateStore(control_plane.client, "kube-system").load().did_not_land == {"default/a": 3605.0}
    assert store.load().did_not_land == {"default/a": 5.0}
