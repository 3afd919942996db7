"""The durations and counts by which decisions wait, each with its reason. Times are in seconds."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Timings:
    """How long the decision core waits for each thing."""

    buying: float = 180.0
    """A replacement gets floors only for this long, so that it cannot buy again and again."""
    drain_in_unneeded_times: float = 6.0
    """How long old and new nodes may be paid for together. Each scale-up puts drains off by about one."""
    successor: float = 180.0
    """How long after an evicted pod has gone its successor is waited for. A Job backs off first."""
    clock_skew: float = 10.0
    """By how much the API server's times may precede the moment at which we see an object."""
    first_back_off: float = 300.0
    """A node whose disruption was undone is left alone for this long, and twice as long each further time."""
    promise: float = 24 * 3600.0
    """How long a saving that was not kept holds further moves up, if the workloads stay as they are."""
    job_horizon: float = 2 * 3600.0
    """A move must pay back the work that its Jobs lose within this time."""
    called_unhealthy: float = 45.0
    """A card must be called unhealthy for this long, as HAMi's annotation may be 30 s out of date."""
    plugin_offers_nothing: float = 90.0
    """A device plugin that runs has registered its slots within this time, if any card is healthy."""
    cards_vanished: float = 570.0
    """Slots that merely vanish may be a plugin that restarts, while the pods run on."""
    repair_period: float = 3600.0
    """While many nodes seem unhealthy, a bounded share is replaced in this time."""
    interrupted_pool: float = 300.0
    """A pool that had a notice is likely to get more, so no pod moves there for this long."""
    node_event: float = 600.0
    """How long the Event of a disruption that was undone is offered to the writer."""
