"""The replies of the fake manager, encoded by field number.

They do not use the project's own messages, so a wrong number there fails a test. They also carry the fields
that the adapter does not declare, secrets above all.
"""

from functools import cache

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

SECRET = "s3cr3t"
"""Part of every secret in a reply."""

CREDENTIAL_FIELDS = {
    "gcp": (3, ["credentials", "gcpproject"]),
    "hetzner": (4, ["credentials"]),
    "oci": (6, ["userocid", "tenancyocid", "keyfingerprint", "compartmentocid", "privatekey"]),
    "aws": (7, ["secretkey", "accesskey"]),
    "azure": (8, ["subscriptionid", "tenantid", "clientid", "clientsecret"]),
    "openstack": (
        11,
        ["authurl", "domainid", "projectid", "applicationcredentialid", "applicationcredentialsecret"],
    ),
    "exoscale": (12, ["apikey", "apisecret"]),
    "cloudrift": (14, ["token"]),
    "verda": (15, ["clientid", "clientsecret", "baseurl"]),
    "ovh": (16, ["clientid", "clientsecret", "servicename", "endpoint"]),
}


@cache
def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def encode(fields):
    """Field number to an int, text, bytes, a message (a dict), a list of those, or None."""
    parts = []
    for number, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                parts += _varint(number << 3), _varint(value)
            elif value is not None:
                data = encode(value) if isinstance(value, dict) else value
                data = data.encode() if isinstance(data, str) else data
                parts += _varint(number << 3 | 2), _varint(len(data)), data
    return b"".join(parts)


def decode(data):
    """A flat message, as field number to an int or text."""
    fields = UnknownFieldSet(Empty.FromString(data))
    return {each.field_number: each.data if each.wire_type == 0 else each.data.decode() for each in fields}


def _entries(mapping):
    return [{1: key, 2: value} for key, value in mapping.items()]


def _node(node):
    return {1: node.name, 3: node.address, 4: 2 if node.serves_api else 0, 6: node.status}


@cache
def _provider(cloud):
    number, keys = CREDENTIAL_FIELDS[cloud]
    credentials = {place: f"{SECRET}-{key}" for place, key in enumerate(keys, 1)}
    return encode({1: f"{cloud}-1", 2: cloud, number: credentials, 13: {6: {2: f"{SECRET}-git"}}})


def _pool(pool, nodes):
    dynamic = {
        1: pool.server_type,
        4: pool.region,
        5: pool.zone,
        6: len(nodes),
        7: _provider(pool.cloud),
        9: {1: pool.min, 2: pool.max, 3: pool.target} if pool.max else None,
        10: dict(enumerate(pool.machine, 1)) or None,
        12: f"{SECRET}-ssh-key",
        16: pool.spot,
    }
    return {
        1: dynamic,
        3: pool.id,
        4: [_node(node) for node in nodes],
        5: pool.control,
        6: _entries(pool.labels),
        7: [dict(enumerate(taint, 1)) for taint in pool.taints],
        8: _entries(pool.annotations),
    }


def _k8s(manager, nodes_of):
    static = {2: {1: _entries({"192.0.2.1": f"{SECRET}-static-key"})}, 3: "on-premises", 4: {1: "metal-01"}}
    pools = [_pool(pool, nodes_of(pool)) for pool in manager.pools.values()]
    return {1: {1: manager.cluster, 2: manager.hash, 5: [*pools, static]}, 3: manager.kubeconfig}


def _task(manager, task):
    nodes, names = [_node(node) for node in task.nodes], [node.name for node in task.nodes]
    delta = {
        ("refresh", False): {2: {}},
        ("add", False): {6: {1: {1: task.pool, 2: nodes}}},
        ("add", True): {24: {2: task.pool, 3: names}},
        ("delete", False): {19: {2: task.pool, 3: names}},
        ("delete", True): {35: {3: {1: task.pool, 2: nodes}}},
    }[task.kind, task.begun]
    event = {1: "task-id", 4: {8: {1: {1: _k8s(manager, task.working_copy)}, **delta}}}
    return {1: "urgent-task-id", 4: {8: {2: {}}}, 21: event} if task.pushed_aside else event


def config_reply(manager):
    task, error = manager.task, manager.task and manager.task.error
    state = {
        1: {1: _k8s(manager, lambda pool: pool.nodes)} if manager.built else {},
        2: {} if manager.version < (0, 10) else None,
        4: {2: 1 if error else 2 if task else 0, 3: error or None},
        5: _task(manager, task) if task else None,
        6: {1: _entries(manager.failures)} if manager.version >= (0, 12, 1) else None,
    }
    manifest = {1: f"providers: {SECRET}-manifest {manager.padding}", 2: b"checksum"}
    return encode({1: {2: manager.config, 4: manifest, 5: _entries({manager.cluster: state})}})
