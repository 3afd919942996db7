import pytest
import yaml

from tests.support.commands_in_files import config, config_map, deployment, findings, manifest, vgpu
from tests.support.shared import ROOT

RENAMED = {"resourceMemoryName": "example.com/mem"}
SHIPPED = (ROOT / "manifests/base/scheduler.yaml").read_text()
BY_PERCENTAGE = deployment(vgpu(number=1, memory_percentage=50), schedulerName="volcano")
FLAGS = ["--cloud-provider=externalgrpc", "--enforce-node-group-min-size"]
WITHOUT_FILE = deployment({}, name="ca", container={"command": ["./cluster-autoscaler", *FLAGS]})
AUTOSCALER = deployment(
    {},
    name="cluster-autoscaler",
    container={"command": ["./cluster-autoscaler", *FLAGS, "--scheduler-config-file=/etc/ca/scheduler.yaml"]},
)


def found(*documents):
    return findings(manifest(), *documents)


def levels(*documents):
    return [(each["id"], each["level"]) for each in found(*documents)]


def scheduler_file(text):
    return config_map("autoscaler", {"scheduler.yaml": text}, namespace="default")


@pytest.mark.parametrize("old_key", [{}, {"mirror": True}, {"mirror": False}])
def test_an_autoscaler_without_the_file_is_told_the_step(old_key):
    (fault,) = found(config("hami", old_key), WITHOUT_FILE)
    assert (fault["id"], fault["level"]) == ("autoscaler-scheduler-config", "error")
    assert "pass it --scheduler-config-file" in fault["message"]


@pytest.mark.parametrize("documents", [[config("none")], [config("volcano"), BY_PERCENTAGE]])
def test_pools_whose_nodes_show_every_name_need_no_file(documents):
    assert found(*documents, WITHOUT_FILE) == []


def test_the_shipped_scheduler_file_covers_the_default_names_and_not_a_renamed_one():
    assert found(config("hami"), AUTOSCALER, scheduler_file(SHIPPED)) == []
    faults = found(config("hami", **RENAMED), AUTOSCALER, scheduler_file(SHIPPED))
    assert [(each["id"], each["level"]) for each in faults] == [("autoscaler-scheduler-config", "error")]
    assert "does not ignore example.com/mem," in faults[0]["message"]


@pytest.mark.parametrize(
    "args", [{"ignoredResources": ["example.com/mem"]}, {"ignoredResourceGroups": ["example.com"]}]
)
def test_a_renamed_resource_is_covered_by_its_name_or_its_group(args):
    file = yaml.safe_load(SHIPPED)
    given = file["profiles"][0]["pluginConfig"][0]["args"]
    given |= {key: given.get(key, []) + names for key, names in args.items()}
    assert found(config("hami", **RENAMED), AUTOSCALER, scheduler_file(file)) == []


def test_a_scheduler_file_that_cannot_be_read_is_a_warning_where_it_matters():
    warning = [("autoscaler-scheduler-config", "warning")]
    assert levels(config("hami"), AUTOSCALER) == []
    assert levels(config("hami", **RENAMED), AUTOSCALER) == warning
    assert levels(config("hami"), AUTOSCALER, scheduler_file("profiles: [")) == warning
