"""Holds back a pod that would take its Queue over its limit. Every profile has it, unnamed."""

from collections.abc import Hashable, Mapping

from berth.model.policies.queue import TeamQueue
from berth.model.values.quantity import spelled
from berth.model.workloads.groupings import Namespace
from berth.plugins import Change, Cluster, Event, Pod
from berth.plugins.fixable import Fixable, Soon
from berth.state.quotas import Ask, is_system


class OverQuota(str):
    __slots__ = ()


class QueueLimits(Fixable):
    wakes_on = (
        Change.POD_REMOVED | Change.POD_SHRUNK | Change.POD_TERMINATING | Change.POD_LABELS | Change.DEVICES
    )

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        return cluster.quotas.demand(pod)

    def admit(self, pod: Pod, cluster: Cluster) -> str | None:
        if not cluster.quotas.active or is_system(pod):
            return None
        if cluster.objects.get(Namespace, pod.namespace) is None:
            return Soon(
                f"Berth has yet to see the namespace {pod.namespace}, which says what Queue it is in."
            )
        ask = cluster.quotas.ask_of(pod)
        if ask.queue.problem is not None:
            return f"Its Queue {ask.queue.name} is not valid: {ask.queue.problem}."
        return over_quota(ask, cluster)

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        return self.admit(pod, cluster) is None


def over_quota(ask: Ask, cluster: Cluster, who: str = "It") -> OverQuota | None:
    if not ask.queue.limit or not (excess := cluster.quotas.excess(ask)):
        return None
    queue: TeamQueue = ask.queue
    limits = _listed({name: queue.limit[name] for name in excess})
    text = f"{who} would take Queue {queue.name} over its limit of {limits}."
    if too_large := {name: ask.amounts[name] for name in excess if ask.amounts[name] > queue.limit[name]}:
        return OverQuota(f"{text} That must be at least {_listed(too_large)}.")
    return OverQuota(f"{text} The Queue's pods must free {_listed(excess)}, or the limit must rise by that.")


def _listed(amounts: Mapping[str, int]) -> str:
    return " and ".join(f"{spelled(name, amount)} {name}" for name, amount in amounts.items())
