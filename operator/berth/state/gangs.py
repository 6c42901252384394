"""What the cluster shows of a gang, whichever API defines it."""

from collections.abc import Iterable

from msgspec.structs import replace

from berth.model.gangs.gang import Gang, PodGroup
from berth.model.gangs.template_gangs import Job
from berth.model.gangs.upstream_gangs import RECORD_OF, UpstreamGroup, group_of
from berth.model.pods.pod import Pod
from berth.state.cluster import Cluster


def present_group(gang: Gang, cluster: Cluster) -> PodGroup | None:
    """The gang's group, with the members that its Jobs count as finished."""
    group = group_of(gang, cluster.objects.get)
    if group is None or not (finished := sum(job.finished for job in cluster.objects.find(Job, gang))):
        return group
    # At least one member is still to come.
    return replace(group, succeeded=min(finished, group.min_member - 1))


def strictest(gang: Gang, members: Iterable[Pod]) -> Gang:
    """Of members whose templates disagree, the one that asks for the most speaks for all."""
    return max((pod.gang or gang for pod in members), key=strictness, default=gang)


def strictness(gang: Gang) -> tuple[int, tuple[str, ...]]:
    terms = gang.template.terms if gang.template else ("",)
    return len(terms[0]), terms


def why_few(group: PodGroup, cluster: Cluster) -> str:
    """What may keep a controller's gang short of members for good, as a sentence to append."""
    kind = group.template.owner.kind if group.template else ""
    if kind == "StatefulSet":
        return " A StatefulSet makes them all at once only with podManagementPolicy: Parallel."
    if kind.startswith("Job") and (doubt := cluster.objects.unavailable(Job)):
        return f" Those that have finished are not counted, since Berth {doubt}."
    return ""


def why_missing(gang: Gang, cluster: Cluster) -> str:
    if gang.by != "label" and (doubt := cluster.objects.unavailable(RECORD_OF[gang.by])):
        return f"Its PodGroup {gang.name} is not known, since Berth {doubt}."
    return f"Its PodGroup {gang.name} does not exist."


def goes_with_its_gang(pod: Pod, cluster: Cluster) -> bool:
    """Whether the pod may not be disrupted alone. That is assumed while its group cannot be read."""
    if (gang := pod.spec.gang) is None or gang.by != "schedulingGroup" or pod.terminating:
        return False
    group = group_of(gang, cluster.objects.get)
    return group.disrupted_whole if group else cluster.objects.unavailable(UpstreamGroup) is not None
