"""Kubernetes' constraints on where a pod may run, other than amounts: one Filter to a module."""

from importlib import import_module
from pkgutil import iter_modules

from autoscaler_adapter.planner.filters.base import Filter

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

FILTERS = sorted(Filter.__subclasses__(), key=lambda each: each.__module__)
