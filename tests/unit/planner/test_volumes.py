"""Volume claims, read from the API's form and planned for."""

from dataclasses import replace

import pytest

from autoscaler_adapter.kube import documents
from autoscaler_adapter.kube.wire import ObjectError
from autoscaler_adapter.model.frozen import FrozenMap
from autoscaler_adapter.model.names import HOSTNAME_LABEL
from autoscaler_adapter.model.storage import ZONE_LABEL, ClaimSpec, ClaimTemplate
from autoscaler_adapter.planner.snapshot import Snapshot
from tests.support.builders import a_pool
from tests.support.planning import gpu_pod, node_of, planner_of, running

BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
EBS_ZONE = "topology.ebs.csi.aws.com/zone"
DRIVER = "disk.example.com"


def zonal(zone, price):
    pool = a_pool(zone, price=price)
    labels = FrozenMap({**pool.template.labels, ZONE_LABEL: zone, EBS_ZONE: zone})
    return replace(pool, template=replace(pool.template, labels=labels))


A, B = POOLS = zonal("a", 1.0), zonal("b", 2.0)
NODES = node_of(A, "a1"), node_of(A, "a2"), node_of(B, "b1")
EVERY_NODE = {"a1", "a2", "b1"}


def claim(name="data", metadata=(), phase="Pending", mode="ReadWriteOnce", size="5Gi", **spec):
    spec = {"accessModes": [mode], "resources": {"requests": {"storage": size}}} | spec
    metadata = {"name": name, **dict(metadata)}
    return {"kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec, "status": {"phase": phase}}


def volume(name, where=None, key=ZONE_LABEL, labels=(), phase="Available", size="5Gi", **spec):
    terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": [where]}]}]
    affinity = {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}} if where else {}
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}} | affinity | spec
    metadata = {"name": name, "labels": dict(labels)}
    return {"kind": "PersistentVolume", "metadata": metadata, "spec": spec, "status": {"phase": phase}}


def bound(name="data", where=None, mode="ReadWriteOnce", metadata=(), **fields):
    fields = {"csi": {"driver": DRIVER, "volumeHandle": name}} | fields
    return [
        claim(name, metadata, "Bound", mode, volumeName=f"pv-{name}"),
        volume(f"pv-{name}", where, phase="Bound", **fields),
    ]


def storage_class(name="disk", zone=None, metadata=(), **fields):
    allowed = [{"matchLabelExpressions": [{"key": ZONE_LABEL, "values": [zone]}]}] if zone else []
    usual = {"provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": allowed}
    return {"kind": "StorageClass", "metadata": {"name": name, **dict(metadata)}} | usual | fields


def csi_node(name, count=None, keys=None):
    driver = {"name": DRIVER, "topologyKeys": keys, "allocatable": {"count": count}}
    return {"kind": "CSINode", "metadata": {"name": name}, "spec": {"drivers": [driver]}}


def local(name, node, **fields):
    return volume(name, node, HOSTNAME_LABEL, storageClassName="local", **fields)


LOCAL = storage_class("local", provisioner="kubernetes.io/no-provisioner")


def user(name="pod", *claims, mem=1000, **fields):
    return gpu_pod(name, mem, claims=claims or ("data",), **fields)


def planner_with(given, pods, nodes=NODES, pools=POOLS, **options):
    objects = {}
    for document in given:
        kind, key, converted = documents.object_from(document["kind"], document)
        objects.setdefault(kind, {})[key] = converted
    return planner_of(pools, nodes, pods, objects=objects, **options)


def fitting(given, pod=None, others=(), nodes=NODES, **options):
    pod = pod or user()
    planner = planner_with(given, [pod, *others], nodes, **options)
    return {node.name for node in nodes if planner.fits(pod, node.name)}


def plan_with(given, pods, nodes=(), **options):
    return planner_with(given, pods, nodes, **options).plan([pod for pod in pods if not pod.node_name])


WAITING = claim(storageClassName="disk")
SELECTED = {"annotations": {"volume.kubernetes.io/selected-node": "a2"}}
ON_LOCAL = claim(storageClassName="local")
BY_FIELD = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a1"]}]}
PLACES = {
    "file share": (bound(mode="ReadWriteMany"), EVERY_NODE),
    "node affinity": (bound(where="b"), {"b1"}),
    "the driver's key": (bound(where="b", key=EBS_ZONE), {"b1"}),
    "matchFields": (bound(nodeAffinity={"required": {"nodeSelectorTerms": [BY_FIELD]}}), EVERY_NODE),
    "zone label": (bound(labels={ZONE_LABEL: "b"}), {"b1"}),
    "beta zone list": (bound(labels={BETA_ZONE: "a__c"}), {"a1", "a2"}),
    "broken zone list": (bound(labels={BETA_ZONE: "c____d"}), EVERY_NODE),
    "migrated": (bound(where="b", key=BETA_ZONE, csi=None, awsElasticBlockStore={}), {"b1"}),
    "not migrated": (bound(where="b", key=BETA_ZONE), set()),
    "first consumer": ([storage_class(), WAITING], EVERY_NODE),
    "allowed topologies": ([storage_class(zone="b"), WAITING], {"b1"}),
    "selected node": ([storage_class(), claim(metadata=SELECTED, storageClassName="disk")], {"a2"}),
    "static or provisioned": (
        [storage_class(zone="b"), WAITING, volume("v", "a1", HOSTNAME_LABEL, storageClassName="disk")],
        {"a1", "b1"},
    ),
    "local": ([LOCAL, ON_LOCAL, local("v", "a2"), local("small", "a1", size="1Gi")], {"a2"}),
    "local, of the wrong sort": (
        [
            *(LOCAL, ON_LOCAL, local("block", "a1", volumeMode="Block")),
            *(local("released", "a2", phase="Released"), local("theirs", "b1", claimRef={"name": "other"})),
        ],
        set(),
    ),
    "local, reserved": (
        [LOCAL, ON_LOCAL, local("free", "a1"), local("ours", "b1", claimRef={"name": "data"})],
        {"b1"},
    ),
    "local, selected": (
        [
            *(LOCAL, local("slow", "a1"), local("fast", "b1", labels={"disk": "fast"})),
            claim(storageClassName="local", selector={"matchLabels": {"disk": "fast"}}),
        ],
        {"b1"},
    ),
}


@pytest.mark.parametrize(("given", "nodes"), PLACES.values(), ids=PLACES)
def test_a_claim_keeps_its_pod_to_the_nodes_that_can_mount_it(given, nodes):
    assert fitting(given) == nodes


def test_a_node_without_topology_labels_passes_a_volumes_zone_label():
    assert fitting(bound(labels={ZONE_LABEL: "b"}), nodes=[node_of(a_pool("a"), "bare")]) == {"bare"}


def test_the_dearer_pool_is_bought_for_a_disk_in_its_zone_and_without_doubt():
    plan = plan_with(bound(where="b"), [user()])
    assert (plan.scale_up, plan.placements["default/pod"].unmodelled) == ({"b": 1}, ())


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ([], "does not exist"),
        (bound(metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"}), "is being deleted"),
        ([claim(phase="Lost", volumeName="v")], "has lost its volume"),
        (bound()[:1], "is bound to the missing volume pv-data"),
        ([claim(volumeName="v"), volume("v")], "is not bound to volume v yet"),
        ([claim()], "is not bound, and has no storage class"),
        ([WAITING], "is not bound, and its class disk does not exist"),
        (
            [WAITING, storage_class(volumeBindingMode="Immediate")],
            "is not bound, and its class disk does not",
        ),
        ([LOCAL, ON_LOCAL], "matches no available volume, and its class local provisions none"),
    ],
)
def test_a_live_claim_that_cannot_be_mounted_buys_nothing_and_says_why(given, reason):
    plan = plan_with(given, [user()], NODES)
    assert not plan.scale_up
    assert plan.unplaceable["default/pod"].startswith(f"needs claim data, which {reason}")


@pytest.mark.parametrize(
    ("given", "notice"),
    [
        ([], "is not given"),
        (bound()[:1], "names a volume that is not given"),
        ([claim(size="<size>")], "is not bound yet and has no storage class"),
        ([WAITING], "is not bound yet and its class disk is not given"),
    ],
)
def test_in_files_an_unknown_volume_ties_to_no_place_with_one_notice(given, notice):
    pods = [user(name, admitted=False) for name in "xy"]
    planner = planner_with(given, pods, ())
    assert planner.plan(pods).scale_up == {"a": 1}
    assert planner.notices(pods) == [
        f"in namespace default, claim data {notice}, so it ties its pods to no place"
    ]


def test_in_files_a_claim_binds_the_volume_that_is_given_for_it():
    given = [claim(storageClassName="manual"), volume("v", "b", storageClassName="manual")]
    assert fitting(given, user(admitted=False)) == {"b1"}


def test_a_template_takes_the_newest_default_class_unless_its_claim_is_given():
    def default(year):
        marks = {"storageclass.kubernetes.io/is-default-class": "true"}
        return {"annotations": marks, "creationTimestamp": f"{year}-01-01T00:00:00Z"}

    classes = [storage_class("early", "a", default(2020)), storage_class("late", "b", default(2024))]
    pod = gpu_pod("db-0", admitted=False, spec={"claim_templates": (ClaimTemplate("data", ClaimSpec()),)})
    assert fitting(classes, pod) == {"b1"}
    assert fitting([*classes, *bound("data-db-0", "a")], pod) == {"a1", "a2"}


@pytest.mark.parametrize(("owner", "nodes"), [("mine", {"b1"}), ("another", set())])
def test_an_ephemeral_claim_must_be_the_pods_own(owner, nodes):
    pod = gpu_pod(uid="mine", spec={"claim_templates": (ClaimTemplate("tmp", ClaimSpec(), ephemeral=True),)})
    owners = {"ownerReferences": [{"kind": "Pod", "uid": owner, "controller": True}]}
    assert fitting(bound("pod-tmp", "b", metadata=owners), pod) == nodes


def test_a_read_write_once_pod_claim_is_refused_while_another_pod_has_it():
    given = bound(mode="ReadWriteOncePod")
    assert fitting(given) == EVERY_NODE
    assert fitting(given, others=[running("a1", 1000, claims=("data",))]) == set()
    assert fitting(given, others=[running("a1", 1000, claims=("data",), namespace="other")]) == EVERY_NODE


@pytest.mark.parametrize(
    ("more", "mode", "nodes"),
    [
        ([], "ReadWriteOnce", {"a1", "a2"}),
        ([], "ReadWriteMany", EVERY_NODE),
        ([csi_node("b1", keys=[HOSTNAME_LABEL])], "ReadWriteOnce", {"a1"}),
        ([csi_node("b1")], "ReadWriteOnce", EVERY_NODE),
    ],
)
def test_a_shared_unbound_claim_follows_its_first_consumer(more, mode, nodes):
    given = [storage_class(), claim(mode=mode, storageClassName="disk"), *more]
    assert fitting(given, others=[running("a1", 1000, claims=("data",))]) == nodes


def test_two_claims_of_a_pod_need_two_local_volumes():
    given = [LOCAL, ON_LOCAL, claim("more", storageClassName="local")]
    given += [local("x", "a1"), local("y", "a2"), local("z", "a2")]
    assert fitting(given, user("pod", "data", "more")) == {"a2"}


def test_a_node_at_its_attach_limit_takes_only_volumes_that_it_has():
    given = [*bound(), *bound("x"), *bound("y"), csi_node("a1", 2), csi_node("a2", 2)]
    others = [running("a1", 1000, claims=("x", "y"))]
    others += [running("a2", 1000, name=name, claims=("x",)) for name in ("one", "two")]
    assert fitting(given, others=others) == {"a2", "b1"}
    assert fitting(given, user("pod", "y"), others) == EVERY_NODE


@pytest.mark.parametrize(("shared", "bought"), [(False, {"a": 3}), (True, {"a": 1})])
def test_new_nodes_have_the_attach_limit_of_their_pools_live_node(shared, bought):
    names = ["data"] * 6 if shared else [f"data-{at}" for at in range(6)]
    given = [csi_node("a1", 2), *(each for name in names for each in bound(name, "a"))]
    pods = [user(f"pod-{at}", name) for at, name in enumerate(names)]
    assert plan_with(given, [*pods, running("a1", 15360)], NODES[:1]).scale_up == bought


def test_a_pod_is_not_judged_by_the_claim_of_a_pod_of_an_earlier_pass():
    cache = Snapshot()
    for name in ("first", "second"):
        assert plan_with(bound(name, "b"), [user(name, name)], cache=cache).scale_up == {"b": 1}


def test_bound_volumes_of_one_zone_are_one_value_and_a_resize_changes_nothing():
    def converted(document):
        return documents.object_from(document["kind"], document)[2]

    assert converted(bound("x", "a")[1]) is converted(bound("y", "a", size="9Gi")[1])
    assert converted(bound()[0]) == converted(claim(phase="Bound", size="9Gi", volumeName="pv-data"))


def test_an_unknown_binding_mode_is_an_error_that_names_the_fix():
    with pytest.raises(ObjectError, match="Immediate or WaitForFirstConsumer"):
        documents.object_from("StorageClass", storage_class(volumeBindingMode="waitForFirstConsumer"))


def test_of_two_waiting_pods_one_gets_a_read_write_once_pod_claim():
    plan = plan_with(bound(mode="ReadWriteOncePod"), [user("x"), user("y")])
    assert (len(plan.placements), len(plan.unplaceable)) == (1, 1)


def test_a_local_volume_serves_one_claim_of_a_plan():
    given = [
        LOCAL,
        local("v", "a1"),
        local("w", "b1"),
        *(claim(each, storageClassName="local") for each in "xyz"),
    ]
    plan = plan_with(given, [user(each, each) for each in "xyz"], NODES)
    assert (sorted(each.node for each in plan.placements.values()), plan.scale_up) == (["a1", "b1"], {})


def test_pods_that_share_a_new_disk_are_planned_into_one_zone():
    plan = plan_with([storage_class(), WAITING], [user(each, mem=10000) for each in "xy"], NODES[2:])
    assert plan.scale_up == {"b": 1}


def test_a_pool_over_several_zones_is_not_trusted_with_a_disk_in_its_first():
    zones = tuple(FrozenMap({ZONE_LABEL: zone}) for zone in "ab")
    pools = [replace(A, zones=zones), replace(zonal("a", 3.0), spec=B.spec)]
    assert plan_with(bound(where="a"), [user()], pools=pools).scale_up == {"b": 1}
    assert plan_with(bound(), [user()], pools=pools).scale_up == {"a": 1}
