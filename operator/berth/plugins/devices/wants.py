"""What a pod wants in devices: its claims, and the extended resources that a class serves."""

from collections.abc import Collection
from hashlib import sha256
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from berth.model.api.server import version_of
from berth.model.devices import devices_wire as sent
from berth.model.devices.device_claims import DeviceClaim, Needs, parse_needs
from berth.model.devices.devices import CLASS_RESOURCE, DeviceClass
from berth.model.pods.pod import DeviceClaimUse, written_spec
from berth.model.pods.requests import is_sidecar
from berth.model.values.quantity import whole
from berth.plugins import Cluster, Node, Pod

_CLASS_RESOURCES_SINCE = (1, 36)
_INIT_REUSE_SINCE = (1, 35)
_LONGEST_NAME = 253


class ExtendedRequest(NamedTuple):
    """One request of the claim that stands for a pod's extended resources."""

    name: str
    resource: str
    wanted: int
    containers: list[str]
    """The names of those that get its devices."""


def claim_of(use: DeviceClaimUse, pod: Pod, cluster: Cluster) -> DeviceClaim | None:
    """For a pod that does not exist yet, the claim that a controller would make."""
    found = cluster.objects.get(DeviceClaim, use.name, pod.namespace) if use.name else None
    if found is None and use.name and use.needs is not None:
        return _imagined(use.name, use.needs, pod)
    return found


def claims_of(pod: Pod, cluster: Cluster) -> list[DeviceClaim]:
    """Those that exist, and any that was allocated for its extended resources in an earlier try."""
    own = {claim.uid: claim for use in pod.device_claims if (claim := claim_of(use, pod, cluster))}
    return [*own.values(), *(each for each in cluster.objects.find(DeviceClaim, pod.uid) if each.allocation)]


def class_serving(resource: str, cluster: Cluster) -> DeviceClass | None:
    objects = cluster.objects
    if not resource.startswith(CLASS_RESOURCE):
        return min(objects.find(DeviceClass, resource), key=lambda c: (-c.created, c.name), default=None)
    # Before that version, only a class that has an extended resource's name shows that the gate is on.
    served = version_of(objects.get) >= _CLASS_RESOURCES_SINCE or objects.find(DeviceClass, bool)
    return objects.get(DeviceClass, resource.removeprefix(CLASS_RESOURCE)) if served else None


def class_resources(pod: Pod, cluster: Cluster) -> dict[str, DeviceClass]:
    asked = (name for name, amount in pod.requests.items() if amount and "/" in name)
    return {name: found for name in asked if (found := class_serving(name, cluster))}


def extended_requests(pod: Pod, resources: Collection[str], cluster: Cluster) -> list[ExtendedRequest]:
    """Each container has a request of its own. From Kubernetes 1.35, init containers reuse devices."""
    spec, reuses = written_spec(pod), version_of(cluster.objects.get) >= _INIT_REUSE_SINCE
    lasting: dict[str, list[ExtendedRequest]] = {}
    extra: dict[str, ExtendedRequest] = {}
    # From the last container back, since an init container can reuse only the devices of those after it.
    for number, container in reversed(list(enumerate(spec.init_containers + spec.containers))):
        ends_early = reuses and number < len(spec.init_containers) and not is_sidecar(container)
        asked = (container.resources.requests if container.resources else None) or {}
        for place, (resource, amount) in enumerate(sorted(asked.items())):
            if resource not in resources or not whole(amount):
                continue
            name = f"container-{number}-request-{place}"
            own = ExtendedRequest(name, resource, whole(amount), [container.name])
            later = lasting.setdefault(resource, [])
            if not ends_early:
                later.insert(0, own)
            elif lacking := _reuse(later, container.name, own.wanted):
                # Init containers run one at a time, so the largest of their requests serves them all.
                largest = extra.get(resource, own._replace(wanted=0, containers=[]))
                largest.containers.append(container.name)
                if lacking >= largest.wanted:
                    extra[resource] = largest._replace(name=name, wanted=lacking)
    return sorted(chain(extra.values(), *lasting.values()))


def _reuse(requests: list[ExtendedRequest], container: str, wanted: int) -> int:
    """Adds the container to as many of these requests as it needs, and returns what it still lacks."""
    for request in requests:
        if wanted > 0:
            request.containers.append(container)
            wanted -= request.wanted
    return max(wanted, 0)


def extended_needs(pod: Pod, classes: dict[str, str], cluster: Cluster) -> Needs:
    """`classes` has the class's name for each resource that is to come from devices."""
    requests = (
        sent.Request(each.name, sent.Exactly(device_class_name=classes[each.resource], count=each.wanted))
        for each in extended_requests(pod, classes, cluster)
    )
    return parse_needs(sent.ClaimSpec(sent.Wanted(tuple(requests))))


def from_devices_on(node: Node, served: dict[str, DeviceClass]) -> dict[str, str]:
    """A node that has some of a resource from a device plugin gives that instead."""
    return {name: found.name for name, found in served.items() if not node.allocatable.get(name)}


def extended_claim(pod: Pod, classes: dict[str, str], cluster: Cluster) -> DeviceClaim:
    """Its name follows from the pod and the spec, so another try finds the one that an earlier try made."""
    needs = extended_needs(pod, classes, cluster)
    ending = (
        "-extended-resources-" + sha256(repr((pod.uid, sorted(classes.items()))).encode()).hexdigest()[:8]
    )
    name = pod.name[: _LONGEST_NAME - len(ending)].rstrip(".") + ending
    made = cluster.objects.get(DeviceClaim, name, pod.namespace)
    own = made is not None and made.owner_uid == pod.uid
    return made if made and own else replace(_imagined(name, needs, pod), for_extended_resources=True)


def unallocated_on(node: Node, pod: Pod, cluster: Cluster) -> list[DeviceClaim]:
    claims = claims_of(pod, cluster)
    classes = {} if pod.spec.oversized else from_devices_on(node, class_resources(pod, cluster))
    if classes and not any(claim.for_extended_resources for claim in claims):
        claims.append(extended_claim(pod, classes, cluster))
    return [claim for claim in claims if claim.allocation is None]


def is_imagined(claim: DeviceClaim) -> bool:
    return claim.uid == f"new claim {claim.namespace}/{claim.name}"


def _imagined(name: str, needs: Needs, pod: Pod) -> DeviceClaim:
    return DeviceClaim(f"new claim {pod.namespace}/{name}", pod.namespace, name, "", needs, pod.uid)
