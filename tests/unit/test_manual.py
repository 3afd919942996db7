"""The manual's commands run, and its links lead somewhere."""

import re
import shlex
import subprocess

import click
import pytest
from click.testing import CliRunner

from autoscaler_adapter.cli.main import cli
from tests.support.shared import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def commands(program):
    """The arguments of each use of the program in a shell block."""
    for page in PAGES:
        for block in re.findall(r"```(?:sh|console)\n(.*?)```", page.read_text(), re.DOTALL):
            for line in block.replace("\\\n", " ").splitlines():
                words = shlex.split(line.removeprefix("$ ").rpartition(" -- ")[2], comments=True)
                if words[:1] == [program]:
                    yield pytest.param(words[1:], id=f"{page.name}: {' '.join(words[1:4])}")


def is_self_contained(arguments):
    return arguments[:2] == ["catalogue", "list"] or any("manifests/examples/" in word for word in arguments)


@pytest.mark.parametrize("arguments", list(commands("autoscaler-adapter")))
def test_a_command_runs_or_where_it_needs_your_files_or_cloud_its_options_parse(arguments, monkeypatch):
    monkeypatch.chdir(ROOT)
    if is_self_contained(arguments):
        result = CliRunner().invoke(cli, arguments)
        assert (result.exit_code, "warning" in result.stderr, bool(result.stdout)) == (0, False, True)
    else:
        command = cli
        while isinstance(command, click.Group):
            command, arguments = command.get_command(click.Context(command), arguments[0]), arguments[1:]
        assert command.make_context(command.name, arguments).args == []


@pytest.mark.parametrize("arguments", list(commands("make")))
def test_a_make_target_exists(arguments):
    subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_lead_somewhere(page):
    def anchors(path):
        headings = re.findall(r"^#+ (.*)$", path.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    text = page.read_text()
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", text):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
    for path in re.findall(r"(?<![\w/])(?:manifests|tests|providers)/[\w./-]*\w", text):
        assert "CLOUD" in path or (ROOT / path).exists(), path
