"""The volumes of a pod that bear on where it can run."""

from collections.abc import Iterator, Sequence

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
    claims: tuple[ClaimUse, ...] = ()
    disks: tuple[Disk, ...] = ()
    local: bool = False
    """Whether the pod keeps data on its node, in an emptyDir or a hostPath."""


NO_VOLUMES = Volumes()
_ONLY_LOCAL = Volumes(local=True)


def parse_volumes(volumes: Sequence[wire.Volume], namespace: str, pod_name: str) -> Volumes:
    claims: list[ClaimUse] = []
    disks: list[Disk] = []
    local = False
    for volume in volumes:
        if volume.persistent_volume_claim is not None:
            claims.append(ClaimUse(namespace, volume.persistent_volume_claim.claim_name))
        elif volume.ephemeral is not None:
            claims.append(ClaimUse(namespace, f"{pod_name}-{volume.name}", ephemeral=True))
        elif volume.empty_dir is not None or volume.host_path is not None:
            local = True
        else:
            disks.extend(_disks(volume))
    if claims or disks:
        return Volumes(tuple(dict.fromkeys(claims)), tuple(disks), local)
    return _ONLY_LOCAL if local else NO_VOLUMES


def _disks(volume: wire.Volume) -> Iterator[Disk]:
    if source := volume.aws_elastic_block_store:
        # An EBS volume cannot be shared even for reading.
        yield Disk("awsElasticBlockStore", source.volume_id, read_only=False)
    elif source := volume.gce_persistent_disk:
        yield Disk("gcePersistentDisk", source.pd_name, source.read_only)
    elif source := volume.iscsi:
        yield Disk("iscsi", source.iqn, source.read_only)
    elif source := volume.rbd:
        # Two images are the same when they share any one monitor.
        for monitor in source.monitors:
            yield Disk("rbd", f"{monitor} {source.pool} {source.image}", source.read_only)
