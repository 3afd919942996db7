"""The machine types of the scenarios, as their nodes turn out. The adapter is told only the type's name."""

import json
from dataclasses import dataclass, replace

from tests.support.dra import device

GPU = "nvidia.com/gpu"
GPUMEM, PERCENTAGE, GPUCORES = f"{GPU}mem", f"{GPU}mem-percentage", f"{GPU}cores"
REGION, ZONE_A, ZONE_B = "us-east-1", "us-east-1a", "us-east-1b"
ZONE_LABEL, DISK_ZONE_LABEL = "topology.kubernetes.io/zone", "topology.ebs.csi.aws.com/zone"
POOL_LABEL = "claudie.io/nodepool"

HAMI = {"mode": "hami"}
WHOLE_CARDS = {"mode": "none"}
HAMI_SPLIT = 10
_MIG_INSTANCES = {"1g.5gb": 7, "2g.10gb": 3, "3g.20gb": 2}


@dataclass(frozen=True)
class Shape:
    instance_type: str
    cpus: int
    memory_gib: int
    price: float
    cards: int = 0
    card_mib: int = 0
    card_name: str = ""
    zone: str = ZONE_A

    def host_resources(self):
        return {"cpu": str(self.cpus), "memory": f"{self.memory_gib * 980}Mi", "pods": "110"}

    def plugin_resources(self, sharing):
        """What the device plugin of that sharing mode advertises."""
        match sharing["mode"]:
            case "hami":
                name, per_card = GPU, HAMI_SPLIT
            case "time-slicing":
                name, per_card = (
                    f"{GPU}.shared" if sharing.get("renameByDefault") else GPU,
                    sharing["replicas"],
                )
            case "mig":
                name, per_card = f"nvidia.com/mig-{sharing['profile']}", _MIG_INSTANCES[sharing["profile"]]
            case _:
                name, per_card = GPU, 1
        return {name: str(self.cards * per_card)}

    def dra_devices(self, node, sharing):
        """What NVIDIA's DRA driver lists: whole cards, shares by memory, or instances of 1g.5gb."""
        product, memory = self.card_name.removeprefix("NVIDIA-"), f"{self.card_mib}Mi"
        cards = [device(f"gpu-{at}", node, product, memory) for at in range(self.cards)]
        if sharing.get("consumableShares") == "memory":
            policy = {"default": memory, "validRange": {"min": "1Mi", "max": memory, "step": "1Mi"}}
            capacity = {"memory": {"value": memory, "requestPolicy": policy}}
            return [card | {"allowMultipleAllocations": True, "capacity": capacity} for card in cards]
        if sharing.get("profile") != "1g.5gb":
            return cards
        instances = []
        for card in cards:
            cut = {"type": {"string": "mig"}, "profile": {"string": "1g.5gb"}}
            cut["parentUUID"] = card["attributes"]["uuid"]
            names = (f"{card['name']}-mig-1g5gb-19-{start}" for start in range(_MIG_INSTANCES["1g.5gb"]))
            instances += [device(name, node, product, "4864Mi", cut) for name in names]
        return instances

    def hami_registration(self, node):
        card = {"count": HAMI_SPLIT, "devmem": self.card_mib, "devcore": 100, "type": self.card_name}
        card |= {"mode": "hami-core", "health": True}
        return json.dumps([{"id": f"GPU-{node}-{i}", "index": i, **card} for i in range(self.cards)])


SHAPES = {
    "cpu": Shape("m5.xlarge", 4, 16, 0.192),
    "t4": Shape("g4dn.xlarge", 4, 16, 0.526, 1, 15360, "NVIDIA-Tesla T4"),
    "t4x4": Shape("g4dn.12xlarge", 48, 192, 3.912, 4, 15360, "NVIDIA-Tesla T4"),
    "a10g": Shape("g5.2xlarge", 8, 32, 1.212, 1, 23028, "NVIDIA A10G"),
    "l40sx4": Shape("g6e.12xlarge", 48, 384, 10.493, 4, 46068, "NVIDIA L40S"),
    "a100x8": Shape("p4d.24xlarge", 96, 1152, 21.958, 8, 40960, "NVIDIA A100-SXM4-40GB"),
}
"""By pool name."""
SHAPES |= {f"{pool}-b": replace(SHAPES[pool], zone=ZONE_B) for pool in ("t4", "a10g")}
