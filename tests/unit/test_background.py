"""Health and time in the loops of `serve`."""

import runpy
import time
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from autoscaler_adapter import background
from autoscaler_adapter.controller import planning
from autoscaler_adapter.wiring.service import Service
from tests.support.processes import eventually
from tests.support.tabletop import Tabletop


def test_health_fails_while_every_planning_pass_does(monkeypatch):
    monkeypatch.setattr(background, "_AFTER_ERROR_SECONDS", 0.01)
    table, service = Tabletop(), Service(Mock(), dry_run=False)
    service._controller = SimpleNamespace(loops=[table.planning.loop])
    table.core.decide = Mock(side_effect=KeyError)
    table.planning.loop.start()
    try:
        eventually(lambda: table.core.decide.call_count > 3)
        assert service._fault() == "planning keeps failing"
        del table.core.decide
        eventually(lambda: service._fault() is None)
    finally:
        table.planning.loop.stop()


@pytest.mark.parametrize("jump", [-86400, 86400])
def test_decisions_take_no_notice_of_a_jump_of_the_wall_clock(monkeypatch, jump):
    table, wall = Tabletop(), Mock(return_value=time.time())
    began = wall()
    monkeypatch.setattr(time, "time", wall)
    # Loaded anew, as a default argument would keep the real `time.time`.
    loop = runpy.run_path(planning.__file__)["PlanningLoop"](table.core, table.manager)
    loop.cache = table
    wall.return_value += jump
    loop.run_pass()
    assert table.decision.at == pytest.approx(began, abs=600)
