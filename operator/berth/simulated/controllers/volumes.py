"""The PV controller, the ephemeral volume controller, and every provisioner."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from berth.model import wire
from berth.model.nodes.node import HOSTNAME, Node
from berth.model.pods.constraints import NodeConstraint
from berth.model.pods.pod import Pod
from berth.model.storage import storage_wire
from berth.model.storage.storage import (
    MIGRATED,
    SELECTED_NODE,
    Claim,
    ClaimRef,
    Handle,
    PersistentVolume,
    Storage,
    StorageClass,
)
from berth.model.storage.volumes import ClaimUse
from berth.model.values.selector import Selector
from berth.plugins import Cluster, Patch
from berth.plugins.volumes.volume_matching import NO_PROVISIONER, could_take, waits_for_pod
from berth.simulated.api_server import ApiServer

Note = Callable[[str], None]
"""Is told of whatever the model has to take for granted."""


class Volumes:
    def __init__(self, api: ApiServer, view: Callable[[], Cluster]) -> None:
        """`view` is the engine's, so that no claim is given a volume which the engine has promised."""
        self._api, self._view = api, view
        self.note: Note = lambda assumption: None
        self.on_provisioned: Callable[[Claim, Node], None] = lambda claim, node: None

    def write(self, patch: Patch, target: Claim | PersistentVolume) -> str | None:
        """Binds the claim that the write gives a volume or a node. Returns why it is refused, if it is."""
        present = self._api.objects.get(target.uid)
        if not isinstance(present, type(target)) or present.resource_version != target.resource_version:
            return f"{target.name} has been modified"
        if isinstance(present, Claim):
            self._provision(present, patch.body["metadata"]["annotations"][SELECTED_NODE])
        elif isinstance(claim := self._api.objects.get(patch.body["spec"]["claimRef"]["uid"]), Claim):
            for record in _bound_together(claim, present):
                self._api.put(record)
        return None

    def with_own_ephemeral_volumes(self, pod: Pod, like: Pod) -> Pod:
        """For a pod that is made after another's pattern. Its claims are created."""
        if not like.volumes.claims:
            return pod
        lasting = (use for use in pod.volumes.claims if not use.ephemeral)
        own = (self._renewed(use, pod) for use in like.volumes.claims if use.ephemeral)
        return replace(pod, volumes=replace(pod.volumes, claims=(*lasting, *filter(None, own))))

    def _renewed(self, use: ClaimUse, pod: Pod) -> ClaimUse | None:
        if (old := self._api.get(Claim, use.name, use.namespace)) is None:
            self.note("ephemeral volumes whose claims were not found")
            return None
        name = f"{use.name}/{pod.uid}"
        claim = replace(old, uid=f"new/{name}", name=name, owner_uid=pod.uid, selected_node="")
        unbound = replace(claim, volume_name="", bound=False, lost=False, terminating=False)
        for record in as_first_seen(unbound, self._view(), self.note):
            self._api.put(record)
        return replace(use, name=name)

    def _provision(self, claim: Claim, node_name: str) -> None:
        """Where else the volume could be used is not known, so it is taken to be on that node alone."""
        claim = replace(claim, selected_node=node_name)
        node, storage_class = self._api.get(Node, node_name), self._api.get(StorageClass, claim.class_name)
        if node is None or storage_class is None:
            self._api.put(claim)
            return
        own_labels = {HOSTNAME: node.labels[HOSTNAME]} if HOSTNAME in node.labels else node.labels
        volume = _new_volume(claim, storage_class, NodeConstraint(Selector.of(own_labels)))
        for record in _bound_together(claim, volume):
            self._api.put(record)
        self.on_provisioned(claim, node)


def as_first_seen(claim: Claim, cluster: Cluster, note: Note) -> Iterator[Storage]:
    """A new claim, and the volume that it is bound to if that takes no pod's help."""
    volume = None
    if not waits_for_pod(claim, cluster):
        volume = _best_volume(claim, cluster) or _provisioned_at_once(claim, cluster, note)
    yield from _bound_together(claim, volume) if volume else (claim,)


def _bound_together(claim: Claim, volume: PersistentVolume) -> tuple[PersistentVolume, Claim]:
    taken = replace(volume, claim_ref=ClaimRef(claim.namespace, claim.name, claim.uid), available=False)
    return taken, replace(claim, volume_name=volume.name, bound=True)


def _best_volume(claim: Claim, cluster: Cluster) -> PersistentVolume | None:
    """One that is promised to it, or else the smallest that suits."""
    find = cluster.objects.find
    offers = (
        *find(PersistentVolume, (claim.namespace, claim.name)),
        *find(PersistentVolume, claim.class_name),
    )
    free = (v for v in offers if (v.claim_ref.names(claim) if v.claim_ref else v.available))
    suitable = (v for v in free if claim.volume_name in ("", v.name) and could_take(claim, v))
    return min(suitable, key=lambda v: (v.claim_ref is None, v.size), default=None)


def _provisioned_at_once(claim: Claim, cluster: Cluster, note: Note) -> PersistentVolume | None:
    storage_class = cluster.objects.get(StorageClass, claim.class_name)
    if storage_class is None or claim.volume_name or storage_class.provisioner in NO_PROVISIONER:
        return None
    note(f"where the class {storage_class.name} would put new volumes; any node that it allows is assumed")
    return _new_volume(claim, storage_class, storage_class.nodes)


def _new_volume(claim: Claim, storage_class: StorageClass, nodes: NodeConstraint) -> PersistentVolume:
    name = f"new/{claim.namespace}/{claim.name}"
    blank = storage_wire.PersistentVolume(wire.Metadata(name, uid=f"new/PersistentVolume/{name}"))
    driver = dict(MIGRATED.values()).get(storage_class.provisioner, storage_class.provisioner)
    return replace(
        storage_wire.parse_volume(blank),
        class_name=storage_class.name,
        size=claim.size,
        access_modes=claim.access_modes,
        nodes=nodes,
        handle=Handle(driver, name),
    )
