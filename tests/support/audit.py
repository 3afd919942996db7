"""Audits the events file of `simulate` against the trace's own text. It shares no code with the product."""

import csv
import re
from collections import Counter, defaultdict
from typing import NamedTuple

import pytest


class Machine(NamedTuple):
    cards: int
    card_mib: int
    cpus: int
    memory_gib: int
    price: float
    slots: int = 10


def number(cell):
    digits, unit = re.fullmatch(r"([\d.]*)(\D*)", cell or "").groups()
    return float(digits or 0) * {"": 1, "m": 1e-3, "Mi": 2**-10, "Gi": 1}[unit]


def card_memory(row, machine):
    def asked(pattern):
        return sum(number(cell) for column, cell in row.items() if re.search(pattern, column))

    return asked("gpumem$|vgpu-memory$") or machine.card_mib * asked("percentage$") // 100


def audit(trace, events, machines, boot):
    """Returns the cost, evictions and mean wait that the events add up to, having checked each event."""
    rows = {row["name"]: row for row in csv.DictReader(trace.splitlines())}
    nodes, hosted, running, ended = {}, defaultdict(dict), {}, set()
    unbound = {name: float(row["start"]) for name, row in rows.items()}
    ran, cost, waited, evictions = Counter(), 0.0, 0.0, 0
    assert [event["t"] for event in events] == sorted(event["t"] for event in events), "out of order"
    for event in events:
        t, kind, node, pod = event["t"], event["event"], event.get("node"), event.get("pod")
        if kind == "launch":
            assert node not in nodes, "launched twice"
            nodes[node] = machines[event["pool"]], t
        elif kind == "delete":
            assert not hosted[node], "deleted under a pod"
            machine, launched = nodes.pop(node)
            cost += (t - launched) * machine.price / 3600
        elif kind == "bind":
            assert t >= nodes[node][1] + boot, "bound before the boot"
            assert t >= unbound[pod], "bound before it appeared"
            waited += t - unbound.pop(pod)
            running[pod], hosted[node][pod] = (node, t), event["cards"]
            check_node(nodes[node][0], [(rows[name], cards) for name, cards in hosted[node].items()])
        else:
            node, since = running.pop(pod)
            del hosted[node][pod]
            ran[pod] += t - since
            if kind == "evict":
                unbound[pod], evictions = t, evictions + 1
            else:
                assert ran[pod] == pytest.approx(float(rows[pod]["seconds"])), "ran for another time"
                ended.add(pod)
    assert (nodes, ended) == ({}, rows.keys()), "left over"
    return {"cost": cost, "evictions": evictions, "meanWaitSeconds": waited / len(rows)}


def check_node(machine, pods):
    assert sum(number(row["cpu"]) for row, _ in pods) <= machine.cpus, "out of cpu"
    assert sum(number(row["memory"]) for row, _ in pods) <= machine.memory_gib, "out of memory"
    for row, cards in pods:
        wanted = sum(number(cell) for column, cell in row.items() if re.search("/gpu$|number$", column))
        assert len(set(cards) & set(range(machine.cards))) == wanted, "wrong cards"
    for card in range(machine.cards):
        sharers = [row for row, cards in pods if card in cards]
        assert len(sharers) <= machine.slots, "card overfull"
        assert sum(card_memory(row, machine) for row in sharers) <= machine.card_mib, "card overfull"
