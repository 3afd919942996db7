"""An OpenStack site's flavors. Each site names its cards its own way, so they are left to `machineSpec`."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any
from urllib.parse import urlencode

from adapter_providers.catalogue.access import checked_url, endpoint_of, required_values
from adapter_providers.catalogue.cloud import Cloud, Listing, Loading
from adapter_providers.catalogue.json_api import call
from autoscaler_adapter.errors import NotFoundError, TransientError
from autoscaler_adapter.model.pool import Account

_MOST_PAGES = 100


class OpenStack(Cloud):
    """The catalogue of one OpenStack site."""

    name = "openstack"
    title = "OpenStack"
    home = "RegionOne"

    def list_types(self, account: Account, names: Collection[str], loading: Loading) -> Iterator[Listing]:
        own, credential_id, secret = required_values(
            account,
            authurl="OS_AUTH_URL",
            applicationcredentialid="OS_APPLICATION_CREDENTIAL_ID",
            applicationcredentialsecret="OS_APPLICATION_CREDENTIAL_SECRET",
        )
        keystone = (endpoint_of("openstack") or checked_url(own, "OpenStack's authurl")).removesuffix("/v3")
        identity = {
            "methods": ["application_credential"],
            "application_credential": {"id": credential_id, "secret": secret},
        }
        token = call("signing in", f"{keystone}/v3/auth/tokens", body={"auth": {"identity": identity}})
        compute = _compute_url(token.body["token"], account.region)
        return map(listing_of, _flavors(compute, {"X-Auth-Token": token.headers["X-Subject-Token"]}))


def _compute_url(token: Mapping[str, Any], region: str) -> str:
    urls = {
        endpoint.get("region_id") or endpoint.get("region") or "": endpoint["url"]
        for service in token.get("catalog", ())
        if service.get("type") == "compute"
        for endpoint in service.get("endpoints", ())
        if endpoint.get("interface") == "public"
    }
    if region not in urls:
        raise NotFoundError(f"no compute service in region {region!r}; the site has {sorted(urls)}")
    return checked_url(urls[region], f"the compute endpoint of region {region}")


def _flavors(compute: str, signed: Mapping[str, str]) -> Iterator[Mapping[str, Any]]:
    query = ""
    for _ in range(_MOST_PAGES):
        page = call("listing flavors", f"{compute}/flavors/detail{query}", signed).body
        yield from page["flavors"]
        if not page["flavors"] or not any(each["rel"] == "next" for each in page.get("flavors_links", ())):
            return
        # Behind a proxy the link itself often names an inner host, or plain HTTP.
        query = "?" + urlencode({"marker": page["flavors"][-1]["id"]})
    raise TransientError(f"listing flavors: no end after {_MOST_PAGES} pages")


def listing_of(flavor: Mapping[str, Any]) -> Listing:
    """Converts one flavor. A disk of 0 means a volume, or the image's own size."""
    return Listing(
        name=flavor.get("name", ""),
        vcpus=flavor.get("vcpus") or 0,
        memory_mib=flavor.get("ram") or 0,
        disk_gb=flavor.get("disk") or None,
    )
