"""One process that plays the kubelet of every node: `python -m berth.sandbox.kubelets KUBECONFIG`.

With `--claims` after that, it also plays the device drivers.

Each change queues its object, and a worker takes the object's next step. Patches carry the resource version,
so a step that raced with someone else fails, and that other change queues the object again.
"""

import asyncio
import math
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress

import msgspec
import uvloop

from berth.kube.connection.client import ApiError, Client, Unreachable
from berth.kube.connection.credentials import load_credentials
from berth.kube.reads.informer import Informer
from berth.model import wire
from berth.model.nodes.node import parse_node
from berth.model.pods.pod import parse_pod
from berth.sandbox import devices, simulation
from berth.sandbox.simulation import NO_KUBELET, Manifest
from berth.simulated.annotations import HOLD_TERMINATION, RUN_SECONDS

_WORKERS = 16
_RETRY_SECONDS = 0.5
_KILLED_BY_SIGTERM = 143


class _NodeStatus(wire.NodeStatus):
    conditions: tuple[wire.Condition, ...] = ()


class _Node(wire.Node):
    status: _NodeStatus = msgspec.field(default_factory=_NodeStatus)


class _PodMetadata(wire.Metadata):
    deletion_grace_period_seconds: int | None = None
    finalizers: tuple[str, ...] = ()


class _Pod(wire.Pod):
    metadata: _PodMetadata = msgspec.field(default_factory=_PodMetadata)


class Kubelets:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._objects: dict[str, _Pod | _Node | devices.Claim] = {}
        self._nodes: dict[str, _Node] = {}
        # By node name, then by pod UID. A pod holds nothing until it is admitted.
        self._held: defaultdict[str, dict[str, Counter[str] | None]] = defaultdict(dict)
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._queue: asyncio.Queue[str] = asyncio.Queue()
        self._queued: set[str] = set()

    async def run(self, with_claims: bool) -> None:
        client, bound = self._client, "spec.nodeName!="
        nodes = Informer(client, "/api/v1/nodes", _Node, self._put_node, self._delete)
        pods = Informer(client, "/api/v1/pods", _Pod, self._put_pod, self._delete, field_selector=bound)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(nodes.run())
            tasks.create_task(pods.run())
            if with_claims:
                path = f"{devices.RESOURCE_API}/resourceclaims"
                tasks.create_task(Informer(client, path, devices.Claim, self._put_claim, self._delete).run())
            await nodes.synced.wait()
            await pods.synced.wait()
            print("ready", flush=True)
            for _ in range(_WORKERS):
                tasks.create_task(self._work())

    def _put_node(self, node: _Node) -> None:
        self._objects[node.metadata.uid] = self._nodes[node.metadata.name] = node
        for uid in (node.metadata.uid, *self._held.get(node.metadata.name, ())):
            self._enqueue(uid)

    def _put_pod(self, pod: _Pod) -> None:
        uid, held = pod.metadata.uid, self._held[pod.spec.node_name]
        self._objects[uid] = pod
        if pod.status.phase == "Pending":
            held.setdefault(uid, None)
        else:
            held[uid] = None if _finished(pod) else _demand(pod)
        self._enqueue(uid)

    def _put_claim(self, claim: devices.Claim) -> None:
        self._objects[claim.metadata.uid] = claim
        self._enqueue(claim.metadata.uid)

    def _delete(self, uid: str) -> None:
        gone = self._objects.pop(uid)
        if isinstance(gone, _Node):
            self._nodes.pop(gone.metadata.name, None)
        if not isinstance(gone, _Pod):
            return
        del self._held[gone.spec.node_name][uid]
        if not self._held[gone.spec.node_name]:
            del self._held[gone.spec.node_name]
        if timer := self._timers.pop(uid, None):
            timer.cancel()

    def _enqueue(self, uid: str) -> None:
        if uid not in self._queued:
            self._queued.add(uid)
            self._queue.put_nowait(uid)

    async def _work(self) -> None:
        while True:
            uid = await self._queue.get()
            self._queued.remove(uid)
            try:
                match self._objects.get(uid):
                    case _Node() as node if not _marked(node, NO_KUBELET):
                        await self._step_node(node)
                    case _Pod() as pod:
                        await self._step_pod(pod)
                    case devices.Claim() as claim if status := devices.prepared_status(claim):
                        await self._report(claim, status)
            except (ApiError, Unreachable) as error:
                if isinstance(error, Unreachable) or error.transient:
                    _later(_RETRY_SECONDS, self._enqueue, uid)
                elif error.status not in (404, 409):
                    print(error, file=sys.stderr, flush=True)

    async def _step_node(self, node: _Node) -> None:
        ready = next((c.status for c in node.status.conditions if c.type == "Ready"), None)
        others = [
            taint for taint in node.spec.taints if (taint.key, taint.effect) != simulation.NOT_READY_TAINT
        ]
        if ready is None:
            await self._report(node, simulation.ready_node_status())
        elif ready == "True" and len(others) < len(node.spec.taints):
            # The node lifecycle controller would do this too, but it may be off.
            await self._patch(_path(node), node, {"spec": {"taints": others}})

    async def _step_pod(self, pod: _Pod) -> None:
        node = self._nodes.get(pod.spec.node_name)
        if node is None or _marked(node, NO_KUBELET):
            return
        if pod.metadata.deletion_timestamp:
            if not _marked(pod, HOLD_TERMINATION):
                await self._terminate(pod)
        elif pod.status.phase == "Pending":
            await self._admit(pod, node)
        elif pod.status.phase == "Running":
            await self._finish_in_time(pod)

    async def _admit(self, pod: _Pod, node: _Node) -> None:
        if self._shortage(pod, node):
            # The scheduler may have seen the node grow before we did.
            node = msgspec.json.decode(await self._client.request("GET", _path(node)), type=_Node)
            if self._objects.get(pod.metadata.uid) is not pod:
                return
            if shortage := self._shortage(pod, node):
                await self._report(pod, shortage)
                return
        self._held[pod.spec.node_name][pod.metadata.uid] = _demand(pod)
        await self._report(pod, simulation.running_status(pod))

    def _shortage(self, pod: _Pod, node: _Node) -> Manifest | None:
        room = parse_node(node).allocatable
        others = [held for uid, held in self._held[node.metadata.name].items() if uid != pod.metadata.uid]
        for resource, amount in _demand(pod).items():
            # A kubelet overlooks extended resources that it does not offer.
            if not amount or ("/" in resource and resource not in room):
                continue
            used, capacity = sum(held[resource] for held in others if held), room.get(resource, 0)
            if used + amount > capacity:
                return simulation.rejected_status(resource, amount, used, capacity)
        return None

    async def _finish_in_time(self, pod: _Pod) -> None:
        uid = pod.metadata.uid
        if timer := self._timers.pop(uid, None):
            timer.cancel()
        started = pod.status.start_time.timestamp() if pod.status.start_time else 0
        left = started + _run_seconds(pod) - time.time()
        if left <= 0:
            await self._report(pod, simulation.finished_status(pod, 0))
        elif math.isfinite(left):
            self._timers[uid] = _later(left, self._enqueue, uid)

    async def _terminate(self, pod: _Pod) -> None:
        # The phase first, as a kubelet does: the Job controller waits for it.
        if not (_finished(pod) or _is_going_at_once(pod)):
            await self._report(pod, simulation.finished_status(pod, _KILLED_BY_SIGTERM))
        else:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.metadata.uid}}
            await self._client.request("DELETE", _path(pod), options, attempts=1)

    async def _report(self, subject: wire.Object, status: Manifest) -> None:
        await self._patch(f"{_path(subject)}/status", subject, {"status": status})

    async def _patch(self, path: str, subject: wire.Object, patch: Manifest) -> None:
        guard = {"metadata": {"resourceVersion": subject.metadata.resource_version}}
        await self._client.request("PATCH", path, guard | patch, attempts=1)


def _path(subject: wire.Object) -> str:
    namespace, name = subject.metadata.namespace, subject.metadata.name
    if isinstance(subject, devices.Claim):
        return f"{devices.RESOURCE_API}/namespaces/{namespace}/resourceclaims/{name}"
    return f"/api/v1/namespaces/{namespace}/pods/{name}" if namespace else f"/api/v1/nodes/{name}"


def _marked(subject: wire.Object, annotation: str) -> bool:
    return (subject.metadata.annotations or {}).get(annotation) == "true"


def _finished(pod: _Pod) -> bool:
    return pod.status.phase in ("Succeeded", "Failed")


def _is_going_at_once(pod: _Pod) -> bool:
    """Whether the API server is between the two writes by which it deletes a pod with no grace period.

    Such a pod must not be patched. The server would finish the deletion by name, whatever the UID, and on a
    busy machine the name can by then belong to a StatefulSet's next pod.
    """
    return pod.metadata.deletion_grace_period_seconds == 0 and not pod.metadata.finalizers


def _demand(pod: _Pod) -> Counter[str]:
    return Counter({"pods": 1, **parse_pod(pod).held})


def _run_seconds(pod: _Pod) -> float:
    with suppress(KeyError, ValueError):
        return float((pod.metadata.annotations or {})[RUN_SECONDS])
    return 1 if any(owner.kind == "Job" for owner in pod.metadata.owner_references) else math.inf


def _later(seconds: float, call: Callable[[str], None], uid: str) -> asyncio.TimerHandle:
    return asyncio.get_running_loop().call_later(seconds, call, uid)


async def _main(kubeconfig: str, with_claims: bool) -> None:
    async with Client(load_credentials(kubeconfig, None), "berth-sandbox-kubelets") as client:
        await Kubelets(client).run(with_claims)


if __name__ == "__main__":
    uvloop.run(_main(sys.argv[1], "--claims" in sys.argv[2:]))
