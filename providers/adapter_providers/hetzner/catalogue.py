"""Hetzner Cloud's server types, none of which has a GPU."""

import os
from collections.abc import Collection, Iterator
from typing import Any

from adapter_providers.catalogue.access import NoCredentialsError, secret_values
from adapter_providers.catalogue.cloud import Ask, Cloud, Listing, Loading, needs_extra
from autoscaler_adapter.model.pool import Account


class Hetzner(Cloud):
    """The catalogue of Hetzner Cloud."""

    name = "hetzner"
    title = "Hetzner"

    def connect(self, account: Account, loading: Loading) -> Ask:
        (token,) = secret_values(account, "credentials") or [os.environ.get("HCLOUD_TOKEN", "").strip()]
        if not token:
            raise NoCredentialsError("no Hetzner credentials were found")
        with loading(), needs_extra("hetzner"):
            from adapter_providers.hetzner.client import make_client, translated
        client = make_client(token)

        def ask(_names: Collection[str]) -> Iterator[Listing]:
            with translated("listing server types"):
                yield from map(listing_of, client.server_types.get_all())

        return ask


def listing_of(server_type: Any) -> Listing:
    """Converts one server type."""
    return Listing(
        name=server_type.name,
        vcpus=server_type.cores or 0,
        memory_mib=int((server_type.memory or 0) * 1024),
        architecture="arm64" if server_type.architecture == "arm" else "amd64",
        disk_gb=int(server_type.disk) if server_type.disk else None,
    )
