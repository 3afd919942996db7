"""Hetzner Cloud's server types, none of which has a GPU."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from adapter_providers.catalogue.access import endpoint_of, required_values
from adapter_providers.catalogue.cloud import Cloud, Listing, Loading
from adapter_providers.catalogue.json_api import call
from autoscaler_adapter.model.pool import Account


class Hetzner(Cloud):
    """The catalogue of Hetzner Cloud."""

    name = "hetzner"
    title = "Hetzner"

    def list_types(self, account: Account, names: Collection[str], loading: Loading) -> Iterator[Listing]:
        (token,) = required_values(account, credentials="HCLOUD_TOKEN")
        base, page = (endpoint_of("hetzner") or "https://api.hetzner.cloud").removesuffix("/v1"), 1
        while page:
            url = f"{base}/v1/server_types?per_page=50&page={page}"
            reply = call("listing server types", url, {"Authorization": f"Bearer {token}"}).body
            yield from map(listing_of, reply["server_types"])
            page = reply["meta"]["pagination"]["next_page"]


def listing_of(record: Mapping[str, Any]) -> Listing:
    """Converts one server type."""
    return Listing(
        name=record["name"],
        vcpus=record.get("cores") or 0,
        memory_mib=int((record.get("memory") or 0) * 1024),
        architecture="arm64" if record.get("architecture") == "arm" else "amd64",
        disk_gb=int(record.get("disk") or 0) or None,
    )
