"""What each cloud adds to the catalogue. Importing one imports no SDK."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from autoscaler_adapter.errors import RefusedError
from autoscaler_adapter.model.pool import Account, PoolSpec


@dataclass(frozen=True, slots=True)
class Listing:
    """One type as its cloud lists it. The fields, in order, are the columns of the stored format."""

    name: str
    vcpus: int
    memory_mib: int
    architecture: str = "amd64"
    gpu_count: int | None = 0
    """NVIDIA cards only. None where there may be some."""
    gpu: str = ""
    """A name in the card table, if it has the card."""
    disk_gb: int | None = None
    flexible: bool = False
    """The user picks the size. `vcpus` is then for one of the cloud's units of CPU, and the memory is 0."""

    @property
    def sound(self) -> bool:
        sized = self.vcpus > 0 and (self.memory_mib > 0 or self.flexible)
        return bool(self.name) and sized and (self.gpu_count or 0) >= 0


Loading = Callable[[], AbstractContextManager[object]]
"""Goes round an SDK's import, whose seconds are not the cloud's fault."""


class Cloud(ABC):
    """One cloud's catalogue: how to list its instance types, and how to read their names."""

    name: str
    """Claudie's providerType."""
    title: str
    home = ""
    """The region that `catalogue update` reads when nothing names one. Empty if one list serves them all."""
    asks_by_name = False
    """Otherwise one answer holds every type."""

    @abstractmethod
    def list_types(self, account: Account, names: Collection[str], loading: Loading) -> Iterator[Listing]:
        """Signs in, and lists at least the named types that exist, or all for no names, in one attempt."""

    def place(self, account: Account) -> str:
        """Returns the region or zone whose list of types applies to the account."""
        return account.region if self.home else ""

    def listed_as(self, type_name: str) -> str:
        """Returns the name to look up for this type, which differs for a custom size."""
        return type_name

    def sized(self, listing: Listing, pool: PoolSpec) -> Listing | None:
        """The pool's machine, from the listing of `listed_as`."""
        return listing

    def rate_name(self, type_name: str) -> str:
        """The key of the rates that price a type of free size."""
        return type_name


def checked_place(place: str) -> str:
    """Returns a region or zone if it is safe in a host name, a path or a filter. Raises RefusedError."""
    if not re.fullmatch(r"[a-z][a-z0-9-]*", place):
        raise RefusedError(f"{place!r} is not the name of a region or a zone")
    return place


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turns an ImportError into an error that names the extra to install."""
    try:
        yield
    except ImportError as error:
        raise RefusedError(f"the SDK is missing: pip install 'autoscaler-adapter[{extra}]'") from error
