import sys
import threading
from contextlib import suppress

import pytest

from autoscaler_adapter.errors import NotFoundError
from tests.e2e import world as world_module
from tests.e2e.kubelets import NODES, Kubelets
from tests.e2e.shapes import POOL_LABEL, SHAPES
from tests.support.claudie_manager import MARK, RESIZE, SOLD_OUT, FakeManager, NodePool, Task
from tests.support.claudie_wire import SECRET
from tests.support.control_plane import ADMIN_TOKEN
from tests.support.documents import node_document
from tests.support.installs import hami_config
from tests.support.processes import Program, listens

pytestmark = pytest.mark.e2e

POOL_ID = "t4-y1lzsl0"
_TICK_SECONDS = 2


class ClaudieCloud:
    """Takes the place of a World's cloud, which stays for the catalogue to ask."""

    def __init__(self, catalogue, kubeconfig):
        self.pool = NodePool(POOL_ID, server_type=SHAPES["t4"].instance_type)
        self.fake = FakeManager(self.pool)
        self.fake.kubeconfig = kubeconfig.read_text()
        self.launched, self.environment = {}, catalogue.environment
        self.halted = False
        self._catalogue, self._closing = catalogue, threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self):
        while not self._closing.wait(_TICK_SECONDS):
            if not self.halted:
                self.fake.tick()
                self.launched = self.launched | {node.address: "t4" for node in self._nodes()}

    def _nodes(self):
        with self.fake.lock:
            return self.fake.task.working_copy(self.pool) if self.fake.task else self.pool.nodes

    @property
    def machines(self):
        return {self.fake.node_name(node): "t4" for node in self._nodes()}

    @property
    def sizes(self):
        return {"t4": max(self.pool.target, len(self.pool.nodes))}

    @property
    def resizes(self):
        return [call for call in self.fake.calls if call[0] in (RESIZE, MARK)]

    def close(self):
        self._closing.set()
        self._thread.join()
        self._catalogue.close()


class ClaudieKubelets(Kubelets):
    """A node joins bare, and gets its providerID and its pool's label only as the task ends."""

    def _join(self, name, pool):
        labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
        self._client.create(NODES, node_document(name, SHAPES[pool].host_resources(), {"labels": labels}))

    def _tend_machines(self):
        super()._tend_machines()
        fake = self._cloud.fake
        for node in self._cloud.pool.nodes:
            patch = {
                "metadata": {"labels": {POOL_LABEL: POOL_ID}},
                "spec": {"providerID": fake.provider_id(node)},
            }
            with suppress(NotFoundError):
                self._client.patch(f"{NODES}/{fake.node_name(node)}", patch)


@pytest.fixture
def claudie(world, monkeypatch):
    """The adapter has the old one's variables and no argument but `serve`. The cluster is not built yet."""
    monkeypatch.setattr(world_module, "Kubelets", ClaudieKubelets)
    world.cloud = cloud = ClaudieCloud(world.cloud, world.plane.kubeconfig)
    world.build({})
    installed = hami_config()
    metadata = {"name": installed.name, "namespace": installed.namespace, "labels": dict(installed.labels)}
    world.plane.create(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": dict(installed.data)}
    )
    cloud.fake.built = False
    with cloud.fake.listening() as variables:
        variables |= {
            "ADAPTER_PORT": str(world.port),
            "OPERATOR_HOSTNAME": "127.0.0.1",
            "OPERATOR_PORT": "50058",
        }
        serve = (sys.executable, "-m", "autoscaler_adapter", "serve")
        world.adapter = world.launch(
            Program(world.folder / "adapter.log", *serve, env=cloud.environment() | variables)
        )
        world.adapter.wait_until(lambda: listens(world.port))
        assert "has not built cluster 'demo' yet" in world.adapter.output()
        cloud.fake.built = True
        yield cloud
    assert SECRET not in (logs := world.adapter.output() + world.autoscaler.output())
    assert ADMIN_TOKEN not in logs


def test_the_autoscaler_scales_a_pool_up_and_down_through_the_manager(world, claudie):
    claudie.halted, claudie.fake.task = True, Task("refresh")
    world.submit("half", 4, mem=7000)
    world.start_autoscaler(scale_down=True)
    world.wait_for(lambda: "Claudie is running a task" in world.adapter.output(), "a growth to be held")
    claudie.halted = False
    world.expect({"t4": 2}, bought=2)

    world.scale("half", 0)
    world.expect({"t4": 0}, bought=2)
    assert [fields.get(6) for method, fields in claudie.resizes if method == MARK] == [1, 1]


def test_a_scale_up_that_fails_reaches_the_autoscaler_and_is_not_ordered_again(world, claudie):
    claudie.fake.launch_error = SOLD_OUT
    world.submit("half", mem=7000)
    world.start_autoscaler()
    world.wait_for(lambda: "Disabling scale-up for node group" in world.autoscaler.output(), "a back-off")
    world.expect({"t4": 0}, bought=0, waiting=1, hold=15)
    assert [fields.get(5) for _, fields in claudie.resizes].count(1) == 1
