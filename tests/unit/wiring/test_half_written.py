"""Files that are read while they are being written."""

from contextlib import suppress

import pytest

from autoscaler_adapter.errors import InputError
from autoscaler_adapter.wiring.pools import PoolResolver, Sources
from tests.support.input_files import Folder, a_manifest

HEAD = "# The pools\napiVersion: autoscaler-adapter/v1\nkind: Config\nmaxNodesTotal: 30\n"
POOLS = "pools:\n  gpu:\n    backend:\n      type: aws-asg\n      name: gpu-group\n"
SEARCH = "- type: aws-asg\n  region: {}\n  tags:\n    team: ml\n    env: prod\n"
SEARCHES = "discovery:\n" + SEARCH.format("east") + SEARCH.format("west")


@pytest.fixture
def config(tmp_path):
    return tmp_path / "config.yaml"


def resolver_of(config, text):
    config.write_text(text)
    return PoolResolver(Sources((Folder(config.parent).write(a_manifest()), str(config)), offline=True))


def look(resolver, times):
    for _ in range(times):
        with suppress(InputError):
            resolver.reload()
    return resolver.inputs.config


@pytest.mark.parametrize("text", [HEAD + POOLS, HEAD + SEARCHES], ids=["pools", "discovery"])
def test_a_file_that_is_still_being_written_changes_nothing(config, text):
    resolver = resolver_of(config, text)
    before, written = resolver.inputs.config, text.replace("30", "41")
    for length in range(len(written)):
        config.write_text(written[:length])
        assert look(resolver, 1) == before, written[:length]
    config.write_text(written)
    assert [look(resolver, 1).max_nodes_total for _ in range(2)] == [30, 41]


@pytest.mark.parametrize("pools", ["", "pools: {gpu: {backend: {type: simulated}}}"])
def test_a_real_pool_becomes_simulated_only_by_a_restart(config, pools):
    resolver = resolver_of(config, HEAD + POOLS)
    config.write_text(HEAD + pools)
    for _ in range(3):
        with pytest.raises(InputError, match=r"pools\.gpu\.backend: .*simulated"):
            resolver.reload()


def test_so_does_a_discovered_pool(config):
    resolver = resolver_of(config, HEAD + SEARCHES)
    config.write_text(HEAD + SEARCHES + "pools: {found: {backend: {type: simulated}}}")
    with pytest.raises(InputError, match=r"pools\.found\.backend: .*simulated"):
        resolver.reload()


def test_the_last_search_can_be_removed(config):
    resolver = resolver_of(config, HEAD + SEARCHES)
    config.write_text(HEAD + "discovery:\n" + SEARCH.format("east"))
    assert len(look(resolver, 2).discovery) == 1
