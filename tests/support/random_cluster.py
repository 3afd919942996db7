"""A small seeded cluster, as documents, whose pods mix every constraint that the filters model."""

import random

from tests.support.documents import node_document, pod_document

ZONE, RACK, HOSTNAME = "topology.kubernetes.io/zone", "example.com/rack", "kubernetes.io/hostname"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
DISKS, FILES = "disks.example.com", "files.example.com"
NAMESPACES = {"fit-a": {"team": "ml"}, "fit-b": {"team": "ml", "tier": "prod"}, "fit-c": {}}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"

_ZONES, _APPS = ["a", "b", "c"], ["web", "db", "cache"]
_STORAGE = "storage.k8s.io/v1"


def _document(version, kind, metadata, **fields):
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}


def _expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def _terms(*expressions):
    return {"nodeSelectorTerms": [{"matchExpressions": [each]} for each in expressions]}


class RandomCluster:
    """`objects` come before the pods. `ephemeral` has, by a pod's name, the claim that it is to own."""

    def __init__(self, seed, waiting):
        self._rng = rng = random.Random(seed)
        self.objects, self.ephemeral = [], {}
        self._claims = {namespace: [] for namespace in NAMESPACES}
        self.bound_claims = set()
        self._nodes = [f"n{at}" for at in range(rng.randint(4, 8))]
        for name in self._nodes:
            self._add_node(name)
        self._add_classes()
        for _ in range(rng.randint(2, 5)):
            self._add_local_volume()
        self.running = [self._running_pod(f"running-{at}") for at in range(rng.randint(6, 22))]
        self.terminating = [pod for pod in self.running if self._chance(0.15)]
        # Among many constraints one refusal hides another, so some pods have a single one.
        kinds = [self._mixed_pod] * 4 + [self._spreading_pod] * 2 + [self._sharing_pod]
        self.waiting = [kinds[at % len(kinds)](f"waiting-{at}") for at in range(waiting)]

    def _chance(self, share):
        return self._rng.random() < share

    def _pick(self, *choices):
        return self._rng.choice(choices)

    def _some(self, choices, most=2):
        return self._rng.sample(list(choices), self._rng.randint(1, most))

    def _add_node(self, name):
        labels, spec = {HOSTNAME: name, "size": self._pick("1", "2", "4")}, {"taints": []}
        if self._chance(0.9):
            labels[ZONE] = self._pick(*_ZONES)
            if self._chance(0.3):
                labels[BETA_ZONE] = labels[ZONE]
        if self._chance(0.8):
            labels[RACK] = self._pick("r1", "r2", "r3")
        if self._chance(0.35):
            effect = self._pick("NoSchedule", "NoExecute", "PreferNoSchedule")
            spec["taints"].append({"key": "dedicated", "value": self._pick("x", "y"), "effect": effect})
        if self._chance(0.1):
            spec["unschedulable"] = True
            spec["taints"].append({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"})
        driver = {"name": DISKS, "nodeID": name, "topologyKeys": [ZONE]}
        if self._chance(0.8):
            driver["allocatable"] = {"count": self._rng.randint(1, 3)}
        self.objects += [
            node_document(name, metadata={"labels": labels}, **spec),
            _document(_STORAGE, "CSINode", {"name": name}, spec={"drivers": [driver]}),
        ]

    def _add_classes(self):
        zones = [{"matchLabelExpressions": [{"key": ZONE, "values": self._some(_ZONES)}]}]
        waits = {"provisioner": DISKS, "volumeBindingMode": "WaitForFirstConsumer"}
        classes = {
            "anywhere": waits,
            "zonal": waits | {"allowedTopologies": zones},
            "local": waits | {"provisioner": "kubernetes.io/no-provisioner"},
            "immediate": {"provisioner": DISKS},
        }
        self.objects += [
            _document(_STORAGE, "StorageClass", {"name": name}, **fields) for name, fields in classes.items()
        ]

    def _add_volume(self, phase, labels=(), **spec):
        metadata = {"name": f"volume-{len(self.objects)}", "labels": dict(labels)}
        spec = {"capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"], **spec}
        self.objects.append(_document("v1", "PersistentVolume", metadata, spec=spec, status={"phase": phase}))
        return metadata["name"]

    def _add_local_volume(self):
        self._add_volume(
            "Available",
            {"disk": self._pick("ssd", "hdd")},
            capacity={"storage": self._pick("5Gi", "10Gi", "20Gi")},
            storageClassName="local",
            local={"path": "/mnt/disk"},
            nodeAffinity={"required": _terms(_expression(HOSTNAME, "In", self._pick(*self._nodes)))},
        )

    def _claim(self, namespace, name, *, bound):
        modes = [self._pick("ReadWriteOnce", "ReadWriteOnce", "ReadWriteOncePod")]
        spec = {"accessModes": modes, "resources": {"requests": {"storage": self._pick("4Gi", "8Gi")}}}
        claim = _document("v1", "PersistentVolumeClaim", {"name": name, "namespace": namespace}, spec=spec)
        if not bound:
            spec["storageClassName"] = self._pick(*["anywhere", "zonal", "local"] * 4, "immediate", "absent")
            if spec["storageClassName"] == "local" and self._chance(0.3):
                spec["selector"] = {"matchLabels": {"disk": "ssd"}}
            elif spec["storageClassName"] in ("anywhere", "zonal") and self._chance(0.15):
                selected = {"volume.kubernetes.io/selected-node": self._pick(*self._nodes)}
                claim["metadata"]["annotations"] = selected
            return claim
        zones = self._some(_ZONES)
        place = self._pick(
            {"nodeAffinity": {"required": _terms(_expression(ZONE, "In", *zones))}},
            {"nodeAffinity": {"required": _terms(*(_expression(ZONE, "In", zone) for zone in zones))}},
            {"labels": {self._pick(ZONE, BETA_ZONE): "__".join(zones)}},
            {},
        )
        csi = {"driver": DISKS if place else FILES, "volumeHandle": f"{namespace}-{name}"}
        owner = {"namespace": namespace, "name": name}
        spec["volumeName"] = self._add_volume("Bound", csi=csi, accessModes=modes, claimRef=owner, **place)
        claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
        self.bound_claims.add(name)
        return claim | {"status": {"phase": "Bound"}}

    def _claim_name(self, namespace, *, bound):
        """A new claim, or one that another pod has."""
        known = [name for name in self._claims[namespace] if (name in self.bound_claims) == bound]
        if known and self._chance(0.35):
            return self._pick(*known)
        name = f"claim-{len(self.objects)}"
        claim = self._claim(namespace, name, bound=bound)
        self.objects.append(claim)
        self._claims[namespace].append(name)
        return name

    def _selector(self):
        app = self._pick(*_APPS)
        expression = self._pick(
            _expression("app", "In", *self._some(_APPS)),
            _expression("app", "NotIn", app),
            _expression("version", self._pick("Exists", "DoesNotExist")),
        )
        both = {"matchLabels": {"app": app}, "matchExpressions": [expression]}
        return self._pick(
            *[{"matchLabels": {"app": app}}] * 7, *[{"matchExpressions": [expression]}] * 3, both, {}, None
        )

    def _selection(self, labels):
        """A selector, often of the pod's own kind, with the keys that narrow it."""
        selector = {"matchLabels": {"app": labels["app"]}} if self._chance(0.4) else self._selector()
        narrowed = selector is not None and "version" not in str(selector) and self._chance(0.25)
        return {"labelSelector": selector} | ({"matchLabelKeys": ["version"]} if narrowed else {})

    def _affinity_terms(self, labels):
        namespaces = [
            {"namespaces": self._some(NAMESPACES)},
            {"namespaceSelector": {}},
            {"namespaceSelector": {"matchLabels": {"team": "ml"}}},
            {"namespaceSelector": {"matchLabels": {"tier": "prod"}}, "namespaces": ["fit-c"]},
        ]
        terms = [
            {"topologyKey": self._pick(HOSTNAME, ZONE, RACK)}
            | self._selection(labels)
            | self._pick({}, {}, {}, *namespaces)
            for _ in range(self._pick(1, 1, 1, 2))
        ]
        return {REQUIRED: terms}

    def _spread(self, key, labels):
        constraint = {
            "topologyKey": key,
            "maxSkew": self._pick(1, 1, 1, 2),
            "whenUnsatisfiable": self._pick(*["DoNotSchedule"] * 9, "ScheduleAnyway"),
            "nodeAffinityPolicy": self._pick(None, "Honor", "Ignore"),
            "nodeTaintsPolicy": self._pick(None, "Honor", "Ignore"),
        }
        if constraint["whenUnsatisfiable"] == "DoNotSchedule":
            constraint["minDomains"] = self._pick(None, None, 2, 3, 5)
        return constraint | self._selection(labels)

    def _node_affinity(self):
        expressions = [
            _expression(ZONE, self._pick("In", "NotIn"), *self._some(_ZONES)),
            _expression(RACK, self._pick("Exists", "DoesNotExist")),
            _expression("size", self._pick("Gt", "Lt"), "2"),
        ]
        terms = _terms(*self._some(expressions))
        if self._chance(0.2):
            name = _expression("metadata.name", self._pick("In", "NotIn"), self._pick(*self._nodes))
            terms["nodeSelectorTerms"][0]["matchFields"] = [name]
        return {REQUIRED: terms}

    def _pod(self, name, shuns):
        labels = {"app": self._pick(*_APPS)}
        if self._chance(0.7):
            labels["version"] = self._pick("1", "2")
        metadata = {"namespace": self._pick(*["fit-a"] * 3, *NAMESPACES), "labels": labels}
        pod = pod_document(name, {"cpu": self._pick(*["100m"] * 6, "1", "2")}, metadata, affinity={})
        if self._chance(shuns):
            pod["spec"]["affinity"]["podAntiAffinity"] = self._affinity_terms(labels)
        if self._chance(0.15):
            port = {"containerPort": 80, "hostPort": 80, "protocol": self._pick("TCP", "TCP", "UDP")}
            port["hostIP"] = self._pick("", "0.0.0.0", "127.0.0.1", "127.0.0.2")
            pod["spec"]["containers"][0]["ports"] = [port]
        return pod

    def _mount(self, pod, claims):
        pod["spec"]["volumes"] = [
            {"name": name, "persistentVolumeClaim": {"claimName": name}} for name in dict.fromkeys(claims)
        ]

    def _running_pod(self, name):
        pod = self._pod(name, shuns=0.12)
        pod["spec"]["nodeName"] = self._pick(*self._nodes)
        namespace = pod["metadata"]["namespace"]
        self._mount(pod, [self._claim_name(namespace, bound=True) for _ in range(self._pick(0, 1))])
        return pod

    def _spreading_pod(self, name):
        """It counts most pods, so that it matters which nodes its policies leave out."""
        pod = pod_document(name, metadata={"namespace": "fit-a", "labels": {"app": "web"}}, volumes=[])
        constraint = self._spread(self._pick(ZONE, RACK, HOSTNAME), pod["metadata"]["labels"])
        constraint["labelSelector"] = {"matchExpressions": [_expression("app", "Exists")]}
        constraint["nodeTaintsPolicy"] = self._pick("Honor", "Honor", "Ignore")
        pod["spec"]["topologySpreadConstraints"] = [constraint]
        if self._chance(0.6):
            pod["spec"]["affinity"] = {"nodeAffinity": self._node_affinity()}
        return pod

    def _sharing_pod(self, name):
        """It mounts the claims of a running pod, which that pod's node has attached already."""
        other = self._pick(*[pod for pod in self.running if pod["spec"]["volumes"]] or self.running)
        metadata = {"namespace": other["metadata"]["namespace"]}
        return pod_document(name, metadata=metadata, volumes=other["spec"]["volumes"])

    def _mixed_pod(self, name):
        pod = self._pod(name, shuns=0.25)
        spec, labels, namespace = pod["spec"], pod["metadata"]["labels"], pod["metadata"]["namespace"]
        if self._chance(0.25):
            spec["affinity"]["podAffinity"] = self._affinity_terms(labels)
        if self._chance(0.2):
            spec["affinity"]["nodeAffinity"] = self._node_affinity()
        if self._chance(0.1):
            spec["nodeSelector"] = self._pick({ZONE: self._pick(*_ZONES)}, {"size": "2"})
        if self._chance(0.55):
            keys = self._some([ZONE, RACK, HOSTNAME])
            spec["topologySpreadConstraints"] = [self._spread(key, labels) for key in keys]
        if self._chance(0.4):
            # None tolerates a cordon: the planner, like the autoscaler, never counts on a cordoned node.
            how = self._pick({"operator": "Exists"}, {"value": "x"}, {"value": "y", "effect": "NoSchedule"})
            spec["tolerations"] = [{"key": "dedicated"} | how]
        count = self._pick(0, 0, 0, 1, 1, 2)
        claims = [self._claim_name(namespace, bound=self._chance(0.55)) for _ in range(count)]
        self._mount(pod, claims + ["missing"] * self._chance(0.02))
        if self._chance(0.12):
            claim = self._claim(namespace, f"{name}-scratch", bound=self._chance(0.4))
            template = {"spec": {key: claim["spec"][key] for key in ("accessModes", "resources")}}
            spec["volumes"].append({"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}})
            if self._chance(0.9):
                self.ephemeral[name] = claim
        return pod
