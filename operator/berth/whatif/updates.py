"""Manifests for a workload that already runs are an update of it: its new pods take the old ones' places."""

from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from berth.model import wire
from berth.model.gangs.template_gangs import JOB_SET_NAME
from berth.model.pods.pod import Pod, parse_pod

OPERATED = {
    "JobSet": JOB_SET_NAME,
    "LeaderWorkerSet": "leaderworkerset.sigs.k8s.io/name",
    "RayCluster": "ray.io/cluster",
    "PyTorchJob": "training.kubeflow.org/job-name",
}
"""The label in which each kind's operator gives the object's name to all its pods."""
REVISIONED = {"Deployment": "pod-template-hash", "Rollout": "rollouts-pod-template-hash"}
"""The label whose value ends the name of each of its ReplicaSets."""


def superseded_by(workloads: Collection[Hashable], pods: Iterable[Pod]) -> list[Pod]:
    """`workloads` has the kind, namespace and name of each."""
    return [pod for pod in pods if any(each in workloads for each in _workloads_of(pod))]


def by_workload(pods: Iterable[Pod]) -> dict[tuple[str, str, str], list[Pod]]:
    """Each pod under every workload that it belongs to. Any other workload has an empty list."""
    found = defaultdict(list)
    for pod in pods:
        for workload in _workloads_of(pod):
            found[workload].append(pod)
    return found


def count_running(workload: tuple[str, str, str], pods: Iterable[wire.Pod]) -> int:
    nearby = (parse_pod(pod) for pod in pods if pod.metadata.namespace == workload[1])
    return sum(workload in _workloads_of(pod) for pod in nearby if not (pod.finished or pod.terminating))


def in_their_places(new: Sequence[Pod], old: Sequence[Pod]) -> list[Pod]:
    """Each new pod tries first the node of an old one: its namesake, or one of its size, or any."""
    nodes: dict[str, str] = {}
    left = {pod.uid: pod for pod in old if pod.node_name}
    for likeness in (lambda pod: pod.name, lambda pod: pod.requests, lambda pod: None):
        alike: dict[Hashable, deque[Pod]] = {}
        for pod in left.values():
            alike.setdefault((next(_workloads_of(pod)), likeness(pod)), deque()).append(pod)
        for pod in (pod for pod in new if left and pod.uid not in nodes):
            if found := alike.get((next(_workloads_of(pod)), likeness(pod))):
                nodes[pod.uid] = left.pop(found.popleft().uid).node_name
    return [replace(pod, nominated_node=nodes[pod.uid]) if pod.uid in nodes else pod for pod in new]


def _workloads_of(pod: Pod) -> Iterator[tuple[str, str, str]]:
    """The outermost first."""
    owner, labels = pod.owner, pod.labels
    yield from ((kind, pod.namespace, labels[key]) for kind, key in OPERATED.items() if key in labels)
    for kind, key in REVISIONED.items():
        if owner and owner.kind == "ReplicaSet" and key in labels:
            yield kind, pod.namespace, owner.name.removesuffix(f"-{labels[key]}")
    if owner:
        yield owner.kind, pod.namespace, owner.name
    yield "Pod", pod.namespace, pod.name
