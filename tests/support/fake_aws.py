"""An AWS account in memory, with boto3's method names, and as strict as the real one where moto is kind."""

import itertools
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

from botocore.exceptions import ClientError, ReadTimeoutError

from adapter_providers.aws.api import Api
from autoscaler_adapter.model.pool import Account
from tests.contract.harness import Fault

REGION, ZONE = "us-east-1", "us-east-1a"
SOLD_OUT = "We currently do not have sufficient g4dn.xlarge capacity in the Availability Zone you requested."
_LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)
_REPLIES = {
    Fault.THROTTLED: ("Throttling", 400),
    Fault.DENIED: ("AccessDenied", 403),
    Fault.SERVER_ERROR: ("InternalFailure", 500),
}


def aws_error(code, status=400):
    reply = {"Error": {"Code": code, "Message": "no"}, "ResponseMetadata": {"HTTPStatusCode": status}}
    return ClientError(reply, "Call")


def error_for(fault):
    return aws_error(*_REPLIES[fault]) if fault in _REPLIES else ReadTimeoutError(endpoint_url="fake")


def provider_id(instance):
    return f"aws:///{instance['AvailabilityZone']}/{instance['InstanceId']}"


def an_activity(at, message=SOLD_OUT, **fields):
    what = {"Description": "Launching a new EC2 instance", "StatusCode": "Failed"}
    return what | {"StartTime": at, "StatusMessage": message} | fields


class FaultyClient:
    def __init__(self, client, faults):
        self._client, self._faults = client, faults

    def __getattr__(self, name):
        method = getattr(self._client, name)
        return lambda **parameters: self._faults.run(name, lambda: method(**parameters), error_for)


def api_over(client, faults):
    return Api(Account("aws", REGION), lambda service, account: FaultyClient(client, faults))


class FakeAutoScaling:
    """Its clock is years from ours, so that comparing the two cannot go unnoticed."""

    def __init__(self, clock):
        self.groups = {}
        self.activities = {}
        self._clock = clock
        self._numbers = itertools.count(1)
        self._stale = None

    def now(self):
        return _LONG_AGO + timedelta(seconds=self._clock())

    def add_group(self, name, size, **fields):
        group = {"AutoScalingGroupName": name, "MinSize": 0, "MaxSize": 10, "DesiredCapacity": size}
        self.groups[name] = (
            group | {"Instances": [self.an_instance("InService") for _ in range(size)]} | fields
        )
        self.activities[name] = []
        return self.groups[name]

    def an_instance(self, state):
        return {
            "InstanceId": f"i-{next(self._numbers):017x}",
            "AvailabilityZone": ZONE,
            "LifecycleState": state,
        }

    def staying(self, name):
        return [each for each in self.groups[name]["Instances"] if each["LifecycleState"] != "Terminating"]

    def lag(self):
        """Reads show this moment until `settle`."""
        self._stale = self._stale or self._snapshot()

    def settle(self, name, sold_out=False):
        group, staying, self._stale = self.groups[name], self.staying(name), None
        missing = group["DesiredCapacity"] - len(staying)
        if missing > 0 and sold_out:
            self.activities[name].insert(0, an_activity(self.now()))
        elif missing > 0:
            staying += [self.an_instance("InService") for _ in range(missing)]
        group["Instances"] = staying[max(0, -missing) :]

    def _snapshot(self):
        return {
            name: group | {"Instances": [dict(each) for each in group["Instances"]]}
            for name, group in self.groups.items()
        }

    def describe_auto_scaling_groups(self, **query):
        groups = self._stale or self._snapshot()
        return {
            "AutoScalingGroups": [groups[name] for name in query["AutoScalingGroupNames"] if name in groups],
            "ResponseMetadata": {"HTTPHeaders": {"date": format_datetime(self.now(), usegmt=True)}},
        }

    def describe_scaling_activities(self, **query):
        return {"Activities": self.activities[query["AutoScalingGroupName"]][: query["MaxRecords"]]}

    def set_desired_capacity(self, **query):
        self._resize(self.groups[query["AutoScalingGroupName"]], query["DesiredCapacity"])

    def terminate_instance_in_auto_scaling_group(self, **query):
        """Takes any group's instance, and lowers the size again for one that is already terminating."""
        for group in self.groups.values():
            for instance in group["Instances"]:
                if instance["InstanceId"] == query["InstanceId"]:
                    self._resize(group, group["DesiredCapacity"] - query["ShouldDecrementDesiredCapacity"])
                    instance["LifecycleState"] = "Terminating"
                    return
        raise aws_error("ValidationError")

    def _resize(self, group, size):
        if not group["MinSize"] <= size <= group["MaxSize"]:
            raise aws_error("ValidationError")
        group["DesiredCapacity"] = size
