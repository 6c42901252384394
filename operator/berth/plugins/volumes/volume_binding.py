from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from berth.model.api.server import version_of
from berth.model.storage.storage import SELECTED_NODE, Claim, ClaimRef, PersistentVolume
from berth.model.storage.volumes import ClaimUse
from berth.plugins import Change, Cluster, Event, Ints, Mask, Node, Patch, Pod, Rejection
from berth.plugins.api import Fix
from berth.plugins.fixable import Fixable
from berth.plugins.preparation import PIECE, Allowance, OutOfWork, Preparing
from berth.plugins.volumes.volume_capacity import capacity_score
from berth.plugins.volumes.volume_matching import (
    Matching,
    claims_of,
    could_change_volumes,
    volumes_of,
    waits_for_pod,
)
from berth.plugins.volumes.volume_reach import OUT_OF_REACH, whereabouts

NO_VOLUME = "node(s) didn't find available persistent volumes to bind"
NO_SPACE = "node(s) did not have enough free storage"
UNBOUND = "pod has unbound immediate PersistentVolumeClaims"
_HINTS = {
    UNBOUND: "its claims must be bound first, so check their storage class and its provisioner",
    OUT_OF_REACH: "add a node that its volume's node affinity accepts",
    NO_VOLUME: "add a PersistentVolume that its claim can take, or a node where one can be provisioned",
    NO_SPACE: "ask for a smaller volume, or add storage",
}

Reserved = Sequence[Claim | PersistentVolume]
"""The pod's unbound claims, and the existing volumes that some of them take."""


class VolumeBinding(Fixable, Preparing):
    """Keeps a pod where its bound volumes can be reached, and where its other claims can get one.

    It steers those claims to the node. The PV controller or a provisioner does the binding itself.
    From Kubernetes 1.37 it also prefers nodes that have the most storage to spare.
    """

    wakes_on = Change.NODE_LABELS | Change.STORAGE

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        return volumes_of(pod)

    def prepare(self, pod: Pod, cluster: Cluster) -> Iterator[None]:
        while unbound := [claim for claim in claims_of(pod, cluster) if not claim.bound]:
            try:
                Matching(unbound, cluster, Allowance(PIECE)).work_out()
            except OutOfWork:
                yield
            else:
                return

    def precheck(self, pod: Pod, cluster: Cluster) -> str | None:
        for use in pod.volumes.claims:
            if trouble := _trouble(use, pod, cluster):
                return trouble
        if any(not claim.bound and not waits_for_pod(claim, cluster) for claim in claims_of(pod, cluster)):
            return UNBOUND
        return None

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        claims = claims_of(pod, cluster)
        if not claims:
            return
        reachable = np.ones(len(cluster.nodes), np.bool_)
        for claim in claims:
            if claim.bound and (volume := cluster.objects.get(PersistentVolume, claim.volume_name)):
                reachable &= cluster.nodes.matching(volume.nodes)
        yield Rejection(~reachable, OUT_OF_REACH)
        if unbound := [claim for claim in claims if not claim.bound]:
            unmatched, out_of_space = Matching(unbound, cluster).obstacles()
            yield Rejection(unmatched, NO_VOLUME)
            yield Rejection(out_of_space, NO_SPACE)

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Ints | None:
        if version_of(cluster.objects.get) < (1, 37):
            return None
        unbound = [claim for claim in claims_of(pod, cluster) if not claim.bound]
        return capacity_score(unbound, cluster) if unbound else None

    def reserve(self, pod: Pod, node: Node, cluster: Cluster) -> Reserved:
        unbound = [claim for claim in claims_of(pod, cluster) if not claim.bound]
        row = cluster.nodes.row(node.name) if unbound else None
        if row is None:
            return []
        reserved: list[Claim | PersistentVolume] = []
        for claim, volume in Matching(unbound, cluster).on(row):
            if volume is None:
                reserved.append(replace(claim, selected_node=node.name))
            else:
                reserved += claim, replace(volume, claim_ref=ClaimRef(claim.namespace, claim.name, claim.uid))
        return reserved

    def pre_bind(self, pod: Pod, node: Node, reserved: Reserved, cluster: Cluster) -> Iterator[Patch]:
        for claim, volume in _pairs(reserved):
            present = volume and cluster.objects.get(PersistentVolume, volume.name)
            if present is not None and present != volume:
                yield _promise(present, claim)
            elif volume is None and cluster.objects.get(Claim, claim.name, claim.namespace) != claim:
                yield Patch(claim, {"metadata": {"annotations": {SELECTED_NODE: node.name}}})

    def may_bind(self, pod: Pod, node: Node, reserved: Reserved, cluster: Cluster) -> bool | str:
        ready, get = True, cluster.objects.get
        for chosen, volume in _pairs(reserved):
            claim = get(Claim, chosen.name, chosen.namespace)
            if claim is None or claim.uid != chosen.uid:
                return f'binding volumes: persistentvolumeclaim "{chosen.name}" was deleted'
            if not claim.bound and (trouble := _undone(claim, volume, node, cluster)):
                return f"binding volumes: {trouble}"
            ready = ready and claim.bound and get(PersistentVolume, claim.volume_name) is not None
        return ready

    def remedy(self, pod: Pod, node: Node, rejection: Rejection, cluster: Cluster) -> str | None:
        return "create it" if rejection.reason.endswith("not found") else _HINTS.get(rejection.reason)

    def preface(
        self, pod: Pod, rejections: Sequence[Rejection], fixes: Sequence[Fix], cluster: Cluster
    ) -> str:
        return whereabouts(rejections, fixes, cluster)

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        return could_change_volumes(event, pod, cluster)


def _trouble(use: ClaimUse, pod: Pod, cluster: Cluster) -> str | None:
    claim, named = cluster.objects.get(Claim, use.name, use.namespace), f'persistentvolumeclaim "{use.name}"'
    if claim is None:
        return (
            f"waiting for ephemeral volume controller to create the {named}"
            if use.ephemeral
            else f"{named} not found"
        )
    if claim.lost:
        return f'{named} bound to non-existent persistentvolume "{claim.volume_name}"'
    if claim.terminating:
        return f"{named} is being deleted"
    if use.ephemeral and claim.owner_uid != pod.uid:
        owner = f"{pod.namespace}/{pod.name}"
        return f"PVC {use.namespace}/{use.name} was not created for pod {owner} (pod is not owner)"
    return None


def _pairs(reserved: Reserved) -> Iterator[tuple[Claim, PersistentVolume | None]]:
    volumes = {v.claim_ref.uid: v for v in reserved if isinstance(v, PersistentVolume) and v.claim_ref}
    return ((claim, volumes.get(claim.uid)) for claim in reserved if isinstance(claim, Claim))


def _promise(volume: PersistentVolume, claim: Claim) -> Patch:
    reference = {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "namespace": claim.namespace,
        "name": claim.name,
        "uid": claim.uid,
        "resourceVersion": claim.resource_version,
    }
    # Tells the PV controller that it may undo the promise, as it may not an administrator's.
    ours = (
        {"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}} if volume.claim_ref is None else {}
    )
    return Patch(volume, {"metadata": ours, "spec": {"claimRef": reference}})


def _undone(claim: Claim, chosen: PersistentVolume | None, node: Node, cluster: Cluster) -> str | None:
    if chosen is None:
        # A provisioner that gives up says so by removing the annotation.
        return None if claim.selected_node == node.name else f'provisioning failed for PVC "{claim.name}"'
    volume = cluster.objects.get(PersistentVolume, chosen.name)
    if volume is not None and volume.claim_ref and volume.claim_ref.names(claim):
        return None
    return f'ClaimRef got reset for pv "{chosen.name}"'
