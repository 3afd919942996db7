"""A Flexible scale set, which lists a machine only once it is made, and counts it until it is gone."""

from tests.contract.worlds.azure import AzureWorld


class FlexibleWorld(AzureWorld):
    flexible = True

    def __init__(self, size):
        super().__init__(size)
        self._azure.lists_machines_late = self._azure.lowers_capacity_late = True


in_memory, over_the_wire = FlexibleWorld, FlexibleWorld.served
