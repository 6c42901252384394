"""Checks progress: what Berth still owes a cluster that is left alone."""

from itertools import product
from math import inf

from tests.soak.checker import devices, quotas, workloads
from tests.soak.checker import fields as f
from tests.soak.checker.checks import Check, Problem
from tests.soak.checker.fit import LASTING_TAINTS, alone, surely_fits
from tests.soak.checker.view import Quorum

AWAITED = 15
"""A countdown of up to this many seconds is waited out. The load's others outlast the soak."""
_PROBES = {"room": Check.ROOM_HELD, "volume": Check.VOLUME_HELD, "device": Check.DEVICE_HELD}


def is_unanswered(pod):
    return f.is_berths(pod) and not f.node_of(pod) and not f.condition(pod, "PodScheduled")


class Progress:
    def __init__(self, view):
        self._view = view
        pending = [pod for pod in view.on[None].values() if f.is_berths(pod) and not f.is_leaving(pod)]
        self._keepers = [(pod, node) for pod in pending if not f.gang_of(pod) and (node := _kept_on(pod))]
        owed = [(quorum, self._owed(quorum)) for quorum in self._quorums(pending)]
        self.stuck = [quorum for quorum, check in owed if not check and quorum.name in view.all["PodGroup"]]
        """Gangs that lack only room or quota. One may keep room from other queues, and within its own."""
        self.problems = [
            *(Problem(Check.UNANSWERED, f.name(pod)) for pod in pending if is_unanswered(pod)),
            *(Problem(c, q.name, _told(q)) for q, c in owed if c and not self._is_behind_a_gang(q.pods[0])),
            *self._overdue(),
            *devices.idle_claims(view),
            *(
                Problem(Check.POLICY_IGNORED, f.name(policy))
                for kind in ("SchedulingPolicy", "EvictionPolicy", "RebalancePolicy")
                for policy in view.every(kind)
                if f.acknowledged(policy) != policy["metadata"]["generation"]
            ),
        ]

    def _quorums(self, pending):
        yield from (alone(pod) for pod in pending if not f.gang_of(pod))
        for quorum in filter(None, map(self._view.quorum, {f.gang_of(pod) for pod in pending} - {None})):
            if not quorum.need:
                yield from (quorum._replace(name=f.name(pod), pods=[pod], need=1) for pod in quorum.pods)
            elif len(quorum.pods) >= quorum.need:
                yield quorum

    def _owed(self, quorum):
        view, pod, is_gang = self._view, quorum.pods[0], quorum.name in self._view.all["PodGroup"]
        queue = quotas.queue_of(view, pod)
        if not quotas.is_within(quotas.limit, view, queue, quorum):
            return None
        if (nodes := self._nodes_open_to(pod)) is None:
            return None
        if surely_fits(view, quorum, nodes):
            lone = Check.DEVICE_STRANDED if devices.wants_devices(pod) else Check.STRANDED
            return _PROBES.get(f.labels(pod).get(f.PROBE), Check.GANG_STRANDED if is_gang else lone)
        if not f.may_preempt(view.policy_of(pod)):
            return None
        if surely_fits(view, quorum, nodes, without=quotas.surely_outranks(view, quorum)):
            return Check.GANG_NOT_PREEMPTING if is_gang else Check.NOT_PREEMPTING
        if queue and quotas.is_within(quotas.guarantee, view, queue, quorum):
            if self._could_reclaim(quorum, nodes, with_gangs=False):
                return Check.NOT_RECLAIMING
            if self._could_reclaim(quorum, nodes, with_gangs=True):
                return Check.NOT_RECLAIMING_GANG
        return None

    def _could_reclaim(self, quorum, nodes, with_gangs):
        borrowed = quotas.borrowed(self._view, with_gangs)
        return surely_fits(self._view, quorum, nodes, without=lambda other: f.uid(other) in borrowed)

    def _nodes_open_to(self, pod):
        """All but those where a lone pod ahead of it says that it keeps room. None if it keeps quota."""
        view, own = self._view, quotas.queue_of(self._view, pod)
        ahead = [
            (other, node)
            for other, node in self._keepers
            if other is not pod
            and (f.priority(other) >= f.priority(pod) or quotas.queue_of(view, other) != own)
        ]
        if quotas.limit(view, own) < inf and any(quotas.queue_of(view, other) == own for other, _ in ahead):
            return None
        kept = {node for _, node in ahead}
        return [node for node in view.every("Node") if f.name(node) not in kept]

    def _is_behind_a_gang(self, pod):
        own = quotas.queue_of(self._view, pod)
        return any(
            gang.priority >= f.priority(pod) or quotas.queue_of(self._view, gang.pods[0]) != own
            for gang in self.stuck
        )

    def _overdue(self):
        for node in self._view.every("Node"):
            pods = [p for p in self._view.on[f.name(node)].values() if f.is_berths(p) and not f.is_leaving(p)]
            for taint, pod in ((taint, pod) for taint in f.taints(node) for pod in pods):
                if taint["effect"] == "NoExecute" and (f.tolerated_for(pod, taint) or 0) <= AWAITED:
                    yield Problem(Check.NOT_EVICTED, f.name(pod), f"It is on {f.name(node)}.")
                if any(self._is_due(pod, taint, each["spec"]) for each in self._view.every("EvictionPolicy")):
                    yield Problem(Check.NOT_DRAINED, f.name(pod), f"It is on {f.name(node)}.")

    def _is_due(self, pod, taint, spec):
        view, entry = self._view, f.drains(spec, taint)
        if not entry or entry.get("afterSeconds", 0) > AWAITED or spec.get("dryRun"):
            return False
        budgets = view.budgets_of(pod) if spec.get("respectDisruptionBudgets", True) else ()
        if f.is_exempt(pod, taint, spec) or any(view.spare(budget) < 1 for budget in budgets):
            return False
        most_down = 1 if f.owner_kind(pod) == "StatefulSet" else workloads.most_down(view, pod)
        if f.owner(pod) and not budgets and workloads.down(view, pod) >= most_down:
            return False
        if not spec["requireReplacement"]:
            return True
        # A drain counts on no room that is kept for a waiting pod, whatever that pod's priority.
        kept = {node for _, node in self._keepers}
        lasting = (n for n in view.every("Node") if all(t["key"] in LASTING_TAINTS for t in f.taints(n)))
        safe = [node for node in lasting if f.name(node) not in kept]
        # Room goes to important pods first, also while they must wait. Each could take this pod's.
        places = 1 + sum(
            f.cpu(other) for other in self._ahead_of(pod) if surely_fits(view, alone(other), safe)
        )
        return not self._is_behind_a_gang(pod) and surely_fits(
            view, Quorum(f.name(pod), [pod] * places, places), safe
        )

    def _ahead_of(self, pod):
        """The other pods that a drain has yet to evict, and for which it may be keeping room."""
        view = self._view
        for node, policy in product(view.every("Node"), view.every("EvictionPolicy")):
            for taint in (taint for taint in f.taints(node) if f.drains(policy["spec"], taint)):
                for other in view.on[f.name(node)].values():
                    is_ahead = other is not pod and f.priority(other) >= max(f.priority(pod), 1)
                    if is_ahead and f.is_berths(other) and not f.is_exempt(other, taint, policy["spec"]):
                        yield other


def _kept_on(pod):
    message = f.condition(pod, "PodScheduled").get("message", "")
    return message.partition("is kept for it on ")[2].removesuffix(".")


def _told(quorum):
    return f"It was told: {f.condition(quorum.pods[0], 'PodScheduled').get('message', 'nothing')}"
