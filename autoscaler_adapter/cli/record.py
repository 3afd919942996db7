"""`record`: a trace of a live cluster's pods, for `simulate`."""

import logging
import math
import signal
import threading
import time

import click

from autoscaler_adapter.cli.options import Duration
from autoscaler_adapter.kube.reflector import Reflector
from autoscaler_adapter.simulation.recording import Recording, as_csv
from autoscaler_adapter.wiring.pools import Sources, connect

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.2
_BLIND_SECONDS = 5.0


@click.command("record")
@click.option("--kubeconfig", metavar="FILE", help="The cluster. It needs only to list and watch pods.")
@click.option("--in-cluster", is_flag=True, help="The cluster is the one that this pod runs in.")
@click.option("--duration", type=Duration(), help="Stop after this long.  [default: at Ctrl-C or SIGTERM]")
def command(kubeconfig: str | None, in_cluster: bool, duration: float | None) -> None:
    """Watch a cluster's pods, and print them as a trace for `simulate` when it stops. Changes nothing."""
    if (kubeconfig is not None) == in_cluster:
        raise click.UsageError("name the cluster with either --kubeconfig FILE or --in-cluster")
    client = connect(Sources(kubeconfig=kubeconfig, in_cluster=in_cluster))
    assert client
    recording, signals = Recording(time.monotonic), list[int]()
    reflector = Reflector(client, recording, lambda: None)
    reflector.load()
    # The handlers stay until the trace is out, so that a second Ctrl-C loses nothing.
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    before = {each: signal.signal(each, lambda number, _: signals.append(number)) for each in stops}
    try:
        recording.begin()
        click.echo("Recording. The trace is printed at the end; Ctrl-C ends it.", err=True)
        blind = _watch(reflector, math.inf if duration is None else duration, signals)
        rows, never_bound = recording.trace()
        click.echo(as_csv(rows), nl=False)
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
    if never_bound:
        log.warning("%d pod(s) never had a node, and are left out", never_bound)
    if blind > _BLIND_SECONDS:
        log.warning("pods could not be watched for %.0f s in all; short ones may be missing", blind)


def _watch(reflector: Reflector, seconds: float, signals: list[int]) -> float:
    """Returns, once the time is up or a signal has come, for how long the watch was down."""
    threading.Thread(target=reflector.run, name="watch-pods", daemon=True).start()
    deadline, blind, told = time.monotonic() + seconds, 0.0, False
    while not signals and time.monotonic() < deadline:
        time.sleep(_LOOK_SECONDS)
        since = reflector.behind_since
        blind += _LOOK_SECONDS * (since is not None)
        down = since is not None and time.monotonic() - since > _BLIND_SECONDS
        if down and not told:
            log.warning("cannot watch pods, and will keep trying: %s", reflector.problem or "no answer")
        told = down
    reflector.stop()
    return blind
