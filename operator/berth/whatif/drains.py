"""Drains nodes as `kubectl drain` would, and says what a drain by taint would do otherwise.

Pods leave in rounds. A budget lets a few go, and each gives its place back once its replacement has a node.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from berth.model.eviction import DrainRule, belongs_to_node, exemption, protected_until, rules_for, triggers
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.resource_quota import refusal_of
from berth.model.successor import replacement_of
from berth.model.taint import NO_EXECUTE, Taint
from berth.model.text import timestamp
from berth.whatif.adoption import as_admitted
from berth.whatif.budgets import Allowance, Budgets
from berth.whatif.claims import with_new_volumes
from berth.whatif.devices import claims_after
from berth.whatif.world import Stage


@dataclass
class _Line:
    """The pods that one budget covers."""

    allowance: Allowance
    waiting: deque[Pod] = field(default_factory=deque)
    missing: list[Pod] = field(default_factory=list)
    """Evicted, and not replaced yet."""


class Drain:
    """For the length of one transaction."""

    def __init__(self, nodes: Sequence[Node], stage: Stage) -> None:
        self._stage, cluster = stage, stage.cluster
        self.pods: list[Pod] = []
        """All that must go elsewhere."""
        for node in nodes:
            cluster.put(replace(node, cordoned=True))
            for pod in [pod for pod in cluster.pods.on(node.name) if not belongs_to_node(pod)]:
                if pod.terminating:
                    cluster.delete(pod.uid)
                    for claim in claims_after(pod, cluster):
                        cluster.put(claim)
                else:
                    self.pods.append(pod)
        if any(pod.owner is None for pod in self.pods):
            stage.world.note("that drained pods with no controller would not be recreated")
        self.successors = {
            pod.uid: as_admitted(replacement_of(pod, cluster.objects.get), stage) for pod in self.pods
        }
        self._free: list[Pod] = []
        self._refused: list[tuple[Pod, str]] = []
        self._lines: dict[tuple[str, str], _Line] = {}
        budgets = Budgets(stage.world.objects["PodDisruptionBudget"], cluster, stage.pending)
        for pod in self.pods:
            self._line_up(pod, budgets.over(pod))

    @property
    def unfinished(self) -> bool:
        return any(line.waiting for line in self._lines.values())

    def next_round(self) -> list[Pod]:
        """The pods that may be evicted now."""
        going, self._free = self._free, []
        for line in self._lines.values():
            # A replacement has the UID of the pod that it replaces.
            line.missing = [p for p in line.missing if not (p.owner and self._stage.cluster.get(p.uid))]
            while line.waiting and len(line.missing) < line.allowance.disruptions:
                line.missing.append(line.waiting.popleft())
                going.append(line.missing[-1])
        return going

    def replacement(self, pod: Pod) -> Pod:
        return created(self.successors[pod.uid], pod, self._stage)

    def blocked(self) -> Iterator[tuple[Pod, str]]:
        yield from self._refused
        for line in self._lines.values():
            when = (
                "more, since the pods evicted before it are not replaced"
                if line.missing
                else "disruption now"
            )
            why = f"It cannot be evicted: PodDisruptionBudget {line.allowance.name} allows no {when}."
            yield from ((pod, why) for pod in line.waiting)

    def _line_up(self, pod: Pod, allowances: list[Allowance]) -> None:
        if not allowances:
            self._free.append(pod)
        elif len(allowances) == 1:
            [only] = allowances
            self._lines.setdefault((pod.namespace, only.name), _Line(only)).waiting.append(pod)
        else:
            names = ", ".join(sorted(each.name for each in allowances))
            self._refused.append(
                (pod, f"It cannot be evicted: it has more than one PodDisruptionBudget ({names}).")
            )


def created(successor: Pod, pod: Pod, stage: Stage) -> Pod:
    """With new volumes in the place of the pod's ephemeral ones."""
    claims = (*successor.volumes.claims, *(use for use in pod.volumes.claims if use.ephemeral))
    coming = replace(successor, volumes=replace(successor.volumes, claims=claims))
    return with_new_volumes(coming, stage.cluster, stage.world.note)


def staying(
    pods: Sequence[Pod], stage: Stage, served: frozenset[str], now: float
) -> Iterator[tuple[Pod, str]]:
    """The pods that the cluster's EvictionPolicies would leave where they are, and why."""
    cluster = stage.cluster
    rules = [rule for rule in cluster.objects.all(DrainRule) if not rule.spec.dry_run]
    governed = [Taint(t.key, t.value or "", t.effect) for rule in rules for t in rule.spec.taints]
    for pod in pods if rules else ():
        node = cluster.nodes.get(pod.node_name)
        assert node is not None
        own = rules_for(pod, cluster.objects.namespace_labels(pod.namespace), rules)
        present = [taint for taint in node.taints if any(rule.governing(taint) for rule in rules)]
        refusal = refusal_of(pod, cluster.objects)
        reasons = {t: _why_it_stays(pod, t, own, served, now, refusal) for t in present or governed}
        # Of the taints that a node has, any one is enough to evict. Of the others, any one may be chosen.
        if (all if present else any)(reasons.values()):
            taint, why = next((taint, why) for taint, why in reasons.items() if why)
            yield pod, f"It would stay despite the taint {taint.key}:{taint.effect}: {why}."


def _why_it_stays(
    pod: Pod, taint: Taint, rules: list[DrainRule], served: frozenset[str], now: float, refusal: str | None
) -> str | None:
    if pod.spec.scheduler_name not in served:
        # Kubernetes' own controller sees to NoExecute.
        return (
            None if taint.effect == NO_EXECUTE else f"it belongs to the scheduler {pod.spec.scheduler_name}"
        )
    trigger = next(triggers(pod, taint, rules), None)
    if trigger is None:
        return "it tolerates the taint" if pod.tolerates(taint) else "no policy chooses it"
    if trigger.rule is not None and trigger.rule.problem is not None:
        return f"EvictionPolicy {trigger.rule.name} is not valid"
    until = protected_until(pod, trigger)
    protected = f"it is annotated against disruption until {timestamp(until)}" if until > now else None
    waits = trigger.rule and trigger.rule.spec.force_after_seconds is None and taint.effect != NO_EXECUTE
    return exemption(pod, trigger) or protected or (refusal if waits else None)
