"""The real cluster-autoscaler, with the shipped flags and rights, and its waits cut to seconds."""

import os

import yaml

from tests.support.control_plane import RBAC
from tests.support.processes import Program, eventually, free_port

PROGRAM = os.environ.get("CLUSTER_AUTOSCALER", "cluster-autoscaler")
UNNEEDED_SECONDS = 8
TIMERS = {
    "scan-interval": "2s",
    "scale-down-unneeded-time": f"{UNNEEDED_SECONDS}s",
    "scale-down-delay-after-add": "8s",
    "unremovable-node-recheck-timeout": "4s",
    "node-delete-delay-after-taint": "2s",
}
"""Those that `simulate` takes too."""
_ACCOUNT = "cluster-autoscaler"


def shipped_kubeconfig(plane):
    """An account of its own, so that neither it nor the adapter can lean on the other's rights."""
    subject = {"kind": "ServiceAccount", "name": _ACCOUNT, "namespace": "kube-system"}
    plane.create(
        {
            "apiVersion": "v1",
            "kind": "ServiceAccount",
            "metadata": {"name": _ACCOUNT, "namespace": "kube-system"},
        }
    )
    for document in yaml.safe_load_all(RBAC.with_name("autoscaler-rbac.yaml").read_text()):
        plane.create(document | {"subjects": [subject]} if "subjects" in document else document)
    eventually(lambda: plane.allows(_ACCOUNT, "create", "configmaps", namespace="kube-system"), "the role")
    return plane.write_kubeconfig(_ACCOUNT, {"token": plane.token_of(_ACCOUNT)})


def autoscaler(log, kubeconfig, cloud_config, *flags, scale_down):
    pod = yaml.safe_load(RBAC.with_name("deployment.yaml").read_text())["spec"]["template"]["spec"]
    (shipped,) = (each["args"] for each in pod["containers"] if each["name"] == "cluster-autoscaler")
    quick = {
        "cloud-config": cloud_config,
        "scheduler-config-file": RBAC.with_name("scheduler.yaml"),
        "kubeconfig": kubeconfig,
        "address": f"127.0.0.1:{free_port()}",
        "leader-elect": "false",
        "v": 4,
        **TIMERS,
        "kube-client-qps": 100,
        "kube-client-burst": 100,
        "scale-down-unneeded-time": f"{UNNEEDED_SECONDS}s" if scale_down else "1h",
        "scale-down-unready-time": f"{UNNEEDED_SECONDS}s" if scale_down else "1h",
        "scale-down-delay-after-failure": "8s",
    }
    # Of a flag that is given twice, the last counts.
    return Program(log, PROGRAM, *shipped, *(f"--{name}={value}" for name, value in quick.items()), *flags)
