"""Finds the worlds, and gives each test one of each."""

import importlib
from pathlib import Path

import pytest

from tests.contract.driver import START_SIZE

_MODULES = {
    path.stem: importlib.import_module(f"tests.contract.worlds.{path.stem}")
    for path in sorted(Path(__file__).with_name("worlds").glob("[!_]*.py"))
}
_WIRED = [name for name, module in _MODULES.items() if hasattr(module, "over_the_wire")]


def _open(name, wired, request):
    if wired:
        with _MODULES[name].over_the_wire(START_SIZE, request) as world:
            yield world
    else:
        yield _MODULES[name].in_memory(START_SIZE)


@pytest.fixture(params=_MODULES)
def in_memory(request):
    """Makes worlds of one kind, by size."""
    return _MODULES[request.param].in_memory


@pytest.fixture(params=[*_MODULES, *(f"{name}-wire" for name in _WIRED)])
def world(request):
    yield from _open(request.param.removesuffix("-wire"), request.param.endswith("-wire"), request)


@pytest.fixture(params=_MODULES)
def realest_world(request):
    """Over the wire where the back end has one."""
    yield from _open(request.param, request.param in _WIRED, request)
