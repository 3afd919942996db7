"""List prices, in US dollars an hour."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from adapter_providers.catalogue.cards import card_named
from adapter_providers.catalogue.cloud import Listing
from autoscaler_adapter.model.frozen import EMPTY
from autoscaler_adapter.model.machine import SPOT_SHARE
from autoscaler_adapter.model.pool import PoolSpec


@dataclass(frozen=True, slots=True)
class Price:
    """A machine's hourly price, and where it came from."""

    per_hour: float
    origin: str


@dataclass(frozen=True, slots=True)
class PriceList:
    """One cloud's prices, in one region on one date."""

    date: str = ""
    region: str = ""
    on_demand: Mapping[str, float] = EMPTY
    """By type, in lower case, like the next two."""
    spot: Mapping[str, float] = EMPTY
    rates: Mapping[str, Sequence[float]] = EMPTY
    """For a vCPU and for a GiB, where the user picks the size."""
    cards: Mapping[str, float] = EMPTY
    """By the card table's name. Only on a cloud where `machineSpec` attaches cards."""

    def of(self, machine: Listing, rate_name: str, pool: PoolSpec) -> Price | None:
        """Returns the machine's price. None if any part is unpriced, as it would then look cheapest."""
        host, cards = self._host(machine, rate_name), self._attached_cards(machine, pool)
        if host is None or cards is None:
            return None
        origin = f"list price in {self.region} on {self.date}"
        if pool.spot:
            listed = self.spot.get(machine.name.lower())
            origin = f"spot {origin}" if listed else f"{SPOT_SHARE:.0%} of the {origin}"
            host, cards = listed or host * SPOT_SHARE, cards * SPOT_SHARE
        return Price(round(host + cards, 6), f"{origin}, with attached cards" if cards else origin)

    def _host(self, machine: Listing, rate_name: str) -> float | None:
        if rates := self.rates.get(rate_name.lower()):
            per_vcpu, per_gib = rates
            return machine.vcpus * per_vcpu + machine.memory_mib / 1024 * per_gib
        return self.on_demand.get(machine.name.lower())

    def _attached_cards(self, machine: Listing, pool: PoolSpec) -> float | None:
        if not (self.cards and pool.machine.gpu_count and machine.gpu_count == 0):
            return 0.0
        each = self.cards.get(card_named(pool.machine.gpu_type).name)
        return None if each is None else each * pool.machine.gpu_count
