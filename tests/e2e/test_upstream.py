"""The adapter in front of another externalgrpc provider.

UPSTREAM_PROVIDER may name a build of the autoscaler's wrapper that has the AWS provider. Without it, a
stand-in serves the same Auto Scaling group.
"""

import os

import boto3
import pytest

from tests.e2e.schedulers import write_yaml
from tests.e2e.shapes import HAMI, REGION, SHAPES
from tests.support.fake_upstream import Group, Provider, a_template, an_instance
from tests.support.pki import Authority
from tests.support.processes import Program, free_port, listens

pytestmark = pytest.mark.e2e


class AutoScalingGroup(Group):
    def __init__(self, name, cloud):
        super().__init__(name, template=a_template(SHAPES[name].instance_type))
        self._cloud = cloud
        url = cloud.environment()["AWS_ENDPOINT_URL"]
        self._api = boto3.Session("test", "test", region_name=REGION).client("autoscaling", endpoint_url=url)

    def view(self):
        ids = (f"aws:///{SHAPES[self.name].zone}/{key}" for key in self._cloud.machines)
        return self._cloud.sizes[self.name], list(map(an_instance, ids))

    def increase(self, delta):
        self._api.set_desired_capacity(AutoScalingGroupName=self.name, DesiredCapacity=self.view()[0] + delta)

    def delete(self, ids):
        for key in ids:
            self._api.terminate_instance_in_auto_scaling_group(
                InstanceId=key.rpartition("/")[2], ShouldDecrementDesiredCapacity=True
            )


def aws_config(world):
    """The AWS provider heeds AWS_ENDPOINT_URL only for its list of types, and would dial AWS for the rest."""
    url, path = world.cloud.environment()["AWS_ENDPOINT_URL"], world.folder / "aws.conf"
    section = '[ServiceOverride "{0}"]\nService={0}\nRegion={1}\nSigningRegion={1}\nURL={2}\n'
    path.write_text("".join(section.format(name, REGION, url) for name in ("autoscaling", "ec2", "eks")))
    return path


@pytest.fixture
def search(world):
    """Starts the provider of one empty group, with mutual TLS, and gives its entry in `discovery`."""
    world.build({"t4": 0})
    authority = Authority(world.folder)
    cert, key = map(str, authority.issue("adapter"))
    search = {"type": "externalgrpc", "cert": cert, "key": key, "cacert": str(authority.certificate)}
    if program := os.environ.get("UPSTREAM_PROVIDER"):
        port, (cert, key) = free_port(), authority.issue("provider")
        flags = ("--cloud-provider=aws", "--nodes=0:10:t4", f"--address=127.0.0.1:{port}", f"--cert={cert}")
        flags += (
            f"--key-cert={key}",
            f"--ca-cert={authority.certificate}",
            f"--cloud-config={aws_config(world)}",
        )
        env = world.cloud.environment() | {"AWS_REGION": REGION}
        wrapper = world.launch(Program(world.folder / "provider.log", program, *flags, env=env))
        wrapper.wait_until(lambda: listens(port))
        yield search | {"address": f"127.0.0.1:{port}"}
    else:
        with Provider(AutoScalingGroup("t4", world.cloud)).listening(authority) as provider:
            yield search | {"address": provider.address}


def test_fractional_pods_take_an_upstream_group_from_no_node_to_three_and_back(world, search):
    config = {"apiVersion": "autoscaler-adapter/v1", "kind": "Config", "sharing": HAMI, "discovery": [search]}
    world.submit("half", 6, mem=7000)
    path = write_yaml(world.folder / "input.yaml", config)
    world.start_adapter("-f", path, "--kubeconfig", world.plane.shipped_kubeconfig())
    world.start_autoscaler(scale_down=True)
    world.expect({"t4": 3}, bought=3)

    world.scale("half", 0)
    world.expect({"t4": 0}, bought=3)
    assert world.cloud.resizes == [("t4", 3)]
