"""Removing pods of lower priority. Between Queues, priority decides only where no ration is at stake."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from berth.engine.core.victims import Fate, Victim
from berth.engine.mechanisms import Core
from berth.engine.planner.ways.way import Level, Site, WayToMakeRoom
from berth.engine.sharing.shares import Ask, Standing, is_above_queues
from berth.model.gangs.upstream_gangs import group_of
from berth.model.pods.pod import Pod
from berth.model.pods.rank import may_displace
from berth.model.policies.queue import NO_QUEUE
from berth.model.values.quantity import PODS
from berth.plugins import Cluster, Ints
from berth.state.quotas import EVERY_QUEUE

PREEMPTION = 1
"""The first part of its victims' ranks."""


class Preempt(WayToMakeRoom):
    def __init__(self, strongest: Pod, ask: Ask, standing: Standing, core: Core) -> None:
        """No other member of the job may displace a pod that the `strongest` may not."""
        self._strongest, self._ask, self._standing = strongest, ask, standing
        self._core, self._cluster, self._quotas = core, core.cluster, core.cluster.quotas
        self._ignores_queues = not self._quotas.active or is_above_queues(strongest, core.cluster)

    def levels(self) -> Iterator[Level]:
        for priority in self._cluster.pods.outranked_by(self._strongest):
            yield Level((PREEMPTION, priority), partial(self._most, priority))

    def candidate(self, victim: Victim, site: Site) -> bool:
        pod = site.member.pod
        if not (site.member.profile.preempts and is_outranked(victim, pod, self._cluster)):
            return False
        if not (self._ignores_queues or all(map(self._is_for_priority_to_decide, victim.pods))):
            return False
        victim.fate, victim.rank = Fate.PREEMPTED, (PREEMPTION, victim.priority)
        return True

    def _most(self, priority: int, resource: str) -> Ints:
        pods, quotas = self._cluster.pods, self._quotas
        held = pods.requested_at(priority, resource)
        if self._ignores_queues or self._standing is Standing.OUTSIDE:
            return held
        if resource == PODS or resource not in quotas.tree.lent:
            return held
        own = quotas.held_on_nodes(self._ask.queue.name, resource)
        most: Ints = np.minimum(
            held, pods.requested(resource) - quotas.held_on_nodes(EVERY_QUEUE, resource) + own
        )
        return most

    def _is_for_priority_to_decide(self, other: Pod) -> bool:
        quotas = self._quotas
        if not quotas.serves(other) or (queue := quotas.queue_of(other)).name == self._ask.queue.name:
            return True
        if queue is NO_QUEUE:
            return self._standing is not Standing.BORROWING or not outranks_a_queued_pod(other, self._core)
        # A borrower's victim could preempt a covered job in its own Queue, which would reclaim from the
        # borrower, and the three would take turns for ever.
        if queue.problem or self._standing is Standing.BORROWING:
            return False
        job = self._core.cover.job_of(other)
        return job is None or quotas.tree.lent.isdisjoint(job.kind.size)


def outranks_a_queued_pod(pod: Pod, core: Core) -> bool:
    """Its replacement could preempt that pod, which could reclaim from a borrower, and so on."""
    quotas = core.cluster.quotas
    running = (priority for name in quotas.tree.by_name for priority in quotas.account(name).by_priority)
    return any(each < pod.priority for each in (*running, *core.queue.line.lowest_priorities()))


def is_outranked(victim: Victim, pod: Pod, cluster: Cluster) -> bool:
    """A group of Kubernetes' own may have a priority, which then counts too."""
    gang = victim.pods[0].spec.gang
    group = gang and group_of(gang, cluster.objects.get)
    if group and group.priority is not None and not may_displace(pod, group.priority):
        return False
    return may_displace(pod, victim.priority)
