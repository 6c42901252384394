"""Fills a cluster with running pods quickly.

Creating 150,000 pods and their status through the API server takes a quarter of an hour. So it stores one pod
of each kind, and that pod's bytes are copied in etcd with a new name, UID, node, address and token volume.
Each placeholder is as long as what replaces it, which keeps the protobuf valid.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from uuid import uuid4

from berth.sandbox import Sandbox
from berth.testing.builders import Manifest
from tests.benchmarks import etcd
from tests.benchmarks.deployments import running_status

SERIAL, NODE = "zzzzzz", "node-zzzzy"
_ADDRESS, _CONTAINER_ID = "10.255.255.255", "f" * 64


def node_name(index: int) -> str:
    return f"node-{index:05}"


@dataclass(frozen=True)
class Copies:
    pod: Manifest
    """Its name ends with `SERIAL`."""
    nodes: list[int]
    """One copy runs on each."""


def create_original(sandbox: Sandbox, copies: Copies) -> Copies:
    pod = copies.pod | {"spec": copies.pod["spec"] | {"nodeName": NODE}}
    path = f"/api/v1/namespaces/{pod['metadata'].get('namespace', 'default')}/pods"
    sandbox.api.request("POST", f"{path}?fieldManager=kube-controller-manager", pod)
    status = {"status": running_status(pod, _ADDRESS, _CONTAINER_ID)}
    stored = sandbox.api.request(
        "PATCH", f"{path}/{pod['metadata']['name']}/status?fieldManager=kubelet", status
    )
    return Copies(stored, copies.nodes)


def multiply(etcd_port: int, originals: list[Copies]) -> None:
    """Replaces each original by its copies. The API server must be stopped."""
    serials = count()
    for copies in originals:
        key = etcd.pod_key(copies.pod["metadata"]["namespace"], copies.pod["metadata"]["name"])
        etcd.put_all(etcd_port, _entries(copies, key, etcd.take(etcd_port, key), serials))


def _entries(
    copies: Copies, key: bytes, stored: bytes, serials: Iterator[int]
) -> Iterator[tuple[bytes, bytes]]:
    token_volume = copies.pod["spec"]["volumes"][-1]["name"]
    for node, serial in zip(copies.nodes, serials, strict=False):
        uid = uuid4()
        changes = {
            NODE: node_name(node),
            SERIAL: f"{serial:06}",
            copies.pod["metadata"]["uid"]: str(uid),
            token_volume: token_volume[:-5] + uid.hex[:5],
            _ADDRESS: f"10.{100 + serial // 10_000}.{100 + serial // 100 % 100}.{100 + serial % 100}",
            _CONTAINER_ID: uid.hex * 2,
        }
        value = stored
        for old, new in changes.items():
            assert len(old) == len(new), f"{new} cannot stand for {old}"
            value = value.replace(old.encode(), new.encode())
        yield key.replace(SERIAL.encode(), changes[SERIAL].encode()), value
