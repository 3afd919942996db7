"""Why a group launches nothing. A failed launch leaves no instance, only a scaling activity."""

import re
from datetime import datetime

from adapter_providers.aws.api import Api, Reply
from autoscaler_adapter.model.group import LaunchFailure

_NEWEST = 20
# Activities give their cause as prose, at times with no error code in it.
_SOLD_OUT = re.compile(
    r"Insufficient\w*Capacity|UnfulfillableCapacity|ReservationCapacityExceeded|SpotMaxPriceTooLow"
    r"|sufficient \S* ?capacity|no Spot capacity|capacity-not-available|lower than the minimum required Spot",
    re.IGNORECASE,
)
_OVER_QUOTA = re.compile(
    r"(?<!Request)LimitExceeded|MaxSpotInstanceCountExceeded|Max spot instance count exceeded"
    r"|vCPU limit|instance limit|quota",
    re.IGNORECASE,
)


def launch_failure(api: Api, group_name: str, since: datetime) -> LaunchFailure | None:
    """Returns the newest failed launch that began at `since` or later, by AWS's clock."""
    query = {"AutoScalingGroupName": group_name, "MaxRecords": _NEWEST}
    activities = api.call("autoscaling", "describe_scaling_activities", **query)["Activities"]
    failed = [each for each in activities if _is_failed_launch(each) and each["StartTime"] >= since]
    if not failed:
        return None
    message = max(failed, key=lambda each: each["StartTime"]).get("StatusMessage") or "AWS gave no reason"
    if _SOLD_OUT.search(message):
        return LaunchFailure("InsufficientCapacity", message, out_of_capacity=True)
    if _OVER_QUOTA.search(message):
        return LaunchFailure("QuotaExceeded", message, out_of_capacity=True)
    return LaunchFailure("LaunchFailed", message)


def _is_failed_launch(activity: Reply) -> bool:
    what = activity.get("Description") or "Launching"
    is_launch = what.startswith("Launching") and "into warm pool" not in what
    return is_launch and activity["StatusCode"] in ("Failed", "Cancelled")
