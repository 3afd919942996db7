"""A ConfigMap from a file. The sharing systems' files inside it are held to the rules of any other input."""

from collections.abc import Callable

from autoscaler_adapter.errors import InputError, Problem
from autoscaler_adapter.inputs import limits
from autoscaler_adapter.inputs.document import Document
from autoscaler_adapter.inputs.yaml_reader import read_yaml
from autoscaler_adapter.kube.documents import config_map_from
from autoscaler_adapter.model.cluster import ConfigMap
from autoscaler_adapter.quantity import MIB
from autoscaler_adapter.sharing.detect.files import sharing_files


def read_config_map(document: Document, report: Callable[[Problem], None]) -> ConfigMap:
    config_map = config_map_from(document.value, document.origin())
    if sum(len(text.encode(errors="replace")) for text in config_map.data.values()) > limits.CONFIG_MAP_BYTES:
        message = f"a ConfigMap is past Kubernetes' limit of {limits.CONFIG_MAP_BYTES // MIB} MiB; shorten it"
        raise limits.refusal(document.file, document.line, message)
    for key in sharing_files(config_map):
        for fault in _faults(config_map.data[key]):
            where = f"on its line {fault.line}: " if fault.line else ""
            inner = Problem("", None, fault.field, fault.message)
            report(document.problem(("data", key), f"{where}{inner}"))
    return config_map


def _faults(text: str) -> list[Problem]:
    """Duplicate keys and broken limits. Any other fault is left to the pools that need this file."""
    found: list[Problem] = []
    try:
        next(read_yaml("", text.encode(errors="replace").decode(), found.append), None)
    except InputError as error:
        found += filter(limits.is_past_one, error.problems)
    return found
