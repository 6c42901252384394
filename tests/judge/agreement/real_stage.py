"""Takes a scene's steps on the real control plane, with the real operator."""

from collections import Counter

from tests.judge import manifests
from tests.judge.agreement.forecast import Census, state_of
from tests.judge.scenes import SYSTEM_PRIORITY, Scene, Work
from tests.judge.stage import Stage
from tests.support import parts
from tests.support.harness import Cluster
from tests.support.operators import Operator


class RealStage(Stage):
    def __init__(self, cluster: Cluster, berth: Operator, scene: Scene) -> None:
        super().__init__()
        self._cluster, self._berth = cluster, berth
        works = (step for step in scene if isinstance(step, Work) and step.priority != SYSTEM_PRIORITY)
        for name, work in {manifests.priority_class_name(work): work for work in works}.items():
            policy = manifests.preemption_policy(work)
            cluster.add(parts.manifest("PriorityClass", name, value=work.priority, preemptionPolicy=policy))

    def apply(self, *objects) -> None:
        for manifest in objects:
            kind, name = manifest["kind"], manifest["metadata"]["name"]
            if (present := self._cluster.find(kind, name)) is None:
                self._cluster.create(manifest)
            else:
                spec = (
                    _queue_patch(present["spec"], manifest["spec"]) if kind == "Queue" else manifest["spec"]
                )
                self._cluster.patch(kind, name, {"spec": spec})

    def delete(self, *objects) -> None:
        for kind, name in ((each["kind"], each["metadata"]["name"]) for each in objects):
            if self._cluster.find(kind, name):
                self._cluster.delete(kind, name)

    def delete_oldest_running_pod(self, work: str) -> None:
        own = self._cluster.list("Pod", labels=f"{manifests.WORK}={work}")
        if running := [pod["metadata"] for pod in own if _state_of(pod) == "running"]:
            self._cluster.delete("Pod", min(running, key=lambda each: each["creationTimestamp"])["name"])

    def fail_node(self, name: str) -> None:
        """The real node controller taints it and has its pods deleted, once its status is unknown."""
        self._cluster.patch(
            "Node", name, {"metadata": {"annotations": {"sandbox.berth.dev/no-kubelet": "true"}}}
        )
        self._cluster.patch_status("Node", name, {"conditions": [{"type": "Ready", "status": "Unknown"}]})

    def remove_node(self, name: str) -> None:
        self._cluster.delete("Node", name)

    def restart_berth(self) -> None:
        self._berth.kill()
        self._berth.start()

    def serve_metrics(self) -> None:
        self._cluster.sandbox.start_metrics()

    def census(self) -> Census:
        states = (
            (pod["metadata"]["labels"][manifests.WORK], _state_of(pod)) for pod in self._cluster.list("Pod")
        )
        return Counter(f"{work} {state}" for work, state in states if state)


def _queue_patch(old: dict, new: dict) -> dict:
    """A merge patch keeps any amount that it does not set to None."""
    return new | {
        part: dict.fromkeys(old.get(part, ())) | new.get(part, {}) for part in ("guaranteed", "limit")
    }


def _state_of(pod: dict) -> str:
    """A pod that has finished has none. One that Berth has yet to look at matches no forecast."""
    is_bound = "nodeName" in pod["spec"]
    if pod["status"]["phase"] in ("Succeeded", "Failed"):
        return ""
    if not (is_bound or pod["status"].get("conditions")):
        return "untried"
    return state_of(is_bound, "deletionTimestamp" in pod["metadata"])
