"""An upstream provider that answers as the autoscaler's wrapper does, in memory or on loopback."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc

from adapter_providers.externalgrpc.connection import SERVICE, translated
from autoscaler_adapter._proto import core_v1_pb2 as core
from autoscaler_adapter._proto import externalgrpc_pb2 as wire

ZONE = "us-east-1a"
GPU_LABEL = "k8s.amazonaws.com/accelerator"
_METHODS = wire.DESCRIPTOR.services_by_name["CloudProvider"].methods
_DURATIONS = ("unneeded", "unready", "provision")


class StatusError(Exception):
    def __init__(self, message, code=grpc.StatusCode.UNKNOWN):
        super().__init__(message)
        self.code = code


def a_template(instance_type="g4dn.xlarge", labels=(), taints=(), allocatable=(), **resources):
    """As AWS's provider builds one: nominal figures, and nothing reserved."""
    capacity = {"cpu": "4", "memory": "16Gi", "pods": "110", "nvidia.com/gpu": resources.pop("gpus", "1")}
    capacity |= resources
    labels = {
        "node.kubernetes.io/instance-type": instance_type,
        "kubernetes.io/arch": "amd64",
        **dict(labels),
    }
    return core.Node(
        metadata=core.ObjectMeta(labels=labels),
        spec=core.Node.Spec(taints=[core.Node.Taint(key=k, value=v, effect=e) for k, v, e in taints]),
        status=core.Node.Status(
            capacity={name: core.Quantity(text=text) for name, text in capacity.items()},
            allocatable={k: core.Quantity(text=text) for k, text in (capacity | dict(allocatable)).items()},
        ),
    )


def an_instance(key, state=wire.Instances.UNSPECIFIED, code=""):
    """The wrapper sends an errorInfo for every machine."""
    error = wire.Instances.Error(code=code, message=code, error_class=1 if code else 0)
    return wire.Instances.Instance(id=key, status=wire.Instances.Status(state=state, error=error))


class Group:
    """A group with a stored size, whose machines come at `settle`. A repeated removal lowers it again."""

    def __init__(self, name, size=0, min_size=0, max_size=10, template=None):
        self.name, self.size, self.min_size, self.max_size = name, size, min_size, max_size
        self.template = template or a_template()
        self.options = None
        """Fields of Options, with durations in seconds."""
        self.machines, self.terminating, self.placeholders = [], set(), []
        self.stale = None
        """What reads show in place of the size and the instances."""
        self._numbers = itertools.count()
        Group.settle(self)

    def staying(self):
        return [key for key in self.machines if key not in self.terminating]

    def settle(self, sold_out=False):
        self.machines = self.staying()[max(0, len(self.staying()) - self.size) :]
        self.terminating, self.stale = set(), None
        while len(self.machines) < self.size and not sold_out:
            self.machines.append(f"aws:///{ZONE}/i-{self.name}{next(self._numbers):03}")
        missing = range(len(self.machines), self.size)
        self.placeholders = [f"aws:///{ZONE}/i-placeholder-{self.name}-{index}" for index in missing]

    def view(self):
        if self.stale:
            return self.stale
        deleting = dict.fromkeys(self.terminating, wire.Instances.DELETING)
        return self.size, [
            *(an_instance(key, deleting.get(key, wire.Instances.UNSPECIFIED)) for key in self.machines),
            *(an_instance(key, wire.Instances.CREATING, "sold-out") for key in self.placeholders),
        ]

    def increase(self, delta):
        if delta <= 0 or self.size + delta > self.max_size:
            raise StatusError("size increase too large")
        self.size += delta

    def decrease(self, delta):
        if delta >= 0 or self.size + delta < len(self.staying()) + len(self.placeholders):
            raise StatusError("attempt to delete existing nodes")
        self.size += delta

    def delete(self, ids):
        if self.size <= self.min_size:
            raise StatusError("min size reached")
        if not set(ids) <= {*self.machines, *self.placeholders}:
            raise StatusError("belongs to a different group")
        self.size -= len(ids)
        self.terminating |= set(ids) & set(self.machines)
        self.placeholders = [key for key in self.placeholders if key not in ids]


class Provider:
    """With `legacy`, it speaks the protocol of autoscalers up to 1.34."""

    address = "127.0.0.1:8088"

    def __init__(self, *groups, legacy=False):
        self.groups = {group.name: group for group in groups}
        self.legacy = legacy
        self.calls, self.deleted = [], []
        self.around = lambda method, effect: effect()
        """Surrounds each call, for faults."""
        self._lock = threading.Lock()

    def call(self, method, request, _reply_type):
        """Stands in for a Connection."""
        try:
            return self._answer(method, request)
        except StatusError as error:
            raise translated(self.address, method, error.code, str(error)) from None

    @contextmanager
    def listening(self, authority=None):
        """Serves on loopback. With a pki.Authority, it demands a client certificate."""

        def handler(method):
            def answer(request, context):
                try:
                    return self._answer(method.name, request).SerializeToString()
                except StatusError as error:
                    context.abort(error.code, str(error))

            return grpc.unary_unary_rpc_method_handler(
                answer, getattr(wire, method.input_type.name).FromString
            )

        handlers = {method.name: handler(method) for method in _METHODS}
        server = grpc.server(ThreadPoolExecutor(8), [grpc.method_handlers_generic_handler(SERVICE, handlers)])
        if authority:
            cert, key = (path.read_bytes() for path in authority.issue("provider"))
            credentials = grpc.ssl_server_credentials([(key, cert)], authority.certificate.read_bytes(), True)
            port = server.add_secure_port("127.0.0.1:0", credentials)
        else:
            port = server.add_insecure_port("127.0.0.1:0")
        self.address = f"127.0.0.1:{port}"
        server.start()
        try:
            yield self
        finally:
            server.stop(1).wait()

    def _answer(self, method, request):
        def effect():
            with self._lock:
                return getattr(self, method)(request) or wire.Nothing()

        self.calls.append(method)
        return self.around(method, effect)

    def Refresh(self, _request):
        pass

    def GPULabel(self, _request):
        return wire.Label(label=GPU_LABEL)

    def NodeGroups(self, _request):
        groups = self.groups.values()
        return wire.Groups(
            groups=[wire.Group(id=g.name, min_size=g.min_size, max_size=g.max_size) for g in groups]
        )

    def NodeGroupTargetSize(self, request):
        return wire.TargetSize(target_size=self.groups[request.id].view()[0])

    def NodeGroupNodes(self, request):
        return wire.Instances(instances=self.groups[request.id].view()[1])

    def NodeGroupIncreaseSize(self, request):
        self.groups[request.id].increase(request.delta)

    def NodeGroupDecreaseTargetSize(self, request):
        self.groups[request.id].decrease(request.delta)

    def NodeGroupDeleteNodes(self, request):
        self.deleted += request.nodes
        self.groups[request.id].delete([node.provider_id for node in request.nodes])

    def NodeGroupTemplateNodeInfo(self, request):
        node = self.groups[request.id].template
        node.metadata.labels["kubernetes.io/hostname"] = f"{request.id}-{len(self.calls)}"
        return (
            wire.Template(legacy_node=node)
            if self.legacy
            else wire.Template(node_bytes=node.SerializeToString())
        )

    def NodeGroupGetOptions(self, request):
        if (own := self.groups[request.id].options) is None:
            raise StatusError("GetOptions not implemented")
        sent, share = request.defaults, request.defaults.gpu_utilization_threshold
        options = wire.Options(
            **{"utilization_threshold": share, "gpu_utilization_threshold": share}
            | {field: value for field, value in own.items() if field not in _DURATIONS}
        )
        for field in _DURATIONS:
            given, legacy = own.get(field, 0) * 10**9, f"legacy_{field}"
            if self.legacy:
                getattr(options, legacy).nanoseconds = given or getattr(sent, legacy).nanoseconds
            else:
                getattr(options, field).FromNanoseconds(given or getattr(sent, field).ToNanoseconds())
        return wire.GroupOptions(options=options)
