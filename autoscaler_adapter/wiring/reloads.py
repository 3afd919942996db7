"""Keeps a file that was only half written from changing which groups of machines are resized.

YAML has no end mark, so most cuts leave a valid file. They show only against the last good one.
"""

from collections.abc import Mapping, Sequence

from autoscaler_adapter.errors import Problem
from autoscaler_adapter.inputs.files import InputFiles, decode, display_name
from autoscaler_adapter.inputs.load import Inputs
from autoscaler_adapter.model.pool import BackendSpec
from autoscaler_adapter.model.providers import group_key
from autoscaler_adapter.quantity import MIB

_LARGEST_KEPT_BYTES = 4 * MIB


class RememberedFiles(InputFiles):
    """Input files that keep what was last read, unless it is as large as only a cluster's dump is."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(names)
        self.contents: dict[str, bytearray] = {}

    def read(self, name: str) -> bytearray:
        data = super().read(name)
        self.contents[name] = data if len(data) <= _LARGEST_KEPT_BYTES else bytearray()
        return data


def cut_short(before: Mapping[str, bytearray], after: Mapping[str, bytearray]) -> list[str]:
    """Returns the files that now end at what was their middle."""
    changed = (name for name, data in after.items() if data and data != before[name])
    return [display_name(name) for name in changed if _ends_early(decode(before[name]), decode(after[name]))]


def _ends_early(before: str, after: str) -> bool:
    old, new = ([line for line in text.splitlines() if line.strip()] for text in (before, after))
    if not old or not new:
        return False
    if before.startswith(after) or (before.endswith("\n") and not after.endswith("\n")):
        return True
    # The part that was written may hold an edit.
    key = new[-1].partition(":")[0]
    lost_its_end = new.count(old[-1]) < old.count(old[-1])
    return lost_its_end and (
        new[-1] in old or (len(new) < len(old) and any(each.startswith(key) for each in old))
    )


def losses(before: Inputs, after: Inputs, cut: Sequence[str], *, may_simulate: bool) -> list[Problem]:
    """Returns why `after` must not replace `before`. `may_simulate` says that no back end means simulated."""
    if _real_groups(before) <= _real_groups(after):
        return []
    if cut:
        message = (
            "seems cut short, and real pools would go or change. Write it whole;"
            " if it is, add the line `# end` to it, or restart"
        )
        return [Problem(name, None, "", message) for name in cut]
    message = "is gone, so a real pool would become a simulated one; restore it, or restart"
    fresh = _simulated(after) - _simulated(before) if may_simulate else set()
    return [Problem("", None, f"pools.{name}.backend", message) for name in sorted(fresh)]


def _real_groups(inputs: Inputs) -> set[object]:
    """Returns what says which real groups are resized: pools, searches and discovered pools' back ends."""
    config = inputs.config
    backends = ((spec, config.for_pool(spec).backend or spec.backend) for spec in inputs.pools)
    return {
        *(group_key(spec, backend) or spec.id for spec, backend in backends if _is_real(backend)),
        *config.discovery,
        *(
            (name, pool.backend)
            for name, pool in config.pools.items()
            if name not in inputs.pool_names and _is_real(pool.backend)
        ),
    }


def _simulated(inputs: Inputs) -> set[str]:
    pools = (spec for spec in inputs.pools if spec.autoscaled)
    return {spec.name for spec in pools if not _is_real(inputs.config.for_pool(spec).backend or spec.backend)}


def _is_real(backend: BackendSpec | None) -> bool:
    return backend is not None and backend.type != "simulated"
