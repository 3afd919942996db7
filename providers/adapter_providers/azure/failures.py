"""Azure's reasons for not making a machine."""

from autoscaler_adapter.model.group import LaunchFailure

_OUT_OF_CAPACITY = (
    "AllocationFailed",
    "ZonalAllocationFailed",
    "OverconstrainedAllocationRequest",
    "OverconstrainedZonalAllocationRequest",
    "SkuNotAvailable",
    "QuotaExceeded",
)


def launch_failure(code: str, message: str) -> LaunchFailure:
    """Converts an error of a call, an operation or a machine.

    Azure's text is kept only for a lack of capacity: an extension's error quotes its script's output.
    """
    if code in _OUT_OF_CAPACITY or (code == "OperationNotAllowed" and "quota" in message.lower()):
        return LaunchFailure(code, f"{code}: {message}", out_of_capacity=True)
    code = code or "ProvisioningFailed"
    return LaunchFailure(code, f"{code}; Azure's activity log has the details")
