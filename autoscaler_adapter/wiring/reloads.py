"""Keeps a change to the files from turning a real pool into a simulated one, whose nodes never come."""

from autoscaler_adapter.errors import Problem
from autoscaler_adapter.inputs.load import Inputs


def newly_simulated(before: Inputs, after: Inputs, *, has_manager: bool) -> list[Problem]:
    """Returns a problem for each pool that may be real in `before`, and is simulated in `after`."""
    served = {spec.name for spec in before.pools if spec.autoscaled}
    added = set() if has_manager else after.pool_names - served
    names = _simulated(after, has_manager) - _simulated(before, has_manager) - added
    message = "is gone or simulated, so a real pool would become a simulated one; restore it, or restart"
    return [Problem("", None, f"pools.{name}.backend", message) for name in sorted(names)]


def _simulated(inputs: Inputs, has_manager: bool) -> set[str]:
    """Returns the pools with no real back end. Under Claudie's manager, one that names none is Claudie's."""
    config = inputs.config
    names = {name for name, pool in config.pools.items() if pool.backend and pool.backend.type == "simulated"}
    declared = () if has_manager else (spec for spec in inputs.pools if spec.autoscaled)
    return names | {spec.name for spec in declared if not (config.for_pool(spec).backend or spec.backend)}
