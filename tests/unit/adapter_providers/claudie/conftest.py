import pytest

from autoscaler_adapter.model.cluster import Node
from autoscaler_adapter.model.group import InstanceState
from autoscaler_adapter.model.pool import Pool
from autoscaler_adapter.pools.node_group import NodeGroup
from tests.contract.harness import Clock
from tests.support.claudie_manager import MARK, Code, FakeManager, NodePool, StatusError


class Scene:
    """A pool of three under a ManagedPool, beside another pool of the same cluster."""

    def __init__(self, version=(0, 15), **pool_fields):
        self.gpu, self.other = NodePool(**{"target": 3} | pool_fields), NodePool("cpu-a1b2c3d", target=1)
        self.fake, self.clock = FakeManager(self.gpu, self.other, version=version), Clock()
        self.restart()

    def restart(self):
        self.manager = self.fake.connect(self.clock)
        spec = next(spec for spec in self.manager.discover().pools if spec.id == self.gpu.id)
        pool = Pool(spec, Node("template"), backend=spec.backend)
        self.pool = NodeGroup(pool, self.manager.backend(pool), clock=self.clock)
        self.step()

    def step(self, seconds=10):
        self.clock.now += seconds
        self.pool.step()

    def run(self, loops=15):
        for _ in range(loops):
            self.step()
            self.fake.tick()
        self.step()

    def id(self, number):
        return f"claudie://{self.gpu.id}-{number:02x}"

    def delete(self, number):
        return self.pool.delete([self.id(number)])

    def nodes(self):
        return [int(node.name[-2:], 16) for node in self.gpu.nodes]

    def listed(self, state: InstanceState):
        return [each.id for each in self.pool.state().instances if each.state is state]

    def failed(self):
        return [each for each in self.pool.state().instances if each.failure]

    def decrements(self):
        """For each mark that landed, whether it lowered the target."""
        return [bool(fields[6]) for method, fields in self.fake.calls if method == MARK]

    def lose_the_reply_to(self, lost):
        def intercept(method, effect):
            reply = effect()
            if method == lost:
                self.fake.intercept = lambda method, effect: effect()
                self.after_the_loss()
                raise StatusError(Code.DEADLINE_EXCEEDED)
            return reply

        self.fake.intercept = intercept

    def after_the_loss(self):
        pass

    def grow_the_other_pool(self):
        """Up to the end of its task, which erases every mark."""
        self.other.target += 1
        for _ in range(3):
            self.fake.tick()


@pytest.fixture
def make_scene():
    return Scene


@pytest.fixture
def scene():
    return Scene()
