"""The claims of pods, and the devices of nodes, that do not exist yet."""

from collections.abc import Iterator

from msgspec.structs import replace

from berth.model.devices.device_claims import parse_needs
from berth.model.pods.pod import DeviceClaimUse, Pod
from berth.state.store import Store
from berth.whatif.world import World


def with_claims_made(pod: Pod, world: World) -> Pod:
    """For a pod that does not exist yet: it gets a claim from each of its templates that does."""

    def made(use: DeviceClaimUse) -> DeviceClaimUse:
        template = world.get("ResourceClaimTemplate", use.template, pod.namespace) if use.template else None
        if template is None:
            return use
        return replace(use, name=f"{pod.name}-{use.entry}-new", needs=parse_needs(template.spec.spec))

    return replace(pod, device_claims=tuple(map(made, pod.device_claims))) if pod.device_claims else pod


def copy_slices(like: str, name: str, cluster: Store) -> Iterator[str]:
    """Gives a new node the devices that another has to itself. Yields the drivers of those that it shares."""
    for pool in [cluster.devices.pools[key] for key in cluster.devices.local_to(like)]:
        if pool.node_names != {like} or pool.id in cluster.devices.spanning:
            yield pool.id[0]
            continue
        key = pool.id[0], f"{pool.id[1]}/{name}"
        for piece in list(pool.slices.values()):
            devices = tuple(replace(device, pool=key, node_name=name) for device in piece.devices)
            uid = f"new/{name}/{piece.uid}"
            cluster.put(
                replace(
                    piece,
                    uid=uid,
                    name=f"{piece.name}/{name}",
                    pool=key,
                    node_names=frozenset([name]),
                    devices=devices,
                )
            )
