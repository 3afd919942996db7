"""Builds the catalogue from the registered clouds. No SDK is imported until a pool needs its live answer."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from pkgutil import resolve_name

from adapter_providers.catalogue import snapshot
from adapter_providers.catalogue.cards import is_kind_of
from adapter_providers.catalogue.catalogue import CloudCatalogue
from adapter_providers.catalogue.cloud import Cloud
from adapter_providers.catalogue.live import LiveTypes
from adapter_providers.catalogue.update import Update, update
from autoscaler_adapter.errors import InputError, Problem
from autoscaler_adapter.model.machine import InstanceType
from autoscaler_adapter.model.pool import Account
from autoscaler_adapter.model.providers import CLOUD_TYPES

CLOUDS: Mapping[str, Cloud] = {name: resolve_name(kind.catalogue)() for name, kind in CLOUD_TYPES.items()}


def make_catalogue(*, offline: bool) -> CloudCatalogue:
    """Returns the catalogue of all clouds. Offline, it uses stored data only."""
    directory = snapshot.own_directory()
    if directory and not directory.is_dir():
        message = f"{directory} is not a directory. Unset it, or run `catalogue update`"
        raise InputError([Problem("", None, snapshot.DIRECTORY_VARIABLE, message)])
    return CloudCatalogue(CLOUDS, None if offline else LiveTypes(), directory)


def stored_types(clouds: Iterable[str], card: str | None) -> list[InstanceType]:
    """Returns the clouds' stored instance types, only those with this card if one is named."""
    catalogue = make_catalogue(offline=True)
    types = (each for cloud in clouds for each in catalogue.stored_types(cloud))
    return [each for each in types if card is None or (each.gpu_model and is_kind_of(each.gpu_model, card))]


def update_stored(cloud: str, accounts: Iterable[Account], directory: Path | None) -> Update:
    """Rewrites a cloud's stored catalogue, in `directory` or else where it is read from."""
    return update(CLOUDS[cloud], accounts, directory or snapshot.own_directory() or snapshot.BUNDLED)
