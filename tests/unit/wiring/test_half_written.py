"""Files that are read while they are being written, or whose writer died."""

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
@pytest.mark.parametrize("edit", ["30", "41"], ids=["the same text", "an edit"])
def test_no_cut_changes_which_groups_are_resized(config, text, edit):
    resolver = resolver_of(config, text)
    before, written = resolver.inputs.config, text.replace("30", edit)
    for length in range(len(written)):
        config.write_text(written[:length])
        after = look(resolver, 2)
        assert (after.pools, after.discovery) == (before.pools, before.discovery), written[:length]
    config.write_text(written)
    assert look(resolver, 1).max_nodes_total == int(edit)


def test_any_other_setting_that_is_cut_off_goes_only_if_the_file_stays_so(config):
    resolver = resolver_of(config, HEAD + POOLS + "guard: false\n")
    config.write_text(HEAD + POOLS)
    assert [look(resolver, 1).guard for _ in range(2)] == [False, True]


def test_a_real_pool_becomes_simulated_only_by_a_restart(config):
    resolver = resolver_of(config, HEAD + POOLS)
    config.write_text(HEAD + "guard: false\n")
    with pytest.raises(InputError, match=r"pools\.gpu\.backend: .*simulated"):
        resolver.reload()


def test_an_edit_of_the_last_line_is_no_cut(config):
    resolver = resolver_of(config, HEAD + POOLS)
    config.write_text(HEAD + POOLS.replace("gpu-group", "gpu-g"))
    assert look(resolver, 1).pools["gpu"].backend.name == "gpu-g"


def test_the_last_search_can_be_removed_as_the_message_says(config):
    resolver = resolver_of(config, HEAD + SEARCHES)
    shorter = HEAD + "discovery:\n" + SEARCH.format("east")
    config.write_text(shorter)
    with pytest.raises(InputError, match=r"config\.yaml: .*# end"):
        resolver.reload()
    config.write_text(shorter + "# end\n")
    assert len(look(resolver, 1).discovery) == 1
