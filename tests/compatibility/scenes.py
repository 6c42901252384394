"""Small scenes that both the tour and the fixtures play, on a stage with no controllers and no kubelets."""

from berth.testing import node, pod
from tests.support.harness import Cluster
from tests.support.parts import rebalancing, team, tolerating, workload

_READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
_REPLICAS = 3


def queue(name: str, guaranteed: dict | None = None, limit: dict | None = None, **spec) -> dict:
    """A Queue for the pods labelled `queue: <name>`, in any namespace."""
    chooses = {"namespaceSelector": {}, "podSelector": {"matchLabels": {"queue": name}}}
    return team(name, guaranteed, limit, **chooses | spec)[1]


def own_node(name: str, pool: str, cpu: int = 4) -> dict:
    """A node of the pool. Its taint keeps the pods of other scenes away."""
    return node(name, cpu=cpu, labels={"pool": pool}, taints=["scene:NoSchedule"])


def in_pool(pool: str) -> dict:
    return {"nodeSelector": {"pool": pool}, "tolerations": [tolerating("scene", effect="NoSchedule")]}


def replica(replica_set: dict, name: str, **fields) -> dict:
    """A pod as the ReplicaSet's controller would make it."""
    template, metadata = replica_set["spec"]["template"], replica_set["metadata"]
    made = pod(name, labels=template["metadata"]["labels"], **fields)
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": metadata["name"], "uid": metadata["uid"]}
    made["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    made["spec"] |= template["spec"]
    return made


def start_a_move(cluster: Cluster, name: str, **policy_fields) -> None:
    """Adds a healthy ReplicaSet whose pod `<name>-0` is outside its pool, and a policy that repairs that."""
    counts = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), _REPLICAS)
    wanted = workload("ReplicaSet", name, _REPLICAS, pod(name, cpu=1, spec=in_pool(name)))
    replica_set = cluster.create(wanted | {"status": counts | {"observedGeneration": 1}})
    cluster.add(own_node(f"{name}-source", "another"), own_node(f"{name}-target", name))
    for number in range(_REPLICAS):
        on = f"{name}-target" if number else f"{name}-source"
        cluster.add(replica(replica_set, f"{name}-{number}", on=on, status=_READY))
    cluster.add(rebalancing("Repair", name=name, podSelector={"matchLabels": {"app": name}}, **policy_fields))
