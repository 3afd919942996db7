"""What the last release offered is still offered: additions pass, and anything that breaks a user fails."""

import ast

import click
import pytest

from autoscaler_adapter.cli import plan
from autoscaler_adapter.telemetry import metrics
from tests.promises import surface

RELEASED = (surface.HERE / "surface.txt").read_text().splitlines()


def breaks(part):
    return surface.breaks((line for line in RELEASED if line.split()[0] == part), surface.PARTS[part]())


def test_every_part_is_recorded_and_compared():
    assert {line.split()[0] for line in RELEASED} == surface.PARTS.keys()


@pytest.mark.parametrize("part", surface.PARTS)
def test_the_released_surface_is_still_offered(part):
    assert breaks(part) == []


def plan_with(option):
    return lambda patch: patch.setattr(plan.command, "params", [*plan.command.params, option])


def renamed_literal(old):
    def rename(patch):
        for node in surface.source_nodes():
            if isinstance(node, ast.Constant) and node.value == old:
                patch.setattr(node, "value", "Renamed")

    return rename


BREAKING = {
    "command autoscaler-adapter plan --offline (switch)": lambda patch: patch.setattr(
        plan.command, "params", []
    ),
    "command autoscaler-adapter plan requires --at": plan_with(click.Option(["--at"], required=True)),
    "config .guard": lambda patch: patch.delitem(surface.config_schema()["properties"], "guard"),
    "metric autoscaler_adapter_pool_paused gauge label pool": lambda patch: patch.setitem(
        metrics.GAUGES, "pool_paused", (("group",), "")
    ),
    "event Warning NoPoolFits": renamed_literal("NoPoolFits"),
    "finding whole-card": renamed_literal("whole-card"),
}


@pytest.mark.parametrize("line", BREAKING)
def test_a_removal_or_an_incompatible_change_fails(line, monkeypatch):
    BREAKING[line](monkeypatch)
    assert line in [each.partition(": ")[2] for each in breaks(line.split()[0])]


def test_additions_pass(monkeypatch):
    plan_with(click.Option(["--at"]))(monkeypatch)
    assert breaks("command") == []
