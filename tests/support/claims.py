"""Pods with ResourceClaims, and the versions that a claim goes through as it is written."""

from berth.testing import make_cluster, node
from tests.support.devices import (
    allocated,
    claimant,
    device_class,
    gpus,
    request,
    resource_claim,
    resource_slice,
)

FINALIZED = {"finalizers": ["resource.kubernetes.io/delete-protection"]}
CLEARED = {"status": {"allocation": None, "reservedFor": None, "devices": None}}


def host(name, count, **fields):
    return node(name, **fields), resource_slice(name, gpus(count))


def user(name):
    return {"metadata": {"name": name, "uid": f"Pod/default/{name}"}}


def version(manifest, number, **metadata):
    return manifest | {"metadata": manifest["metadata"] | {"resourceVersion": str(number), **metadata}}


def running(name, on, *devices, **fields):
    """A pod with a claim of its own name."""
    claim = allocated(resource_claim(name, request(count=len(devices))), on, *devices, pods=[user(name)])
    return claimant(name, name, on=on, **fields), claim


def wanting(name, *requests, **fields):
    return resource_claim(name, *requests), claimant(name, name, **fields)


def of(kind, decisions):
    return [decision for decision in decisions if isinstance(decision, kind)]


def steps(cluster, after=0):
    """Unlike `run`, this grants no write."""
    cluster.now += after
    return [each for step in iter(lambda: cluster.scheduler.step(cluster.now), None) for each in step]


def written(*objects):
    """The write for the pod `p` and its claim `p` has succeeded, and the watch has yet to show it."""
    cluster = make_cluster(device_class(), *objects, version(resource_claim("p"), 1), claimant("p", "p"))
    [writes] = steps(cluster)
    cluster.scheduler.pre_bind_ended(writes, None, 0)
    return cluster


def shown(name="p", device="gpu-0"):
    return version(allocated(resource_claim(name), "a", device, pods=[user(name)]), 3, **FINALIZED)
