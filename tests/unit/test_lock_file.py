import re
import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.shared import ROOT


def test_the_lock_file_satisfies_every_dependency_of_the_image_and_names_no_registry():
    lock = (ROOT / "requirements.lock").read_text()
    pinned = dict(re.findall(r"^([\w.-]+)==(\S+)", lock, re.MULTILINE))
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = [
        line
        for name, lines in settings["project"]["optional-dependencies"].items()
        if name != "dev"
        for line in lines
    ]
    for line in (*settings["build-system"]["requires"], *settings["project"]["dependencies"], *extras):
        wanted = Requirement(line)
        assert pinned.get(canonicalize_name(wanted.name), "0") in wanted.specifier, line
    assert "://" not in lock
