"""A cluster that was read once, as `serve` would see it."""

from dataclasses import replace

from autoscaler_adapter.kube.store import OBJECT_KINDS


def watched_part(cluster):
    unwatched = {kind.result for kind in OBJECT_KINDS.values() if not kind.watched}
    objects = {kind: each for kind, each in cluster.objects.items() if kind not in unwatched}
    return replace(cluster, objects=objects, unreadable=cluster.unreadable - unwatched)
