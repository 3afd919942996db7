"""Which entries of a ConfigMap are a sharing system's own YAML files."""

from autoscaler_adapter.model.cluster import ConfigMap
from autoscaler_adapter.sharing.detect.mig_layouts import LAYOUTS_KEY, find_layouts
from autoscaler_adapter.sharing.detect.nvidia import is_plugin_config
from autoscaler_adapter.sharing.detect.vgpu import VOLCANO_SCHEDULER_KEY, device_key


def sharing_files(config_map: ConfigMap) -> list[str]:
    """Returns the keys of the ConfigMap's entries that configure a sharing system."""
    if is_plugin_config(config_map):
        return list(config_map.data)
    keys = {device_key(config_map), VOLCANO_SCHEDULER_KEY, LAYOUTS_KEY if find_layouts([config_map]) else ""}
    return [key for key in config_map.data if key and key in keys]
