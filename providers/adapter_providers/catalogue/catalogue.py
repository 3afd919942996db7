"""The catalogue port: a cloud's live answer where there is one, else the bundled data."""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from adapter_providers.catalogue import snapshot
from adapter_providers.catalogue.cards import card_named, find_card
from adapter_providers.catalogue.cloud import Cloud, Listing
from adapter_providers.catalogue.live import LiveTypes
from autoscaler_adapter.errors import AdapterError
from autoscaler_adapter.model.machine import GpuModel, InstanceType
from autoscaler_adapter.model.pool import Account, PoolSpec


class CloudCatalogue:
    """The `Catalogue` of all clouds' instance types."""

    def __init__(self, clouds: Mapping[str, Cloud], live: LiveTypes | None, directory: Path | None) -> None:
        """Without `live` it is offline. Files in `directory` take the place of the bundled ones."""
        self._clouds = clouds
        self._live = live
        self._stored = cache(lambda cloud: snapshot.read(cloud, directory))

    def instance_type(self, pool: PoolSpec) -> InstanceType | None:
        if pool.instance_type and not pool.account.cloud:
            return self._of_any_cloud(pool)
        cloud = self._clouds.get(pool.account.cloud)
        if cloud is None or not pool.instance_type:
            return None
        name = cloud.listed_as(pool.instance_type).lower()
        live = self._live.find(cloud, pool, name) if self._live else None
        listing = live or self._stored(cloud.name).types.get(name)
        machine = cloud.sized(listing, pool) if listing else None
        return self._described(cloud, machine, pool, is_live=live is not None) if machine else None

    def gpu_model(self, name: str) -> GpuModel | None:
        return find_card(name)

    def age_seconds(self) -> Mapping[str, float]:
        """For each cloud that has answered, the age of its oldest answer in use."""
        return self._live.age_seconds() if self._live else {}

    def failures(self) -> Mapping[str, AdapterError]:
        """For each account whose last look-up failed, why. A key reads `aws account of pool gpu`."""
        return self._live.failures() if self._live else {}

    def stored_types(self, cloud_name: str) -> Iterator[InstanceType]:
        """Every stored type of a fixed size, at its on-demand price."""
        for listing in self._stored(cloud_name).types.values():
            if not listing.flexible:
                pool = PoolSpec("", "", Account(cloud_name), listing.name, 0, 0, "")
                yield self._described(self._clouds[cloud_name], listing, pool, is_live=False)

    def _of_any_cloud(self, pool: PoolSpec) -> InstanceType | None:
        """Returns the stored type of the pool's name, if only one cloud has it. No cloud is asked."""
        found = [
            self._described(cloud, machine, pool, is_live=False)
            for cloud in self._clouds.values()
            if (listing := self._stored(cloud.name).types.get(cloud.listed_as(pool.instance_type).lower()))
            and (machine := cloud.sized(listing, pool))
        ]
        return found[0] if len(found) == 1 else None

    def _described(self, cloud: Cloud, machine: Listing, pool: PoolSpec, *, is_live: bool) -> InstanceType:
        stored = self._stored(cloud.name)
        price, price_origin = stored.prices.of(machine, cloud.rate_name(machine.name), pool)
        return InstanceType(
            cloud=cloud.name,
            name=machine.name,
            vcpus=machine.vcpus,
            memory_mib=machine.memory_mib,
            origin=f"{cloud.title} API" if is_live else f"bundled catalogue of {stored.date}",
            architecture=machine.architecture,
            gpu_count=machine.gpu_count,
            gpu_model=card_named(machine.gpu) if machine.gpu else None,
            root_disk_gb=machine.disk_gb,
            price_per_hour=price,
            price_origin=price_origin,
        )
