"""The real programs that create and place pods: Kubernetes' controllers, kube-scheduler and HAMi."""

import base64

import yaml

from tests.e2e.kubelets import PODS
from tests.e2e.shapes import GPU, GPUCORES, GPUMEM, HAMI_SPLIT, PERCENTAGE
from tests.support.documents import pod_document
from tests.support.processes import Program, free_port, listens

_HAMI_DEVICES = {
    "resourceCountName": GPU,
    "resourceMemoryName": GPUMEM,
    "resourceMemoryPercentageName": PERCENTAGE,
    "resourceCoreName": GPUCORES,
    "resourcePriorityName": "nvidia.com/priority",
    "defaultGPUNum": 1,
    "memoryFactor": 1,
    "deviceSplitCount": HAMI_SPLIT,
}
_NO_NODE = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "example.com/none", "operator": "Exists"}]}]}


def write_yaml(path, *documents):
    path.write_text(yaml.safe_dump_all(documents))
    return path


def start_schedulers(start, plane, folder, *, hami, refusing, name, controllers):
    """`start` runs a Program. A `refusing` scheduler binds nothing, for a reason that no object shows."""
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(plane.kubeconfig)},
        "leaderElection": {"leaderElect": False},
        "podMaxBackoffSeconds": 2,
    }
    profile = {"schedulerName": name} if name else {}
    if hami:
        config["extenders"] = [_start_hami(start, plane, folder, name)]
    if refusing:
        affinity = {"addedAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": _NO_NODE}}
        profile["pluginConfig"] = [{"name": "NodeAffinity", "args": affinity}]
    path = write_yaml(folder / "scheduler.yaml", config | {"profiles": [profile]})
    common = ("--secure-port=0", *plane.feature_gates)
    start(Program(folder / "scheduler.log", "kube-scheduler", f"--config={path}", *common))
    flags = (
        f"--kubeconfig={plane.kubeconfig}",
        f"--controllers={','.join(('replicaset', *controllers))}",
        "--leader-elect=false",
        # The simulated kubelets send no heartbeats.
        "--node-monitor-grace-period=24h",
        *common,
    )
    start(Program(folder / "controllers.log", "kube-controller-manager", *flags))


def _start_hami(start, plane, folder, scheduler_name):
    """Starts HAMi, registers its webhook, and returns its entry for kube-scheduler."""
    port, (certificate, key) = free_port(), plane.authority.issue("hami")
    url = f"https://127.0.0.1:{port}"
    hami = Program(
        folder / "hami.log",
        *(
            "hami-scheduler",
            f"--http_bind=127.0.0.1:{port}",
            f"--cert_file={certificate}",
            f"--key_file={key}",
            f"--scheduler-name={scheduler_name}",
        ),
        *(f"--metrics-bind-address=127.0.0.1:{free_port()}", "--kube-qps=500", "--kube-burst=500"),
        f"--device-config-file={write_yaml(folder / 'hami.yaml', {'nvidia': _HAMI_DEVICES})}",
        env={"KUBECONFIG": str(plane.kubeconfig)},
    )
    start(hami).wait_until(lambda: listens(port))
    authority = base64.b64encode(plane.authority.certificate.read_bytes()).decode()
    webhook = {
        "name": "vgpu.hami.io",
        "clientConfig": {"url": f"{url}/webhook", "caBundle": authority},
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
        ],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
    plane.create(kind | {"metadata": {"name": "hami"}, "webhooks": [webhook]})

    def adds_the_count():
        pod = plane.client.create(f"{PODS}?dryRun=All", pod_document(limits={GPUMEM: "1"}))
        return GPU in pod["spec"]["containers"][0]["resources"]["limits"]

    hami.wait_until(adds_the_count)
    return {
        "urlPrefix": url,
        "enableHTTPS": True,
        "tlsConfig": {"caData": authority},
        "filterVerb": "filter",
        "bindVerb": "bind",
        "nodeCacheCapable": True,
        "managedResources": [
            {"name": n, "ignoredByScheduler": True} for n in (GPU, GPUMEM, PERCENTAGE, GPUCORES)
        ],
    }
