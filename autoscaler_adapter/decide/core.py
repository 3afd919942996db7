"""One planning pass: from the cluster and the pools to a Decision. No I/O, and the time is given."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from autoscaler_adapter.decide.node_states import NodeStates, NodeStateTracker, Phase, PoolNodes
from autoscaler_adapter.decide.scale_down import Marks, idle_nodes, nodes_to_keep
from autoscaler_adapter.decide.steering import Steering, SteeringPolicy
from autoscaler_adapter.model.cluster import Cluster, Node
from autoscaler_adapter.model.config import Config
from autoscaler_adapter.model.frozen import EMPTY
from autoscaler_adapter.model.names import GPU, IDLE_TAINT
from autoscaler_adapter.model.plan import CardUsage
from autoscaler_adapter.model.pool import STOCK_GPU_THRESHOLD, ScalingOptions
from autoscaler_adapter.model.sharing import SharingSettings
from autoscaler_adapter.planner.pending import waiting_pods
from autoscaler_adapter.planner.planner import Planner
from autoscaler_adapter.planner.snapshot import Snapshot
from autoscaler_adapter.pools.state import PoolState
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
    node_states: NodeStates
    steering: Steering = Steering()
    marks: Marks = field(default_factory=Marks)
    misleading: frozenset[str] = frozenset()
    """Pools with a node that the autoscaler takes for less room than it is."""
    newly_broken: Mapping[str, str] = EMPTY
    """Node to pool."""
    usage: Mapping[str, list[CardUsage]] = EMPTY


class DecisionCore:
    def __init__(self) -> None:
        self.steering_policy = SteeringPolicy()
        self._node_states = NodeStateTracker()
        self._rooms = Snapshot()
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
        node_states = self._node_states.take(cluster, states, now, config.device_plugin_timeout_seconds)
        broken = {
            node.name: key for key, pool in node_states.pools.items() for node in pool.nodes[Phase.BROKEN]
        }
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
            for key, pool in node_states.pools.items()
        }
        planner = Planner(
            node_states.cluster,
            list(supplies.values()),
            sharing=settings.sharing,
            max_nodes_total=config.max_nodes_total,
            cache=self._rooms,
        )
        waiting = waiting_pods(node_states.cluster, config, now)
        steering = self.steering_policy.steer(planner, node_states, supplies, waiting, unanswered, now)
        keep, idle = {}, frozenset[str]()
        if config.guard:
            threshold = settings.autoscaler.gpu_utilization_threshold
            keep = nodes_to_keep(
                planner, node_states, steering, STOCK_GPU_THRESHOLD if threshold is None else threshold
            )
            if config.steering:
                idle = idle_nodes(planner, node_states, steering, waiting, keep)
        cordon = (
            frozenset(_showing_no_gpu(node_states)) if config.mirror or config.steering else frozenset[str]()
        )
        return Decision(
            now,
            node_states,
            steering,
            Marks(keep, idle, cordon),
            frozenset(key for key, pool in node_states.pools.items() if _misleads(pool, config.mirror)),
            newly_broken,
            {
                key: [usage for node in pool.nodes[Phase.USABLE] if (usage := planner.usage(node.name))]
                for key, pool in node_states.pools.items()
                if pool.pool.gpus
            },
        )


def _showing_no_gpu(node_states: NodeStates) -> Iterator[str]:
    """A node that shows GPUs, though not the ones we expect, may only mean that Config is wrong."""
    for pool in node_states.pools.values():
        names = sharing_for(pool.pool.sharing).resource_names | {GPU}
        yield from (
            node.name for node in pool.nodes[Phase.BROKEN] if not any(map(node.allocatable.get, names))
        )


def _misleads(pool: PoolNodes, mirrored: bool) -> bool:
    if not pool.pool.gpus:
        return False
    names = sharing_for(pool.pool.sharing).resource_names & pool.pool.template.allocatable.keys()

    def hides_room(node: Node) -> bool:
        lacks_totals = mirrored and not all(map(node.allocatable.get, names))
        return lacks_totals or any(taint.key == IDLE_TAINT for taint in node.taints)

    return any(node.ready for node in pool.nodes[Phase.BOOTING]) or any(
        map(hides_room, pool.nodes[Phase.USABLE])
    )
