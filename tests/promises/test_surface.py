"""What the last release offered is still offered: additions pass, and anything that breaks a user fails."""

import ast
from dataclasses import field, make_dataclass
from enum import Enum

import click
import pytest

from autoscaler_adapter import errors, ports
from autoscaler_adapter.cli import plan
from autoscaler_adapter.model import cluster, group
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


def owner_with(*fields):
    return lambda patch: patch.setattr(cluster, "Owner", dataclass_in_model("Owner", fields))


def dataclass_in_model(name, fields):
    made = make_dataclass(name, [(each, str) if isinstance(each, str) else each for each in fields])
    made.__module__ = cluster.__name__
    return made


def optional(name):
    return name, str, field(default="")


def plan_with(option):
    return lambda patch: patch.setattr(plan.command, "params", [*plan.command.params, option])


def renamed_literal(old):
    def rename(patch):
        for node in surface.source_nodes():
            if isinstance(node, ast.Constant) and node.value == old:
                patch.setattr(node, "value", "Renamed")

    return rename


BREAKING = {
    "python errors.DeniedError": lambda patch: patch.delattr(errors, "DeniedError"),
    "python model.cluster.Owner(kind) is argument 0": owner_with("name", "kind", optional("uid")),
    "python model.cluster.Owner requires uid": owner_with("kind", "name", "uid"),
    "python ports.Backend requires reboot": lambda patch: patch.setattr(
        ports.Backend, "reboot", lambda self: None, raising=False
    ),
    "python ports.Backend.read requires fresh": lambda patch: patch.setattr(
        ports.Backend, "read", lambda self, fresh=False: None
    ),
    "python model.group.InstanceState.RUNNING = 'running'": lambda patch: patch.setattr(
        group, "InstanceState", Enum("InstanceState", {"RUNNING": "up"})
    ),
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
    owner_with("kind", "name", optional("uid"), optional("api_version"))(monkeypatch)
    monkeypatch.setattr(cluster, "Zone", dataclass_in_model("Zone", ["name"]), raising=False)
    plan_with(click.Option(["--at"]))(monkeypatch)
    assert breaks("python") + breaks("command") == []
