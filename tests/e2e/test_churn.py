import pytest

from tests.e2e.churn import MAX_SIZE, POOLS, Churn

pytestmark = pytest.mark.e2e


def test_after_200_arrivals_and_departures_every_placeable_pod_runs_and_drains_buy_nothing(world):
    world.build(POOLS, max_size=MAX_SIZE)
    churn = Churn(world, seed=1)
    world.start(scale_down=True)
    for _ in range(2):
        churn.play(100, seconds_apart=0.5)
        churn.settle(quiet_seconds=35)
    churn.end()
