import datetime

from autoscaler_adapter._proto import core_v1_pb2 as _core_v1_pb2
from google.protobuf import any_pb2 as _any_pb2
from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Nothing(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Label(_message.Message):
    __slots__ = ("label",)
    LABEL_FIELD_NUMBER: _ClassVar[int]
    label: str
    def __init__(self, label: _Optional[str] = ...) -> None: ...

class GpuTypes(_message.Message):
    __slots__ = ("gpu_types",)
    class GpuTypesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _any_pb2.Any
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_any_pb2.Any, _Mapping]] = ...) -> None: ...
    GPU_TYPES_FIELD_NUMBER: _ClassVar[int]
    gpu_types: _containers.MessageMap[str, _any_pb2.Any]
    def __init__(self, gpu_types: _Optional[_Mapping[str, _any_pb2.Any]] = ...) -> None: ...

class GroupId(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class Group(_message.Message):
    __slots__ = ("id", "min_size", "max_size", "debug")
    ID_FIELD_NUMBER: _ClassVar[int]
    MIN_SIZE_FIELD_NUMBER: _ClassVar[int]
    MAX_SIZE_FIELD_NUMBER: _ClassVar[int]
    DEBUG_FIELD_NUMBER: _ClassVar[int]
    id: str
    min_size: int
    max_size: int
    debug: str
    def __init__(self, id: _Optional[str] = ..., min_size: _Optional[int] = ..., max_size: _Optional[int] = ..., debug: _Optional[str] = ...) -> None: ...

class Groups(_message.Message):
    __slots__ = ("groups",)
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    groups: _containers.RepeatedCompositeFieldContainer[Group]
    def __init__(self, groups: _Optional[_Iterable[_Union[Group, _Mapping]]] = ...) -> None: ...

class NodeRef(_message.Message):
    __slots__ = ("provider_id", "name", "labels", "annotations")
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
    PROVIDER_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    ANNOTATIONS_FIELD_NUMBER: _ClassVar[int]
    provider_id: str
    name: str
    labels: _containers.ScalarMap[str, str]
    annotations: _containers.ScalarMap[str, str]
    def __init__(self, provider_id: _Optional[str] = ..., name: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., annotations: _Optional[_Mapping[str, str]] = ...) -> None: ...

class NodeQuery(_message.Message):
    __slots__ = ("node",)
    NODE_FIELD_NUMBER: _ClassVar[int]
    node: NodeRef
    def __init__(self, node: _Optional[_Union[NodeRef, _Mapping]] = ...) -> None: ...

class GroupOfNode(_message.Message):
    __slots__ = ("group",)
    GROUP_FIELD_NUMBER: _ClassVar[int]
    group: Group
    def __init__(self, group: _Optional[_Union[Group, _Mapping]] = ...) -> None: ...

class Instances(_message.Message):
    __slots__ = ("instances",)
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        UNSPECIFIED: _ClassVar[Instances.State]
        RUNNING: _ClassVar[Instances.State]
        CREATING: _ClassVar[Instances.State]
        DELETING: _ClassVar[Instances.State]
    UNSPECIFIED: Instances.State
    RUNNING: Instances.State
    CREATING: Instances.State
    DELETING: Instances.State
    class Error(_message.Message):
        __slots__ = ("code", "message", "error_class")
        CODE_FIELD_NUMBER: _ClassVar[int]
        MESSAGE_FIELD_NUMBER: _ClassVar[int]
        ERROR_CLASS_FIELD_NUMBER: _ClassVar[int]
        code: str
        message: str
        error_class: int
        def __init__(self, code: _Optional[str] = ..., message: _Optional[str] = ..., error_class: _Optional[int] = ...) -> None: ...
    class Status(_message.Message):
        __slots__ = ("state", "error")
        STATE_FIELD_NUMBER: _ClassVar[int]
        ERROR_FIELD_NUMBER: _ClassVar[int]
        state: Instances.State
        error: Instances.Error
        def __init__(self, state: _Optional[_Union[Instances.State, str]] = ..., error: _Optional[_Union[Instances.Error, _Mapping]] = ...) -> None: ...
    class Instance(_message.Message):
        __slots__ = ("id", "status")
        ID_FIELD_NUMBER: _ClassVar[int]
        STATUS_FIELD_NUMBER: _ClassVar[int]
        id: str
        status: Instances.Status
        def __init__(self, id: _Optional[str] = ..., status: _Optional[_Union[Instances.Status, _Mapping]] = ...) -> None: ...
    INSTANCES_FIELD_NUMBER: _ClassVar[int]
    instances: _containers.RepeatedCompositeFieldContainer[Instances.Instance]
    def __init__(self, instances: _Optional[_Iterable[_Union[Instances.Instance, _Mapping]]] = ...) -> None: ...

class TargetSize(_message.Message):
    __slots__ = ("target_size",)
    TARGET_SIZE_FIELD_NUMBER: _ClassVar[int]
    target_size: int
    def __init__(self, target_size: _Optional[int] = ...) -> None: ...

class Template(_message.Message):
    __slots__ = ("legacy_node", "node_bytes")
    LEGACY_NODE_FIELD_NUMBER: _ClassVar[int]
    NODE_BYTES_FIELD_NUMBER: _ClassVar[int]
    legacy_node: _core_v1_pb2.Node
    node_bytes: bytes
    def __init__(self, legacy_node: _Optional[_Union[_core_v1_pb2.Node, _Mapping]] = ..., node_bytes: _Optional[bytes] = ...) -> None: ...

class Options(_message.Message):
    __slots__ = ("utilization_threshold", "gpu_utilization_threshold", "legacy_unneeded", "legacy_unready", "legacy_provision", "zero_or_max_scaling", "ignore_daemon_sets", "unneeded", "unready", "provision")
    UTILIZATION_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    GPU_UTILIZATION_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    LEGACY_UNNEEDED_FIELD_NUMBER: _ClassVar[int]
    LEGACY_UNREADY_FIELD_NUMBER: _ClassVar[int]
    LEGACY_PROVISION_FIELD_NUMBER: _ClassVar[int]
    ZERO_OR_MAX_SCALING_FIELD_NUMBER: _ClassVar[int]
    IGNORE_DAEMON_SETS_FIELD_NUMBER: _ClassVar[int]
    UNNEEDED_FIELD_NUMBER: _ClassVar[int]
    UNREADY_FIELD_NUMBER: _ClassVar[int]
    PROVISION_FIELD_NUMBER: _ClassVar[int]
    utilization_threshold: float
    gpu_utilization_threshold: float
    legacy_unneeded: _core_v1_pb2.Duration
    legacy_unready: _core_v1_pb2.Duration
    legacy_provision: _core_v1_pb2.Duration
    zero_or_max_scaling: bool
    ignore_daemon_sets: bool
    unneeded: _duration_pb2.Duration
    unready: _duration_pb2.Duration
    provision: _duration_pb2.Duration
    def __init__(self, utilization_threshold: _Optional[float] = ..., gpu_utilization_threshold: _Optional[float] = ..., legacy_unneeded: _Optional[_Union[_core_v1_pb2.Duration, _Mapping]] = ..., legacy_unready: _Optional[_Union[_core_v1_pb2.Duration, _Mapping]] = ..., legacy_provision: _Optional[_Union[_core_v1_pb2.Duration, _Mapping]] = ..., zero_or_max_scaling: _Optional[bool] = ..., ignore_daemon_sets: _Optional[bool] = ..., unneeded: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., unready: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., provision: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class OptionsQuery(_message.Message):
    __slots__ = ("id", "defaults")
    ID_FIELD_NUMBER: _ClassVar[int]
    DEFAULTS_FIELD_NUMBER: _ClassVar[int]
    id: str
    defaults: Options
    def __init__(self, id: _Optional[str] = ..., defaults: _Optional[_Union[Options, _Mapping]] = ...) -> None: ...

class GroupOptions(_message.Message):
    __slots__ = ("options",)
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    options: Options
    def __init__(self, options: _Optional[_Union[Options, _Mapping]] = ...) -> None: ...

class NodePriceQuery(_message.Message):
    __slots__ = ("node", "legacy_start", "legacy_end", "start", "end")
    NODE_FIELD_NUMBER: _ClassVar[int]
    LEGACY_START_FIELD_NUMBER: _ClassVar[int]
    LEGACY_END_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    node: NodeRef
    legacy_start: _core_v1_pb2.Time
    legacy_end: _core_v1_pb2.Time
    start: _timestamp_pb2.Timestamp
    end: _timestamp_pb2.Timestamp
    def __init__(self, node: _Optional[_Union[NodeRef, _Mapping]] = ..., legacy_start: _Optional[_Union[_core_v1_pb2.Time, _Mapping]] = ..., legacy_end: _Optional[_Union[_core_v1_pb2.Time, _Mapping]] = ..., start: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., end: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class PodPriceQuery(_message.Message):
    __slots__ = ("legacy_pod", "legacy_start", "legacy_end", "pod_bytes", "start", "end")
    LEGACY_POD_FIELD_NUMBER: _ClassVar[int]
    LEGACY_START_FIELD_NUMBER: _ClassVar[int]
    LEGACY_END_FIELD_NUMBER: _ClassVar[int]
    POD_BYTES_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    legacy_pod: _core_v1_pb2.Pod
    legacy_start: _core_v1_pb2.Time
    legacy_end: _core_v1_pb2.Time
    pod_bytes: bytes
    start: _timestamp_pb2.Timestamp
    end: _timestamp_pb2.Timestamp
    def __init__(self, legacy_pod: _Optional[_Union[_core_v1_pb2.Pod, _Mapping]] = ..., legacy_start: _Optional[_Union[_core_v1_pb2.Time, _Mapping]] = ..., legacy_end: _Optional[_Union[_core_v1_pb2.Time, _Mapping]] = ..., pod_bytes: _Optional[bytes] = ..., start: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., end: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class Price(_message.Message):
    __slots__ = ("price",)
    PRICE_FIELD_NUMBER: _ClassVar[int]
    price: float
    def __init__(self, price: _Optional[float] = ...) -> None: ...

class SizeChange(_message.Message):
    __slots__ = ("delta", "id")
    DELTA_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    delta: int
    id: str
    def __init__(self, delta: _Optional[int] = ..., id: _Optional[str] = ...) -> None: ...

class Deletion(_message.Message):
    __slots__ = ("nodes", "id")
    NODES_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedCompositeFieldContainer[NodeRef]
    id: str
    def __init__(self, nodes: _Optional[_Iterable[_Union[NodeRef, _Mapping]]] = ..., id: _Optional[str] = ...) -> None: ...
