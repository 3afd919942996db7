"""A stateful fake of Claudie's manager, after its source from v0.10.0 to v0.15.0. `tick` moves it on."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

import grpc

from adapter_providers.claudie.client import Client
from adapter_providers.claudie.environment import read_settings
from adapter_providers.claudie.manager import Manager
from tests.support.claudie_wire import SECRET, config_reply, decode, encode

PREPARING, JOINED, MARKED = range(3)
READ, RESIZE, MARK = "GetConfig", "NodePoolUpdateTargetSize", "MarkNodeForDeletion"
SOLD_OUT = f"terraform apply -var token={SECRET}: InsufficientInstanceCapacity"
Code = grpc.StatusCode


class StatusError(grpc.RpcError):
    def __init__(self, code, details=f"mongodb://admin:{SECRET}@database"):
        self.code, self.details = lambda: code, lambda: details


@dataclass
class Node:
    name: str
    address: str
    status: int = PREPARING
    serves_api: bool = False


@dataclass
class NodePool:
    id: str = "gpu-y1lzsl0"
    target: int = 0
    min: int = 0
    max: int = 8
    """0 for a pool with a fixed count."""
    cloud: str = "aws"
    server_type: str = "g4dn.xlarge"
    region: str = "us-east-1"
    zone: str = "us-east-1a"
    control: bool = False
    spot: bool = False
    machine: tuple = ()
    labels: dict = field(default_factory=dict)
    annotations: dict = field(default_factory=dict)
    taints: tuple = ()
    nodes: list = field(default_factory=list)


@dataclass
class Task:
    kind: str
    pool: str = ""
    nodes: list = field(default_factory=list)
    begun: bool = False
    """Its first stage has run: new nodes have joined, with no providerID, or old ones have left."""
    error: str = ""
    pushed_aside: bool = False

    def working_copy(self, pool):
        kept = [node for node in pool.nodes if node not in self.nodes]
        return kept + self.nodes if pool.id == self.pool and self.begun == (self.kind == "add") else kept


class FakeManager:
    config, cluster, hash = "claudie-demo", "demo", "0uk1gcw"

    def __init__(self, *pools, version=(0, 15), reuses_names=True):
        self.pools = {pool.id: pool for pool in pools}
        self.version, self.built, self.padding = version, True, ""
        self.kubeconfig = f"users: [{{user: {{token: {SECRET}-admin}}}}]"
        self.task, self.failures = None, {}
        self.launch_error = ""
        """While set, each scale-up fails with it."""
        self.calls = []
        """Pairs of a method and its request's fields, as they took effect."""
        self.intercept = lambda method, effect: effect()
        self.lock = threading.RLock()
        self._reuses_names, self._serials = reuses_names, itertools.count(1)
        for pool in pools:
            pool.nodes = self._new_nodes(pool, pool.target, JOINED)

    def node_name(self, node):
        return node.name.removeprefix(f"{self.cluster}-{self.hash}-")

    def provider_id(self, node):
        return f"claudie://{self.node_name(node)}"

    def environment(self, port=50055):
        names = {"PROJECT_NAME": self.config, "CLUSTER_NAME": self.cluster}
        return names | {"MANAGER_HOSTNAME": "127.0.0.1", "MANAGER_PORT": str(port)}

    def connect(self, clock):
        """The real Manager, with this object for its channel."""
        return Manager(Client(read_settings(self.environment()), self, clock=clock))

    def unary_unary(self, path):
        return lambda request, timeout: self.answer(path, request)

    @contextmanager
    def listening(self, port=0):
        """Yields the variables that point at it."""
        outer = self

        class Handler(grpc.GenericRpcHandler):
            def service(self, details):
                def answer(request, context):
                    try:
                        return outer.answer(details.method, request)
                    except StatusError as error:
                        context.abort(error.code(), error.details())

                return grpc.unary_unary_rpc_method_handler(answer)

        server = grpc.server(ThreadPoolExecutor(8), [Handler()])
        port = server.add_insecure_port(f"127.0.0.1:{port}")
        server.start()
        try:
            yield self.environment(port)
        finally:
            server.stop(0).wait()

    def answer(self, path, request):
        method, fields = path.removeprefix("/claudie.ManagerService/"), decode(request)
        writes = {RESIZE: self._resize, MARK: self._mark} if self.version >= (0, 10) else {}
        if (handler := {READ: lambda _: config_reply(self), **writes}.get(method)) is None:
            raise StatusError(Code.UNIMPLEMENTED)

        def effect():
            with self.lock:
                if fields.get(1) != self.config:
                    raise StatusError(Code.NOT_FOUND)
                reply = handler(fields)
                self.calls.append((method, fields))
                return reply

        return self.intercept(method, effect)

    def _pool_to_write(self, fields):
        if fields.get(2) != self.cluster or not self.built:
            raise StatusError(Code.NOT_FOUND)
        if self.task:
            raise StatusError(Code.INTERNAL, "cluster has on going changes, try again later")
        if fields.get(3) not in self.pools:
            raise StatusError(Code.NOT_FOUND)
        return self.pools[fields[3]]

    def _resize(self, fields):
        pool, size = self._pool_to_write(fields), fields.get(5, 0)
        if not pool.max:
            return encode({1: len(pool.nodes)})
        if not pool.min <= size <= pool.max:
            raise StatusError(Code.INVALID_ARGUMENT)
        pool.target = size
        return encode({1: size})

    def _mark(self, fields):
        pool = self._pool_to_write(fields)
        if (node := next((each for each in pool.nodes if each.name == fields.get(4)), None)) is None:
            raise StatusError(Code.NOT_FOUND)
        if fields.get(6) and pool.max:
            if pool.target - 1 < pool.min:
                raise StatusError(Code.INVALID_ARGUMENT)
            pool.target -= 1
        node.status = MARKED
        return encode({1: pool.target})

    def settle(self):
        # Below its minimum, or in an older manager, a pool retries a failed scale-up for ever.
        for _ in range(60):
            if not self.tick():
                return

    def tick(self):
        """One pass of the manager, or one stage of its task. False if there was nothing to do."""
        with self.lock:
            task = self.task
            if task is None:
                return self._reset_failed_targets() or self._schedule()
            if task.error:
                self.task = Task("delete", task.pool, task.nodes) if task.begun else None
            elif task.kind == "add" and self.launch_error:
                task.error = self.launch_error
                self.failures[task.pool] = self.failures.get(task.pool, 0) + 1
            elif task.kind != "refresh" and not task.begun:
                task.begun = True
            else:
                self._finish(task)
            return True

    def _reset_failed_targets(self):
        tolerated = 0 if self.version >= (0, 14) else 2 if self.version >= (0, 12, 1) else float("inf")
        failed = [key for key, count in self.failures.items() if count > tolerated]
        for key in failed:
            self.pools[key].target = len(self.pools[key].nodes)
            del self.failures[key]
        return bool(failed)

    def _schedule(self):
        """Additions go first, and deletions one node at a time."""
        pools = self.pools.values()
        missing = ((pool, max(pool.target, pool.min) - len(pool.nodes)) for pool in pools)
        short, count = next(((pool, count) for pool, count in missing if count > 0), (None, 0))
        if short:
            self.task = Task("add", short.id, self._new_nodes(short, count))
        else:
            marked = ((pool, node) for pool in pools for node in pool.nodes if node.status == MARKED)
            self.task = next((Task("delete", pool.id, [node]) for pool, node in marked), None)
        return self.task is not None

    def _finish(self, task):
        for pool in self.pools.values():
            pool.nodes = task.working_copy(pool)
            if task.kind == "add":
                for node in pool.nodes:
                    node.status = JOINED
        if task.kind == "add":
            self.failures.pop(task.pool, None)
        self.task = None

    def _new_nodes(self, pool, count, status=PREPARING):
        nodes = []
        for serial in itertools.islice(self._serials, count):
            taken = {node.name for node in pool.nodes + nodes}
            numbers = itertools.count(1 if self._reuses_names else serial)
            names = (f"{self.cluster}-{self.hash}-{pool.id}-{number:02x}" for number in numbers)
            nodes.append(
                Node(next(name for name in names if name not in taken), f"2001:db8::{serial}", status)
            )
        return nodes
