"""Fields of a pod's spec in any size, all of which the API server accepts."""

from berth.model.nodes.node import HOSTNAME
from tests.support import parts


def lacking(*keys):
    """A selector that demands no label, and so cannot be looked up by one."""
    return {"matchExpressions": [{"key": key, "operator": "DoesNotExist"} for key in keys]}


def without(label, key=HOSTNAME, **fields):
    """An affinity term about the pods that lack the label."""
    return {"labelSelector": lacking(label), "topologyKey": key, **fields}


def with_ports(ports):
    listed = [{"containerPort": port, "hostPort": port} for port in ports]
    return {"containers": [parts.container() | {"ports": listed}]}


def _keys(size):
    return [f"k{i}" for i in range(size)]


def _asking(*sizes):
    """A container for each size, with limits on so many resources."""
    limits = ({f"a.io/{key}": "0" for key in _keys(size)} for size in sizes)
    containers = (parts.container(f"c{i}") | {"resources": {"limits": each}} for i, each in enumerate(limits))
    return {"containers": list(containers)}


def _on_nodes(*expressions):
    return parts.node_affinity({"matchExpressions": list(expressions)})


def _spread(size):
    each = (parts.spread({"app": "x"}, key)["topologySpreadConstraints"][0] for key in _keys(size))
    return {"topologySpreadConstraints": list(each)}


AT_THE_LIMIT = [
    ("containers", 256, lambda n: _asking(*[0] * n)),
    ("requests and limits", 1024, lambda n: _asking(*[32] * (n // 32), n % 32)),
    ("different resources", 64, _asking),
    ("host ports", 1024, lambda n: with_ports(range(1, n + 1))),
    ("node affinity terms", 128, lambda n: parts.node_affinity(*[lacking("k")] * n)),
    ("conditions on nodes", 256, lambda n: parts.node_affinity(lacking(*["k"] * n))),
    ("values", 20_000, lambda n: _on_nodes(parts.expression("k", "NotIn", *_keys(n)))),
    ("different labels", 32, lambda n: {"nodeSelector": dict.fromkeys(_keys(n), "v")}),
    ("pod affinity and anti-affinity terms", 32, lambda n: parts.apart(*map(without, _keys(n)))),
    ("conditions on pods", 256, lambda n: parts.apart(parts.term(dict.fromkeys(_keys(n), "v")))),
    ("spread constraints", 16, _spread),
    ("tolerations", 128, lambda n: {"tolerations": [{"key": key, "operator": "Exists"} for key in _keys(n)]}),
    ("claims, disks and images as volumes", 256, lambda n: parts.mounting(*_keys(n))),
    (
        "ResourceClaims",
        32,
        lambda n: {"resourceClaims": [{"name": k, "resourceClaimName": k} for k in _keys(n)]},
    ),
]
"""What is counted, the most that a pod may have, and a function from a number to the fields."""
