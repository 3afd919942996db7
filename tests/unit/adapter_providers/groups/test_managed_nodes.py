"""The templates of EKS's, AKS's and GKE's groups, from mocks of their clouds, beside real nodes."""

from base64 import b64encode

import pytest

from autoscaler_adapter.model.config import Config, PoolConfig
from autoscaler_adapter.quantity import MIB, parse_amount
from autoscaler_adapter.templates.layers import SharingLayers
from autoscaler_adapter.templates.resolve import resolve_pools
from autoscaler_adapter.wiring.backends import make_catalogue
from tests.unit.adapter_providers.catalogue.test_bundled import needs_shared_data, rows_of
from tests.unit.adapter_providers.groups import test_aws_discovery as on_aws
from tests.unit.adapter_providers.groups import test_gcp_discovery as on_gcp

EKS = on_aws.OURS | {"eks:cluster-name": "prod"}
GKE = "AUTOSCALER_ENV_VARS: node_labels=cloud.google.com/gke-nodepool=a"
aws = on_aws.aws


def templates(discovery, **own):
    config = Config(pools={spec.name: PoolConfig(**own) for spec in discovery.pools})
    resolution = resolve_pools(discovery.pools, config, make_catalogue(offline=True), SharingLayers())
    assert not discovery.errors + resolution.errors
    return {pool.spec.instance_type: pool.template for pool in resolution.pools}


def kept(node):
    """Returns the pod limit, and the millicores and MiB that are kept from pods."""
    cpu, memory = (node.capacity[name] - node.allocatable[name] for name in ("cpu", "memory"))
    return node.allocatable["pods"], cpu, memory // MIB


def add_asg(aws, kind, tags=EKS, user_data=""):
    data = {"InstanceType": kind, "UserData": b64encode(user_data.encode()).decode()}
    aws.client("ec2").create_launch_template(LaunchTemplateName=kind, LaunchTemplateData=data)
    aws.add_group(kind, tags=tags, LaunchTemplate={"LaunchTemplateName": kind, "Version": "1"})


def add_mig(gcp, kind, kube_env=GKE):
    template = gcp.add_template(kind, machineType=kind, metadata=on_gcp.metadata(kube_env))
    gcp.add_group(on_gcp.zonal(f"k8s-{kind}"), template=template)


@pytest.mark.parametrize(
    ("kind", "tags", "user_data", "expected"),
    [
        ("g4dn.xlarge", EKS, "", (29, 80, 674)),
        ("r5.4xlarge", EKS, "", (110, 110, 2929)),
        # Only the first of its four network cards serves pods.
        ("p4d.24xlarge", EKS, "", (250, 310, 8462)),
        ("g4dn.xlarge", on_aws.OURS, "/etc/eks/bootstrap.sh prod", (29, 80, 674)),
        ("g4dn.xlarge", on_aws.OURS, "apiVersion: node.eks.aws/v1alpha1\n  maxPods: 20", (20, 80, 674)),
        ("g4dn.xlarge", on_aws.OURS, "[settings.kubernetes]\nmax-pods = 110", (110, 80, 1565)),
        ("g4dn.xlarge", EKS, "--kubelet-extra-args '--max-pods=17' --use-max-pods false", (17, 80, 674)),
        ("g4dn.xlarge", on_aws.OURS, "kubeadm join", (110, 0, 100)),
    ],
)
def test_eks_limits_pods_and_reserves_by_the_types_addresses(aws, kind, tags, user_data, expected):
    add_asg(aws, kind, tags, user_data)
    assert kept(templates(aws.discover())[kind]) == expected


def test_a_mixed_eks_group_has_the_fewest_pods_and_the_least_room_of_its_types(aws):
    aws.add_mixed("mixed", "m5.xlarge", "r5.large", "m5.24xlarge")
    tag = {"ResourceId": "mixed", "ResourceType": "auto-scaling-group", "Key": "eks:cluster-name"}
    aws.client("autoscaling").create_or_update_tags(Tags=[tag | {"Value": "a", "PropagateAtLaunch": True}])
    [node] = templates(aws.discover()).values()
    assert kept(node) == (29, 70, 993)


def test_config_wins_resource_by_resource(aws):
    add_asg(aws, "g4dn.xlarge")
    [node] = templates(aws.discover(), max_pods=20, reserved={"cpu": 0}).values()
    assert kept(node) == (20, 0, 674)


@pytest.mark.parametrize(
    ("kind", "kube_env", "expected"),
    [
        ("n2-highmem-4", f"{GKE}\nKUBELET_ARGS: --v=2\n  --max-pods=32", (32, 80, 3746)),
        ("n2-highmem-4", f"{GKE};kube_reserved=memory=1Gi", (110, 80, 1124)),
        ("e2-medium", GKE, (110, 1060, 1124)),
    ],
)
def test_gke_reserves_what_its_template_states_or_else_by_its_formula(gcp, kind, kube_env, expected):
    add_mig(gcp, kind, kube_env)
    assert kept(templates(on_gcp.source(gcp).discover())[kind]) == expected


@needs_shared_data
def test_no_template_offers_more_than_a_real_eks_or_gke_node(aws, gcp):
    rows = [r for r in rows_of("real-nodes.csv") if "2i2c" in r["source_url"] and r["cloud"] != "azure"]
    for cloud, kind in {(row["cloud"], row["instance_type"]) for row in rows}:
        add_asg(aws, kind) if cloud == "aws" else add_mig(gcp, kind)
    nodes = templates(aws.discover(), root_disk_gb=100)
    nodes |= templates(on_gcp.source(gcp).discover(), root_disk_gb=100)
    assert len(rows) == 30
    for row in rows:
        offered, memory = nodes[row["instance_type"]].allocatable, int(row["allocatable_memory_ki"]) * 1024
        assert offered["cpu"] == parse_amount("cpu", row["allocatable_cpu"]), row
        assert 0.94 * memory < offered["memory"] <= memory, row
        if disk := int(row["allocatable_ephemeral_bytes"] or 0):
            assert 0.9 * disk < offered["ephemeral-storage"] <= disk, row
