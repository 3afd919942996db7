"""One planning pass: from the cluster and the pools to a Decision. No I/O, and the time is given."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from autoscaler_adapter.model.cluster import Cluster, Node
from autoscaler_adapter.model.config import Config
from autoscaler_adapter.model.frozen import EMPTY
from autoscaler_adapter.model.names import GPU, IDLE_TAINT
from autoscaler_adapter.model.plan import CardUsage
from autoscaler_adapter.model.pool import STOCK_GPU_THRESHOLD, ScalingOptions
from autoscaler_adapter.model.sharing import SharingSettings
from autoscaler_adapter.planner.planner import Planner, RoomCache
from autoscaler_adapter.planner.waiting import waiting_pods
from autoscaler_adapter.pools.state import PoolState
from autoscaler_adapter.reconcile.census import Census, CensusTaker, Phase, PoolCensus
from autoscaler_adapter.reconcile.guard import Marks, idle_nodes, nodes_to_keep
from autoscaler_adapter.reconcile.steering import Navigator, Steering
from autoscaler_adapter.sharing.modes import sharing_for

NO_CARDS = "a node joined, but never became ready with its cards registered"


@dataclass(frozen=True, slots=True)
class Settings:
    config: Config = Config()
    sharing: SharingSettings = SharingSettings()
    autoscaler: ScalingOptions = ScalingOptions()
    """The autoscaler's defaults, once it has sent them."""


@dataclass(frozen=True, slots=True)
class Decision:
    at: float
    census: Census
    steering: Steering = Steering()
    marks: Marks = field(default_factory=Marks)
    misleading: frozenset[str] = frozenset()
    """Pools with a node that the autoscaler takes for less room than it is."""
    newly_broken: Mapping[str, str] = EMPTY
    """Node to pool."""
    usage: Mapping[str, list[CardUsage]] = EMPTY


class Decider:
    def __init__(self) -> None:
        self.navigator = Navigator()
        self._census_taker = CensusTaker()
        self._rooms = RoomCache()
        self._known_broken: Mapping[str, str] = {}

    def decide(
        self,
        cluster: Cluster,
        states: Mapping[str, PoolState],
        settings: Settings,
        unanswered: Collection[str],
        now: float,
    ) -> Decision:
        config = settings.config
        census = self._census_taker.take(cluster, states, now, config.device_plugin_timeout_seconds)
        broken = {node.name: key for key, pool in census.pools.items() for node in pool.nodes[Phase.BROKEN]}
        # A dead node that an earlier run cordoned says nothing new about its pool.
        newly_broken = {
            name: key
            for name, key in broken.items()
            if name not in self._known_broken
            and (cluster.nodes[name].ready or not cluster.nodes[name].cordoned)
        }
        self._known_broken = broken
        supplies = {
            key: pool.supply(pool.state.paused or (NO_CARDS if key in newly_broken.values() else None))
            for key, pool in census.pools.items()
        }
        planner = Planner(
            census.cluster,
            list(supplies.values()),
            sharing=settings.sharing,
            max_nodes_total=config.max_nodes_total,
            cache=self._rooms,
        )
        waiting = waiting_pods(census.cluster, config, now)
        steering = self.navigator.steer(planner, census, supplies, waiting, unanswered, now)
        keep, idle = {}, frozenset[str]()
        if config.guard:
            threshold = settings.autoscaler.gpu_utilization_threshold
            keep = nodes_to_keep(
                planner, census, steering, STOCK_GPU_THRESHOLD if threshold is None else threshold
            )
            if config.steering:
                idle = idle_nodes(planner, census, steering, waiting, keep)
        cordon = frozenset(_showing_no_gpu(census)) if config.mirror or config.steering else frozenset[str]()
        return Decision(
            now,
            census,
            steering,
            Marks(keep, idle, cordon),
            frozenset(key for key, pool in census.pools.items() if _misleads(pool, config.mirror)),
            newly_broken,
            {
                key: [usage for node in pool.nodes[Phase.USABLE] if (usage := planner.usage(node.name))]
                for key, pool in census.pools.items()
                if pool.pool.gpus
            },
        )


def _showing_no_gpu(census: Census) -> Iterator[str]:
    """A node that shows GPUs, though not the ones we expect, may only mean that Config is wrong."""
    for pool in census.pools.values():
        names = sharing_for(pool.pool.sharing).resource_names | {GPU}
        yield from (
            node.name for node in pool.nodes[Phase.BROKEN] if not any(map(node.allocatable.get, names))
        )


def _misleads(pool: PoolCensus, mirrored: bool) -> bool:
    if not pool.pool.gpus:
        return False
    names = sharing_for(pool.pool.sharing).resource_names & pool.pool.template.allocatable.keys()

    def hides_room(node: Node) -> bool:
        lacks_totals = mirrored and not all(map(node.allocatable.get, names))
        return lacks_totals or any(taint.key == IDLE_TAINT for taint in node.taints)

    return any(node.ready for node in pool.nodes[Phase.BOOTING]) or any(
        map(hides_room, pool.nodes[Phase.USABLE])
    )
