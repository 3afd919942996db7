from autoscaler_adapter._proto import claudie_spec_pb2 as _claudie_spec_pb2
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class GetConfigRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class GetConfigResponse(_message.Message):
    __slots__ = ("config",)
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    config: _claudie_spec_pb2.Config
    def __init__(self, config: _Optional[_Union[_claudie_spec_pb2.Config, _Mapping]] = ...) -> None: ...

class NodePoolUpdateTargetSizeRequest(_message.Message):
    __slots__ = ("config", "cluster", "pool", "target_size")
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    TARGET_SIZE_FIELD_NUMBER: _ClassVar[int]
    config: str
    cluster: str
    pool: str
    target_size: int
    def __init__(self, config: _Optional[str] = ..., cluster: _Optional[str] = ..., pool: _Optional[str] = ..., target_size: _Optional[int] = ...) -> None: ...

class NodePoolUpdateTargetSizeResponse(_message.Message):
    __slots__ = ("target_size",)
    TARGET_SIZE_FIELD_NUMBER: _ClassVar[int]
    target_size: int
    def __init__(self, target_size: _Optional[int] = ...) -> None: ...

class MarkNodeForDeletionRequest(_message.Message):
    __slots__ = ("config", "cluster", "pool", "node", "decrement")
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    DECREMENT_FIELD_NUMBER: _ClassVar[int]
    config: str
    cluster: str
    pool: str
    node: str
    decrement: bool
    def __init__(self, config: _Optional[str] = ..., cluster: _Optional[str] = ..., pool: _Optional[str] = ..., node: _Optional[str] = ..., decrement: _Optional[bool] = ...) -> None: ...

class MarkNodeForDeletionResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
