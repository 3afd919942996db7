import pytest

from tests.support.control_plane import running_control_plane


@pytest.fixture(scope="session")
def shared_control_plane(tmp_path_factory):
    with running_control_plane(tmp_path_factory.mktemp("control-plane")) as plane:
        yield plane


@pytest.fixture
def control_plane(shared_control_plane):
    """The process's one control plane, emptied after the test."""
    yield shared_control_plane
    shared_control_plane.clean_up()
