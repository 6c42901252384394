"""Berth's engine, kept in the oracle's cluster: it answers for a pod, and the answer is then undone."""

from collections.abc import Sequence

from berth.engine.decisions import PreBind, Preempt, Report
from berth.engine.settings import Settings
from berth.plugins import Plugin
from berth.plugins.custom.guard import PluginError
from berth.testing.builders import Manifest
from berth.testing.cluster import make_cluster
from tests.conformance.answer import Answer
from tests.conformance.devices.verdict import faults_in
from tests.conformance.setups import Setup
from tests.support.parts import promised


class Engine:
    def __init__(self, setup: Setup, plugins: Sequence[Plugin] = ()) -> None:
        # The nominees' scheduler is the oracle, which is not racing for their room.
        alone = Settings(seed=0, contention_wait=0)
        self._cluster = make_cluster(*setup.manifests, plugins=[*setup.plugins(), *plugins], settings=alone)
        self._objects: dict[str, Manifest] = {}

    def follow(self, objects: dict[str, Manifest]) -> None:
        """Applies only what has changed, so the state is built up event by event as in the operator."""
        self._cluster.delete(*(old for key, old in self._objects.items() if key not in objects))
        for key, new in objects.items():
            if self._objects.get(key) is not new:
                # Nominees are there to be respected, not to be scheduled.
                self._cluster.put(_for("another", new) if new["kind"] == "Pod" else new)
        self._objects = objects
        self._cluster.run()

    def answer(self, pod: Manifest, oracle: Answer) -> Answer:
        pod = _for("berth", pod)
        try:
            outcome = self._cluster.assess(pod)
        except PluginError as error:
            return Answer(message=str(error))
        answer = self._decide(pod)
        answer.scores, answer.reasons = outcome.scores, outcome.reasons
        nodes = (made["metadata"]["name"] for made in self._objects.values() if made["kind"] == "Node")
        answer.feasible = [node for node in nodes if node not in outcome.reasons]
        if oracle.node and oracle.node != answer.node and pod["spec"].get("volumes"):
            # Volumes can be compared only on one node, and a nomination takes Berth to the oracle's.
            answer.volumes = self._decide(pod | {"status": {"nominatedNodeName": oracle.node}}).volumes
        return answer

    def _decide(self, pod: Manifest) -> Answer:
        cluster, answer, writes = self._cluster, Answer(), ()
        cluster.put(pod)
        for decision in cluster.run():
            if isinstance(decision, Report):
                answer.message, answer.nominated = (
                    decision.message.partition(" Nearest: ")[0],
                    decision.nominated_node or None,
                )
            elif isinstance(decision, Preempt):
                answer.victims = sorted(victim.name for victim in decision.victims)
            elif isinstance(decision, PreBind):
                answer.volumes = promised(decision)
                writes += decision.patches
        # A pod that waits for claims that are steered already has a node, and no decision says which.
        if assumed := cluster.scheduler.cluster.get(pod["metadata"]["uid"]):
            answer.node = assumed.node_name
            answer.faults = faults_in(writes, pod, answer.node, self._objects)
        cluster.delete(pod)
        if answer.nominated:
            # The victims are spared. Going and coming back makes the engine forget that they were doomed.
            for made in self._objects.values():
                if made["kind"] == "Pod" and made["spec"].get("nodeName") == answer.nominated:
                    cluster.delete(made)
                    cluster.put(_for("another", made))
        cluster.run()
        return answer


def _for(scheduler: str, pod: Manifest) -> Manifest:
    return pod | {"spec": pod["spec"] | {"schedulerName": scheduler}}
