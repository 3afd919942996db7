"""A very long value is cut wherever a message goes, and the fix after it is kept."""

import logging
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from autoscaler_adapter.controller.events import EventWriter
from autoscaler_adapter.errors import InputError, Problem, RefusedError
from autoscaler_adapter.model.text import printable
from autoscaler_adapter.telemetry.logs import _Formatter
from tests.support.builders import a_pod


def logged(log_format):
    return lambda text: _Formatter(log_format).format(logging.makeLogRecord({"msg": text, "levelno": 30}))


def in_event(text):
    pod, client = a_pod("model"), Mock()
    plan = SimpleNamespace(placements={}, unplaceable={pod.key: text})
    EventWriter(client, dry_run=False).write(SimpleNamespace(pods=[pod], plan=plan), steers=True)
    return client.create.call_args.args[1]["message"]


WAYS_OUT = {
    "error": lambda text: str(RefusedError(text)),
    "problem": lambda text: str(Problem("a.yaml", 1, "field", text)),
    "terminal": printable,
    "event": in_event,
    "text": logged("text"),
    "json": logged("json"),
}


@pytest.mark.parametrize("way", WAYS_OUT)
@pytest.mark.parametrize("unit", ["x", "x ", "\x1b"])
def test_a_long_value_is_cut(way, unit):
    shown = WAYS_OUT[way](f"pool {unit * 50_000} is unknown; name another")
    assert (len(shown) < 2200, "pool " in shown, "is unknown; name another" in shown) == (True, True, True)


def test_the_longest_name_and_any_number_of_problems_stay_whole():
    problems = [Problem("a.yaml", line, f"{'n' * 63}/{'p' * 253}", "is wrong") for line in range(50)]
    assert str(InputError(problems)).count(f"{problems[0].field}: is wrong") == 50
