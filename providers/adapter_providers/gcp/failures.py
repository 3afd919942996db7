"""Why GCP could not create a machine."""

from adapter_providers.gcp.api import Reply
from autoscaler_adapter.model.group import LaunchFailure

_CAPACITY_CODES = ("RESOURCE_POOL_EXHAUSTED", "INSUFFICIENT_CAPACITY", "QUOTA")
_FINAL_CODES = (*_CAPACITY_CODES, "IP_SPACE_EXHAUSTED", "PERMISSIONS_ERROR", "CONDITION_NOT_MET")
_NOT_STARTED = ("", "PENDING", "PROVISIONING", "STAGING")


def is_out_of_capacity(code: str) -> bool:
    """Returns whether an error code means a stock-out or a used-up quota."""
    return any(part in code for part in _CAPACITY_CODES)


def launch_failure(member: Reply) -> LaunchFailure | None:
    """Returns why a new machine failed to start, if it did. The autoscaler then deletes it with no drain."""
    status = member.get("instanceStatus", "")
    errors = [
        (each.get("code") or "LaunchFailed", each.get("message", ""))
        for each in member.get("lastAttempt", {}).get("errors", {}).get("errors", ())
    ]
    if status == "RUNNING":
        return None  # The errors are those of an earlier attempt.
    if status not in _NOT_STARTED:
        errors = [(code, text) for code, text in errors if any(part in code for part in _FINAL_CODES)]
    if not errors:
        return None
    code = next((code for code, _ in errors if is_out_of_capacity(code)), errors[0][0])
    return LaunchFailure(
        code, "; ".join(text for _, text in errors if text) or code, is_out_of_capacity(code)
    )
