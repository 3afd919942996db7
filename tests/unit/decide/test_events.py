from autoscaler_adapter.controller.events import EventWriter
from autoscaler_adapter.errors import TransientError
from tests.support.builders import a_pool
from tests.support.tabletop import Tabletop


class Api:
    def __init__(self, *errors):
        self.errors, self.events = list(errors), []

    def create(self, path, event):
        if self.errors:
            raise self.errors.pop()
        self.events.append(event)


def test_events_go_out_a_few_at_a_time_each_once_and_outlast_a_passing_error():
    top, api = Tabletop(a_pool("t4")), Api(TransientError("busy"))
    top.pod("huge", 20000, count=30)
    top.loop()
    writer, written = EventWriter(api, dry_run=False), []
    for _ in range(4):
        writer.write(top.decision.steering, steers=True)
        written.append(len(api.events))
    assert written == [0, 20, 30, 30]
    assert {event["involvedObject"]["name"] for event in api.events} == set(top.pods)
