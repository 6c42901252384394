"""Whether a job is within its Queue's limit, and those of the Queues above that.

A plan looks at the use as it will be, once the leaving pods have gone. A Binding must be within the limit
as things are, since a pod counts until it has gone.
"""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from berth.engine.reasons import OverLimit
from berth.engine.sharing.charges import depends_on_the_node
from berth.engine.sharing.shares import Ask, asks_of
from berth.model.pods.pod import Pod
from berth.model.policies.queue import TeamQueue
from berth.model.workloads.groupings import Namespace
from berth.plugins import Change, Cluster, Event, Ints, Plugin, Rejection, Rows
from berth.plugins.devices.wants import claims_of
from berth.plugins.fixable import Fixable, Soon
from berth.state.accounts import Status, sum_of
from berth.state.reservations import Purpose


def over_limit(pods: Sequence[Pod], cluster: Cluster, now: bool = False) -> OverLimit | None:
    """For pods that start together. `now` counts the leaving pods too."""
    if not cluster.quotas.active:
        return None
    for ask in asks_of(pods, cluster):
        if fact := ask_over_limit(ask, pods[0], cluster, now, is_gang=len(pods) > 1):
            return fact
    return None


def ask_over_limit(
    ask: Ask, pod: Pod, cluster: Cluster, now: bool = False, is_gang: bool = False
) -> OverLimit | None:
    """`pod` is any pod of the job."""
    for queue in cluster.quotas.tree.path(ask.queue.name):
        if not queue.limit:
            continue
        later, leaving = _beyond(queue, ask, pod, cluster), cluster.quotas.account(queue.name).leaving
        over = {name: n + leaving.get(name, 0) for name, n in later.items()} if now else later
        if excess := {name: n for name, n in over.items() if n > 0}:
            asked = _asked(ask, pod, cluster)
            return OverLimit(
                queue.name,
                {name: queue.limit[name] for name in excess},
                {name: asked[name] for name in excess},
                {name: later[name] for name in excess if later[name] > 0},
                is_gang,
                awaits_stopping_pods=max(later.values()) <= 0,
            )
    return None


def excess_of(pods: Sequence[Pod], cluster: Cluster) -> dict[str, int]:
    """By how much these pods are over any limit, with the leaving pods counted."""
    excess: dict[str, int] = {}
    for ask in asks_of(pods, cluster):
        for queue in cluster.quotas.tree.path(ask.queue.name):
            leaving = cluster.quotas.account(queue.name).leaving
            for name, n in _beyond(queue, ask, pods[0], cluster).items():
                excess[name] = max(excess.get(name, 0), n + leaving.get(name, 0))
    return {name: n for name, n in excess.items() if n > 0}


def could_free_enough(over: OverLimit, ask: Ask, cluster: Cluster) -> bool:
    """Whether the Queue's pods of lower priority hold as much as the job is over the limit by."""
    account = cluster.quotas.account(ask.queue.name)
    return all(
        account.expected(name) - account.expected(name, ask.priority) >= n for name, n in over.excess.items()
    )


def is_limited(queue: TeamQueue, cluster: Cluster) -> bool:
    return any(each.limit for each in cluster.quotas.tree.path(queue.name))


def _beyond(queue: TeamQueue, ask: Ask, pod: Pod, cluster: Cluster) -> dict[str, int]:
    """For each limit on what the job wants, how far beyond it the Queue would be once its leaving pods go."""
    if not queue.limit:
        return {}
    asked, taken = _asked(ask, pod, cluster), _taken(queue, ask, pod, cluster)
    return {
        name: taken.get(name, 0) + asked[name] - most for name, most in queue.limit.items() if name in asked
    }


def _asked(ask: Ask, pod: Pod, cluster: Cluster) -> dict[str, int]:
    """A gang asks for all its minResources with its first pod, or two drivers could starve each other."""
    unspent = cluster.quotas.unspent(pod.gang, ask.queue.name) if pod.gang else {}
    return {**ask.amounts, **{name: max(n, ask.amounts.get(name, 0)) for name, n in unspent.items()}}


def _taken(queue: TeamQueue, ask: Ask, pod: Pod, cluster: Cluster) -> dict[str, int]:
    """All that counts toward the limit against this job, the leaving pods aside."""
    quotas, table = cluster.quotas, cluster.reservations
    account = quotas.account(queue.name)
    taken = sum_of(account.running, account.nominated, account.unspent)
    if pod.gang is not None and quotas.gang_use(pod.gang, ask.queue.name):
        own = quotas.unspent(pod.gang, ask.queue.name)
        taken = sum_of(taken, {name: -n for name, n in own.items()})
    if (holding := quotas.holding(pod.uid)) is not None and holding.status is Status.NOMINATED:
        return taken
    waiting = [t for t in table.tiers() if t.purpose is Purpose.WAITING and t.queue == ask.queue.name]
    if not waiting:
        return taken
    yields, own_row = table.yielding_to(pod), table.get(pod.uid)
    ahead = {tier.terms for tier in waiting if not yields(tier)} - {own_row and own_row.terms}
    return sum_of(taken, *(terms.amounts for terms in ahead if terms))


class KnownQueue(Fixable):
    """Holds a pod back while its Queue is not known, or is not valid. Every profile has it, unnamed."""

    wakes_on = Change.NAMESPACE_LABELS

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        return None

    def admit(self, pod: Pod, cluster: Cluster) -> str | None:
        if not cluster.quotas.active:
            return None
        if cluster.objects.get(Namespace, pod.namespace) is None:
            return Soon(
                f"Berth has yet to see the namespace {pod.namespace}, which says what Queue it is in."
            )
        queue = cluster.quotas.queue_of(pod)
        return queue.problem and f"Its Queue {queue.name} is not valid: {queue.problem}."

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        return self.admit(pod, cluster) is None


class LimitsByNode(Plugin):
    """Keeps a pod off the nodes where it would cost more than the limit has left.

    That matters only if the cost depends on the node, as that of a claim for all devices does.
    """

    wakes_on = Change.POD_REMOVED | Change.POD_SHRUNK | Change.POD_TERMINATING | Change.DEVICES

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        return pod.load, tuple(claim.needs for claim in claims_of(pod, cluster))

    def applies(self, pod: Pod, cluster: Cluster) -> bool:
        quotas = cluster.quotas
        return depends_on_the_node(pod, cluster) and is_limited(quotas.queue_of(pod), cluster)

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        quotas, [ask] = cluster.quotas, asks_of([pod], cluster)
        holding = quotas.holding(pod.uid)
        counted = holding.charge.total if holding and holding.status is Status.NOMINATED else {}
        for queue in quotas.tree.path(ask.queue.name):
            taken = _taken(queue, ask, pod, cluster)
            for name, most in queue.limit.items():
                cost, left = self._costs(pod, name, cluster), most - taken.get(name, 0) + counted.get(name, 0)
                # What the pod costs anywhere is judged before any node is.
                if name not in ask.amounts or ask.amounts[name] <= left:
                    reason = f"node(s) would take Queue {queue.name} over its limit of {name}"
                    yield Rejection((cost > left) & (cost > 0), reason)

    def _costs(self, pod: Pod, name: str, cluster: Cluster) -> Ints:
        def compute(rows: Rows) -> Ints:
            asks = (asks_of([unplaced], cluster, node.name)[0] for node in cluster.nodes.at(rows))
            return np.array([ask.amounts.get(name, 0) for ask in asks], np.int64)

        unplaced = replace(pod, uid="")
        sharing = tuple(claim.allocation for claim in claims_of(pod, cluster))
        key = LimitsByNode, cluster.quotas.recounts, name, self.signature(pod, cluster), sharing
        return cluster.nodes.by_load(key, compute)


LIMITS_BY_NODE = LimitsByNode()
