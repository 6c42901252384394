"""Who may use room that is kept for another pod.

Room that was made for a nominee yields only to a job that could remove the nominee, were it running.
Otherwise the nominee's victims would have gone in vain.

Room that is kept for a job that waits yields to the jobs ahead of it in its own line. To other Queues it
yields wherever they have the better right.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from math import inf

from berth.engine.sharing.shares import Ask, Standing, ask_of, is_above_queues, share_with, standing_of
from berth.model.pods.pod import Pod
from berth.model.pods.rank import is_system, may_displace, outranks
from berth.model.pods.stopping import is_slow_to_stop
from berth.model.values.frozen import EMPTY, FrozenMap
from berth.model.values.quantity import Resources
from berth.plugins import Cluster
from berth.state.reservations import Purpose, Reservation, Terms, Tier
from berth.state.store import Store

Since = tuple[float, float]


def waiting_since(pods: Iterable[Pod], number: float = inf) -> Since:
    """Timestamps count whole seconds. Only a job that keeps room has a `number` with which to win a tie."""
    return min(inf if pod.created is None else pod.created for pod in pods), number


def pass_other_lines(pods: Iterable[Pod], cluster: Store, since: Since | None = None) -> None:
    """In a transaction, lets this job pass the jobs that keep room in other Queues.

    A job that removes pods brings its own room, and one that waits keeps its room beside theirs.
    """
    if any(tier.purpose is Purpose.WAITING for tier in cluster.reservations.tiers()):
        for pod in pods:
            terms = Terms(since=since or waiting_since([pod]))
            cluster.reserve(pod.uid, Reservation(pod, Purpose.PLANNING, terms))


def release_own_room(pods: Sequence[Pod], cluster: Store) -> None:
    """In a transaction, frees what is held for a gang, and what is kept for the waiting jobs behind it.

    Its place among those is judged here, since it would slip back as each member adds to its Queue's use.
    """
    table = cluster.reservations
    if keeper := next((pod for pod in pods if table.node_of(pod.uid, Purpose.WAITING)), None):
        yields = table.yielding_to(keeper)
        behind = {tier for tier in table.tiers() if tier.purpose is Purpose.WAITING and yields(tier)}
        for uid in [row.uid for row in table if table.tier_of(row.uid) in behind] if behind else ():
            cluster.reserve(uid, None)
    for pod in pods:
        cluster.reserve(pod.uid, None)


class KeptRoomRules:
    """Gives each pod its rule. One turn asks many times, so the last is kept while nothing changes."""

    def __init__(self, cluster: Store, clock: Callable[[], float]) -> None:
        self._cluster, self._clock = cluster, clock
        self._last: tuple[Pod, tuple[float, ...], Callable[[Tier], bool]] | None = None

    def __call__(self, pod: Pod) -> Callable[[Tier], bool]:
        state = self._cluster.changes, self._cluster.quotas.version, self._clock()
        if self._last is None or self._last[0] is not pod or self._last[1] != state:
            self._last = pod, state, KeptRoom(pod, self._cluster, self._clock).yields
        return self._last[2]


class KeptRoom:
    """The rule, for one pod. It holds until the cluster next changes."""

    def __init__(self, pod: Pod, cluster: Cluster, clock: Callable[[], float]) -> None:
        self._pod, self._cluster, self._clock = pod, cluster, clock

    def yields(self, tier: Tier) -> bool:
        pod = self._pod
        if tier.terms.promised:
            return is_system(pod) and outranks(pod, tier.priority)
        if tier.queue is None or not self._cluster.quotas.serves(pod):
            # Between schedulers, priority decides as it does in Kubernetes.
            return outranks(pod, tier.priority)
        return self._passes_a_waiting_job(tier) if tier.purpose is Purpose.WAITING else self._displaces(tier)

    @cached_property
    def _ask(self) -> Ask:
        return ask_of(self._pod, self._cluster)

    @cached_property
    def _standing(self) -> Standing:
        return standing_of(self._ask, self._cluster)

    def _holders_ask(self, tier: Tier) -> Ask:
        """A nominee counts toward its Queue already, and a job that waits does not."""
        amounts = tier.terms.amounts or FrozenMap(dict.fromkeys(tier.rationed, 0))
        return Ask(self._cluster.quotas.tree.path(tier.queue or "")[0], amounts, tier.priority)

    def _displaces(self, tier: Tier) -> bool:
        pod, cluster = self._pod, self._cluster
        by_priority = may_displace(pod, tier.priority)
        if not cluster.quotas.active or tier.queue == self._ask.queue.name or is_above_queues(pod, cluster):
            return by_priority
        if standing_of(self._holders_ask(tier), cluster).is_covered:
            return False
        if self._standing.is_covered:
            return bool(tier.queue) or by_priority
        return self._standing is Standing.OUTSIDE and by_priority

    def _passes_a_waiting_job(self, tier: Tier) -> bool:
        pod, cluster, terms = self._pod, self._cluster, tier.terms
        if terms.gang is not None and terms.gang == pod.gang:
            return False
        if terms.starts_by is not None and 0 < pod.spec.deadline <= terms.starts_by - self._clock():
            return True
        if tier.queue == self._ask.queue.name:
            return outranks(pod, tier.priority) or (
                pod.priority == tier.priority and self._since < terms.since
            )
        if (
            terms.lacks_quota
            or self._purpose is Purpose.PLANNING
            or self._standing.is_covered
            or is_above_queues(pod, cluster)
        ):
            return True
        theirs = self._holders_ask(tier)
        if standing_of(theirs, cluster).is_covered:
            return terms.may_reclaim and self._can_be_reclaimed_at_once()
        if self._purpose is Purpose.WAITING:
            # Those that keep room stand in one order, so they can never all keep each other out.
            own = self._order(self._ask, theirs, EMPTY), self._since
            return own < (self._order(theirs, self._ask, EMPTY), terms.since)
        if Standing.OUTSIDE in (self._standing, standing_of(theirs, cluster)):
            return may_displace(pod, tier.priority)
        return self._order(self._ask, theirs, self._ask.amounts) <= self._order(theirs, self._ask, EMPTY)

    def _order(self, ask: Ask, other: Ask, more: Resources) -> tuple[float, float]:
        """Jobs outside the sharing go first, by priority. Borrowers follow by their shares."""
        if standing_of(ask, self._cluster) is Standing.OUTSIDE:
            return 0, -ask.priority
        side, _ = self._cluster.quotas.tree.sides(ask.queue.name, other.queue.name)
        return 1, share_with(side, more, self._cluster)

    @cached_property
    def _since(self) -> Since:
        """A job that keeps room itself is compared by what its own rows say."""
        row = self._cluster.reservations.get(self._pod.uid)
        has_own = row is not None and row.purpose in (Purpose.WAITING, Purpose.PLANNING)
        return row.terms.since if row and has_own else waiting_since([self._pod])

    @property
    def _purpose(self) -> Purpose | None:
        row = self._cluster.reservations.get(self._pod.uid)
        return None if row is None else row.purpose

    def _can_be_reclaimed_at_once(self) -> bool:
        """Whether it would borrow all that it holds, push no other job out of the cover, and stop quickly."""
        queue, amounts, priority = self._ask
        account = self._cluster.quotas.account(queue.name)
        named = (name for name in amounts if name in queue.guaranteed)
        return (
            self._standing is Standing.BORROWING
            and not (queue.min_runtime or is_slow_to_stop(self._pod))
            and all(account.expected(name, priority) >= queue.guaranteed[name] for name in named)
        )
