"""The cluster at one moment."""

from collections import defaultdict
from typing import NamedTuple

from tests.soak.checker import fields as f

PATHS = {
    "Pod": "/api/v1/pods",
    "Node": "/api/v1/nodes",
    "Claim": "/api/v1/persistentvolumeclaims",
    "Volume": "/api/v1/persistentvolumes",
    "Budget": "/apis/policy/v1/poddisruptionbudgets",
    "PodGroup": "/apis/scheduling.x-k8s.io/v1alpha1/podgroups",
    "SchedulingPolicy": "/apis/berth.dev/v1alpha1/schedulingpolicies",
    "EvictionPolicy": "/apis/berth.dev/v1alpha1/evictionpolicies",
    "RebalancePolicy": "/apis/berth.dev/v1alpha1/rebalancepolicies",
    "Deployment": "/apis/apps/v1/deployments",
    "ReplicaSet": "/apis/apps/v1/replicasets",
    "StatefulSet": "/apis/apps/v1/statefulsets",
    "Job": "/apis/batch/v1/jobs",
    "Queue": "/apis/berth.dev/v1alpha1/queues",
}
DEVICE_API = "/apis/resource.k8s.io/v1"
DEVICE_PATHS = {
    "ResourceClaim": f"{DEVICE_API}/resourceclaims",
    "ResourceSlice": f"{DEVICE_API}/resourceslices",
    "DeviceClass": f"{DEVICE_API}/deviceclasses",
}
"""Served from Kubernetes 1.34."""


class Quorum(NamedTuple):
    """Pending pods, of which `need` must be placed at once. A lone pod is a quorum of one."""

    name: str
    pods: list
    need: int
    topology_key: str | None = None
    peers: tuple = ()
    """The members that hold a node already."""

    @property
    def priority(self):
        return f.priority(self.pods[0])


class View:
    def __init__(self):
        self.all = defaultdict(dict)
        """By kind and name."""
        self.on = defaultdict(dict)
        """The pods that have not finished, by node and name. The pending ones are under None."""
        self.members = defaultdict(dict)
        """The same, by gang."""

    def put(self, kind, thing):
        self.drop(kind, thing)
        self.all[kind][f.name(thing)] = thing
        if kind == "Pod" and not f.is_finished(thing):
            self.on[f.node_of(thing)][f.name(thing)] = self.members[f.gang_of(thing)][f.name(thing)] = thing

    def drop(self, kind, thing):
        old = self.all[kind].pop(f.name(thing), None)
        if kind == "Pod" and old:
            self.on[f.node_of(old)].pop(f.name(old), None)
            self.members[f.gang_of(old)].pop(f.name(old), None)

    def every(self, kind):
        return self.all[kind].values()

    def quorum(self, gang):
        """What the gang has yet to place, or None if it has no PodGroup."""
        group = self.all["PodGroup"].get(gang)
        if group is None:
            return None
        peers = tuple(pod for pod in self.members[gang].values() if f.node_of(pod))
        pending = [pod for pod in self.members[gang].values() if not f.node_of(pod) and not f.is_leaving(pod)]
        need = group["spec"]["minMember"] - sum(not f.is_leaving(pod) for pod in peers)
        return Quorum(gang, pending, max(need, 0), f.annotations(group).get(f.TOPOLOGY_KEY), peers)

    def policy_of(self, pod):
        """The spec of the SchedulingPolicy that chooses it, or an empty one."""
        specs = (policy["spec"] for policy in self.every("SchedulingPolicy"))
        return next((spec for spec in specs if f.selects(spec.get("podSelector"), pod)), {})

    def spare(self, budget):
        """How many more of its pods may go."""
        guarded = (pod for pod in self.every("Pod") if f.selects(budget["spec"]["selector"], pod))
        return sum(map(f.is_healthy, guarded)) - budget["spec"]["minAvailable"]

    def budgets_of(self, pod):
        return [budget for budget in self.every("Budget") if f.selects(budget["spec"]["selector"], pod)]
