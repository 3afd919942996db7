from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Config(_message.Message):
    __slots__ = ("clusters",)
    class ClustersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: ClusterState
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[ClusterState, _Mapping]] = ...) -> None: ...
    CLUSTERS_FIELD_NUMBER: _ClassVar[int]
    clusters: _containers.MessageMap[str, ClusterState]
    def __init__(self, clusters: _Optional[_Mapping[str, ClusterState]] = ...) -> None: ...

class ClusterState(_message.Message):
    __slots__ = ("current", "legacy_desired", "legacy_events", "workflow", "in_flight", "counters")
    CURRENT_FIELD_NUMBER: _ClassVar[int]
    LEGACY_DESIRED_FIELD_NUMBER: _ClassVar[int]
    LEGACY_EVENTS_FIELD_NUMBER: _ClassVar[int]
    WORKFLOW_FIELD_NUMBER: _ClassVar[int]
    IN_FLIGHT_FIELD_NUMBER: _ClassVar[int]
    COUNTERS_FIELD_NUMBER: _ClassVar[int]
    current: Clusters
    legacy_desired: bytes
    legacy_events: bytes
    workflow: Workflow
    in_flight: TaskEvent
    counters: Counters
    def __init__(self, current: _Optional[_Union[Clusters, _Mapping]] = ..., legacy_desired: _Optional[bytes] = ..., legacy_events: _Optional[bytes] = ..., workflow: _Optional[_Union[Workflow, _Mapping]] = ..., in_flight: _Optional[_Union[TaskEvent, _Mapping]] = ..., counters: _Optional[_Union[Counters, _Mapping]] = ...) -> None: ...

class Workflow(_message.Message):
    __slots__ = ("status", "description")
    class Status(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        DONE: _ClassVar[Workflow.Status]
        ERROR: _ClassVar[Workflow.Status]
    DONE: Workflow.Status
    ERROR: Workflow.Status
    STATUS_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    status: Workflow.Status
    description: bytes
    def __init__(self, status: _Optional[_Union[Workflow.Status, str]] = ..., description: _Optional[bytes] = ...) -> None: ...

class Counters(_message.Message):
    __slots__ = ("failed_scale_ups",)
    class FailedScaleUpsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    FAILED_SCALE_UPS_FIELD_NUMBER: _ClassVar[int]
    failed_scale_ups: _containers.ScalarMap[str, int]
    def __init__(self, failed_scale_ups: _Optional[_Mapping[str, int]] = ...) -> None: ...

class Clusters(_message.Message):
    __slots__ = ("k8s",)
    K8S_FIELD_NUMBER: _ClassVar[int]
    k8s: K8scluster
    def __init__(self, k8s: _Optional[_Union[K8scluster, _Mapping]] = ...) -> None: ...

class K8scluster(_message.Message):
    __slots__ = ("info", "kubeconfig")
    INFO_FIELD_NUMBER: _ClassVar[int]
    KUBECONFIG_FIELD_NUMBER: _ClassVar[int]
    info: ClusterInfo
    kubeconfig: str
    def __init__(self, info: _Optional[_Union[ClusterInfo, _Mapping]] = ..., kubeconfig: _Optional[str] = ...) -> None: ...

class ClusterInfo(_message.Message):
    __slots__ = ("name", "hash", "pools")
    NAME_FIELD_NUMBER: _ClassVar[int]
    HASH_FIELD_NUMBER: _ClassVar[int]
    POOLS_FIELD_NUMBER: _ClassVar[int]
    name: str
    hash: str
    pools: _containers.RepeatedCompositeFieldContainer[NodePool]
    def __init__(self, name: _Optional[str] = ..., hash: _Optional[str] = ..., pools: _Optional[_Iterable[_Union[NodePool, _Mapping]]] = ...) -> None: ...

class NodePool(_message.Message):
    __slots__ = ("dynamic", "name", "nodes", "is_control", "labels", "taints", "annotations")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class AnnotationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    DYNAMIC_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    IS_CONTROL_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    TAINTS_FIELD_NUMBER: _ClassVar[int]
    ANNOTATIONS_FIELD_NUMBER: _ClassVar[int]
    dynamic: DynamicNodePool
    name: str
    nodes: _containers.RepeatedCompositeFieldContainer[Node]
    is_control: bool
    labels: _containers.ScalarMap[str, str]
    taints: _containers.RepeatedCompositeFieldContainer[Taint]
    annotations: _containers.ScalarMap[str, str]
    def __init__(self, dynamic: _Optional[_Union[DynamicNodePool, _Mapping]] = ..., name: _Optional[str] = ..., nodes: _Optional[_Iterable[_Union[Node, _Mapping]]] = ..., is_control: _Optional[bool] = ..., labels: _Optional[_Mapping[str, str]] = ..., taints: _Optional[_Iterable[_Union[Taint, _Mapping]]] = ..., annotations: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Taint(_message.Message):
    __slots__ = ("key", "value", "effect")
    KEY_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    EFFECT_FIELD_NUMBER: _ClassVar[int]
    key: str
    value: str
    effect: str
    def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ..., effect: _Optional[str] = ...) -> None: ...

class Node(_message.Message):
    __slots__ = ("name", "public_address", "role", "status")
    class Role(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        WORKER: _ClassVar[Node.Role]
        API_ENDPOINT: _ClassVar[Node.Role]
    WORKER: Node.Role
    API_ENDPOINT: Node.Role
    class Status(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        PREPARING: _ClassVar[Node.Status]
        JOINED: _ClassVar[Node.Status]
        MARKED_FOR_DELETION: _ClassVar[Node.Status]
    PREPARING: Node.Status
    JOINED: Node.Status
    MARKED_FOR_DELETION: Node.Status
    NAME_FIELD_NUMBER: _ClassVar[int]
    PUBLIC_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    name: str
    public_address: str
    role: Node.Role
    status: Node.Status
    def __init__(self, name: _Optional[str] = ..., public_address: _Optional[str] = ..., role: _Optional[_Union[Node.Role, str]] = ..., status: _Optional[_Union[Node.Status, str]] = ...) -> None: ...

class DynamicNodePool(_message.Message):
    __slots__ = ("server_type", "storage_disk_gb", "region", "zone", "provider", "autoscaler", "machine", "spot")
    SERVER_TYPE_FIELD_NUMBER: _ClassVar[int]
    STORAGE_DISK_GB_FIELD_NUMBER: _ClassVar[int]
    REGION_FIELD_NUMBER: _ClassVar[int]
    ZONE_FIELD_NUMBER: _ClassVar[int]
    PROVIDER_FIELD_NUMBER: _ClassVar[int]
    AUTOSCALER_FIELD_NUMBER: _ClassVar[int]
    MACHINE_FIELD_NUMBER: _ClassVar[int]
    SPOT_FIELD_NUMBER: _ClassVar[int]
    server_type: str
    storage_disk_gb: int
    region: str
    zone: str
    provider: Provider
    autoscaler: AutoscalerConf
    machine: MachineSpec
    spot: bool
    def __init__(self, server_type: _Optional[str] = ..., storage_disk_gb: _Optional[int] = ..., region: _Optional[str] = ..., zone: _Optional[str] = ..., provider: _Optional[_Union[Provider, _Mapping]] = ..., autoscaler: _Optional[_Union[AutoscalerConf, _Mapping]] = ..., machine: _Optional[_Union[MachineSpec, _Mapping]] = ..., spot: _Optional[bool] = ...) -> None: ...

class AutoscalerConf(_message.Message):
    __slots__ = ("min", "max", "target_size")
    MIN_FIELD_NUMBER: _ClassVar[int]
    MAX_FIELD_NUMBER: _ClassVar[int]
    TARGET_SIZE_FIELD_NUMBER: _ClassVar[int]
    min: int
    max: int
    target_size: int
    def __init__(self, min: _Optional[int] = ..., max: _Optional[int] = ..., target_size: _Optional[int] = ...) -> None: ...

class MachineSpec(_message.Message):
    __slots__ = ("cpu_count", "memory_gb", "gpu_count", "gpu_type")
    CPU_COUNT_FIELD_NUMBER: _ClassVar[int]
    MEMORY_GB_FIELD_NUMBER: _ClassVar[int]
    GPU_COUNT_FIELD_NUMBER: _ClassVar[int]
    GPU_TYPE_FIELD_NUMBER: _ClassVar[int]
    cpu_count: int
    memory_gb: int
    gpu_count: int
    gpu_type: str
    def __init__(self, cpu_count: _Optional[int] = ..., memory_gb: _Optional[int] = ..., gpu_count: _Optional[int] = ..., gpu_type: _Optional[str] = ...) -> None: ...

class Provider(_message.Message):
    __slots__ = ("name", "cloud", "gcp", "hetzner", "oci", "aws", "azure", "openstack", "exoscale", "cloudrift", "verda", "ovh")
    class Gcp(_message.Message):
        __slots__ = ("credentials", "gcpproject")
        CREDENTIALS_FIELD_NUMBER: _ClassVar[int]
        GCPPROJECT_FIELD_NUMBER: _ClassVar[int]
        credentials: str
        gcpproject: str
        def __init__(self, credentials: _Optional[str] = ..., gcpproject: _Optional[str] = ...) -> None: ...
    class Hetzner(_message.Message):
        __slots__ = ("credentials",)
        CREDENTIALS_FIELD_NUMBER: _ClassVar[int]
        credentials: str
        def __init__(self, credentials: _Optional[str] = ...) -> None: ...
    class Oci(_message.Message):
        __slots__ = ("userocid", "tenancyocid", "keyfingerprint", "compartmentocid", "privatekey")
        USEROCID_FIELD_NUMBER: _ClassVar[int]
        TENANCYOCID_FIELD_NUMBER: _ClassVar[int]
        KEYFINGERPRINT_FIELD_NUMBER: _ClassVar[int]
        COMPARTMENTOCID_FIELD_NUMBER: _ClassVar[int]
        PRIVATEKEY_FIELD_NUMBER: _ClassVar[int]
        userocid: str
        tenancyocid: str
        keyfingerprint: str
        compartmentocid: str
        privatekey: str
        def __init__(self, userocid: _Optional[str] = ..., tenancyocid: _Optional[str] = ..., keyfingerprint: _Optional[str] = ..., compartmentocid: _Optional[str] = ..., privatekey: _Optional[str] = ...) -> None: ...
    class Aws(_message.Message):
        __slots__ = ("secretkey", "accesskey")
        SECRETKEY_FIELD_NUMBER: _ClassVar[int]
        ACCESSKEY_FIELD_NUMBER: _ClassVar[int]
        secretkey: str
        accesskey: str
        def __init__(self, secretkey: _Optional[str] = ..., accesskey: _Optional[str] = ...) -> None: ...
    class Azure(_message.Message):
        __slots__ = ("subscriptionid", "tenantid", "clientid", "clientsecret")
        SUBSCRIPTIONID_FIELD_NUMBER: _ClassVar[int]
        TENANTID_FIELD_NUMBER: _ClassVar[int]
        CLIENTID_FIELD_NUMBER: _ClassVar[int]
        CLIENTSECRET_FIELD_NUMBER: _ClassVar[int]
        subscriptionid: str
        tenantid: str
        clientid: str
        clientsecret: str
        def __init__(self, subscriptionid: _Optional[str] = ..., tenantid: _Optional[str] = ..., clientid: _Optional[str] = ..., clientsecret: _Optional[str] = ...) -> None: ...
    class OpenStack(_message.Message):
        __slots__ = ("authurl", "domainid", "projectid", "applicationcredentialid", "applicationcredentialsecret")
        AUTHURL_FIELD_NUMBER: _ClassVar[int]
        DOMAINID_FIELD_NUMBER: _ClassVar[int]
        PROJECTID_FIELD_NUMBER: _ClassVar[int]
        APPLICATIONCREDENTIALID_FIELD_NUMBER: _ClassVar[int]
        APPLICATIONCREDENTIALSECRET_FIELD_NUMBER: _ClassVar[int]
        authurl: str
        domainid: str
        projectid: str
        applicationcredentialid: str
        applicationcredentialsecret: str
        def __init__(self, authurl: _Optional[str] = ..., domainid: _Optional[str] = ..., projectid: _Optional[str] = ..., applicationcredentialid: _Optional[str] = ..., applicationcredentialsecret: _Optional[str] = ...) -> None: ...
    class Exoscale(_message.Message):
        __slots__ = ("apikey", "apisecret")
        APIKEY_FIELD_NUMBER: _ClassVar[int]
        APISECRET_FIELD_NUMBER: _ClassVar[int]
        apikey: str
        apisecret: str
        def __init__(self, apikey: _Optional[str] = ..., apisecret: _Optional[str] = ...) -> None: ...
    class CloudRift(_message.Message):
        __slots__ = ("token",)
        TOKEN_FIELD_NUMBER: _ClassVar[int]
        token: str
        def __init__(self, token: _Optional[str] = ...) -> None: ...
    class Verda(_message.Message):
        __slots__ = ("clientid", "clientsecret", "baseurl")
        CLIENTID_FIELD_NUMBER: _ClassVar[int]
        CLIENTSECRET_FIELD_NUMBER: _ClassVar[int]
        BASEURL_FIELD_NUMBER: _ClassVar[int]
        clientid: str
        clientsecret: str
        baseurl: str
        def __init__(self, clientid: _Optional[str] = ..., clientsecret: _Optional[str] = ..., baseurl: _Optional[str] = ...) -> None: ...
    class Ovh(_message.Message):
        __slots__ = ("clientid", "clientsecret", "servicename", "endpoint")
        CLIENTID_FIELD_NUMBER: _ClassVar[int]
        CLIENTSECRET_FIELD_NUMBER: _ClassVar[int]
        SERVICENAME_FIELD_NUMBER: _ClassVar[int]
        ENDPOINT_FIELD_NUMBER: _ClassVar[int]
        clientid: str
        clientsecret: str
        servicename: str
        endpoint: str
        def __init__(self, clientid: _Optional[str] = ..., clientsecret: _Optional[str] = ..., servicename: _Optional[str] = ..., endpoint: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    CLOUD_FIELD_NUMBER: _ClassVar[int]
    GCP_FIELD_NUMBER: _ClassVar[int]
    HETZNER_FIELD_NUMBER: _ClassVar[int]
    OCI_FIELD_NUMBER: _ClassVar[int]
    AWS_FIELD_NUMBER: _ClassVar[int]
    AZURE_FIELD_NUMBER: _ClassVar[int]
    OPENSTACK_FIELD_NUMBER: _ClassVar[int]
    EXOSCALE_FIELD_NUMBER: _ClassVar[int]
    CLOUDRIFT_FIELD_NUMBER: _ClassVar[int]
    VERDA_FIELD_NUMBER: _ClassVar[int]
    OVH_FIELD_NUMBER: _ClassVar[int]
    name: str
    cloud: str
    gcp: Provider.Gcp
    hetzner: Provider.Hetzner
    oci: Provider.Oci
    aws: Provider.Aws
    azure: Provider.Azure
    openstack: Provider.OpenStack
    exoscale: Provider.Exoscale
    cloudrift: Provider.CloudRift
    verda: Provider.Verda
    ovh: Provider.Ovh
    def __init__(self, name: _Optional[str] = ..., cloud: _Optional[str] = ..., gcp: _Optional[_Union[Provider.Gcp, _Mapping]] = ..., hetzner: _Optional[_Union[Provider.Hetzner, _Mapping]] = ..., oci: _Optional[_Union[Provider.Oci, _Mapping]] = ..., aws: _Optional[_Union[Provider.Aws, _Mapping]] = ..., azure: _Optional[_Union[Provider.Azure, _Mapping]] = ..., openstack: _Optional[_Union[Provider.OpenStack, _Mapping]] = ..., exoscale: _Optional[_Union[Provider.Exoscale, _Mapping]] = ..., cloudrift: _Optional[_Union[Provider.CloudRift, _Mapping]] = ..., verda: _Optional[_Union[Provider.Verda, _Mapping]] = ..., ovh: _Optional[_Union[Provider.Ovh, _Mapping]] = ...) -> None: ...

class TaskEvent(_message.Message):
    __slots__ = ("task", "lower_priority")
    TASK_FIELD_NUMBER: _ClassVar[int]
    LOWER_PRIORITY_FIELD_NUMBER: _ClassVar[int]
    task: Task
    lower_priority: TaskEvent
    def __init__(self, task: _Optional[_Union[Task, _Mapping]] = ..., lower_priority: _Optional[_Union[TaskEvent, _Mapping]] = ...) -> None: ...

class Task(_message.Message):
    __slots__ = ("update",)
    UPDATE_FIELD_NUMBER: _ClassVar[int]
    update: Update
    def __init__(self, update: _Optional[_Union[Update, _Mapping]] = ...) -> None: ...

class Update(_message.Message):
    __slots__ = ("working_copy", "to_add", "to_delete", "added", "deleted")
    class Nodes(_message.Message):
        __slots__ = ("pool", "nodes")
        POOL_FIELD_NUMBER: _ClassVar[int]
        NODES_FIELD_NUMBER: _ClassVar[int]
        pool: str
        nodes: _containers.RepeatedCompositeFieldContainer[Node]
        def __init__(self, pool: _Optional[str] = ..., nodes: _Optional[_Iterable[_Union[Node, _Mapping]]] = ...) -> None: ...
    class Names(_message.Message):
        __slots__ = ("pool", "nodes")
        POOL_FIELD_NUMBER: _ClassVar[int]
        NODES_FIELD_NUMBER: _ClassVar[int]
        pool: str
        nodes: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, pool: _Optional[str] = ..., nodes: _Optional[_Iterable[str]] = ...) -> None: ...
    class ToAdd(_message.Message):
        __slots__ = ("existing",)
        EXISTING_FIELD_NUMBER: _ClassVar[int]
        existing: Update.Nodes
        def __init__(self, existing: _Optional[_Union[Update.Nodes, _Mapping]] = ...) -> None: ...
    class Deleted(_message.Message):
        __slots__ = ("whole", "partial")
        class Whole(_message.Message):
            __slots__ = ("pool",)
            POOL_FIELD_NUMBER: _ClassVar[int]
            pool: NodePool
            def __init__(self, pool: _Optional[_Union[NodePool, _Mapping]] = ...) -> None: ...
        WHOLE_FIELD_NUMBER: _ClassVar[int]
        PARTIAL_FIELD_NUMBER: _ClassVar[int]
        whole: Update.Deleted.Whole
        partial: Update.Nodes
        def __init__(self, whole: _Optional[_Union[Update.Deleted.Whole, _Mapping]] = ..., partial: _Optional[_Union[Update.Nodes, _Mapping]] = ...) -> None: ...
    WORKING_COPY_FIELD_NUMBER: _ClassVar[int]
    TO_ADD_FIELD_NUMBER: _ClassVar[int]
    TO_DELETE_FIELD_NUMBER: _ClassVar[int]
    ADDED_FIELD_NUMBER: _ClassVar[int]
    DELETED_FIELD_NUMBER: _ClassVar[int]
    working_copy: Clusters
    to_add: Update.ToAdd
    to_delete: Update.Names
    added: Update.Names
    deleted: Update.Deleted
    def __init__(self, working_copy: _Optional[_Union[Clusters, _Mapping]] = ..., to_add: _Optional[_Union[Update.ToAdd, _Mapping]] = ..., to_delete: _Optional[_Union[Update.Names, _Mapping]] = ..., added: _Optional[_Union[Update.Names, _Mapping]] = ..., deleted: _Optional[_Union[Update.Deleted, _Mapping]] = ...) -> None: ...
