"""Removes victims, and nominates the pod that displaces them to their node."""

from collections.abc import Callable, Hashable
from random import Random
from typing import NamedTuple

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Placement, Transaction
from berth.engine.decisions import Ground, Plan, Preempt
from berth.engine.hooks.filtering import Verdict, fits_on
from berth.engine.mechanisms import Core
from berth.engine.other_schedulers.rivals import Rivals
from berth.engine.policies.profile import Profile
from berth.engine.preemption.search import VictimSearch
from berth.model.pods.pod import Pod
from berth.model.pods.rank import outranks
from berth.model.record import Record
from berth.state.changes import event_between
from berth.state.quotas import is_system
from berth.state.reservations import Purpose


class _Leftovers(NamedTuple):
    """The plans of a search that had to try every node, since each would break a budget."""

    key: Hashable
    pod: Pod
    plans: list[Plan]


class Preemptor:
    def __init__(self, core: Core, call_off: Callable[[str], bool]) -> None:
        """`call_off` takes back the node of a pod that is not bound yet, if it can."""
        self._call_off = call_off
        self._core, self._cluster, self._removals = core, core.cluster, core.removals
        self._leftovers: _Leftovers | None = None
        core.removals.on_end[Preempt] = self._ended
        core.ledger.listeners.append(self._changed)

    def awaits_room(self, pod: Pod, profile: Profile, verdict: Verdict, rivals: Rivals) -> bool:
        """Whether pods on their way out will open the pod's nominated node, so nobody else need go."""
        cluster = self._cluster
        node = cluster.reservations.node_of(pod.uid, Purpose.NOMINATION)
        if (row := cluster.nodes.row(node)) is None or not verdict.curable()[row]:
            return False
        is_clearing = self.is_clearing(node, pod)
        if is_clearing and not rivals.pods:
            return True
        # The pod that it replaces may be in its way from another node, as with anti-affinity by zone.
        going = {*cluster.pods.terminating_beside(pod)}
        if is_clearing:
            going.update(each.uid for each in cluster.pods.on(node) if self._removals.is_leaving(each))
        yielding = [] if is_clearing else rivals.yielding
        if not (going or yielding):
            return is_clearing
        with Transaction(cluster) as transaction:
            for uid in going:
                transaction.remove(uid)
            for rival in yielding:
                transaction.release(rival.uid)
            return fits_on(pod, profile.filters, profile, cluster, row)

    def is_clearing(self, node: str, pod: Pod) -> bool:
        if not pod.claims_nothing and self._cluster.devices.free_up_soon(node):
            return True
        reclaims, present = self._cluster.quotas.active, self._cluster.pods.on(node)
        return any((reclaims or outranks(pod, p)) and self._removals.is_making_way(p) for p in present)

    def plans(
        self,
        search: VictimSearch,
        key: Hashable,
        verdict: Verdict,
        random: Random,
        judge: Callable[[], Verdict | None],
    ) -> Steps[list[Plan]]:
        """`key` is equal for pods that are alike, which need not each try every node.

        `judge` gives a new verdict, or None if the attempt must begin again.
        """
        began = self._core.ledger.version
        left = self._leftovers.plans if self._leftovers and self._leftovers.key == key else []
        while left:
            if plan := (yield from search.first_that_holds([left.pop()])):
                return [plan]
            yield False
        version = self._core.ledger.version
        if (latest := verdict if version == began else judge()) is None:
            return []
        plans = yield from search.plans(latest, random)
        if (
            plans
            and plans[0].violations
            and not self._cluster.quotas.active
            and version == self._core.ledger.version
        ):
            self._leftovers = _Leftovers(key, search.pod, plans[:0:-1])
        return plans

    def carry_out(self, placement: Placement) -> None:
        core, (pod, node, planned) = self._core, placement
        core.ledger.nominate(pod, node)
        present = [each for victim in planned if isinstance(each := self._cluster.get(victim.uid), Pod)]
        # A victim that was refused once goes first and alone, or the others might die for nothing again.
        chosen = [victim for victim in present if victim.uid in self._removals.refused] or present
        chosen = [victim for victim in chosen if not self._call_off(victim.uid)]
        leaving = tuple(filter(self._removals.is_leaving, chosen))
        victims, quotas = tuple(victim for victim in chosen if victim not in leaving), self._cluster.quotas
        grounds = {
            v.uid: Ground.RECLAIM
            if quotas.demand(v) and quotas.queue_of(v) is not quotas.queue_of(pod) and not is_system(pod)
            else Ground.PRIORITY
            for v in victims
        }
        self._removals.request(Preempt(pod, node, victims, grounds), leaving)
        ahead = self._cluster.reservations.ahead_of(pod, node)
        for other in list(self._cluster.reservations.kept_on(node)):
            nominated = self._cluster.reservations.node_of(other.uid, Purpose.NOMINATION)
            # Another scheduler's nominations are its own to clear.
            if (
                nominated
                and other.uid != pod.uid
                and other not in ahead
                and core.queue.get(other.uid)
                and not _peers(pod, other)
            ):
                core.ledger.release(other.uid)
                core.queue.wake(other.uid)

    def _ended(self, preempt: Preempt, refusal: str | None, in_doubt: bool) -> None:
        waiting = self._core.queue.get(preempt.pod.uid)
        if refusal and waiting is not None and not waiting.has_node:
            # The refusal may name a pod of another namespace, so only the log has it.
            message = (
                f"A pod of lower priority could not be removed from {preempt.node}; Berth's log says why."
            )
            self._core.fail(waiting, message)

    def _changed(self, old: Record | None, new: Record | None) -> None:
        """Leftovers last until anything happens other than victims going and their betters coming."""
        if self._leftovers is None or old == new:
            return
        if isinstance(pod := new or old, Pod):
            comes = old is None and not outranks(self._leftovers.pod, pod)
            if comes or pod.uid in self._removals.doomed or not event_between(old, new).change:
                return
        self._leftovers = None


def _peers(pod: Pod, other: Pod) -> bool:
    return pod.gang is not None and pod.gang == other.gang
