"""NVIDIA's own ways to share a card, which the plain kube-scheduler places."""

import pytest

pytestmark = pytest.mark.e2e

SLICED = {"mode": "time-slicing", "replicas": 4}
MIXED_MIG = {"mode": "mig", "migStrategy": "mixed", "profile": "3g.20gb"}


@pytest.mark.parametrize(
    ("pool", "sharing", "resource", "pods", "nodes"),
    [
        pytest.param("t4", SLICED, "nvidia.com/gpu", 9, 3, id="time-slicing"),
        pytest.param("t4", SLICED | {"renameByDefault": True}, "nvidia.com/gpu.shared", 9, 3, id="renamed"),
        pytest.param("a100x8", MIXED_MIG, "nvidia.com/mig-3g.20gb", 17, 2, id="mixed-mig"),
    ],
)
def test_a_pool_goes_from_zero_to_the_exact_count_and_back(world, pool, sharing, resource, pods, nodes):
    world.build({pool: 0}, sharing)
    world.kubelets.plugin_seconds = 5
    world.submit("slices", pods, gpus=0, limits={resource: 1})
    world.start(scale_down=True)
    world.expect({pool: nodes}, bought=nodes)

    world.scale("slices", 0)
    world.expect({pool: 0}, bought=nodes)
