"""Pods that have a node and wait for their claims to be bound.

Such a pod is assumed, so it keeps its room. Its choices are marked on the volumes and claims in the state
before the API server shows them, so no other pod makes the same ones.
"""

from dataclasses import dataclass

import msgspec

from berth.engine.decisions import Bind, BindVolumes
from berth.engine.filtering import rejections_on
from berth.engine.heap import Heap
from berth.engine.ledger import Ledger
from berth.engine.profile import Profile
from berth.model.pod import Pod
from berth.model.record import Record
from berth.model.storage import Claim, ClaimRef, PersistentVolume
from berth.plugins import Cluster
from berth.plugins.node_resources_fit import NodeResourcesFit
from berth.plugins.volume_matching import Matching, claims_of

TIMEOUT = 600.0
_FAILED = 'running PreBind plugin "VolumeBinding": binding volumes: '

Choices = list[tuple[Claim, PersistentVolume | None]]
Marked = Claim | PersistentVolume


def choices_on(pod: Pod, node: str, cluster: Cluster) -> Choices:
    """The pod's unbound claims, each with the volume it would take there, or None to have one made."""
    unbound = [claim for claim in claims_of(pod, cluster) if not claim.bound]
    row = cluster.nodes.row(node)
    return Matching(unbound, cluster).on(row) if unbound and row is not None else []


def marks(choices: Choices, node: str) -> list[tuple[Marked, Marked]]:
    """The records that the choices change, before and after."""
    pairs: list[tuple[Marked, Marked]] = []
    for claim, volume in choices:
        if volume is None:
            pairs.append((claim, msgspec.structs.replace(claim, selected_node=node)))
        else:
            ref = ClaimRef(claim.namespace, claim.name, claim.uid)
            pairs.append((volume, msgspec.structs.replace(volume, claim_ref=ref)))
    return [(before, after) for before, after in pairs if before != after]


@dataclass(slots=True)
class _Wait:
    bind: Bind
    profile: Profile
    choices: Choices
    marks: list[tuple[Marked, Marked]]


class VolumeWaits:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._waits: dict[str, _Wait] = {}
        self._by_claim: dict[str, dict[str, None]] = {}
        self._deadlines: Heap[float] = Heap()

    def bind(self, bind: Bind, profile: Profile, now: float) -> None:
        """Sends an assumed pod's Binding, at once or when its claims are bound."""
        ledger, uid = self._ledger, bind.pod.uid
        choices = choices_on(bind.pod, bind.node, ledger.cluster)
        if not choices:
            ledger.outbox.append(bind)
            return
        wait = self._waits[uid] = _Wait(bind, profile, choices, marks(choices, bind.node))
        self._deadlines.push(uid, now + TIMEOUT)
        for claim, _ in choices:
            self._by_claim.setdefault(claim.uid, {})[uid] = None
        for _, marked in wait.marks:
            ledger.store(marked)
        changed = {before.uid for before, _ in wait.marks}
        volumes = tuple((volume, claim) for claim, volume in choices if volume and volume.uid in changed)
        claims = tuple(claim for claim, _ in choices if claim.uid in changed)
        if changed:
            ledger.outbox.append(BindVolumes(bind.pod, bind.node, volumes, claims))

    def is_stale(self, record: Record) -> bool:
        """Whether this is the version that was marked, seen again in a new list."""
        known = self._ledger.cluster.get(record.uid)
        if not (self._waits and isinstance(record, Marked) and isinstance(known, Marked)):
            return False
        return bool(record.resource_version) and record.resource_version == known.resource_version

    def changed(self, old: Record | None, new: Record | None, now: float) -> None:
        for record in (old, new) if self._waits else ():
            for uid in self._concerned(record):
                if uid in self._waits:
                    self._review(self._waits[uid], now)

    def node_removed(self, name: str, now: float) -> None:
        for uid in [uid for uid, wait in self._waits.items() if wait.bind.node == name]:
            self.failed(uid, f'node "{name}" was deleted', now)

    def next_due(self) -> float | None:
        return self._deadlines.peek()

    def expire(self, now: float) -> None:
        while (due := self._deadlines.peek()) is not None and due <= now:
            self.failed(self._deadlines.pop(), f"the claims were not bound within {TIMEOUT:.0f} s", now)

    def failed(self, uid: str, cause: str, now: float) -> None:
        if uid in self._waits and (waiting := self._ledger.queue.get(uid)):
            self.release(uid, now)
            self._ledger.fail(waiting, _FAILED + cause, now)

    def release(self, uid: str, now: float) -> None:
        """Ends a wait. Marks that the API server has not replaced are taken off; its writes stand."""
        wait = self._waits.pop(uid, None)
        if wait is None:
            return
        self._deadlines.discard(uid)
        for claim, _ in wait.choices:
            del self._by_claim[claim.uid][uid]
            if not self._by_claim[claim.uid]:
                del self._by_claim[claim.uid]
        for before, marked in wait.marks:
            if self._ledger.cluster.get(marked.uid) is marked:
                self._ledger.store(before)
                self.changed(marked, before, now)

    def _concerned(self, record: Record | None) -> list[str]:
        claims = [record.uid] if isinstance(record, Claim) else []
        if isinstance(record, PersistentVolume):
            claims = [claim.uid for claim in self._ledger.cluster.objects.find(Claim, record.name)]
            claims += [record.claim_ref.uid] if record.claim_ref else []
        return [uid for claim in claims for uid in self._by_claim.get(claim, ())]

    def _review(self, wait: _Wait, now: float) -> None:
        cluster, uid = self._ledger.cluster, wait.bind.pod.uid
        ready = True
        for chosen_claim, chosen_volume in wait.choices:
            claim = cluster.get(chosen_claim.uid)
            if not isinstance(claim, Claim):
                return self.failed(uid, f'persistentvolumeclaim "{chosen_claim.name}" was deleted', now)
            if trouble := _undone(claim, chosen_volume, wait.bind.node, cluster):
                return self.failed(uid, trouble, now)
            ready = (
                ready and claim.bound and cluster.objects.get(PersistentVolume, claim.volume_name) is not None
            )
        if not ready:
            return None
        if trouble := self._no_longer_fits(wait):
            return self.failed(uid, trouble, now)
        # The volumes' own updates may still be on their way, so the marks stay until then.
        wait.marks.clear()
        self.release(uid, now)
        return self._ledger.outbox.append(wait.bind)

    def _no_longer_fits(self, wait: _Wait) -> str | None:
        """Minutes may have passed, and a new volume may not be where it was asked for.

        Spread and affinity were settled when the pod was assumed. To ask again would strand it, now that
        its volume ties it to the node.
        """
        profile = wait.profile
        filters = [
            p for p in profile.filters if p not in profile.pod_filters or isinstance(p, NodeResourcesFit)
        ]
        cluster, node = self._ledger.cluster, wait.bind.node
        row = cluster.nodes.row(node)
        with cluster.trial():
            pod = cluster.delete(wait.bind.pod.uid)
            assert isinstance(pod, Pod)
            assert row is not None
            findings = rejections_on(pod.on(""), filters, cluster, row)
        return f"the pod no longer fits {node}: {findings[0][1][0].reason}" if findings else None


def _undone(claim: Claim, chosen: PersistentVolume | None, node: str, cluster: Cluster) -> str | None:
    if claim.bound:
        return None
    if chosen is None:
        # A provisioner that gives up says so by removing the annotation.
        return None if claim.selected_node == node else f'provisioning failed for PVC "{claim.name}"'
    volume = cluster.get(chosen.uid)
    if isinstance(volume, PersistentVolume) and volume.claim_ref and volume.claim_ref.names(claim):
        return None
    return f'ClaimRef got reset for pv "{chosen.name}"'
