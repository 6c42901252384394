"""What must hold when a Queue's pod is removed for one from outside it. It is judged on the whole history."""

from math import inf
from typing import NamedTuple

from tests.soak.checker import fields as f
from tests.soak.checker import quotas
from tests.soak.checker.checks import Check, Problem
from tests.soak.checker.past import BURST, Past


class Departure(NamedTuple):
    at: float
    nominees: set[str]
    """The pending pods that had a claim on room just then."""
    peers: set[str]
    """The members of its gang that were bound."""


class Reclaims:
    def __init__(self, past: Past):
        self._past, self._view = past, past.view
        self._left = {}
        self.victims = set()

    def removed(self, pod, at):
        pending = self._view.on[None].values()
        members = self._view.members[f.gang_of(pod)].values() if f.gang_of(pod) else ()
        nominees = {f.uid(p) for p in pending if p["status"].get("nominatedNodeName") or f.gang_of(p)}
        self._left[f.uid(pod)] = Departure(at, nominees, {f.uid(p) for p in members if f.node_of(p)})

    def preempted(self, event):
        victim, preemptor = event["involvedObject"]["uid"], event["message"].split()[3]
        queue = quotas.queue_of(self._view, self._pod(victim))
        if queue and queue != quotas.queue_of(self._view, self._pod(preemptor)):
            self.victims.add(victim)

    def judge(self):
        """A failed request or a killed leader may leave some of a gang, so gangs count only in the calm."""
        for victim in self.victims & self._left.keys():
            pod, departure = self._pod(victim), self._left[victim]
            queue = quotas.queue_of(self._view, pod)
            # A job borrows if it does not fit whole in what the covered ones leave of the guarantee.
            job = sum(f.cpu(self._pod(uid)) for uid in departure.peers | {victim})
            if (kept := self._most_kept(queue, departure)) + job <= quotas.guarantee(self._view, queue):
                yield Problem(Check.GUARANTEE_TAKEN, f.name(pod), f"{queue} kept at most {kept} CPUs.")
            if departure.at >= self._past.calm_since and departure.peers - self._left.keys():
                rest = self._view.quorum(f.gang_of(pod))
                if rest and rest.need:
                    yield Problem(Check.GANG_LEFT_IN_PART, rest.name, f"It lost {f.name(pod)}.")

    def _most_kept(self, queue, departure):
        """Berth may count pods that have only just gone, and those that it is about to bind."""

        def may_count(uid):
            left = self._left[uid].at if uid in self._left else inf
            placed = self._past.bound_at.get(uid, inf) < departure.at + BURST or uid in departure.nominees
            return placed and left > departure.at - (0 if uid in self.victims else BURST)

        pods = map(self._pod, filter(may_count, self._past.created))
        return sum(f.cpu(pod) for pod in pods if quotas.queue_of(self._view, pod) == queue)

    def _pod(self, uid):
        return self._past.created[uid].object
