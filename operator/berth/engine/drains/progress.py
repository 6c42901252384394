"""How far a drain has come: what its nodes still hold, and why."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from berth.engine.decisions import DrainNews
from berth.engine.drains.cases import Cases, State
from berth.engine.mechanisms import Core
from berth.model.nodes.node import Node
from berth.model.nodes.taint import NO_EXECUTE
from berth.model.pods.pod import Pod
from berth.model.policies.eviction import DrainRule, belongs_to_node, triggers
from berth.state.cluster import Cluster

_SUMMARY_DELAY = 1.0


class Remainder(NamedTuple):
    """What the nodes with one policy's taints hold, besides the pods that belong to a node."""

    by_node: dict[str, int]
    stranded: Counter[str]
    """By scheduler name, the pods that the policy would drain if they were Berth's. Nothing moves them."""


def remainder_of(rule: DrainRule, cluster: Cluster, serves: Callable[[Pod], bool]) -> Remainder:
    remainder = Remainder({}, Counter())
    for node in cluster.nodes:
        if node.taints and any(map(rule.governing, node.taints)):
            pods = [pod for pod in cluster.pods.on(node.name) if not belongs_to_node(pod)]
            remainder.by_node[node.name] = len(pods)
            foreign = (pod for pod in pods if not (serves(pod) or pod.terminating))
            remainder.stranded.update(_stranded(foreign, node, rule, cluster))
    return remainder


def _stranded(pods: Iterator[Pod], node: Node, rule: DrainRule, cluster: Cluster) -> Iterator[str]:
    # Kubernetes' own controller sees to NoExecute.
    taints = [taint for taint in node.taints if taint.effect != NO_EXECUTE]
    for pod in pods:
        is_chosen = rule.choice.matches(pod, cluster.objects.namespace_labels(pod.namespace))
        if is_chosen and any(any(triggers(pod, taint, [rule])) for taint in taints):
            yield pod.spec.scheduler_name


class Summaries:
    """Tells each drained node what remains on it. That names no pods, since anyone may read it."""

    def __init__(self, core: Core, cases: Cases, serves: Callable[[Pod], bool]) -> None:
        self._core, self._cluster, self._cases, self._serves = core, core.cluster, cases, serves
        self.told: dict[str, str] = {}
        """By node."""

    def soon(self, node: str) -> None:
        """Schedules a summary for the node.

        The first comes at once, so that a script does not read the last drain's `Drained` for long.
        """
        timers = self._core.timers
        delay = _SUMMARY_DELAY if node in self.told else 0.0
        timers.no_later((self, node), timers.now + delay, partial(self._tell, node))

    def _tell(self, name: str) -> None:
        node, before = self._cluster.nodes.get(name), self.told.pop(name, None)
        if node is not None and (summary := self._summary(node)):
            self.told[name] = summary
            if summary != before:
                self._core.outbox.append(DrainNews(node, summary))

    def _summary(self, node: Node) -> str | None:
        rules = self._cluster.objects.all(DrainRule)
        names = sorted(r.name for r in rules if not r.spec.dry_run and any(map(r.governing, node.taints)))
        if not names:
            return None
        counts = Counter(map(self._standing, self._cluster.pods.on(node.name)))
        listed = ", ".join(f"{count} {what}" for what, count in sorted(counts.items()))
        return f"EvictionPolicy {', '.join(names)} drains this node. Pods that remain: {listed or 'none'}."

    def _standing(self, pod: Pod) -> str:
        states = [case.state for case in self._cases.of(pod.uid).values() if not case.dry]
        if pod.terminating or State.DONE in states:
            return "terminating"
        if belongs_to_node(pod):
            return "of DaemonSets or static"
        if not self._serves(pod):
            return f"of the scheduler {pod.spec.scheduler_name}"
        if not states:
            return "that tolerate the taint or that no policy chooses"
        if any(state.waiting for state in states):
            return "waiting"
        return "exempt" if State.EXEMPT in states else "blocked"
