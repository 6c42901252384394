"""How much a gang's members may ask of Berth, all together.

Each pause in planning a gang takes its members off their nodes and puts them back. That cannot be done in
slices, and it takes time for every term, port and volume of every member.
"""

from collections.abc import Sequence

from berth.model.gang import Gang
from berth.model.pod import Pod

MOST_PARTS, MOST_DIFFERENT_TERMS = 50_000, 256
_USUAL_RESOURCES = 8
_SPARE_MEMBERS = 2000
"""A long backlog of ordinary pods is no reason to refuse a small quorum, so only this many more count."""


def over_limit(gang: Gang, pods: Sequence[Pod], need: int) -> str | None:
    """Which limit the waiting members exceed, in words for their events."""
    parts = sum(sorted(map(_parts, pods), reverse=True)[: need + _SPARE_MEMBERS])
    if parts > MOST_PARTS:
        return (
            f"The waiting members of {gang.title} have {parts:,} affinity terms, spread constraints, host "
            f"ports, volumes and further resources between them, and the limit is {MOST_PARTS:,}."
        )
    specs = {pod.spec for pod in pods}
    terms = len(set[object]().union(*(spec.pod_terms for spec in specs), *(spec.spread for spec in specs)))
    if terms > MOST_DIFFERENT_TERMS:
        return (
            f"The waiting members of {gang.title} have {terms:,} different affinity terms and spread "
            f"constraints between them, and the limit is {MOST_DIFFERENT_TERMS:,}."
        )
    return None


def _parts(pod: Pod) -> int:
    spec, volumes = pod.spec, pod.volumes
    constraints = len(spec.pod_terms) + len(spec.spread) + len(spec.host_ports)
    further = max(len(spec.requests) - _USUAL_RESOURCES, 0)
    return constraints + len(volumes.claims) + len(volumes.disks) + further
