"""Room for the pods that will replace evicted ones.

Between an eviction and its replacement's arrival, a reservation keeps the room where the pod would fit. So
that room is offered to no other eviction, nor to a pod of equal or lower priority. When the controller's new
pod comes, it is nominated there.
"""

from functools import partial
from random import Random

import msgspec
import numpy as np

from berth.engine.core import Core
from berth.engine.hooks.filtering import Verdict, assess
from berth.engine.hooks.profile import Profile
from berth.engine.hooks.scoring import choose
from berth.engine.transactions.transaction import Transaction
from berth.model.errors import BerthError
from berth.model.pod import Pod
from berth.model.successor import lineage, replacement_of, with_new_claims
from berth.plugins import Plugin, Rejection
from berth.plugins.node_draining import no_escape
from berth.state.reservations import PLACED, Purpose

_KEPT_SECONDS = 60.0
"""How long the room is kept from other pods once the evicted one has gone, or its eviction is in doubt."""
_COUNTED_SECONDS = 3600.0
"""How long it is kept from other evictions. A workload that was scaled down sends no replacement."""
_MOST_REHEARSED = 500
_REHEARSED = "rehearsed "


class Replacements:
    def __init__(self, core: Core, random: Random) -> None:
        self._core, self._cluster, self._ledger, self._random = core, core.cluster, core.ledger, random
        self._evicted: dict[str, str] = {}
        """The evicted pod's UID, by that of its replacement's reservation."""

    def successor(self, pod: Pod, dry: bool) -> Pod:
        coming = replacement_of(pod, self._cluster.objects.get)
        return msgspec.structs.replace(coming, uid=_successor_uid(pod.uid, dry))

    def find(self, pod: Pod, profile: Profile, dry: bool) -> str | Verdict:
        """The node that a replacement would get, or why there is none."""
        cluster = self._cluster
        coming, claims = with_new_claims(self.successor(pod, dry), pod, cluster.objects.get)
        with Transaction(cluster) as transaction:
            transaction.remove(pod.uid)
            for claim in claims:
                transaction.put(claim)
            # An eviction takes no room that is kept for another pod, whatever their priorities.
            for row in [row for row in cluster.reservations if row.purpose not in PLACED]:
                if dry or not row.uid.startswith(_REHEARSED):
                    if row.purpose is Purpose.SPOKEN_FOR:
                        transaction.remove(self._evicted[row.uid])
                    transaction.stand_in(row.pod, profile)
            if refusal := profile.refusal(coming, cluster):
                raise BerthError(f"its replacement would not be admitted: {refusal[1].removesuffix('.')}")
            verdict = assess(coming, profile, cluster)
            unsafe = Rejection(no_escape(coming, pod.node_name, cluster), "node(s) would evict it too")
            verdict = Verdict(len(cluster.nodes), [*verdict.findings, (Plugin(), [unsafe])], verdict.refusal)
            if not np.count_nonzero(verdict.feasible):
                return verdict
            return cluster.nodes[choose(coming, profile, cluster, verdict.feasible, self._random)[0]].name

    def reserve(self, pod: Pod, node: str, dry: bool) -> None:
        if not dry or len(self._evicted) < _MOST_REHEARSED:
            coming = self.successor(pod, dry)
            self._evicted[coming.uid] = pod.uid
            # Nothing replaces a pod with no controller, so its room is kept only from other evictions.
            self._ledger.hold(
                coming, node, Purpose.SPOKEN_FOR if dry or pod.owner is None else Purpose.REPLACEMENT
            )

    def release(self, uid: str, dry: bool) -> None:
        if self._evicted.pop(own := _successor_uid(uid, dry), None) is not None:
            self._ledger.release(own)

    def hand_over(self, pod: Pod) -> str:
        """The node kept for this new pod, if it replaces an evicted one."""
        for own, uid in self._evicted.items():
            row = self._cluster.reservations.get(own)
            assert row is not None
            follows = (row.pod.namespace, row.pod.name) == (pod.namespace, pod.name) or lineage(
                row.pod
            ) == lineage(pod)
            if follows and not own.startswith(_REHEARSED) and uid != pod.uid:
                self.release(uid, dry=False)
                return row.node if row.purpose is Purpose.REPLACEMENT else ""
        return ""

    def original_gone(self, uid: str) -> None:
        self.release(uid, dry=True)
        self.lapse_later(uid)

    def lapse_later(self, uid: str, seconds: float = _KEPT_SECONDS) -> None:
        if (own := _successor_uid(uid, dry=False)) in self._evicted:
            self._ledger.expire_at(own, self._core.timers.now + seconds, partial(self._lapse, uid))

    def _lapse(self, uid: str) -> None:
        original, row = self._cluster.get(uid), self._cluster.reservations.get(_successor_uid(uid, dry=False))
        if isinstance(original, Pod) and self._core.removals.is_leaving(original):
            return
        if original is None and row is not None and row.purpose is Purpose.REPLACEMENT:
            self._ledger.hold(row.pod, row.node, Purpose.SPOKEN_FOR)
            self.lapse_later(uid, _COUNTED_SECONDS)
        else:
            self.release(uid, dry=False)


def _successor_uid(uid: str, dry: bool) -> str:
    return f"{_REHEARSED * dry}successor of {uid}"
