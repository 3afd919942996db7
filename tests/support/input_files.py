"""Input files with defaults."""

import pytest
import yaml

from autoscaler_adapter.errors import InputError
from autoscaler_adapter.inputs.load import load_inputs
from autoscaler_adapter.wiring.pools import PoolResolver, Sources
from tests.support.shared import ROOT

EXAMPLES = ROOT / "manifests" / "examples"
CLOUDS = ("aws", "azure", "gcp", "hetzner", "oci", "exoscale", "ovh", "vastai")


def a_dynamic_pool(name="gpu", cloud="aws", type="g4dn.12xlarge", **fields):
    pool = {"name": name, "providerSpec": {"name": f"{cloud}-1", "region": "us-east-1"}, "serverType": type}
    return pool | ({} if "count" in fields else {"autoscaler": {"min": 0, "max": 5}}) | fields


def a_manifest(*pools, control=(), clusters=("one",)):
    pools = pools or (a_dynamic_pool(),)
    providers = [
        {"name": f"{cloud}-1", "providerType": cloud, "secretRef": {"name": cloud, "namespace": "claudie"}}
        for cloud in CLOUDS
    ]
    lists = {"control": list(control), "compute": [pool["name"] for pool in pools]}
    spec = {
        "providers": providers,
        "nodePools": {"dynamic": list(pools)},
        "kubernetes": {"clusters": [{"name": name, "pools": lists} for name in clusters]},
    }
    return {"apiVersion": "claudie.io/v1beta1", "kind": "InputManifest", "spec": spec}


def a_config(**keys):
    return {"apiVersion": "autoscaler-adapter/v1", "kind": "Config", **keys}


def hamis_config_map(**settings):
    names = {"resourceCountName": "nvidia.com/gpu", "resourceMemoryName": "nvidia.com/gpumem"}
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "hami-scheduler-device", "namespace": "kube-system"},
        "data": {"device-config.yaml": yaml.safe_dump({"nvidia": names | settings})},
    }


class Folder:
    """Writes documents (values, YAML text or a whole file's bytes) to one file, and reads it."""

    def __init__(self, directory):
        self.path = directory / "input.yaml"

    def write(self, *documents):
        if len(documents) == 1 and isinstance(documents[0], bytes):
            self.path.write_bytes(documents[0])
        else:
            texts = (d if isinstance(d, str) else yaml.safe_dump(d, sort_keys=False) for d in documents)
            self.path.write_text("\n---\n".join(texts))
        return str(self.path)

    def load(self, *documents, **options):
        return load_inputs([self.write(*documents)], **options)

    def problems(self, *documents, **options):
        with pytest.raises(InputError) as raised:
            self.load(*documents, **options)
        return raised.value.problems

    def resolver(self, *documents, **options):
        return PoolResolver(Sources((self.write(*documents),), **{"offline": True} | options))

    def resolve(self, *documents, **options):
        return self.resolver(*documents, **options).resolve()

    def line_with(self, text):
        return next(n for n, line in enumerate(self.path.read_text().split("\n"), 1) if text in line)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
