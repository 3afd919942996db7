"""Reads Claudie's InputManifest, of any version, and its Secrets into pools. Unused fields go unchecked."""

import base64
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, Field

from autoscaler_adapter.inputs.document import Document, FieldPath, Report
from autoscaler_adapter.inputs.files import decode
from autoscaler_adapter.inputs.schema import validated
from autoscaler_adapter.inputs.shapes import outlined
from autoscaler_adapter.inputs.slips import SlipFinder
from autoscaler_adapter.model import limits
from autoscaler_adapter.model.claudie import pool_spec, sanitised
from autoscaler_adapter.model.fields import (
    Count,
    Lenient,
    Name,
    TaintEntry,
    Text,
    label_value,
    qualified_name,
    whole,
)
from autoscaler_adapter.model.frozen import EMPTY, FrozenMap
from autoscaler_adapter.model.pool import Account, MachineSpec, PoolSpec
from autoscaler_adapter.model.text import shown, suggestion

_VALUES_OF_A_POOL = 20
_Section = TypeVar("_Section", bound=Lenient)
_LabelKey = Annotated[str, AfterValidator(sanitised), AfterValidator(qualified_name)]
_LabelValue = Annotated[
    Text, AfterValidator(lambda text: sanitised(text.strip())), AfterValidator(label_value)
]


class _Reference(Lenient):
    name: str = ""
    namespace: str = ""


class _Provider(Lenient):
    name: Name
    provider_type: Name
    secret_ref: _Reference = Field(default_factory=_Reference)


class _ProviderSpec(Lenient):
    name: Name
    region: str = ""
    zone: str = ""


class _Autoscaler(Lenient):
    min: Count = 0
    max: Count = 0


class _MachineSpec(Lenient):
    cpu_count: Count = 0
    memory: Count = 0
    nvidia_gpu: Count = 0
    nvidia_gpu_count: Count = 0
    nvidia_gpu_type: str = ""


class _DynamicPool(Lenient):
    name: Name
    provider_spec: _ProviderSpec
    server_type: Name
    count: Count = 0
    autoscaler: _Autoscaler | None = None
    machine_spec: _MachineSpec | None = None
    storage_disk_size: Annotated[int, whole(-1)] = 50
    spot: bool = False
    labels: dict[_LabelKey, _LabelValue] = Field(default_factory=dict)
    annotations: dict[str, Text] = Field(default_factory=dict)
    taints: list[TaintEntry] = Field(default_factory=list)


class _Named(Lenient):
    name: Name


_OUTLINE = {
    "spec": {
        "providers": _Provider,
        "nodePools": {"dynamic": _DynamicPool, "static": None},
        "kubernetes": {"clusters": {"name": None, "pools": {"control": None, "compute": None}}},
    },
    "metadata": None,
}


@dataclass(frozen=True, slots=True)
class Manifest:
    """The pools of one InputManifest, by cluster name."""

    clusters: dict[str, tuple[PoolSpec, ...]]
    pool_names: tuple[str, ...]
    """The name of every dynamic pool, used or not, and every id."""


class Secrets:
    """The Secrets in the input files. Only those that a provider names are decoded; no value is logged."""

    def __init__(self, documents: Sequence[Document], report: Report, warn: Report) -> None:
        self._report, self._warn = report, warn
        self._documents: dict[tuple[str, str], Document] = {}
        self.credentials = cache(self._credentials)
        for document in documents:
            metadata = document.as_written().get("metadata")
            if not isinstance(metadata, dict) or not (metadata.get("name") or metadata.get("generateName")):
                report(document.problem(("metadata", "name"), "is missing; give the Secret a name"))
            else:
                self._documents[str(metadata.get("namespace") or ""), str(metadata.get("name"))] = document

    def _credentials(self, namespace: str, name: str) -> Mapping[str, str]:
        """Returns the Secret's data, or nothing if it is absent. A Secret with no namespace matches any."""
        document = self._documents.get((namespace or "default", name)) or self._documents.get(("", name))
        if document is None:
            for (_, its_name), other in self._documents.items():
                if its_name == name:
                    message = f"a provider wants this Secret in {shown(namespace)}, so it is not used"
                    self._warn(other.problem(("metadata", "namespace"), f"{message}; make the two agree"))
            return EMPTY
        return FrozenMap(self._section(document, "data") | self._section(document, "stringData"))

    def _section(self, document: Document, section: str) -> dict[str, str]:
        entries = document.as_written().get(section) or {}
        if not isinstance(entries, dict):
            self._report(document.problem((section,), "must be a mapping of keys to text"))
            return {}
        values = {}
        for key, text in entries.items():
            if isinstance(text, dict | list):
                self._report(document.problem((section, key), "must be text; quote it, or start it with |"))
                continue
            text = text or ""
            try:
                if section == "data":
                    text = decode(base64.b64decode("".join(text.split()), validate=True))
                values[key] = text.strip()
            except ValueError:
                message = "is not base64; encode it, or move it under stringData"
                self._report(document.problem((section, key), message))
        return values


class ManifestReader:
    """Reads one InputManifest. Each entry is validated separately, so that all faults are reported."""

    def __init__(self, document: Document, secrets: Secrets, report: Report, warn: Report) -> None:
        self._document, self._secrets, self._report, self._warn = document, secrets, report, warn
        self._root = document.as_written()
        self._values = 0
        self._slips: Collection[FieldPath] = ()

    def read(self) -> Manifest:
        self._slips = SlipFinder(self._warn).check(self._document, outlined(_OUTLINE))
        if self._root.get("spec") is None:
            self._fault(("spec",), "is missing; indent providers, nodePools and kubernetes under it")
        providers = {
            name: self._provider(path, entry) for name, path, entry in self._named("spec", "providers")
        }
        pools = {
            name: (path, self._pool(path, entry, providers))
            for name, path, entry in self._named("spec", "nodePools", "dynamic")
        }
        static = {name for name, _, _ in self._named("spec", "nodePools", "static")}
        clusters, used = {}, set[str]()
        for cluster, path, _ in self._named("spec", "kubernetes", "clusters"):
            control = self._listed_pools((*path, "pools", "control"), pools, static)
            compute = self._listed_pools((*path, "pools", "compute"), pools, static)
            used.update(control, compute)
            specs = []
            for name, id, is_control in _roles(control, compute):
                pool_path, pool = pools[name]
                if pool and (account := providers.get(pool.provider_spec.name)):
                    specs.append(self._spec(pool_path, pool, account, cluster, id, control=is_control))
            clusters[cluster] = tuple(specs)
        for name, (path, pool) in pools.items():
            if pool and pool.autoscaler and name not in used:
                message = f"no cluster uses {name}, so it is left out; list it under a cluster's pools"
                self._warning(path, message)
        return Manifest(clusters, (*pools, *(spec.id for specs in clusters.values() for spec in specs)))

    def _provider(self, path: FieldPath, entry: Any) -> Account | None:
        provider = self._validated(_Provider, path, entry)
        if provider is None:
            return None
        credentials = self._secrets.credentials(provider.secret_ref.namespace, provider.secret_ref.name)
        return Account(provider.provider_type.lower(), credentials=credentials)

    def _pool(self, path: FieldPath, entry: dict[str, Any], providers: dict[str, Any]) -> _DynamicPool | None:
        pool = self._validated(_DynamicPool, path, entry)
        self._warn_of_unknown_keys(path, entry)
        provider = _mapping(entry.get("providerSpec")).get("name")
        if isinstance(provider, str) and provider.strip() and provider.strip() not in providers:
            message = f"no provider is named {shown(provider)}; {suggestion(provider, providers)}"
            self._fault((*path, "providerSpec", "name"), message)
        machine = _mapping(entry.get("machineSpec"))
        self._check_machine((*path, "machineSpec"), machine)
        self._check_size(path, entry)
        return pool

    def _check_machine(self, path: FieldPath, machine: dict[str, Any]) -> None:
        given = {key: machine.get(key) not in (None, "0") for key in ("cpuCount", "memory")}
        if given["cpuCount"] != given["memory"]:
            there, missing = ("cpuCount", "memory") if given["cpuCount"] else ("memory", "cpuCount")
            message = f"cpuCount and memory come together; add {missing}, or remove {there}"
            self._fault((*path, there), message)
        old, new = machine.get("nvidiaGpu"), machine.get("nvidiaGpuCount")
        if old != new and old not in (None, "0") and new not in (None, "0"):
            message = "differs from nvidiaGpuCount, which is used; remove nvidiaGpu"
            self._warning((*path, "nvidiaGpu"), message)

    def _check_size(self, path: FieldPath, entry: dict[str, Any]) -> None:
        # `_pool` has reported this section's own faults already.
        bounds = validated(_Autoscaler, entry.get("autoscaler"), self._document, path, lambda _: None)
        if bounds and bounds.min > bounds.max:
            message = f"min ({bounds.min}) is above max ({bounds.max}); raise max, or lower min"
            self._fault((*path, "autoscaler", "max"), message)
        elif bounds and bounds.max and entry.get("count") not in (None, "0"):
            self._fault((*path, "count"), "a pool has either count or autoscaler; remove one")

    def _warn_of_unknown_keys(self, path: FieldPath, entry: dict[str, Any]) -> None:
        for section, model in (("machineSpec", _MachineSpec), ("autoscaler", _Autoscaler)):
            known = model.known_keys()
            for key in _mapping(entry.get(section)):
                if key not in known:
                    message = f"unknown key, which is ignored; {suggestion(key, known)}"
                    self._warning((*path, section, key), message)

    def _listed_pools(self, path: FieldPath, pools: dict[str, Any], static: set[str]) -> dict[str, None]:
        """Returns the dynamic pools that a cluster's `control` or `compute` list names."""
        names: dict[str, None] = {}
        for index, name in enumerate(self._list(path)):
            if not isinstance(name, str):
                self._fault((*path, index), f"must be a pool's name, not {shown(name)}")
            elif (name := name.strip()) in names:
                self._fault((*path, index), f"{shown(name)} is listed twice; keep one")
            elif name in pools:
                names[name] = None
            elif name not in static:
                fix = suggestion(name, chain(pools, static))
                self._fault((*path, index), f"no pool is named {shown(name)}; {fix}")
        return names

    def _spec(
        self, path: FieldPath, pool: _DynamicPool, account: Account, cluster: str, id: str, *, control: bool
    ) -> PoolSpec:
        # Each cluster that uses a pool gets its own copy of it.
        self._values += _VALUES_OF_A_POOL + len(pool.labels) + len(pool.annotations) + len(pool.taints)
        if self._values > limits.SETTINGS_VALUES:
            message = f"the clusters' pools are past the limit of {limits.SETTINGS_VALUES:,} values"
            raise limits.refusal(self._document.file, self._document.line, message)
        machine, bounds = pool.machine_spec or _MachineSpec(), pool.autoscaler or _Autoscaler()
        spec = pool_spec(
            name=pool.name,
            id=pool.name,
            cluster=cluster,
            control=control,
            provider_name=pool.provider_spec.name,
            account=replace(account, region=pool.provider_spec.region, zone=pool.provider_spec.zone),
            instance_type=pool.server_type,
            min_size=bounds.min if bounds.max else pool.count,
            max_size=bounds.max or pool.count,
            origin=self._document.origin(path),
            autoscaled=bounds.max > 0,
            spot=pool.spot,
            machine=MachineSpec(
                machine.cpu_count,
                machine.memory,
                machine.nvidia_gpu_count or machine.nvidia_gpu,
                machine.nvidia_gpu_type,
            ),
            storage_disk_gb=max(pool.storage_disk_size, 0),
            labels=pool.labels,
            annotations=pool.annotations,
            taints=[entry.taint() for entry in pool.taints],
        )
        return replace(spec, id=id)

    def _named(self, *path: str) -> Iterator[tuple[str, FieldPath, dict[str, Any]]]:
        """Yields the name, path and value of each entry of a list, and reports repeated names."""
        seen = set()
        for index, entry in enumerate(self._list(path)):
            if named := self._validated(_Named, (*path, index), entry):
                if named.name in seen:
                    self._fault((*path, index, "name"), f"{shown(named.name)} is used twice; rename one")
                seen.add(named.name)
                yield named.name, (*path, index), entry

    def _list(self, path: FieldPath) -> list[Any]:
        value = self._root
        for depth, step in enumerate(path):
            if isinstance(step, str) and not isinstance(value, dict):
                self._fault(path[:depth], f"must be a mapping of keys to values, not {shown(value)}")
                return []
            value = value.get(step) if isinstance(step, str) else value[step]
            if value is None:
                return []
        if not isinstance(value, list):
            self._fault(path, f"must be a list, with a dash before each entry, not {shown(value)}")
            return []
        return value

    def _validated(self, model: type[_Section], path: FieldPath, entry: Any) -> _Section | None:
        return validated(model, entry, self._document, path, self._report)

    def _warning(self, path: FieldPath, message: str) -> None:
        if path not in self._slips:
            self._warn(self._document.problem(path, message))

    def _fault(self, path: FieldPath, message: str) -> None:
        self._report(self._document.problem(path, message))


def _roles(control: Collection[str], compute: Collection[str]) -> Iterator[tuple[str, str, bool]]:
    """Yields each pool's name, id and whether it is control. A pool in both lists is two, as in Claudie."""
    yield from ((name, name, True) for name in control if name not in compute)
    yield from ((name, name, False) for name in compute)
    yield from ((name, f"{name}-control", True) for name in control if name in compute)


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
