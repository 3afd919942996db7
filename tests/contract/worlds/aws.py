"""An Auto Scaling group: on a strict fake, and on moto with stubs for the failures that moto lacks."""

from contextlib import contextmanager
from datetime import UTC, datetime

from adapter_providers.aws.backend import AutoScalingGroupBackend
from adapter_providers.aws.client import make_client
from autoscaler_adapter.model.pool import BackendSpec
from tests.contract.harness import World, contract_pool
from tests.support.fake_aws import FakeAutoScaling, an_activity, api_over, provider_id
from tests.support.moto_server import Moto

POOL = contract_pool(BackendSpec("aws-asg", "gpu"))


def _beside_another(world, client):
    """With a second pool in the account, reads come from the shared listing."""
    api = api_over(client, world.faults)
    world.neighbour = AutoScalingGroupBackend(api, "other", world.clock)
    return AutoScalingGroupBackend(api, "gpu", world.clock)


class FakeWorld(World):
    pool = POOL

    def __init__(self, size):
        super().__init__()
        self._aws = FakeAutoScaling(self.clock)
        self._aws.add_group("gpu", size)
        self.foreign_id = provider_id(self._aws.add_group("other", 1)["Instances"][0])

    def backend(self):
        return _beside_another(self, self._aws)

    def settle(self):
        self._aws.settle("gpu", self.sold_out)

    def lag(self):
        self._aws.lag()

    def target(self):
        return self._aws.groups["gpu"]["DesiredCapacity"]

    def machines(self):
        return set(map(provider_id, self._aws.staying("gpu")))

    def foreign_is_intact(self):
        return self._aws.groups["other"]["DesiredCapacity"] == len(self._aws.staying("other")) == 1


class MotoWorld(World):
    """Also the back end's client: moto launches at once, so growth is kept from it while sold out."""

    pool = POOL

    def __init__(self, size, moto):
        super().__init__()
        self._moto = moto
        self._client = make_client("autoscaling", POOL.spec.account)
        self._missing = 0
        self._activities = []
        moto.add_group("gpu", size)
        moto.add_group("other", 1)
        self.foreign_id = provider_id(moto.group("other")["Instances"][0])

    def backend(self):
        return _beside_another(self, self)

    def settle(self):
        if self._missing and self.sold_out:
            self._activities.insert(0, an_activity(datetime.now(UTC)))
        elif self._missing:
            self.set_desired_capacity(AutoScalingGroupName="gpu", DesiredCapacity=self.target())

    def target(self):
        return self._moto.group("gpu")["DesiredCapacity"] + self._missing

    def machines(self):
        return set(map(provider_id, self._moto.group("gpu")["Instances"]))

    def foreign_is_intact(self):
        other = self._moto.group("other")
        return (other["DesiredCapacity"], list(map(provider_id, other["Instances"]))) == (
            1,
            [self.foreign_id],
        )

    def describe_auto_scaling_groups(self, **query):
        reply = self._client.describe_auto_scaling_groups(**query)
        for group in reply["AutoScalingGroups"]:
            if group["AutoScalingGroupName"] == "gpu":
                group["DesiredCapacity"] += self._missing
        return reply

    def describe_scaling_activities(self, **query):
        return self._client.describe_scaling_activities(**query) | {"Activities": self._activities}

    def set_desired_capacity(self, **query):
        size = query["DesiredCapacity"]
        launched = min(size, len(self.machines())) if self.sold_out else size
        self._client.set_desired_capacity(**query | {"DesiredCapacity": launched})
        self._missing = size - launched

    def terminate_instance_in_auto_scaling_group(self, **query):
        self._client.terminate_instance_in_auto_scaling_group(**query)


in_memory = FakeWorld


@contextmanager
def over_the_wire(size, request):
    yield MotoWorld(size, Moto(request.getfixturevalue("monkeypatch")))
