"""Room for the pods that will replace evicted ones.

Between an eviction and its replacement's arrival, a stand-in is nominated to the node where the pod would
fit. So that room is offered to no other eviction, nor to a pod of equal or lower priority. When the
controller's new pod comes, it inherits the nomination.
"""

from dataclasses import dataclass
from random import Random

import msgspec
import numpy as np

from berth.engine.filtering import Verdict, assess
from berth.engine.ledger import Ledger
from berth.engine.profile import Profile
from berth.engine.scoring import choose
from berth.model.eviction import grounds
from berth.model.pod import Pod
from berth.plugins import Plugin, Rejection

_KEPT_SECONDS = 60.0
"""How long the room is kept from other pods once the evicted one has gone."""
_COUNTED_SECONDS = 3600.0
"""How long it is kept from other evictions. A workload that was scaled down sends no replacement."""
_MOST_REHEARSED = 500


@dataclass(slots=True)
class _StandIn:
    pod: Pod
    dry: bool
    nominated: bool
    expires: float = float("inf")


class Replacements:
    def __init__(self, ledger: Ledger, random: Random) -> None:
        self._ledger, self._cluster, self._random = ledger, ledger.cluster, random
        self._stand_ins: dict[tuple[str, bool], _StandIn] = {}
        """By the evicted pod's UID, and whether the eviction was only a dry run."""

    def find(self, pod: Pod, profile: Profile, dry: bool) -> str | Verdict:
        """The node that a replacement would get, or why there is none."""
        cluster, successor = self._cluster, _successor(pod, dry)
        with cluster.trial():
            cluster.delete(pod.uid)
            for (uid, _), stand_in in self._stand_ins.items():
                if not stand_in.nominated and (dry or not stand_in.dry):
                    cluster.delete(uid)
                    cluster.put(stand_in.pod)
            with cluster.nominees_placed():
                verdict = assess(successor, profile, cluster)
                sets = cluster.nodes.taints
                # Its own node, or one that would throw it out in turn, would make a loop.
                doomed = (ts for ts in sets.values if any(any(grounds(pod, taint, ())) for taint in ts or ()))
                unsafe = Rejection(
                    sets.among(doomed) | cluster.nodes.named(pod.node_name), "node(s) would evict it too"
                )
                verdict = Verdict(
                    len(cluster.nodes), [*verdict.findings, (Plugin(), [unsafe])], verdict.refusal
                )
                if not np.count_nonzero(verdict.feasible):
                    return verdict
                row, _ = choose(successor, profile, cluster, verdict.feasible, self._random)
                return cluster.nodes[row].name

    def reserve(self, pod: Pod, node: str, dry: bool) -> None:
        if dry and len(self._stand_ins) >= _MOST_REHEARSED:
            return
        # Nothing replaces a pod with no controller, so its room is kept only from other evictions.
        nominated = not dry and pod.owner is not None
        stand_in = self._stand_ins[pod.uid, dry] = _StandIn(_successor(pod, dry).on(node), dry, nominated)
        if nominated:
            self._ledger.nominate(stand_in.pod, node)

    def release(self, uid: str, dry: bool) -> None:
        stand_in = self._stand_ins.pop((uid, dry), None)
        if stand_in is not None and not dry:
            self._ledger.withdraw(stand_in.pod.uid)

    def hand_over(self, pod: Pod) -> str:
        """The node kept for this new pod, if it replaces an evicted one."""
        for (uid, dry), stand_in in self._stand_ins.items():
            old = stand_in.pod
            same_name = (old.namespace, old.name) == (pod.namespace, pod.name)
            interchangeable = (
                old.owner is not None and old.owner == pod.owner and old.owner.kind != "StatefulSet"
            )
            if not dry and uid != pod.uid and (same_name or interchangeable):
                self.release(uid, dry)
                return old.node_name
        return ""

    def original_gone(self, uid: str, now: float) -> None:
        self.release(uid, dry=True)
        if stand_in := self._stand_ins.get((uid, False)):
            stand_in.expires = now + _KEPT_SECONDS

    def expire(self, now: float) -> bool:
        expired = [key for key, stand_in in self._stand_ins.items() if stand_in.expires <= now]
        for key in expired:
            stand_in = self._stand_ins[key]
            self.release(*key)
            if stand_in.nominated:
                self._stand_ins[key] = _StandIn(stand_in.pod, False, False, now + _COUNTED_SECONDS)
        return bool(expired)

    def next_due(self) -> float | None:
        return min((s.expires for s in self._stand_ins.values() if s.expires < float("inf")), default=None)


def _successor(pod: Pod, dry: bool) -> Pod:
    # An ephemeral volume goes with its pod, and the successor's does not exist yet.
    claims = tuple(use for use in pod.volumes.claims if not use.ephemeral)
    volumes = msgspec.structs.replace(pod.volumes, claims=claims)
    uid = f"{'rehearsed ' * dry}successor of {pod.uid}"
    return msgspec.structs.replace(pod, uid=uid, node_name="", terminating=False, volumes=volumes)
