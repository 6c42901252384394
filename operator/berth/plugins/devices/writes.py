"""A claim as it will be once it is allocated, and the writes that make it so or undo it.

Allocating needs no guard by version: the API server refuses to edit an allocation, and to reserve a claim
that has none. So these writes can be repeated, and pods that share a claim do not conflict.
"""

from collections.abc import Iterator, Sequence
from typing import Any
from uuid import NAMESPACE_OID, uuid5

import msgspec
from msgspec.structs import replace

from berth.model import wire
from berth.model.devices import devices_wire as sent
from berth.model.devices.device_claims import (
    FINALIZER,
    FOR_EXTENDED_RESOURCES,
    Alternative,
    DeviceClaim,
    parse_allocation,
)
from berth.model.devices.devices import API_VERSION, DeviceClass
from berth.model.values.quantity import MEMORY, spelled
from berth.model.values.selector import Requirement
from berth.plugins import Cluster, Node, Patch, Pod
from berth.plugins.devices.allocator import Pick
from berth.plugins.devices.matching import Match
from berth.plugins.devices.wants import extended_requests, is_imagined
from berth.plugins.writes import NOW, Creation, Merge, PodStatus

_NANO = 10**9


def allocated(
    claim: DeviceClaim, picks: Sequence[Pick], pod: Pod, node: Node, cluster: Cluster
) -> DeviceClaim:
    chosen = [(pick.wanted, match) for pick in picks for match in pick.matches]
    results = (_result(*pair, seed=f"{claim.uid} {pod.uid} {place}") for place, pair in enumerate(chosen))
    config = _config(claim, [pick.wanted for pick in picks], cluster)
    allocation = sent.Allocation(
        sent.Results(tuple(results), tuple(config)), _reach([m for _, m in chosen], node)
    )
    return replace(claim, allocation=parse_allocation(allocation), draft=msgspec.json.encode(allocation))


def reserved_for(pod: Pod, claim: DeviceClaim) -> DeviceClaim:
    if claim.serves(pod.uid):
        return claim
    return replace(claim, consumers=(*claim.consumers, _consumer(pod)), unwritten=claim.unwritten | {pod.uid})


def taking(claim: DeviceClaim, pod: Pod, cluster: Cluster) -> Iterator[Patch]:
    """The pod's entry is written even if it seems to be there, since its removal may have landed."""
    protection = Merge(claim, {"metadata": {"finalizers": [FINALIZER]}})
    if is_imagined(claim):
        yield Creation(claim, _manifest(claim, pod))
    elif not claim.protected:
        yield protection
    status: dict[str, Any] = {"reservedFor": [msgspec.to_builtins(_consumer(pod))]}
    if claim.draft and claim.allocation is not None:
        stamped = {"allocationTimestamp": NOW} if any(r.awaited for r in claim.allocation.results) else {}
        status["allocation"] = msgspec.json.decode(claim.draft) | stamped
    yield Merge(claim, {"status": status}, "status")
    if claim.draft and (claim.protected or len(claim.consumers) > 1):
        # The controller removes the finalizer just after it frees a claim, and frees none that lacks it.
        yield protection
    if claim.for_extended_resources:
        names = {request[0].name for request in claim.needs.requests}
        mapped = [
            {"containerName": container, "resourceName": each.resource, "requestName": each.name}
            for each in extended_requests(pod, pod.requests, cluster)
            if each.name in names
            for container in each.containers
        ]
        yield _naming(pod, {"resourceClaimName": claim.name, "requestMappings": mapped})


def giving_back(claim: DeviceClaim, pod: Pod) -> Iterator[Patch]:
    """Guarded by version, so a claim that has gained a consumer meanwhile stays allocated."""
    if others := [consumer for consumer in claim.consumers if consumer.uid != pod.uid]:
        yield Patch(claim, {"status": {"reservedFor": msgspec.to_builtins(others)}}, "status")
    else:
        yield Patch(claim, {"status": {"allocation": None, "reservedFor": None, "devices": None}}, "status")
    if claim.for_extended_resources:
        yield _naming(pod, None)


def _naming(pod: Pod, claim_status: dict[str, Any] | None) -> Patch:
    target = PodStatus(pod.uid, pod.namespace, pod.name, "")
    return Merge(target, {"status": {"extendedResourceClaimStatus": claim_status}}, "status")


def _consumer(pod: Pod) -> sent.Consumer:
    return sent.Consumer(resource="pods", name=pod.name, uid=pod.uid)


def _result(wanted: Alternative, match: Match, seed: str) -> sent.Result:
    device = match.device
    return sent.Result(
        *device.pool,
        device.name,
        share_id=str(uuid5(NAMESPACE_OID, seed)) if device.shareable else "",
        request=wanted.name,
        admin_access=wanted.admin,
        tolerations=tuple(
            wire.Toleration(t.key, t.operator, t.value, t.effect, t.seconds) for t in wanted.tolerations
        ),
        consumed_capacity={
            name: f"{n}n" if n % _NANO else spelled(MEMORY, n // _NANO) for name, n in match.takes
        }
        or None,
        binding_conditions=device.binding_conditions,
        binding_failure_conditions=device.failure_conditions,
    )


def _config(claim: DeviceClaim, chosen: list[Alternative], cluster: Cluster) -> Iterator[sent.Config]:
    for wanted in chosen:
        device_class = cluster.objects.get(DeviceClass, wanted.class_name)
        for opaque in device_class.config if device_class else ():
            yield sent.Config("FromClass", (wanted.name,), msgspec.json.decode(opaque))
    for requests, opaque in claim.needs.config:
        if not requests or any(wanted.is_among(requests) for wanted in chosen):
            yield sent.Config("FromClaim", requests, msgspec.json.decode(opaque))


def _reach(matches: list[Match], node: Node) -> wire.NodeSelector | None:
    if any(match.device.node_name or match.device.binds_to_node for match in matches):
        named = wire.Expression("metadata.name", "In", (node.name,))
        return wire.NodeSelector((wire.NodeSelectorTerm(match_fields=(named,)),))
    # A slice's selector has exactly one term.
    terms = [term for match in matches for term in match.device.nodes.terms or ()]
    labels = _expressions([each for term in terms for each in term.labels.requirements])
    fields = _expressions([each for term in terms for each in term.fields.requirements])
    return wire.NodeSelector((wire.NodeSelectorTerm(labels, fields),)) if terms else None


def _expressions(requirements: list[Requirement]) -> tuple[wire.Expression, ...]:
    return tuple(
        wire.Expression(r.key, r.operator, tuple(sorted(r.values)) or None)
        for r in dict.fromkeys(requirements)
    )


def _manifest(claim: DeviceClaim, pod: Pod) -> dict[str, Any]:
    metadata = {
        "name": claim.name,
        "annotations": {FOR_EXTENDED_RESOURCES: "true"},
        "finalizers": [FINALIZER],
        "ownerReferences": [
            {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": True}
        ],
    }
    requests = [
        {"name": each.name, "exactly": {"deviceClassName": each.class_name, "count": each.count}}
        for [each] in claim.needs.requests
    ]
    return {
        "apiVersion": API_VERSION,
        "kind": "ResourceClaim",
        "metadata": metadata,
        "spec": {"devices": {"requests": requests}},
    }
