"""Azure's virtual machine sizes."""

import os
from collections.abc import Collection, Iterator, Mapping

from adapter_providers.azure.cards import cards_of
from adapter_providers.catalogue.access import NoCredentialsError, secret_values
from adapter_providers.catalogue.cloud import Ask, Cloud, Listing, Loading, checked_place, needs_extra
from autoscaler_adapter.model.pool import Account


class Azure(Cloud):
    """The catalogue of Azure."""

    name = "azure"
    title = "Azure"
    home = "eastus"

    def place(self, account: Account) -> str:
        """Manifests write `West Europe` for `westeurope`."""
        return account.region.lower().replace(" ", "")

    def connect(self, account: Account, loading: Loading) -> Ask:
        secret = secret_values(account, "subscriptionid", "tenantid", "clientid", "clientsecret")
        subscription, *principal = secret or [os.environ.get("AZURE_SUBSCRIPTION_ID", "")]
        if not subscription:
            raise NoCredentialsError("no Azure credentials were found")
        location = checked_place(self.place(account))
        with loading(), needs_extra("azure"):
            from adapter_providers.azure.client import make_client, translated

            skus = make_client(subscription, principal).resource_skus

        def ask(_names: Collection[str]) -> Iterator[Listing]:
            with translated("calling Microsoft.Compute/skus/read"):
                for sku in skus.list(filter=f"location eq '{location}'"):
                    if sku.resource_type == "virtualMachines":
                        yield listing_of(sku.name, {each.name: each.value for each in sku.capabilities or ()})

        return ask


def listing_of(name: str, capabilities: Mapping[str, str]) -> Listing:
    """Converts one resource SKU."""
    gpu_count, gpu = cards_of(name, _number(capabilities.get("GPUs")))
    return Listing(
        name=name,
        # A constrained size, such as E8-2s_v5, shows the guest fewer than `vCPUs`.
        vcpus=int(_number(capabilities.get("vCPUsAvailable") or capabilities.get("vCPUs"))),
        memory_mib=int(_number(capabilities.get("MemoryGB")) * 1024),
        architecture="arm64" if capabilities.get("CpuArchitectureType", "").lower() == "arm64" else "amd64",
        gpu_count=gpu_count,
        gpu=gpu,
    )


def _number(text: str | None) -> float:
    try:
        return float(text or 0)
    except ValueError:
        return 0
