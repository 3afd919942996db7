"""Checks the cluster-autoscaler's flags against the adapter's Config."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress

from autoscaler_adapter.checks.finding import Finding, Level, finding
from autoscaler_adapter.checks.setup import Setup
from autoscaler_adapter.decide.autoscaler_flags import SINGLE_FLAGS, TAINT_FLAGS, CommandLine, command_line
from autoscaler_adapter.model.config import Config
from autoscaler_adapter.quantity import TRUE_WORDS, parse_duration

# The plan buys the cheapest nodes that hold the pods, which none of these contradicts.
_HARMLESS_EXPANDERS = frozenset({"least-waste", "price", "random"})


def check_autoscaler(setup: Setup) -> Iterator[Finding]:
    """Yields findings for cluster-autoscaler flags that bypass the adapter or disagree with its Config."""
    found = [
        (subject, line)
        for subject, pod in setup.workloads
        for container in pod.spec.containers
        if container.args and "cloud-provider" in (line := command_line(container.args)).texts
    ]
    ours = [(subject, line) for subject, line in found if line.texts["cloud-provider"] == "externalgrpc"]
    for subject, line in () if ours else found:
        yield finding(
            "autoscaler-provider",
            Level.ERROR,
            subject,
            fault=f"it runs with --cloud-provider={line.texts['cloud-provider']}",
            consequence="it never calls the adapter",
            fix="set --cloud-provider=externalgrpc, and give the adapter's address in --cloud-config",
        )
    for subject, line in ours:
        flags = line.texts
        yield from _disagreements(subject, line, setup.config)
        yield from _unreadable(subject, line, setup.config)
        if setup.config.steering:
            yield from _steering(subject, flags, setup)
            # An autoscaler with a kubeconfig runs in another cluster, where `serve` cannot read its flags.
            config = setup.config if "kubeconfig" in flags else line.completing(setup.config)
            yield from _filters(subject, line, config)
            yield from _limits(subject, line, config)


def _steering(subject: str, flags: Mapping[str, str], setup: Setup) -> Iterator[Finding]:
    if flags.get("enforce-node-group-min-size") not in TRUE_WORDS:
        yield finding(
            "autoscaler-min-size",
            Level.ERROR,
            subject,
            fault="it runs without --enforce-node-group-min-size",
            consequence="it ignores the plan, and a pod that fits a node's totals but no card waits for good",
            fix="add --enforce-node-group-min-size=true",
        )
    expanders = filter(None, flags.get("expander", "").split(","))
    if bypassed := [name for name in expanders if name not in _HARMLESS_EXPANDERS]:
        yield finding(
            "autoscaler-expander",
            Level.WARNING,
            subject,
            fault=f"steering bypasses its expander {','.join(bypassed)}",
            consequence="GPU pods get the pools that the adapter's plan picks",
            fix="rank GPU pools with pools.NAME.priority in Config, or set steering: false",
        )


def _filters(subject: str, line: CommandLine, config: Config) -> Iterator[Finding]:
    """Compares the pod filters. A raised minSize bypasses the autoscaler's, so the two must agree."""
    cutoff, delay = config.expendable_pods_priority_cutoff, config.new_pod_scale_up_delay_seconds
    differing = []
    for flag, default, parse, key, configured in (
        ("expendable-pods-priority-cutoff", "-10", int, "expendablePodsPriorityCutoff", cutoff),
        ("new-pod-scale-up-delay", "0s", parse_duration, "newPodScaleUpDelay", delay),
    ):
        with suppress(ValueError):  # Such as $(VARIABLE), which the kubelet fills in.
            if parse(text := line.texts.get(flag, default)) != configured:
                differing.append((flag, text, key))
    names = ", ".join(sorted(line.allowed_schedulers))
    if line.allowed_schedulers != config.allowed_scheduler_names and "$" not in names:
        differing.append(("allowed-scheduler-names", f"[{names}]", "allowedSchedulerNames"))
    for flag, text, key in differing:
        yield finding(
            "autoscaler-filter",
            Level.WARNING,
            subject,
            fault=f"its --{flag} is {text}, and Config's {key} differs",
            consequence="the two disagree on which pods deserve a node",
            fix=f"set {key}: {text} in Config",
        )


def _limits(subject: str, line: CommandLine, config: Config) -> Iterator[Finding]:
    """Compares the limit on nodes, which a raised minSize bypasses."""
    total = line.texts.get("max-nodes-total", "0")
    if total.isdecimal() and 0 < int(total) < (config.max_nodes_total or math.inf):
        yield finding(
            "autoscaler-max-nodes",
            Level.WARNING,
            subject,
            fault=f"its --max-nodes-total is {total}, and Config's maxNodesTotal is higher or not set",
            consequence="steering can grow the cluster past the flag",
            fix=f"set maxNodesTotal: {total} in Config",
        )


def _disagreements(subject: str, line: CommandLine, config: Config) -> Iterator[Finding]:
    unknown = {flag.field for flag in line.unreadable}
    faults = {}
    for flag in SINGLE_FLAGS:
        if getattr(config, flag.field) not in (None, getattr(line.flags, flag.field)):
            text = line.texts.get(flag.name, "at its default")
            faults[flag] = f"its --{flag.name} is {text}, and Config's {flag.key} differs"
    for flag in TAINT_FLAGS:
        lacking = sorted(getattr(config, flag.field) - getattr(line.flags, flag.field))
        if lacking and flag.name != "ignore-taint":
            faults[flag] = f"it lacks --{flag.name}={lacking[0]}, which Config's {flag.key} has"
    for flag, fault in faults.items():
        if flag.field not in unknown:
            yield finding(
                "autoscaler-flag",
                Level.WARNING,
                subject,
                fault=fault,
                consequence="the adapter follows Config and misjudges what the autoscaler will do",
                fix=f"make the flag agree, or take {flag.key} out of Config",
            )


def _unreadable(subject: str, line: CommandLine, config: Config) -> Iterator[Finding]:
    for flag in (*TAINT_FLAGS, *SINGLE_FLAGS):
        if flag in line.unreadable and getattr(config, flag.field) in (None, frozenset()):
            yield finding(
                "autoscaler-flag-unreadable",
                Level.WARNING,
                subject,
                fault=f"the value of its --{flag.name} is a variable, or malformed",
                consequence="the adapter takes the flag for unset",
                fix=f"write the value out, or set {flag.key} in Config",
            )
