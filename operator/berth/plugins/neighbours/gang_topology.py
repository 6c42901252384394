from collections.abc import Hashable, Iterator, Sequence

from berth.model.gangs.gang import Gang
from berth.model.gangs.upstream_gangs import group_of
from berth.plugins import Change, Cluster, Event, Plugin, Pod, Rejection


class GangTopology(Plugin):
    """Keeps a gang that has required levels in the domain where its first member went."""

    wakes_on = (
        Change.NODE_LABELS
        | Change.NODE_REMOVED
        | Change.POD_REMOVED
        | Change.POD_TERMINATING
        | Change.WORKLOADS
    )

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        return pod.gang if _levels_of(pod.gang, cluster) else None

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        if (gang := pod.gang) is None or not (levels := _levels_of(gang, cluster)):
            return
        codes = cluster.nodes.labelled(levels).codes
        rows = (cluster.nodes.row(name) for name in cluster.pods.holders(gang))
        own = next((codes[row] for row in rows if row is not None and codes[row]), 0)
        yield Rejection(codes != own if own else codes == 0, outside(levels))

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        return not event.pods or any(other.gang == pod.gang for other in event.pods)


def outside(levels: Sequence[str]) -> str:
    return f"node(s) were outside the gang's {' and '.join(levels)}"


def _levels_of(gang: Gang | None, cluster: Cluster) -> tuple[str, ...]:
    group = gang and group_of(gang, cluster.objects.get)
    return group.required_levels if group else ()
