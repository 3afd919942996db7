import pytest

from tests.e2e.cloud import running_moto
from tests.e2e.world import World, require_programs
from tests.support.control_plane import running_control_plane


@pytest.fixture(scope="session")
def plane_and_moto(tmp_path_factory):
    """One of each for a test process."""
    require_programs()
    folder = tmp_path_factory.mktemp("e2e")
    with running_control_plane(folder) as plane, running_moto(folder) as moto_url:
        yield plane, moto_url


@pytest.fixture
def world(plane_and_moto, tmp_path):
    world = World(*plane_and_moto, tmp_path)
    yield world
    world.close()
