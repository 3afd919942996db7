"""What loading another program's YAML can raise."""

import yaml

YAML_FAULTS = (yaml.YAMLError, RecursionError, ValueError, LookupError, AttributeError, TypeError)
"""PyYAML lets plain errors out where a value does not suit its tag, as in `!!bool x`."""
