"""Whether the mirror should be on, and whether the autoscaler is set up to do without it."""

from collections.abc import Iterable, Iterator
from posixpath import basename

from autoscaler_adapter.checks.finding import Finding, Level, finding
from autoscaler_adapter.checks.setup import Setup, pool_name
from autoscaler_adapter.errors import UnresolvedPoolError
from autoscaler_adapter.model.cluster import ConfigMap
from autoscaler_adapter.model.config import Config
from autoscaler_adapter.model.pool import Pool
from autoscaler_adapter.model.sharing import SharingMode, SharingSettings
from autoscaler_adapter.sharing.detect.documents import Section, read
from autoscaler_adapter.sharing.hami import requests as hami
from autoscaler_adapter.sharing.volcano import requests as volcano


class _Args(Section):
    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()


class _Plugin(Section):
    name: str = ""
    args: _Args = _Args()


class _Profile(Section):
    plugin_config: tuple[_Plugin, ...] = ()


class _SchedulerFile(Section):
    profiles: tuple[_Profile, ...] = ()


def check_mirror(setup: Setup) -> Iterator[Finding]:
    """Yields findings for a mirror that is on without need, or off where something depends on it."""
    percentages = {volcano.Names.of(pool.sharing).percent for pool in setup.gpu_pools(SharingMode.VOLCANO)}
    by_percentage = [
        (subject, name)
        for subject, pod in setup.workloads
        for name in percentages & pod.spec.requests().keys()
    ]
    if not setup.config.mirror:
        yield from volcano_without_mirror(setup.resolution.pools, setup.config)
        yield from (_no_percentage(Level.ERROR, subject, name) for subject, name in by_percentage)
        for subject, namespace, path in _autoscalers(setup) if setup.gpu_pools(SharingMode.HAMI) else ():
            yield from _scheduler_file(subject, namespace, path, setup)
    elif setup.gpu_pools(SharingMode.HAMI) and not by_percentage:
        yield finding(
            "mirror-on",
            Level.WARNING,
            "Config",
            fault="the mirror is on, and the kubelet enforces the totals that it writes",
            consequence="a pod that HAMi has placed can be refused",
            fix="set mirror: false, and give the autoscaler the --scheduler-config-file of docs/mirror.md",
        )


def volcano_without_mirror(pools: Iterable[Pool], config: Config) -> Iterator[Finding]:
    """Yields a warning for each Volcano pool, if the mirror is off."""
    for pool in () if config.mirror else pools:
        if pool.gpus and pool.sharing.mode is SharingMode.VOLCANO:
            yield _no_percentage(Level.WARNING, pool_name(pool), volcano.Names.of(pool.sharing).percent)


def _no_percentage(level: Level, subject: str, name: str) -> Finding:
    return finding(
        "volcano-percentage",
        level,
        subject,
        fault=f"the mirror is off, and only it puts {name} on nodes",
        consequence="Volcano places no pod that asks for it",
        fix="ask for memory in MiB, or set mirror: true and drop --scheduler-config-file",
    )


def scheduler_files(setup: Setup) -> set[tuple[str, str]]:
    """Returns the namespace and the ConfigMap key of each autoscaler's scheduler configuration."""
    return {(namespace, basename(path)) for _, namespace, path in _autoscalers(setup) if path}


def _autoscalers(setup: Setup) -> Iterator[tuple[str, str, str]]:
    for subject, pod, flags in setup.autoscalers:
        yield subject, pod.namespace, flags.get("scheduler-config-file", "")


def _scheduler_file(subject: str, namespace: str, path: str, setup: Setup) -> Iterator[Finding]:
    def report(level: Level, fault: str, names: set[str]) -> Finding:
        return finding(
            "autoscaler-scheduler-config",
            level,
            subject,
            fault=f"Config turns the mirror off, and {fault}",
            consequence=f"it {'believes' if level is Level.ERROR else 'may believe'} that no vGPU pod fits a"
            " live node, which shows no vGPU totals",
            fix=f"give it a file whose NodeResourcesFit has {', '.join(sorted(names))} in ignoredResources",
        )

    names = {name for pool in setup.gpu_pools(SharingMode.HAMI) for name in _unadvertised(pool.sharing)}
    key = basename(path)
    files = [each for each in setup.config_maps if each.namespace == namespace and key in each.data]
    if not path:
        yield report(Level.ERROR, "it has no --scheduler-config-file", names)
    elif files:
        try:
            # Kustomize leaves the earlier versions of a generated ConfigMap behind.
            counted = min((_still_counted(names, each, key) for each in files), key=len)
        except UnresolvedPoolError as error:
            yield report(Level.WARNING, f"its --scheduler-config-file cannot be read ({error})", names)
            return
        if counted:
            yield report(Level.ERROR, f"its {key} does not ignore {', '.join(sorted(counted))}", counted)
    elif renamed := names - _unadvertised(SharingSettings()):
        yield report(Level.WARNING, f"its {key}, which is not in sight, may lack the renamed names", renamed)


def _unadvertised(settings: SharingSettings) -> set[str]:
    names = hami.Names.of(settings)
    return set(names) - {names.cards}


def _still_counted(names: set[str], config_map: ConfigMap, key: str) -> set[str]:
    """Returns the names that the file does not ignore. The autoscaler allows one profile."""
    plugins = [
        each
        for profile in read(config_map, key, _SchedulerFile).profiles[:1]
        for each in profile.plugin_config
    ]
    args = next((each.args for each in plugins if each.name == "NodeResourcesFit"), _Args())
    groups = args.ignored_resource_groups
    return {name for name in names - set(args.ignored_resources) if name.partition("/")[0] not in groups}
