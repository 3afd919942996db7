"""The `kube-env` metadata, where the autoscaler's GCE provider finds what a node will look like."""

from collections.abc import Iterable, Mapping

import yaml

from adapter_providers.groups.hints import Hints

_FALLBACKS = {"node_labels": "NODE_LABELS", "node_taints": "NODE_TAINTS"}
_RESOURCE_LABEL = "clusterautoscaler-nodetemplate-resources."


def node_settings(kube_env: str) -> dict[str, str] | None:
    """Returns AUTOSCALER_ENV_VARS by name, or None for bad YAML, whose error could quote secrets."""
    try:
        document = yaml.load(kube_env, yaml.BaseLoader) or {}
    except (yaml.YAMLError, RecursionError):
        return None
    if not isinstance(document, dict):
        return None
    variables = {name: value for name, value in document.items() if isinstance(value, str)}
    fallbacks = {name: variables[other] for name, other in _FALLBACKS.items() if other in variables}
    return fallbacks | dict(_pairs(variables.get("AUTOSCALER_ENV_VARS", ""), ";"))


def add_settings(settings: Mapping[str, str], hints: Hints) -> None:
    """Adds the labels, taints, resources and options in `settings` to `hints`."""
    for name, label in (("os", "kubernetes.io/os"), ("arch", "kubernetes.io/arch")):
        if settings.get(name):
            hints.add_label(label, settings[name])
    for name, add in (
        ("node_labels", hints.add_label),
        ("extended_resources", hints.add_resource),
        ("autoscaling_options", hints.add_option),
    ):
        for key, value in _pairs(settings.get(name, ""), ","):
            add(key, value)
    for key, value in _pairs(settings.get("node_taints", ""), ","):
        # The kubelet also takes KEY:EFFECT.
        hints.add_taint(*((key, value) if value else key.partition(":")[::2]))
    for key, value in hints.labels.items():
        if key.startswith(_RESOURCE_LABEL):
            hints.add_resource(key.removeprefix(_RESOURCE_LABEL), value)


def _pairs(text: str, separator: str) -> Iterable[tuple[str, str]]:
    for item in text.split(separator):
        key, _, value = item.partition("=")
        if key.strip():
            yield key.strip(), value.strip(" \t\r\n\"'")
