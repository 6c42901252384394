"""Pieces of pod specs, for tests to combine."""

from berth.model.node import HOSTNAME

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def container(name="main", image="pause", sidecar=False, port=None, **requests):
    return {
        "name": name,
        "image": image,
        "resources": {"requests": requests},
        **({"restartPolicy": "Always"} if sidecar else {}),
        **({"ports": [{"containerPort": port["hostPort"], **port}]} if port else {}),
    }


def expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def node_affinity(*terms):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}}


def term(labels, key=HOSTNAME, **fields):
    return {"labelSelector": {"matchLabels": labels}, "topologyKey": key, **fields}


def near(*terms):
    return {"affinity": {"podAffinity": {REQUIRED: list(terms)}}}


def apart(*terms):
    return {"affinity": {"podAntiAffinity": {REQUIRED: list(terms)}}}


def spread(labels, key=HOSTNAME, **fields):
    constraint = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **term(labels, key), **fields}
    return {"topologySpreadConstraints": [constraint]}
