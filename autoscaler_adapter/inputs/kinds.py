"""Which objects are read and which are skipped. A slip of the hand must not pass for another's object."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

from autoscaler_adapter.errors import Problem
from autoscaler_adapter.inputs import objects
from autoscaler_adapter.inputs.config import API_VERSION
from autoscaler_adapter.inputs.document import Document
from autoscaler_adapter.inputs.schema import resembles, shown

_KINDS = ("InputManifest", "Secret", *sorted(objects.KINDS))
_CORE_KINDS = ("Pod", "Node", "ConfigMap", "Secret")
"""Other API groups use these names too, as Longhorn does `Node`."""
_GROUPS_OF_KINDS = ("", "v1", "apps", "batch", "claudie.io")


def kind_of(
    document: Document, report: Callable[[Problem], None], warn: Callable[[Problem], None]
) -> str | None:
    """None for what is skipped, or faulty."""
    if not isinstance(document.value, dict):
        report(document.problem((), "is not an object; each document needs apiVersion and kind"))
        return None
    kind, version = document.value.get("kind"), document.value.get("apiVersion")
    group = version.partition("/")[0][:100] if isinstance(version, str) else ""
    if isinstance(kind, str) and kind in _KINDS:
        return None if kind in _CORE_KINDS and "." in group else kind
    if _is_ours(group) or (kind == "Config" and not version):
        return "Config"
    if not isinstance(kind, str) or not kind:
        report(document.problem(("kind",), "is missing; add one, such as InputManifest or Config"))
    elif kind == "Config":
        is_kubeconfig = "contexts" in document.value
        fix = "give a kubeconfig with --kubeconfig" if is_kubeconfig else f"the adapter's is {API_VERSION}"
        warn(document.problem(("apiVersion",), f"this Config is another program's, and is skipped; {fix}"))
    elif meant := _meant(kind[:100], group):
        report(document.problem(("kind",), f"{shown(kind)} is not a kind; did you mean {meant}?"))
    return None


@lru_cache(maxsize=256)
def _is_ours(group: str) -> bool:
    return resembles(group, API_VERSION.partition("/")[0])


@lru_cache(maxsize=256)
def _meant(kind: str, group: str) -> str | None:
    letters = re.sub("[^a-z]", "", unicodedata.normalize("NFKD", kind).lower())
    for known in (*_KINDS, "Config"):
        if letters == known.lower() or (group in _GROUPS_OF_KINDS and resembles(letters, known)):
            return known
    return None
