"""Replays a trace through the decision core, against models of the cloud, scheduler and autoscaler."""
