"""Device plugins that list one device for each unit of memory, in a message of at most 4 MiB."""

import math
from collections.abc import Iterator

from autoscaler_adapter.checks.finding import Finding, Level, finding
from autoscaler_adapter.checks.setup import Setup, pool_name
from autoscaler_adapter.model.sharing import SharingMode
from autoscaler_adapter.sharing.detect.components import Role, unmet_selectors
from autoscaler_adapter.sharing.modes import sharing_for

# Each is the bound in the plugin's own documentation. The mock plugin's device ids are shorter.
_VOLCANO_UNITS = 60_000
_MOCK_UNITS = 120_000


def check_units(setup: Setup) -> Iterator[Finding]:
    for pool in setup.gpu_pools(SharingMode.VOLCANO):
        assert pool.gpus
        cards, card_mib = pool.gpus.count, pool.gpus.model.memory_mib or 0
        factor = max(pool.sharing.gpu_memory_factor, 1)
        if (units := cards * (card_mib // factor)) > _VOLCANO_UNITS:
            safe = math.ceil(card_mib / (_VOLCANO_UNITS // cards))
            yield _too_many(
                "volcano-memory-factor", pool_name(pool), "gpuMemoryFactor", units, _VOLCANO_UNITS, safe
            )
    mocks = setup.plugins(Role.HAMI_MOCK_PLUGIN)
    for pool in setup.gpu_pools(SharingMode.HAMI):
        assert pool.gpus
        if not pool.gpus.model.memory_mib or all(
            unmet_selectors(mock, pool.template.labels) for mock in mocks
        ):
            continue
        total_mib = sum(card.memory_mib for card in sharing_for(pool.sharing).new_cards(pool.gpus))
        if (units := total_mib // max(pool.sharing.memory_factor, 1)) > _MOCK_UNITS:
            safe = math.ceil(total_mib / _MOCK_UNITS)
            other = ", or remove the mock device plugin, whose work the mirror does"
            yield _too_many(
                "hami-mock-memory-factor", pool_name(pool), "memoryFactor", units, _MOCK_UNITS, safe, other
            )


def _too_many(
    id: str, subject: str, key: str, units: int, most: int, safe: int, other_fix: str = ""
) -> Finding:
    return finding(
        id,
        Level.ERROR,
        subject,
        fault=f"its {key} gives a node {units} units of GPU memory, above the safe {most}",
        consequence="the kubelet may drop the device plugin's list, and the node then offers no GPU memory",
        fix=f"set {key} to {safe} or more and restate pods' memory in that unit{other_fix}",
    )
