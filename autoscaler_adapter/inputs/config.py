"""The Config document's schema, from which manifests/config.schema.json is generated."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator
from pydantic.alias_generators import to_camel
from pydantic.json_schema import GenerateJsonSchema

from autoscaler_adapter.inputs import limits
from autoscaler_adapter.inputs.schema import (
    Count,
    LabelValue,
    Name,
    Positive,
    QualifiedName,
    Strict,
    TaintEntry,
    Text,
    from_text,
    qualified_name,
    shown,
    whole,
)
from autoscaler_adapter.inputs.sharing_section import SharingSection, extended_resource
from autoscaler_adapter.model.address import Address
from autoscaler_adapter.model.cluster import Toleration
from autoscaler_adapter.model.config import Config, Consolidation, DiscoverySpec, Headroom, PoolConfig
from autoscaler_adapter.model.frozen import Amounts, FrozenMap
from autoscaler_adapter.model.names import GPU, POOL_LABEL
from autoscaler_adapter.model.pool import BackendSpec, ScalingOptions
from autoscaler_adapter.model.providers import BACKEND_TYPES
from autoscaler_adapter.quantity import MAX_INT32, MAX_INT64, parse_amount, parse_duration, parse_quantity

API_VERSION = "autoscaler-adapter/v1"
_DEFAULTS = Config()
_YEAR_SECONDS = 365 * 24 * 3600
_SET_ELSEWHERE = {
    "cpu": "vcpus",
    "memory": "memoryMiB",
    "pods": "maxPods",
    "ephemeral-storage": "rootDiskGB",
    GPU: "gpu.count",
}
_DISCOVERY_TYPES = tuple(name for name, kind in BACKEND_TYPES.items() if kind.discovery)


def _seconds(text: str) -> float:
    seconds = parse_duration(text)
    if seconds > _YEAR_SECONDS:
        raise ValueError(f"{shown(text)} is past the limit of a year (8760h)")
    return seconds


def _quantity(text: str) -> str:
    if not 0 <= parse_quantity(text) < MAX_INT64:
        raise ValueError(f"{shown(text)} must be 0 or more, and below the limit of 8Ei")
    return text


def _extra_resource(name: str) -> str:
    if name in _SET_ELSEWHERE:
        raise ValueError(f"is not an extra resource; set the pool's {_SET_ELSEWHERE[name]}")
    return name if re.fullmatch("hugepages-[0-9]+[KMG]i", name) else extended_resource(name)


def _own_label(name: str) -> str:
    if name == POOL_LABEL:
        raise ValueError("ties nodes to their pool, and cannot be changed; remove it")
    return name


def _namespace(name: str) -> str:
    if not re.fullmatch("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
        raise ValueError(f"{shown(name)} is not a namespace; write up to 63 small letters, digits and '-'")
    return name


def _taint_key(text: str) -> str:
    if "=" in text or ":" in text:
        raise ValueError(f"{shown(text)} is more than a taint's key; leave out its value and its effect")
    return qualified_name(text)


def _key_prefix(text: str) -> str:
    if not re.fullmatch("[A-Za-z0-9][-A-Za-z0-9_./]*", text):
        raise ValueError(f"{shown(text)} is not how a taint's key starts; write one such as example.com/")
    return text


def _address(text: str) -> str:
    with suppress(ValueError):
        address = Address.parse(text.lower())
        if address.port and address.host != "0.0.0.0" and re.fullmatch(r"[-\w.]+|[0-9a-f:.]+", address.host):
            return str(address)
    raise ValueError(f"{shown(text)} is not an address to dial; write HOST:PORT, such as 127.0.0.1:8088")


def _amounts(quantities: Mapping[Any, str]) -> Amounts:
    return FrozenMap({name: parse_amount(name, text) for name, text in quantities.items()})


_Duration = Annotated[float, from_text(_seconds, type="string", examples=["90s", "15m"])]
_Quantity = Annotated[str, from_text(_quantity, type=["string", "number"], examples=["500m", "4Gi"])]
_Share = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]
_TaintKey = Annotated[str, AfterValidator(_taint_key)]
_Signed = Annotated[int, whole(-MAX_INT32 - 1)]


class Gpu(Strict):
    """The NVIDIA cards of one node."""

    count: Annotated[int, whole(0, limits.CARDS)] | None = None
    """Physical cards. 0 means none."""
    model: Name | None = None
    """Such as T4, Tesla T4 or nvidia-tesla-t4."""
    memory_mib: Positive | None = Field(default=None, alias="memoryMiB")
    """Of one card, as nvidia-smi reports it."""


class Taint(TaintEntry, Strict):
    """A taint of the pool's nodes."""


class _MayDial(Strict):
    """The keys of type externalgrpc, which discovery and a back end share."""

    type: str
    address: Annotated[str, from_text(_address, type="string", examples=["127.0.0.1:8088"])] = ""
    """externalgrpc: where the upstream provider listens."""
    cert: str = ""
    """externalgrpc: the file of the adapter's client certificate. Needed off loopback."""
    key: str = ""
    """externalgrpc: the file of that certificate's key."""
    cacert: str = ""
    """externalgrpc: the file of the authority that signed the provider's certificate."""

    @model_validator(mode="after")
    def _is_protected(self) -> Self:
        """Refuses plaintext off loopback, where anyone on the way could answer for the provider."""
        files = {"cert": self.cert, "key": self.key, "cacert": self.cacert}
        if self.type != "externalgrpc":
            if strays := [name for name, text in {"address": self.address, **files}.items() if text]:
                raise ValueError(f"type {self.type} has no {', '.join(strays)}; remove it")
        elif not self.address:
            raise ValueError("needs the provider's address; add one, such as address: 127.0.0.1:8088")
        elif missing := ", ".join(name for name, path in files.items() if not path):
            if any(files.values()):
                raise ValueError(f"mutual TLS needs cert, key and cacert; add {missing}")
            if not Address.parse(self.address).is_loopback:
                raise ValueError(f"{self.address} is not on loopback, so it needs mutual TLS; add {missing}")
        return self


class Backend(_MayDial):
    """The group of machines that the pool resizes. What is left out is the pool's own."""

    type: Literal[tuple(BACKEND_TYPES)]  # type: ignore[valid-type]
    name: str = ""
    """Of the group or the MachineDeployment, or an upstream node group's id."""
    region: str = ""
    """AWS, or a regional group on GCP."""
    zone: str = ""
    """GCP."""
    project: str = ""
    """GCP."""
    resource_group: str = ""
    """Azure."""
    namespace: str = ""
    """Cluster API."""
    kubeconfig: str = ""
    """Cluster API: the management cluster's, if that is not the workload cluster."""

    @model_validator(mode="after")
    def _is_placed(self) -> Self:
        if self.type == "azure-scale-set" and not self.resource_group:
            raise ValueError("needs resourceGroup; add it")
        return self


class Options(Strict):
    """The autoscaler's options for this pool, in place of its flags of the same names."""

    utilization_threshold: _Share | None = Field(default=None, alias="scaleDownUtilizationThreshold")
    gpu_utilization_threshold: _Share | None = Field(default=None, alias="scaleDownGpuUtilizationThreshold")
    unneeded_seconds: _Duration | None = Field(default=None, alias="scaleDownUnneededTime")
    unready_seconds: _Duration | None = Field(default=None, alias="scaleDownUnreadyTime")
    provision_seconds: _Duration | None = Field(default=None, alias="maxNodeProvisionTime")
    ignore_daemon_sets: bool | None = Field(default=None, alias="ignoreDaemonSetsUtilization")


class Pool(Strict):
    """One pool's settings, which override the manifest and the catalogue."""

    vcpus: Positive | None = None
    """The CPUs of one node."""
    memory_mib: Positive | None = Field(default=None, alias="memoryMiB")
    """Nominal memory. The kernel's share is taken off."""
    architecture: Literal["amd64", "arm64"] | None = None
    root_disk_gb: Positive | None = Field(default=None, alias="rootDiskGB")
    """The disk behind ephemeral-storage."""
    max_pods: Positive | None = None
    """The kubelet's maxPods."""
    gpu: Gpu = Field(default_factory=Gpu)
    sharing: SharingSection = Field(default_factory=SharingSection)
    labels: dict[Annotated[QualifiedName, AfterValidator(_own_label)], LabelValue] = Field(
        default_factory=dict
    )
    """Labels that the nodes get from elsewhere. Only the template is changed."""
    taints: list[Taint] = Field(default_factory=list)
    """Taints that the nodes get from elsewhere. Only the template is changed."""
    reserved: dict[Literal["cpu", "memory", "ephemeral-storage"], _Quantity] = Field(default_factory=dict)
    """The kubelet's kubeReserved plus systemReserved."""
    extra_resources: dict[Annotated[str, AfterValidator(_extra_resource)], _Quantity] = Field(
        default_factory=dict
    )
    """Extended resources and huge pages that the nodes advertise."""
    backend: Backend | None = None
    options: Options = Field(default_factory=Options)
    price_per_hour: Annotated[float, Field(ge=0, le=1_000_000, allow_inf_nan=False)] | None = None
    """Of one node, in US dollars."""
    priority: _Signed = 0
    """A higher one is bought first, whatever the price."""

    def pool_config(self) -> PoolConfig:
        return PoolConfig(
            vcpus=self.vcpus,
            memory_mib=self.memory_mib,
            architecture=self.architecture,
            root_disk_gb=self.root_disk_gb,
            max_pods=self.max_pods,
            gpu_count=self.gpu.count,
            gpu_model=self.gpu.model,
            gpu_memory_mib=self.gpu.memory_mib,
            sharing=self.sharing.overrides(),
            labels=FrozenMap(self.labels),
            taints=tuple(entry.taint() for entry in self.taints),
            reserved=_amounts(self.reserved),
            extra_resources=_amounts(self.extra_resources),
            backend=BackendSpec(**dict(self.backend)) if self.backend else None,
            options=ScalingOptions(**dict(self.options)),
            price_per_hour=self.price_per_hour,
            priority=self.priority,
        )


class Search(_MayDial):
    """A search for groups of machines that become pools with no InputManifest."""

    type: Literal[_DISCOVERY_TYPES]  # type: ignore[valid-type]
    region: str = ""
    """AWS, or regional groups on GCP."""
    tags: dict[str, Text] = Field(default_factory=dict)
    """AWS and Azure: all must match, and an empty value matches any."""
    project: str = ""
    """GCP."""
    zone: str = ""
    """GCP."""
    name_prefix: str = ""
    """GCP and Azure: how the groups' names start."""
    min_size: Count = 0
    """GCP and Azure: the least size of each group. A scale set's tag `min` wins."""
    max_size: Count = 0
    """GCP and Azure: the greatest size of each group. A scale set's tag `max` wins."""
    resource_group: str = ""
    """Azure. The default is ARM_RESOURCE_GROUP."""
    namespace: str = ""
    """Cluster API."""
    cluster_name: str = ""
    """Cluster API."""
    labels: dict[QualifiedName, LabelValue] = Field(default_factory=dict)
    """Cluster API: all must match."""
    kubeconfig: str = ""
    """Cluster API: the management cluster's, if that is not the workload cluster."""

    @model_validator(mode="after")
    def _is_narrow(self) -> Self:
        """Refuses a missing or ignored filter, which would match other clusters' groups."""
        if strays := sorted(self.model_fields_set - {"type", *BACKEND_TYPES[self.type].discovery_keys}):
            raise ValueError(f"type {self.type} has no {', '.join(map(to_camel, strays))}; remove it")
        if self.type == "aws-asg" and not self.tags:
            raise ValueError("would match every group in the account; add tags")
        if self.type == "gcp-instance-group" and not (
            self.name_prefix and self.max_size and (self.zone or self.region)
        ):
            raise ValueError("needs namePrefix, maxSize, and zone or region; add them")
        if self.type == "azure-scale-set":
            if self.tags.keys() & {"min", "max"}:
                raise ValueError(
                    "min and max are bounds, not tags to match; write them as minSize and maxSize"
                )
            if not (self.tags or self.name_prefix):
                raise ValueError("would match every scale set in the resource group; add tags or namePrefix")
        if self.min_size > self.max_size > 0:
            raise ValueError("minSize is above maxSize; raise maxSize, or lower minSize")
        return self

    def spec(self) -> DiscoverySpec:
        return replace(DiscoverySpec(**dict(self)), tags=FrozenMap(self.tags), labels=FrozenMap(self.labels))


class ConsolidationSection(Strict):
    """How the adapter gets rid of nodes that cost more than their pods need."""

    replace: bool = _DEFAULTS.consolidation.replace
    """Replace nodes by cheaper ones. It evicts pods from nodes that are in use."""
    taint: bool = _DEFAULTS.consolidation.taint
    """Keep new pods off a node that costs over twice what its pods need."""
    max_nodes: Positive = _DEFAULTS.consolidation.max_nodes
    """How many nodes are replaced at once."""
    eviction_cost: Annotated[float, Field(ge=0, allow_inf_nan=False)] = _DEFAULTS.consolidation.eviction_cost
    """In dollars: what a replacement must save for each pod that it evicts."""
    gpu_utilization_threshold: _Share = _DEFAULTS.consolidation.gpu_utilization_threshold
    """With replace: the guard keeps a node whose cards are fuller, unless it is being replaced."""


class TolerationEntry(Strict):
    """As in a pod's spec."""

    key: str = ""
    operator: Literal["Equal", "Exists"] = "Equal"
    value: LabelValue = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""


class HeadroomEntry(Strict):
    """Room to keep free for some pods of one shape."""

    pods: Annotated[int, whole(0, 1000)]
    """How many such pods can start with no new node."""
    resources: dict[QualifiedName, _Quantity]
    """What one of them asks for, as in a container's limits."""
    node_selector: dict[QualifiedName, LabelValue] = Field(default_factory=dict)
    tolerations: list[TolerationEntry] = Field(default_factory=list)

    @model_validator(mode="after")
    def _asks_for_a_gpu(self) -> Self:
        amounts = _amounts(self.resources)
        if not any(amount and "/" in name for name, amount in amounts.items()):
            raise ValueError(f"asks for no GPU; add {GPU} to its resources")
        return self

    def headroom(self) -> Headroom:
        tolerations = tuple(Toleration(**dict(each)) for each in self.tolerations)
        return Headroom(self.pods, _amounts(self.resources), FrozenMap(self.node_selector), tolerations)


class ConfigDocument(Strict):
    """The settings of autoscaler-adapter. Every key is optional."""

    api_version: Literal["autoscaler-adapter/v1"] = "autoscaler-adapter/v1"
    kind: Literal["Config"] = "Config"
    metadata: dict[str, Any] = Field(default_factory=dict)
    """Ignored, for tools that want every object to have a name."""
    sharing: SharingSection = Field(default_factory=SharingSection)
    pools: dict[Name, Pool] = Field(default_factory=dict)
    """By the pool's name."""
    discovery: list[Search] = Field(default_factory=list)
    max_nodes_total: Count | None = None
    """The autoscaler's --max-nodes-total. 0 is no limit."""
    mirror: bool = _DEFAULTS.mirror
    """Write vGPU totals on live nodes."""
    steering: bool = _DEFAULTS.steering
    """Plan card by card, and steer the autoscaler through each pool's bounds."""
    guard: bool = _DEFAULTS.guard
    """Keep nodes whose pods would find no card elsewhere."""
    events: bool = _DEFAULTS.events
    """Write Events on waiting pods."""
    expendable_pods_priority_cutoff: _Signed = _DEFAULTS.expendable_pods_priority_cutoff
    """The autoscaler's --expendable-pods-priority-cutoff."""
    new_pod_scale_up_delay_seconds: _Duration | None = Field(default=None, alias="newPodScaleUpDelay")
    """The autoscaler's --new-pod-scale-up-delay."""
    device_plugin_timeout_seconds: _Duration | None = Field(default=None, alias="devicePluginTimeout")
    """How long a new node may go without cards."""
    failure_pause_seconds: _Duration | None = Field(default=None, alias="failurePause")
    """How long a pool is not grown after its first failed launch."""
    state_namespace: Annotated[str, AfterValidator(_namespace)] = _DEFAULTS.state_namespace
    """Where the adapter keeps its Lease and its ConfigMap."""
    silence: list[Name] = Field(default_factory=list)
    """Ids of findings that check leaves out."""
    startup_taints: list[_TaintKey] = Field(default_factory=list)
    """The autoscaler's --startup-taint: keys of taints that a new node loses by itself."""
    startup_taint_prefixes: list[Annotated[str, AfterValidator(_key_prefix)]] = Field(default_factory=list)
    """The autoscaler's --startup-taint-prefix."""
    status_taints: list[_TaintKey] = Field(default_factory=list)
    """The autoscaler's --status-taint: keys of taints that a new node is taken to lack."""
    skip_nodes_with_local_storage: bool | None = None
    """The autoscaler's --skip-nodes-with-local-storage."""
    skip_nodes_with_system_pods: bool | None = None
    """The autoscaler's --skip-nodes-with-system-pods."""
    skip_nodes_with_custom_controller_pods: bool | None = None
    """The autoscaler's --skip-nodes-with-custom-controller-pods."""
    blocking_system_pod_timeout_seconds: _Duration | None = Field(
        default=None, alias="blockingSystemPodDisruptionTimeout"
    )
    """The autoscaler's --blocking-system-pod-distruption-timeout."""
    min_replica_count: Count | None = None
    """The autoscaler's --min-replica-count."""
    max_node_startup_seconds: _Duration | None = Field(default=None, alias="maxNodeStartupTime")
    """The autoscaler's --max-node-startup-time."""
    allowed_scheduler_names: list[Name] = Field(default_factory=list)
    """The autoscaler's --allowed-scheduler-names: only their pods get a node. Empty allows all."""
    consolidation: ConsolidationSection = Field(default_factory=ConsolidationSection)
    headroom: list[HeadroomEntry] = Field(default_factory=list)

    def config(self) -> Config:
        given = {key: value for key, value in self if value is not None and hasattr(_DEFAULTS, key)}
        converted: dict[str, Any] = {
            "sharing": self.sharing.overrides(),
            "pools": FrozenMap({name: pool.pool_config() for name, pool in self.pools.items()}),
            "discovery": tuple(dict.fromkeys(search.spec() for search in self.discovery)),
            "max_nodes_total": self.max_nodes_total or None,
            "consolidation": Consolidation(**dict(self.consolidation)),
            "headroom": tuple(entry.headroom() for entry in self.headroom),
            "silence": frozenset(self.silence),
            "allowed_scheduler_names": frozenset(self.allowed_scheduler_names),
            "startup_taints": frozenset(self.startup_taints),
            "startup_taint_prefixes": frozenset(self.startup_taint_prefixes),
            "status_taints": frozenset(self.status_taints),
        }
        return Config(**given | converted)


def json_schema() -> str:
    """Returns the text of manifests/config.schema.json."""
    schema = ConfigDocument.model_json_schema(schema_generator=_ForEditors)
    header = {"$schema": _ForEditors.schema_dialect, "title": "autoscaler-adapter Config"}
    return json.dumps(header | schema | header, indent=2) + "\n"


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> Any:
        """A key with no value is unset, so every key that has a default admits null."""
        inner = self.generate_inner(schema["schema"])
        default = {} if schema.get("default") in (None, "") else {"default": schema["default"]}
        only = inner["anyOf"][0] if "anyOf" in inner else inner
        if isinstance(only.get("type"), str) and not only.keys() & {"enum", "const"}:
            return only | {"type": [only["type"], "null"]} | default
        return {"anyOf": [only, {"type": "null"}]} | default


if __name__ == "__main__":
    print(json_schema(), end="")
