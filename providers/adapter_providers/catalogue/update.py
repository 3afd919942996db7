"""Rebuilds a cloud's stored catalogue from its API."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from adapter_providers.catalogue import snapshot
from adapter_providers.catalogue.cloud import Cloud, Listing
from adapter_providers.catalogue.live import ask_cloud
from autoscaler_adapter.errors import TransientError
from autoscaler_adapter.model.pool import Account

_RETRY_PAUSES = (0.5, 2.0)


@dataclass(frozen=True, slots=True)
class Update:
    """What an update wrote, with counts of instance types."""

    path: Path
    listed: int
    added: int
    changed: int
    kept: int
    """Stored types that the cloud did not list: retired, or sold in other regions."""


def update(cloud: Cloud, accounts: Iterable[Account], directory: Path) -> Update:
    """Rewrites the cloud's stored types, only if every region answers. Prices keep their values and date."""
    is_new = not any((each / f"{cloud.name}.json").exists() for each in (directory, snapshot.BUNDLED))
    old = snapshot.Snapshot(cloud.name) if is_new else snapshot.read(cloud.name, directory)
    places = {cloud.place(account): account for account in accounts}
    listed: dict[str, Listing] = {}
    for place, account in places.items():
        types = ask_cloud(cloud, account, (), nullcontext, _RETRY_PAUSES)
        if not types:
            raise TransientError(f"{place or cloud.title} lists no types")
        listed |= types
    today = datetime.now(UTC).date().isoformat()
    api = f"{cloud.title} API"
    source = ", ".join(filter(None, (api, *sorted(places), today)))
    sources = (source, *(earlier for earlier in old.sources if not earlier.startswith(api)))
    new = replace(old, date=today, sources=sources, types={**old.types, **listed})
    return Update(
        path=snapshot.write(new, directory),
        listed=len(listed),
        added=len(listed.keys() - old.types.keys()),
        changed=sum(old.types.get(key, listing) != listing for key, listing in listed.items()),
        kept=len(old.types.keys() - listed.keys()),
    )
