"""The volumes of a pod that bear on where it can run."""

from collections.abc import Sequence

from berth.model import wire
from berth.model.record import Value


class ClaimUse(Value, frozen=True):
    """A PersistentVolumeClaim that a pod mounts."""

    namespace: str
    name: str
    ephemeral: bool = False


class Disk(Value, frozen=True):
    """A disk named directly in a pod's spec."""

    type: str
    id: str
    read_only: bool


class Volumes(Value, frozen=True):
    """The claims, disks and other volumes of one pod."""

    claims: tuple[ClaimUse, ...] = ()
    disks: tuple[Disk, ...] = ()
    local: bool = False
    """Whether the pod keeps data on its node, in an emptyDir or a hostPath."""
    images: tuple[str, ...] = ()
    """Those that it mounts."""


NO_VOLUMES = Volumes()
_ONLY_LOCAL = Volumes(local=True)


def parse_volumes(volumes: Sequence[wire.Volume], namespace: str, pod_name: str) -> Volumes:
    claims: list[ClaimUse] = []
    disks: list[Disk] = []
    images: list[str] = []
    local = False
    for volume in volumes:
        if volume.persistent_volume_claim is not None:
            claims.append(ClaimUse(namespace, volume.persistent_volume_claim.claim_name))
        elif volume.ephemeral is not None:
            claims.append(ClaimUse(namespace, f"{pod_name}-{volume.name}", ephemeral=True))
        elif volume.empty_dir is not None or volume.host_path is not None:
            local = True
        elif volume.image is not None:
            images.append(tagged(volume.image.reference))
        else:
            disks += _disks(volume)
    if claims or disks or images:
        return Volumes(tuple(dict.fromkeys(claims)), tuple(disks), local, tuple(images))
    return _ONLY_LOCAL if local else NO_VOLUMES


def tagged(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"


def _disks(volume: wire.Volume) -> Sequence[Disk]:
    if source := volume.aws_elastic_block_store:
        # An EBS volume cannot be shared even for reading.
        return [Disk("awsElasticBlockStore", source.volume_id, read_only=False)]
    if source := volume.gce_persistent_disk:
        return [Disk("gcePersistentDisk", source.pd_name, source.read_only)]
    if source := volume.iscsi:
        return [Disk("iscsi", source.iqn, source.read_only)]
    if source := volume.rbd:
        # Two images are the same when they share any one monitor.
        return [
            Disk("rbd", f"{each} {source.pool} {source.image}", source.read_only) for each in source.monitors
        ]
    if source := volume.azure_disk or volume.cinder or volume.portworx_volume:
        # These count against a node's limit, and like readers never clash.
        kind = "azureDisk" if volume.azure_disk else "cinder" if volume.cinder else "portworxVolume"
        return [Disk(kind, source.disk_uri or source.volume_id, read_only=True)]
    return ()
