"""A second namespace during the handover, with a Queue at its limit, a move, and a policy's defaults."""

from berth.sandbox import HOLD_TERMINATION
from berth.testing import node, pod
from tests.support.harness import Cluster
from tests.support.parts import manifest, rebalancing, team, workload

NAMESPACE = "vision"
GPU, GPU_LIMIT = "example.com/gpu", 2
MOVED, TARGET = "db-0", "db-target"
PLAIN_POLICY = manifest(
    "EvictionPolicy", "plain", spec={"taints": [{"key": "retired", "effect": "NoSchedule"}]}
)
"""It leaves out `requireReplacement`, so the release's default is stored."""


def begin(cluster: Cluster) -> None:
    """While the release leads."""
    _, queue = team(NAMESPACE, {GPU: 1}, {GPU: GPU_LIMIT})
    cluster.patch("Namespace", NAMESPACE, {"metadata": {"labels": {"team": NAMESPACE}}})
    cluster.add(node("gpus", resources={GPU: 8}), queue)
    cluster.apply(PLAIN_POLICY)
    cluster.wait_policy(NAMESPACE, kind="Queue")
    cluster.add(*(pod(f"trainer-{number}", resources={GPU: 1}) for number in range(GPU_LIMIT + 1)))
    cluster.wait_unscheduled(f"trainer-{GPU_LIMIT}", "over its limit")
    cluster.wait_for(lambda: cluster.get("Queue", NAMESPACE)["status"]["waiting"] == 1)
    _start_a_move(cluster)


def finish(cluster: Cluster) -> None:
    """Once today's code leads."""
    cluster.patch("Pod", MOVED, {"metadata": {"annotations": {HOLD_TERMINATION: None}}})
    cluster.delete("Pod", "trainer-0")
    cluster.wait_bound(f"trainer-{GPU_LIMIT}")
    cluster.wait_for(lambda: cluster.get("Queue", NAMESPACE)["status"]["waiting"] == 0)
    cluster.wait_for(lambda: not cluster.get("RebalancePolicy", "tidy")["status"].get("moves"))

    # A GitOps tool applies the same file again, now under today's CRD.
    cluster.apply(PLAIN_POLICY)
    cluster.add(node("retired", labels={"pool": "retired"}))
    cluster.add(workload("ReplicaSet", "lone", 1, pod("lone", spec={"nodeSelector": {"pool": "retired"}})))
    [lone] = cluster.wait_for(lambda: cluster.placements(labels="app=lone"))
    cluster.kubectl("taint", "node", "retired", "retired:NoSchedule")
    cluster.wait_event(lone, "Evicted", "under EvictionPolicy plain")


def _start_a_move(cluster: Cluster) -> None:
    """A StatefulSet replaces a pod only once it has gone, so the move lasts as long as the pod is held."""
    pool = {"pool": "db"}
    cluster.add(*(node(f"db-node-{number}", labels=pool) for number in range(3)))
    cluster.add(workload("StatefulSet", "db", 3, pod("db", cpu=3, spec={"nodeSelector": pool})))
    cluster.wait_for(lambda: cluster.get("StatefulSet", "db")["status"].get("readyReplicas") == 3)
    cluster.patch("Pod", MOVED, {"metadata": {"annotations": {HOLD_TERMINATION: "true"}}})
    cluster.add(node(TARGET, labels=pool))
    cluster.patch("Node", cluster.node_of(MOVED), {"metadata": {"labels": {"pool": None}}})
    cluster.add(rebalancing("Repair", podSelector={"matchLabels": {"app": "db"}}))
    cluster.wait_for(lambda: cluster.get("RebalancePolicy", "tidy").get("status", {}).get("moved") == 1)
    # The scores alone would send the replacement here.
    cluster.add(node("db-emptier", cpu=64, labels=pool))
