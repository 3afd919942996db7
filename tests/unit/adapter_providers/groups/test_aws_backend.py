from datetime import timedelta

import pytest

from adapter_providers.aws.backend import AutoScalingGroupBackend
from autoscaler_adapter.errors import DeniedError, NotFoundError, RefusedError, TransientError
from autoscaler_adapter.model.group import InstanceState
from tests.contract.harness import Clock, Fault, Faults
from tests.support.fake_aws import SOLD_OUT, FakeAutoScaling, an_activity, api_over, provider_id

TERMINATE = "terminate_instance_in_auto_scaling_group"


class Account:
    def __init__(self):
        self.clock, self.faults = Clock(), Faults()
        self.aws = FakeAutoScaling(self.clock)
        self.group = self.aws.add_group("gpu", 3)
        self.activities = self.aws.activities["gpu"]
        self.first = provider_id(self.group["Instances"][0])
        self.backend = self.backend_for("gpu")

    def backend_for(self, name):
        return AutoScalingGroupBackend(api_over(self.aws, self.faults), name, self.clock)

    def fail(self, call, fault):
        self.faults.choose = lambda name: fault if name == call else None


@pytest.fixture
def account():
    return Account()


def test_a_settled_group_is_read_in_one_call(account):
    state = account.backend.read()
    assert (state.target, state.min_size, state.max_size) == (3, 0, 10)
    assert state.instances[0].id == "aws:///us-east-1a/i-00000000000000001"
    assert account.faults.calls == ["describe_auto_scaling_groups"]


@pytest.mark.parametrize(
    ("lifecycle", "state"),
    [
        ("Pending", InstanceState.CREATING),
        ("Pending:Wait", InstanceState.CREATING),
        ("InService", InstanceState.RUNNING),
        ("Quarantined", InstanceState.RUNNING),
        ("Terminating:Wait", InstanceState.DELETING),
        ("Terminated", InstanceState.DELETING),
        ("Detaching", InstanceState.DELETING),
        ("EnteringStandby", None),
        ("Standby", None),
        ("Warmed:Pending", None),
        ("Warmed:Stopped", None),
    ],
)
def test_only_an_instance_that_the_size_counts_is_ever_terminated(account, lifecycle, state):
    account.group["Instances"][0]["LifecycleState"] = lifecycle
    assert {each.id: each.state for each in account.backend.read().instances}.get(account.first) == state
    account.backend.delete(account.first)
    assert (TERMINATE in account.faults.calls) == (state in (InstanceState.CREATING, InstanceState.RUNNING))


def test_a_missing_group_is_named_with_its_region(account):
    with pytest.raises(NotFoundError, match="no Auto Scaling group typo in us-east-1"):
        account.backend_for("typo").read()


def test_a_denied_call_is_named_as_a_policy_would_name_it(account):
    account.fail("set_desired_capacity", Fault.DENIED)
    with pytest.raises(DeniedError, match="autoscaling:SetDesiredCapacity"):
        account.backend.set_target(4)


def test_the_groups_own_bounds_hold(account):
    account.group["MinSize"] = 3
    with pytest.raises(RefusedError, match="own bounds, 3 to 10"):
        account.backend.set_target(11)
    with pytest.raises(RefusedError, match="own bounds, 3 to 10"):
        account.backend.delete(account.first)


def test_a_repeated_delete_counts_once_while_reads_lag(account):
    account.aws.lag()
    account.backend.delete(account.first)
    account.backend.delete(account.first)
    assert account.group["DesiredCapacity"] == 2


@pytest.mark.parametrize("fault", [Fault.TIMEOUT_AFTER, Fault.TIMEOUT_BEFORE, Fault.SERVER_ERROR])
def test_a_termination_with_no_clear_answer_is_not_repeated_until_reads_could_show_it(account, fault):
    account.aws.lag()
    account.fail(TERMINATE, fault)
    with pytest.raises(TransientError):
        account.backend.delete(account.first)
    account.fail(TERMINATE, None)
    account.clock.now += 59
    with pytest.raises(TransientError, match="waiting to see"):
        account.backend.delete(account.first)
    account.aws.settle("gpu")
    account.clock.now += 1
    account.backend.delete(account.first)
    assert account.group["DesiredCapacity"] == 2


def test_a_growth_with_no_clear_answer_is_not_taken_back_on_the_word_of_a_lagging_read(account):
    account.aws.lag()
    account.fail("set_desired_capacity", Fault.TIMEOUT_AFTER)
    with pytest.raises(TransientError):
        account.backend.set_target(5)
    account.fail("set_desired_capacity", None)
    with pytest.raises(TransientError, match="waiting to see"):
        account.backend.set_target(3)
    account.aws.settle("gpu")
    with pytest.raises(RefusedError, match="would let AWS remove"):
        account.backend.set_target(3)


def test_a_throttled_termination_is_repeated_at_once(account):
    account.fail(TERMINATE, Fault.THROTTLED)
    with pytest.raises(TransientError):
        account.backend.delete(account.first)
    account.fail(TERMINATE, None)
    account.backend.delete(account.first)
    assert account.group["DesiredCapacity"] == 2


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (SOLD_OUT, "InsufficientCapacity"),
        (
            "Could not launch On-Demand Instances. InsufficientInstanceCapacity - none.",
            "InsufficientCapacity",
        ),
        (
            "Could not launch Spot Instances. UnfulfillableCapacity - Unable to fulfill.",
            "InsufficientCapacity",
        ),
        ("There is no Spot capacity available that matches your request.", "InsufficientCapacity"),
        ("You have requested more vCPU capacity than your current vCPU limit of 0 allows.", "QuotaExceeded"),
        ("Could not launch On-Demand Instances. VcpuLimitExceeded - too many.", "QuotaExceeded"),
        ("Max spot instance count exceeded. Launching EC2 instance failed.", "QuotaExceeded"),
        ("RequestLimitExceeded - Request limit exceeded.", "LaunchFailed"),
        ("The image id '[ami-0]' does not exist.", "LaunchFailed"),
    ],
)
def test_a_failed_launch_is_classed_by_its_message(account, message, code):
    account.backend.set_target(4)
    account.activities.append(an_activity(account.aws.now(), message))
    failure = account.backend.read().failure
    assert (failure.code, failure.message, failure.out_of_capacity) == (code, message, code != "LaunchFailed")


def test_only_a_launch_that_failed_after_the_latest_growth_counts(account):
    account.backend.set_target(4)
    account.aws.settle("gpu", sold_out=True)
    assert account.backend.read().failure
    account.clock.now += 1
    account.backend.set_target(5)
    now = account.aws.now()
    account.activities += [
        an_activity(now, StatusCode="InProgress"),
        an_activity(now, Description="Terminating EC2 instance: i-1"),
        an_activity(now, Description="Launching a new EC2 instance into warm pool."),
    ]
    assert account.backend.read().failure is None


@pytest.mark.parametrize(("minutes_ago", "counts"), [(2, True), (60, False)])
def test_after_a_restart_only_a_recent_failure_counts(account, minutes_ago, counts):
    account.group["DesiredCapacity"] = 4
    account.activities.append(an_activity(account.aws.now() - timedelta(minutes=minutes_ago)))
    assert bool(account.backend.read().failure) == counts


def test_a_group_is_still_read_without_the_permission_for_activities(account, caplog):
    account.backend.set_target(4)
    account.fail("describe_scaling_activities", Fault.DENIED)
    assert [account.backend.read().target for _ in range(2)] == [4, 4]
    assert caplog.text.count("autoscaling:DescribeScalingActivities") == 1


def test_a_suspended_launch_process_fails_the_launch_at_once(account):
    account.group["SuspendedProcesses"] = [{"ProcessName": "Launch"}]
    assert account.backend.read().failure is None
    account.backend.set_target(4)
    assert account.backend.read().failure.code == "LaunchSuspended"


@pytest.mark.parametrize(
    "fields",
    [
        {"DesiredCapacityType": "vcpu"},
        {"MixedInstancesPolicy": {"LaunchTemplate": {"Overrides": [{"WeightedCapacity": "4"}]}}},
    ],
)
def test_a_group_that_does_not_count_instances_is_never_touched(account, fields):
    account.group.update(fields)
    backend = account.backend
    for call in (backend.read, lambda: backend.set_target(4), lambda: backend.delete(account.first)):
        with pytest.raises(RefusedError, match="not instances"):
            call()
    assert set(account.faults.calls) == {"describe_auto_scaling_groups"}


@pytest.mark.parametrize(("seconds", "size"), [(300, 2), (10, 3)], ids=["warm pool", "lagging read"])
def test_an_instance_that_comes_back_from_a_warm_pool_is_terminated_again(account, seconds, size):
    instance = account.group["Instances"][0]
    account.backend.delete(account.first)
    instance["LifecycleState"] = "Warmed:Stopped"
    account.backend.read_fresh()
    account.clock.now += seconds
    instance["LifecycleState"], account.group["DesiredCapacity"] = "InService", 3
    account.backend.delete(account.first)
    assert account.group["DesiredCapacity"] == size


def test_a_group_that_rebalances_its_zones_is_served_with_one_warning_unless_eks_drains_it(account, caplog):
    account.group["AvailabilityZones"] = ["us-east-1a", "us-east-1b"]
    for tags, warnings in (([{"Key": "eks:nodegroup-name", "Value": "gpus"}], 0), ([], 1), ([], 1)):
        account.group["Tags"] = tags
        assert account.backend.read_fresh().target == 3
        assert caplog.text.count("--scaling-processes AZRebalance") == warnings
