"""What right one waiting job has to the room that other Queues borrow."""

from collections.abc import Collection, Mapping
from functools import cached_property
from itertools import takewhile

from berth.engine.sharing.charges import depends_on_the_node
from berth.engine.sharing.cover import Cover
from berth.engine.sharing.shares import Ask, Standing, ask_of, over_share, owed, share_with, standing_of
from berth.model.pods.pod import Pod
from berth.model.policies.queue import NO_QUEUE, OfFlavor
from berth.model.values.frozen import EMPTY
from berth.plugins import Cluster
from berth.state.accounts import sum_of

LARGE_GAP = 2
"""A Queue loses to another borrower only while it borrows over this many times as much, for their weights.

Smaller gaps close as jobs end, which costs no work.
"""


class Entitlement:
    """Made before any of the job's members is placed or any victim removed, even in a transaction."""

    def __init__(self, ask: Ask, pod: Pod | None, cluster: Cluster, cover: Cover) -> None:
        """`pod` is given for a lone pod, which is judged on each node by what it would cost there."""
        self.ask, self._cluster, self._cover, self._tree = ask, cluster, cover, cluster.quotas.tree
        self._pod = pod if pod is not None and depends_on_the_node(pod, cluster) else None
        self.standing, self.owed = standing_of(ask, cluster), owed(ask, cluster)
        if self.standing is Standing.OUTSIDE and self._wants_a_lent_flavor():
            self.standing = Standing.BORROWING
        self._shares = {
            queue.name: (share_with(queue, EMPTY, cluster), share_with(queue, ask.amounts, cluster))
            for queue in self._tree.path(ask.queue.name)
            if self.standing is not Standing.OUTSIDE
        }
        self._borrowers = cover.borrowers()

    @cached_property
    def lenders(self) -> list[str]:
        """The Queues that might lose to it, the one that is furthest over its share first."""
        others = (name for name in self._borrowers if name != self.ask.queue.name)
        if self.standing is not Standing.BORROWING or self.owed or self._pod is not None:
            return list(others)
        # With no parents, all are compared by their own shares, which is the order that they come in.
        far_ahead = (takewhile if self._tree.is_flat else filter)(self._is_far_ahead, others)
        return list(filter(self._can_lose_anything, far_ahead))

    @property
    def has_borrowers(self) -> bool:
        """Whether any other Queue borrows something that it wants."""
        others = (each for name, each in self._borrowers.items() if name != self.ask.queue.name)
        return any(not self.ask.amounts.keys().isdisjoint(each.held) for each in others)

    def is_owed(self, lacking: Collection[str], node: str) -> bool:
        """Whether it may take any borrowed job there, however little the other Queue borrows."""
        standing, its_own = self.standing, self.owed
        if self._pod is not None:
            ask = ask_of(self._pod, self._cluster, node)
            standing, its_own = standing_of(ask, self._cluster), owed(ask, self._cluster)
        if standing.is_covered or self.standing is Standing.OUTSIDE:
            return True
        contested = self._tree.lent.intersection(lacking)
        return bool(its_own) and contested <= its_own

    def at_stake(self, lacking: Collection[str]) -> Collection[str]:
        """The amounts in which a victim must not be covered.

        Two jobs that are each covered in part would take turns for ever, over room that no Queue rations.
        """
        is_unrationed = self.standing is Standing.BORROWING and self._tree.lent.isdisjoint(lacking)
        return self._tree.lent if is_unrationed else lacking

    def evens_out(self, lender: str, loss: Mapping[str, int], node: str) -> bool:
        """Whether the gap is large, and the lender would still borrow as much as the job's own Queue."""
        ours, _ = self._tree.sides(self.ask.queue.name, lender)
        after = self._shares[ours.name][1]
        if self._pod is not None:
            after = share_with(ours, ask_of(self._pod, self._cluster, node).amounts, self._cluster)
        return self._is_far_ahead(lender) and self.share_left(lender, loss) >= max(after, 0.0)

    def share_left(self, lender: str, loss: Mapping[str, int]) -> float:
        """How far the lender would be over its share, judged below the ancestor that both have."""
        _, theirs = self._tree.sides(self.ask.queue.name, lender)
        use = self._borrowers[lender].uses[theirs.name]
        return over_share(theirs, {name: n - loss.get(name, 0) for name, n in use.items()}, self._cluster)

    def most_lost(self, lender: str, name: str) -> int:
        """No plan takes more than this from the lender."""
        borrowed = self._borrowers[lender].held.get(name, 0)
        if self.standing is not Standing.BORROWING or self.owed or self._pod is not None:
            return borrowed
        ours, theirs = self._tree.sides(self.ask.queue.name, lender)
        use = self._borrowers[lender].uses[theirs.name]
        others = over_share(theirs, sum_of(use, {name: -use.get(name, 0)}), self._cluster)
        if others >= (after := max(self._shares[ours.name][1], 0.0)):
            return borrowed
        kept = int(after * theirs.weight * self._cluster.quotas.capacity(name) * (1 - 1e-12))
        return max(0, min(borrowed, use.get(name, 0) - theirs.guaranteed.get(name, 0) - kept))

    def _wants_a_lent_flavor(self) -> bool:
        """It is then in the sharing on some nodes, although it may cost nothing on others."""
        pod, flavored = self._pod, (name for name in self._tree.lent if isinstance(name, OfFlavor))
        return (
            pod is not None
            and self.ask.queue is not NO_QUEUE
            and any(pod.takes(n.resource) for n in flavored)
        )

    def _is_far_ahead(self, lender: str) -> bool:
        ours, _ = self._tree.sides(self.ask.queue.name, lender)
        return is_large_gap(self.share_left(lender, EMPTY), self._shares[ours.name][0])

    def _can_lose_anything(self, lender: str) -> bool:
        ours, _ = self._tree.sides(self.ask.queue.name, lender)
        return self.share_left(lender, EMPTY) > self._shares[ours.name][1]


def would_be_reclaimed(job: Ask, other: Ask, cluster: Cluster) -> bool:
    """Whether one waiting borrower could reclaim another's room, as soon as that one had started."""
    standings = {standing_of(job, cluster), standing_of(other, cluster)}
    if job.queue is other.queue or job.queue.min_runtime or standings != {Standing.BORROWING}:
        return False
    its_own = owed(job, cluster)
    if owed(other, cluster) & (job.amounts.keys() - its_own):
        return True
    if not its_own.isdisjoint(other.amounts):
        return False
    ours, theirs = cluster.quotas.tree.sides(job.queue.name, other.queue.name)
    before, after = share_with(theirs, EMPTY, cluster), share_with(theirs, other.amounts, cluster)
    with_job, without = share_with(ours, job.amounts, cluster), share_with(ours, EMPTY, cluster)
    return is_large_gap(with_job, before) and without >= max(after, 0.0)


def is_large_gap(lenders_share: float, takers_share: float) -> bool:
    return lenders_share > LARGE_GAP * max(takers_share, 0.0)
