"""A node group's options, in both generations of the protocol."""

from dataclasses import asdict, replace
from functools import lru_cache

from autoscaler_adapter._proto import externalgrpc_pb2 as wire
from autoscaler_adapter.model.pool import STOCK_GPU_THRESHOLD, STOCK_PROVISION_SECONDS, ScalingOptions

_STOCK_DEFAULTS = ScalingOptions(
    utilization_threshold=0.5,
    gpu_utilization_threshold=STOCK_GPU_THRESHOLD,
    unneeded_seconds=600.0,
    unready_seconds=1200.0,
    provision_seconds=STOCK_PROVISION_SECONDS,
    ignore_daemon_sets=False,
)
_NANOSECONDS = 10**9
_LONGEST_SECONDS = 9e9  # What 64 bits of nanoseconds hold.


@lru_cache(maxsize=4096)
def read_query(request: bytes) -> tuple[str, ScalingOptions, bool]:
    """The group, the autoscaler's defaults, and its zero-or-max switch."""
    query = wire.OptionsQuery.FromString(request)
    if not query.HasField("defaults"):
        return query.id, _STOCK_DEFAULTS, False
    sent = query.defaults
    defaults = ScalingOptions(
        sent.utilization_threshold,
        sent.gpu_utilization_threshold,
        (sent.unneeded.ToNanoseconds() or sent.legacy_unneeded.nanoseconds) / _NANOSECONDS,
        (sent.unready.ToNanoseconds() or sent.legacy_unready.nanoseconds) / _NANOSECONDS,
        (sent.provision.ToNanoseconds() or sent.legacy_provision.nanoseconds) / _NANOSECONDS,
        sent.ignore_daemon_sets,
    )
    return query.id, defaults, sent.zero_or_max_scaling


@lru_cache(maxsize=4096)
def encode_options(defaults: ScalingOptions, own: ScalingOptions, zero_or_max: bool) -> bytes:
    """The autoscaler reads an omitted field as 0, so every default is sent back."""
    merged = replace(defaults, **{name: value for name, value in asdict(own).items() if value is not None})
    options = wire.Options(
        utilization_threshold=merged.utilization_threshold,
        gpu_utilization_threshold=merged.gpu_utilization_threshold,
        ignore_daemon_sets=merged.ignore_daemon_sets,
        zero_or_max_scaling=zero_or_max,
    )
    for seconds, duration, legacy in (
        (merged.unneeded_seconds, options.unneeded, options.legacy_unneeded),
        (merged.unready_seconds, options.unready, options.legacy_unready),
        (merged.provision_seconds, options.provision, options.legacy_provision),
    ):
        legacy.nanoseconds = round(max(0.0, min(seconds or 0.0, _LONGEST_SECONDS)) * _NANOSECONDS)
        duration.FromNanoseconds(legacy.nanoseconds)
    return wire.GroupOptions(options=options).SerializeToString()
