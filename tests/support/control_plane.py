"""A real etcd and kube-apiserver on loopback, with RBAC on and no controllers."""

import base64
import signal
import ssl
from contextlib import contextmanager, suppress

import httpx
import yaml

from autoscaler_adapter.errors import AdapterError, ConflictError, NotFoundError
from autoscaler_adapter.kube.client import KubeClient
from tests.support.pki import Authority
from tests.support.processes import Program, eventually, free_port, require
from tests.support.shared import ROOT

ADMIN_TOKEN = "admin-token"
NOW = {"gracePeriodSeconds": 0}
RBAC = ROOT / "manifests" / "base" / "rbac.yaml"

_SWEPT = (
    ("/apis/apps/v1", "replicasets", ""),
    ("/apis/apps/v1", "daemonsets", ""),
    ("/api/v1", "pods", ""),
    ("/api/v1", "events", ""),
    ("/api/v1", "resourcequotas", ""),
    (
        "/api/v1",
        "configmaps",
        "metadata.name!=extension-apiserver-authentication,"
        "metadata.name!=kube-apiserver-legacy-service-account-token-tracking",
    ),
    ("/apis/coordination.k8s.io/v1", "leases", ""),
)


class ControlPlane:
    """`client` and `kubeconfig` are an administrator's. `flags` go to the API server."""

    def __init__(self, folder, flags=()):
        self.folder, self.port = folder, free_port()
        self.feature_gates = [flag for flag in flags if flag.startswith("--feature-gates")]
        """The scheduler and the controllers need them too."""
        self.url = f"https://127.0.0.1:{self.port}"
        self.authority = Authority(folder)
        self.trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.trust.load_verify_locations(self.authority.certificate)
        self.kubeconfig = self.write_kubeconfig("admin", {"token": ADMIN_TOKEN})
        self.client = KubeClient.from_kubeconfig(self.kubeconfig)
        self.restarts = 0
        """Of the API server, since the last `clean_up`."""
        self._created = []
        etcd, peer = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        self._etcd = Program(
            folder / "etcd.log",
            *("etcd", f"--data-dir={folder / 'etcd'}", "--unsafe-no-fsync", "--log-level=warn"),
            *(f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"),
            *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
            f"--initial-cluster=default={peer}",
        )
        self._api_server = Program(
            folder / "kube-apiserver.log", "kube-apiserver", *self._flags(etcd), *flags
        )

    def _flags(self, etcd):
        certificate, key = self.authority.issue("kube-apiserver")
        tokens = self.folder / "tokens.csv"
        tokens.write_text(f"{ADMIN_TOKEN},admin,admin,system:masters\n")
        flags = {
            "etcd-servers": etcd,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self.port,
            "endpoint-reconciler-type": "none",
            "tls-cert-file": certificate,
            "tls-private-key-file": key,
            "client-ca-file": self.authority.certificate,
            "token-auth-file": tokens,
            "authorization-mode": "RBAC",
            "service-account-issuer": "https://localhost",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "service-cluster-ip-range": "10.0.0.0/24",
            "allow-privileged": "true",
            # Each of these waits on a controller that does not run here.
            "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition",
        }
        return [f"--{name}={value}" for name, value in flags.items()]

    def start(self):
        self._etcd.start()
        self.start_api_server()

    def stop(self):
        self._api_server.kill()
        self._etcd.kill()

    def start_api_server(self):
        if not self._api_server.process:
            self._api_server.start().wait_until(self._is_ready)

    def stop_api_server(self):
        self.restarts += 1
        self._api_server.kill()

    @contextmanager
    def hanging(self):
        """The API server keeps its connections and answers nothing."""
        self._api_server.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._api_server.process.send_signal(signal.SIGCONT)

    def _is_ready(self):
        self._etcd.check_alive()
        with suppress(AdapterError, httpx.HTTPError):
            self.client.get("/api/v1/namespaces/default")
            return httpx.get(f"{self.url}/readyz", verify=self.trust, trust_env=False).is_success

    def path_of(self, document):
        """The collection that the document belongs in."""
        version = document["apiVersion"]
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"

        def served():
            with suppress(NotFoundError):
                resources = self.client.get(root)["resources"]
                return next(
                    (r for r in resources if r["kind"] == document["kind"] and "/" not in r["name"]), None
                )

        resource = eventually(served, f"the server to know {document['kind']}")
        namespace = document["metadata"].get("namespace", "default")
        return f"{root}{f'/namespaces/{namespace}' if resource['namespaced'] else ''}/{resource['name']}"

    def ensure_namespace(self, name, labels=()):
        with suppress(ConflictError):
            self.client.create("/api/v1/namespaces", {"metadata": {"name": name, "labels": dict(labels)}})

    def create(self, *documents):
        """Creates objects of any kind, and their namespaces, until `clean_up`. Returns the last."""
        for document in documents:
            if namespace := document["metadata"].get("namespace"):
                self.ensure_namespace(namespace)
            path = self.path_of(document)
            created = self.client.create(path, document)
            self._created.append(f"{path}/{created['metadata']['name']}")
        return created

    def clean_up(self):
        """Removes what `create` made, and all nodes, pods and the like. Namespaces stay."""
        self.start_api_server()
        self.restarts = 0
        while self._created:
            path = self._created.pop()
            if not path.startswith("/api/v1/namespaces/") or path.count("/") > 4:
                with suppress(NotFoundError):
                    self.client.delete(path, NOW)
        for root, plural, fields in _SWEPT:
            chosen = {"fieldSelector": fields, "labelSelector": "!apiserver.kubernetes.io/identity"}
            for namespace in {
                item["metadata"]["namespace"] for item in self.client.list(f"{root}/{plural}", chosen)
            }:
                self.client.delete(f"{root}/namespaces/{namespace}/{plural}", NOW | chosen)
        self.client.delete("/api/v1/nodes")

    def write_kubeconfig(self, name, user):
        authority = base64.b64encode(self.authority.certificate.read_bytes()).decode()
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": "test", "user": name}}],
            "clusters": [
                {"name": "test", "cluster": {"server": self.url, "certificate-authority-data": authority}}
            ],
            "users": [{"name": name, "user": user}],
        }
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(yaml.safe_dump(document))
        return path

    def token_of(self, account, namespace="kube-system"):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self.client.create(path, {"spec": {"expirationSeconds": 86400}})["status"]["token"]

    def allows(self, account, verb, resource, *, group="", namespace="", name=""):
        """Whether RBAC lets a service account of kube-system do this."""
        resource, _, subresource = resource.partition("/")
        attributes = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
        spec = {
            "user": f"system:serviceaccount:kube-system:{account}",
            "resourceAttributes": attributes | {"namespace": namespace, "name": name},
        }
        review = self.client.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
        return review["status"]["allowed"]

    def shipped_kubeconfig(self):
        """Installs the shipped RBAC. The kubeconfig has the adapter's rights, not the autoscaler's."""
        self.create(*yaml.safe_load_all(RBAC.read_text()))
        account = "autoscaler-adapter"
        eventually(lambda: self.allows(account, "watch", "nodes"), "the cluster role")
        eventually(lambda: self.allows(account, "create", "configmaps", namespace="kube-system"), "the role")
        return self.write_kubeconfig(account, {"token": self.token_of(account)})


@contextmanager
def running_control_plane(folder, *flags):
    require("etcd", "kube-apiserver", insist_with="REQUIRE_CONTROL_PLANE")
    plane = ControlPlane(folder, flags)
    try:
        plane.start()
        yield plane
    finally:
        plane.stop()
