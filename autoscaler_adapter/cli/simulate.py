"""`simulate`: what a trace of pods would cost on the pools, over time."""

import json
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from autoscaler_adapter.cli import render
from autoscaler_adapter.cli.options import Duration, input_options
from autoscaler_adapter.errors import InputError, Problem
from autoscaler_adapter.inputs.faults import read_faults
from autoscaler_adapter.inputs.files import display_name
from autoscaler_adapter.inputs.trace import read_trace
from autoscaler_adapter.model.cluster import DaemonSet
from autoscaler_adapter.model.frozen import FrozenMap
from autoscaler_adapter.model.pool import Resolution
from autoscaler_adapter.model.trace import TracePod
from autoscaler_adapter.simulation.report import simulate
from autoscaler_adapter.simulation.scenario import CHART_FLAGS, Flags, Scenario
from autoscaler_adapter.simulation.sharing_mode import (
    SHARED_RESOURCES,
    plain_settings,
    unmet_hints,
    without_mode,
)
from autoscaler_adapter.simulation.tables import summary, tables
from autoscaler_adapter.wiring.pools import PoolResolver, Sources, log_notes

log = logging.getLogger(__name__)

_OUTPUT_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)
_SHARE = click.FloatRange(0, 1)
_FLAG_TYPES: dict[str, Any] = {
    "scan_interval": Duration(least=1),
    "frequent_loops_enabled": click.BOOL,
    "scale_down_unneeded_time": Duration(),
    "scale_down_delay_after_add": Duration(),
    "scale_down_delay_type_local": click.BOOL,
    "scale_down_utilization_threshold": _SHARE,
    "scale_down_gpu_utilization_threshold": _SHARE,
    "unremovable_node_recheck_timeout": Duration(),
    "node_delete_delay_after_taint": Duration(),
    "max_drain_parallelism": click.IntRange(1),
    "max_scale_down_parallelism": click.IntRange(1),
}


def _autoscaler_options(command: Callable[..., None]) -> Callable[..., None]:
    for name, kind in reversed(_FLAG_TYPES.items()):
        default = getattr(Flags(), name)
        values = CHART_FLAGS.get(name, [default])
        shown = [f"{each:g}s" if isinstance(kind, Duration) else str(each).lower() for each in values]
        click.option(
            f"--{name.replace('_', '-')}",
            type=kind,
            default=default,
            show_default="; with consolidation.replace ".join(shown),
            help="The autoscaler's flag.",
        )(command)
    return command


@click.command("simulate")
@input_options
@click.option("--trace", required=True, metavar="FILE", help="CSV: name,start,seconds, then each resource.")
@click.option(
    "--boot", type=Duration(), default="180s", show_default=True, help="From a launch until it takes pods."
)
@click.option(
    "--stop", type=Duration(), default="30s", show_default=True, help="From an eviction until the pod leaves."
)
@click.option("--faults", metavar="FILE", help="YAML: dead cards, spot reclaims, outages and the like.")
@click.option("--events", type=_OUTPUT_FILE, help="Write each launch, binding and so on, as JSON lines.")
@click.option("--html", type=_OUTPUT_FILE, help="Write one page with the figures and plots.")
@click.option("--no-baselines", is_flag=True, help="Leave out the floor and the baselines, to save time.")
@click.option("-o", "--output", type=click.Choice(["table", "json"]), default="table", show_default=True)
@_autoscaler_options
def command(
    options: Sources,
    trace: str,
    boot: float,
    stop: float,
    faults: str | None,
    events: Path | None,
    html: Path | None,
    no_baselines: bool,
    output: str,
    **flags: Any,
) -> None:
    """Replay a trace of pods on the pools, and show the bill. Changes nothing."""
    _check_outputs([path for path in (events, html) if path], [trace, faults or trace, *options.files])
    scenario, complete = read_scenario(options, trace, boot, Flags(**flags))
    strikes = read_faults(faults, [row.name for row in scenario.trace], scenario.pools) if faults else ()
    scenario = replace(scenario, stop_seconds=stop, faults=strikes)
    with _progress(len(scenario.trace)) as progress:
        report = simulate(scenario, progress, with_baselines=not no_baselines)
    # A run takes minutes, so neither a closed pipe nor a full disk may lose all of its result.
    try:
        if events:
            _write(events, "".join(f"{json.dumps(event)}\n" for event in report.ledger.events))
        if html:
            from autoscaler_adapter.simulation.page import page

            _write(html, page(report))
    finally:
        if output == "json":
            render.print_json(report.figures)
        else:
            render.print_line(summary(report.figures))
            for table in tables(report.figures):
                render.print_table(table.headers, table.rows, title=table.title)
    left_out = report.ledger.never_ran
    if not report.figures["pods"]:
        log.error("no pod could run; such as %s: %s", *min(left_out.items()))
        raise SystemExit(1)
    if left_out:
        log.warning("%d pod(s), such as %s, cannot run and are in no figure", len(left_out), min(left_out))
    if not complete:
        raise SystemExit(1)


def _check_outputs(outputs: list[Path], inputs: list[str]) -> None:
    """A run takes minutes, so what would lose its result, or an input, is refused before it."""
    taken = {Path(name).resolve() for name in inputs}
    for path in outputs:
        if path.resolve() in taken:
            raise InputError([Problem(str(path), None, "", "is given twice; write to a file of its own")])
        if not path.resolve().parent.is_dir():
            raise InputError([Problem(str(path), None, "", "cannot be written; create its directory first")])
        taken.add(path.resolve())


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError([Problem(str(path), None, "", f"cannot be written: {error.strerror}")]) from None


def read_scenario(options: Sources, trace: str, boot: float, flags: Flags) -> tuple[Scenario, bool]:
    """Returns the scenario, and whether every pool was resolved."""
    resolver = PoolResolver(options)
    resolution = resolver.resolve()
    names = {name for pool in resolution.pools for name in pool.template.allocatable}
    rows = read_trace(trace, names | SHARED_RESOURCES.keys())
    resolution, inputs = _in_the_traces_mode(resolver, resolution, trace, rows), resolver.inputs
    log_notes(resolution)
    if not resolution.pools:
        raise click.UsageError("there is no pool to replay the trace on; give an InputManifest with -f")
    for pool in resolution.pools:
        if (limit := pool.options.provision_seconds) and boot >= limit:
            raise click.UsageError(f"pool {pool.id!r} gives up on a node after {limit:g}s; lower --boot")
    daemon_sets = inputs.cluster.all(DaemonSet)
    scenario = Scenario(
        tuple(rows), resolution.pools, inputs.config, resolution.sharing, daemon_sets, boot, flags
    )
    return scenario, not resolution.errors


def _in_the_traces_mode(
    resolver: PoolResolver, resolution: Resolution, trace: str, rows: Sequence[TracePod]
) -> Resolution:
    """Returns the pools in the sharing mode that the trace needs. Raises InputError if that is not plain."""
    hints, pools, config = unmet_hints(rows, resolution.pools), resolution.pools, resolver.inputs.config
    if (settings := plain_settings(hints)) and without_mode(pools) == [pool for pool in pools if pool.gpus]:
        sharing = FrozenMap({**settings, **config.sharing, "mode": settings["mode"]})
        resolver.inputs = replace(resolver.inputs, config=replace(config, sharing=sharing))
        resolution = resolver.resolve()
        log.warning(
            "no sharing mode is set; taking %s, as the trace has %s", settings["mode"], hints[0].request
        )
    if hints := unmet_hints(rows, resolution.pools):
        advice = "; ".join({hint.modes: hint.advice() for hint in hints}.values())
        pool = without_mode(resolution.pools)[0].id
        message = f"{advice}. Pool {pool!r} has no mode; set one in Config, for all pools or for each"
        raise InputError([Problem(display_name(trace), None, "", message)])
    return resolution


@contextmanager
def _progress(pods: int) -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    with click.progressbar(length=pods, label="Replaying pods", show_pos=True, file=sys.stderr) as bar:
        yield lambda done: bar.update(done - bar.pos) if done > bar.pos else None
