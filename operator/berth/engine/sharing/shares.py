"""How a job stands against its Queue's guarantee, and how far each Queue is over its share."""

from collections.abc import Iterable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from berth.model.pods.pod import Pod
from berth.model.pods.rank import is_system
from berth.model.policies.queue import NO_QUEUE, TeamQueue
from berth.model.values.frozen import EMPTY, shared
from berth.model.values.quantity import Resources
from berth.plugins import Cluster
from berth.state.accounts import Status, add_to, sum_of

Turn = tuple[float, ...]
"""The Queue with the lowest goes first."""
_OUTSIDE, _BORROWING = 1.5, 2.0
"""Turns. Those of jobs within a guarantee are from 0 to 1."""


class Ask(NamedTuple):
    """What a job would add to one Queue's use. An amount that counts already is 0."""

    queue: TeamQueue
    amounts: Resources
    priority: int


class Standing(Enum):
    OUTSIDE = auto()
    """It is in no Queue, or wants nothing that is lent. Only its priority speaks for it."""
    WITHIN = auto()
    """It keeps its Queue within the guarantee."""
    DISPLACING = auto()
    """It would be covered in the place of its Queue's jobs of lower priority."""
    BORROWING = auto()

    @property
    def is_covered(self) -> bool:
        return self in (Standing.WITHIN, Standing.DISPLACING)


def asks_of(pods: Iterable[Pod], cluster: Cluster, node: str = "") -> list[Ask]:
    """One for each Queue that these pods are in. The first is that of the first pod."""
    quotas, paid = cluster.quotas, set[tuple[str, str]]()
    by_queue: dict[str, tuple[TeamQueue, dict[str, int], int]] = {}
    for pod in pods:
        queue, charge = quotas.queue_of(pod), quotas.charge(pod, node or pod.node_name)
        _, amounts, _ = by_queue.setdefault(queue.name, (queue, {}, pod.spec.priority))
        holding = quotas.holding(pod.uid)
        _add(amounts, charge.own, is_counted=holding is not None and holding.status is not Status.LEAVING)
        for claim, devices in charge.shared:
            is_paid = (queue.name, claim) in paid or quotas.account(queue.name).pays_for(claim)
            _add(amounts, devices, is_paid)
            paid.add((queue.name, claim))
    return [Ask(queue, shared(amounts), priority) for queue, amounts, priority in by_queue.values()]


def ask_of(pod: Pod, cluster: Cluster, node: str = "") -> Ask:
    """For the pod's job. A member of a gang that lacks its quorum asks for all that the quorum does."""
    quotas = cluster.quotas
    if not quotas.active:
        return Ask(NO_QUEUE, EMPTY, pod.spec.priority)
    charge, gang = quotas.charge(pod, node), pod.gang
    if charge.shared or quotas.holding(pod.uid) is not None:
        [ask] = asks_of([pod], cluster, node)
    else:
        ask = Ask(quotas.queue_of(pod), charge.own, pod.spec.priority)
    if gang is None or not (needs := quotas.gang_needs.get(gang, {}).get(ask.queue.name)):
        return ask
    used = quotas.gang_use(gang, ask.queue.name)
    rest = {name: max(n - used.get(name, 0), ask.amounts.get(name, 0)) for name, n in needs.items()}
    return ask._replace(amounts=shared({**ask.amounts, **rest}))


def expect_gang(quorum: list[Pod], cluster: Cluster) -> None:
    """Notes that these waiting members must all start before their gang can run."""
    quotas, gang = cluster.quotas, quorum[0].gang
    if gang is not None and quotas.active:
        needs = {}
        for queue in {quotas.queue_of(pod).name for pod in quorum}:
            needs[queue] = dict(quotas.gang_use(gang, queue))
        for pod in (each for each in quorum if quotas.holding(each.uid) is None):
            add_to(needs[quotas.queue_of(pod).name], quotas.charge(pod).own)
        for amounts in needs.values():
            for name in amounts.keys() - quotas.tree.rationed:
                del amounts[name]
        quotas.expect(gang, needs)


def is_above_queues(pod: Pod, cluster: Cluster) -> bool:
    """A critical pod in no Queue preempts as it would with no Queues at all."""
    return is_system(pod) and cluster.quotas.queue_of(pod) is NO_QUEUE


def standing_of(ask: Ask, cluster: Cluster) -> Standing:
    answers, key = cluster.quotas.answers(ask.queue.name), (ask.amounts, ask.priority)
    standing: Standing = answers.get(key) or answers.remember(key, lambda: _standing_of(ask, cluster))
    return standing


def _standing_of(ask: Ask, cluster: Cluster) -> Standing:
    if ask.queue is NO_QUEUE or cluster.quotas.tree.lent.isdisjoint(ask.amounts):
        return Standing.OUTSIDE
    named = ask.amounts.keys() & ask.queue.guaranteed.keys()
    if named and named == owed(ask, cluster):
        return Standing.WITHIN
    if named and named == owed(ask, cluster, from_priority=ask.priority):
        return Standing.DISPLACING
    return Standing.BORROWING


def owed(ask: Ask, cluster: Cluster, from_priority: int | None = None) -> set[str]:
    """The amounts that the job wants, and in which it keeps its Queue within the guarantee."""
    account, guaranteed = cluster.quotas.account(ask.queue.name), ask.queue.guaranteed
    return {
        name
        for name, amount in ask.amounts.items()
        if name in guaranteed and account.expected(name, from_priority) + amount <= guaranteed[name]
    }


def over_share(queue: TeamQueue, use: Mapping[str, int], cluster: Cluster) -> float:
    """The largest part of the cluster that this use would borrow, divided by the Queue's weight.

    It is 0 or less within the guarantee.
    """
    quotas = cluster.quotas
    return max(
        (
            (use.get(name, 0) - queue.guaranteed.get(name, 0)) / (queue.weight * (quotas.capacity(name) or 1))
            for name in quotas.tree.lent
            if name in use or name in queue.guaranteed
        ),
        default=0.0,
    )


def share_with(queue: TeamQueue, amounts: Resources, cluster: Cluster) -> float:
    """How far the Queue will be over its share with its nominees bound, and these amounts too."""
    answers = cluster.quotas.answers(queue.name)
    share: float | None = answers.get(amounts)
    if share is None:
        account = cluster.quotas.account(queue.name)
        share = over_share(queue, sum_of(account.running, account.nominated, amounts), cluster)
        answers.add(amounts, share)
    return share


def turn_of(ask: Ask, cluster: Cluster) -> Turn:
    """Whoever would be least over its share with its first job placed goes first.

    Jobs within a guarantee go before all others. Borrowers are compared below their common ancestor.
    """
    standing, queue = standing_of(ask, cluster), ask.queue
    if standing is Standing.OUTSIDE:
        return (_OUTSIDE,)
    if standing.is_covered:
        account = cluster.quotas.account(queue.name)
        parts = (
            (account.expected(name, ask.priority) + amount) / (queue.guaranteed[name] or 1)
            for name, amount in ask.amounts.items()
            if name in queue.guaranteed
        )
        return (max(parts),)
    ancestors = reversed(cluster.quotas.tree.path(queue.name)[1:])
    above = (share_with(each, EMPTY, cluster) for each in ancestors)
    return _BORROWING, *above, share_with(queue, ask.amounts, cluster)


def _add(totals: dict[str, int], amounts: Resources, is_counted: bool) -> None:
    for name, amount in amounts.items():
        totals[name] = totals.get(name, 0) + (0 if is_counted else amount)
