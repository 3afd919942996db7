"""Changes of the settings that come from other threads than the planning one."""

from dataclasses import replace

from autoscaler_adapter.model.config import Config
from autoscaler_adapter.model.pool import ScalingOptions
from autoscaler_adapter.pools.state import LoopReport
from tests.support.builders import a_pool
from tests.support.tabletop import Tabletop

DEFAULTS = ScalingOptions(unneeded_seconds=60)


def test_a_refresh_hands_its_change_to_the_next_pass():
    top = Tabletop(a_pool("t4"))
    before = top.settings
    top.core.begin_loop(LoopReport(defaults=DEFAULTS), top.states(), top.clock.now)
    assert top.settings is before
    top.planning.run_pass()
    assert top.settings == replace(before, autoscaler=DEFAULTS)


def test_a_reload_and_a_refresh_both_count_also_while_the_view_is_stale():
    top = Tabletop(a_pool("t4"))
    top.stale = "no answer"
    top.core.change_settings(config=Config(guard=False))
    top.core.begin_loop(LoopReport(defaults=DEFAULTS), top.states(), top.clock.now)
    top.planning.run_pass()
    assert (top.settings.config.guard, top.settings.autoscaler) == (False, DEFAULTS)
