from datetime import datetime

import pytest

from autoscaler_adapter.model.config import Config

HEADROOM = "kind: Config\nheadroom:\n- pods: 1\n  resources: {nvidia.com/gpu: 1}\n  schedule: %s\n"
OFFICE = "{timeZone: Europe/Prague, days: [Mon, Tue, Wed, Thu, Fri], start: 8:00, end: 18:00}"


@pytest.fixture
def schedule(folder):
    return lambda text: folder.load(HEADROOM % text).config.headroom[0].schedule


def at(text):
    return datetime.fromisoformat(f"{text}Z").timestamp()


@pytest.mark.parametrize("start", ["8:00", "08:00", '"8:00"', "'08:00'"])
def test_a_time_is_never_read_as_a_number_in_base_60(schedule, start):
    read = schedule(f"{{timeZone: UTC, start: {start}, end: 17:30}}")
    assert (read.start, read.end) == (8 * 60, 17 * 60 + 30)


def test_days_may_be_short_or_long_and_in_any_case(schedule):
    assert schedule("{timeZone: UTC, days: [mon, Tuesday, THURS, Sun]}").days == {0, 1, 3, 6}


@pytest.mark.parametrize(
    ("now", "holds", "change"),
    [
        ("2027-03-26T06:59", False, "2027-03-26T07:00"),
        ("2027-03-26T07:00", True, "2027-03-26T17:00"),
        ("2027-03-26T17:00", False, "2027-03-29T06:00"),
        ("2027-10-29T15:59", True, "2027-10-29T16:00"),
        ("2027-10-31T12:00", False, "2027-11-01T07:00"),
    ],
)
def test_office_hours_skip_the_weekend_and_follow_daylight_saving_time(schedule, now, holds, change):
    office = schedule(OFFICE)
    assert (office.holds(at(now)), office.next_change(at(now))) == (holds, at(change))


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("2027-03-20T21:00", "2027-03-21T05:00"),
        ("2027-03-27T21:00", "2027-03-28T04:00"),
        ("2027-10-30T20:00", "2027-10-31T05:00"),
    ],
    ids=["eight hours", "seven in spring", "nine in autumn"],
)
def test_a_night_belongs_to_the_day_on_which_it_starts(schedule, start, end):
    night = schedule("{timeZone: Europe/Prague, days: [Sat], start: 22:00, end: 6:00}")
    moments = at(start) - 1, at(start), at(end) - 1, at(end), at(start) + 86400
    assert [night.holds(each) for each in moments] == [False, True, True, False, False]
    assert night.next_change(at(start)) == at(end)


def test_days_are_those_of_the_time_zone(schedule):
    monday = schedule("{timeZone: Pacific/Auckland, days: [Mon]}")
    assert (monday.holds(at("2027-01-03T11:00")), monday.holds(at("2027-01-04T11:00"))) == (True, False)
    assert monday.next_change(at("2027-01-04T11:00")) == at("2027-01-10T11:00")


@pytest.mark.parametrize(
    ("text", "field", "fix"),
    [
        ("{start: 8:00}", "timeZone", "add it"),
        ("{timeZone: Prague}", "timeZone", "such as Europe/Prague"),
        ("{timeZone: ../../x}", "timeZone", "such as Europe/Prague"),
        ("{timeZone: UTC, start: 8}", "start", '"00:00" to "24:00"'),
        ("{timeZone: UTC, start: 8am}", "start", '"00:00" to "24:00"'),
        ("{timeZone: UTC, end: 24:01}", "end", '"00:00" to "24:00"'),
        ("{timeZone: UTC, end: 8:60}", "end", '"00:00" to "24:00"'),
        ("{timeZone: UTC, days: [Mon-Fri]}", "days[0]", "list each of Mon"),
        ("{timeZone: UTC, days: [1]}", "days[0]", "list each of Mon"),
        ("{timeZone: UTC, days: Mon-Fri}", "days", "must be a list"),
        ("{timeZone: UTC, days: []}", "days", "empty"),
    ],
)
def test_a_bad_schedule_is_refused_with_the_field_and_the_fix(folder, text, field, fix):
    (problem,) = map(str, folder.problems(HEADROOM % text))
    assert all(part in problem for part in ("input.yaml", f"schedule.{field}", fix)), problem


def test_the_window_is_a_schedule_too(folder, schedule):
    window = folder.load(f"kind: Config\nconsolidation: {{window: {OFFICE}}}").config.consolidation.window
    assert window == schedule(OFFICE)


@pytest.mark.parametrize("value", ["true", "false"])
def test_a_config_that_names_the_retired_taint_opens(folder, value):
    assert folder.load(f"kind: Config\nconsolidation: {{taint: {value}}}").config == Config()
