"""A regional managed instance group, whose operations outlast a call."""

from tests.contract.worlds.gcp import GcpWorld
from tests.support.fake_gcp import regional


class RegionalWorld(GcpWorld):
    ref = regional("gpu")

    def __init__(self, size):
        super().__init__(size)
        self._compute.waits_until_done = 2


in_memory, over_the_wire = RegionalWorld, RegionalWorld.served
