import pytest

from autoscaler_adapter.model.pool import Account
from autoscaler_adapter.model.storage import ZONE_LABEL
from autoscaler_adapter.templates.zones import zone_labels
from tests.support.input_files import a_config, a_dynamic_pool, a_manifest

EBS_ZONE = "topology.ebs.csi.aws.com/zone"
AZURE_ZONE = "topology.disk.csi.azure.com/zone"


@pytest.fixture
def resolve(folder):
    def run(cloud, region, zone, labels=()):
        declared = a_dynamic_pool(cloud=cloud, type="any")
        declared["providerSpec"] |= {"region": region, "zone": zone}
        config = a_config(pools={"gpu": {"vcpus": 4, "memoryMiB": 8192, "labels": dict(labels)}})
        (pool,) = folder.resolve(a_manifest(declared), config).pools
        return pool

    return run


@pytest.mark.parametrize(
    ("cloud", "region", "zone", "key", "value"),
    [
        ("aws", "eu-west-1", "eu-west-1b", EBS_ZONE, "eu-west-1b"),
        ("aws", "eu-west-1", "", EBS_ZONE, None),
        ("gcp", "europe-west4", "europe-west4-a", "topology.gke.io/zone", "europe-west4-a"),
        ("azure", "Germany West Central", "1", AZURE_ZONE, "germanywestcentral-1"),
        ("azure", "Germany West Central", "", AZURE_ZONE, None),
        ("hetzner", "fsn1", "", "csi.hetzner.cloud/location", "fsn1"),
        ("oci", "phx", "hsVQ:PHX-AD-1", "failure-domain.beta.kubernetes.io/zone", "hsvq-phx-ad-1"),
    ],
)
def test_a_new_node_has_its_disk_drivers_label(resolve, cloud, region, zone, key, value):
    pool = resolve(cloud, region, zone)
    assert (pool.template.labels.get(key), pool.zones) == (value, ())


def test_a_driver_spells_the_zone_as_the_cloud_does():
    (labels,) = zone_labels(Account("openstack", "one", "AZ_1"), {ZONE_LABEL: "az-1"})
    assert labels == {ZONE_LABEL: "az-1", "topology.cinder.csi.openstack.org/zone": "AZ_1"}


def test_a_stated_drivers_label_wins(resolve):
    assert resolve("aws", "r", "a", {EBS_ZONE: "b"}).template.labels[EBS_ZONE] == "b"


@pytest.mark.parametrize("keys", [[ZONE_LABEL], [ZONE_LABEL, EBS_ZONE]])
def test_a_pool_over_several_zones_has_labels_for_each(resolve, keys):
    pool = resolve("aws", "r", "", dict.fromkeys(keys, "a__b"))
    assert pool.zones == ({ZONE_LABEL: "a", EBS_ZONE: "a"}, {ZONE_LABEL: "b", EBS_ZONE: "b"})
    assert "a__b" not in pool.template.labels.values()
