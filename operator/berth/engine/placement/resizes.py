"""From 1.37 kube-scheduler can preempt for a deferred resize. Berth says that it will not."""

from berth.engine.decisions import ResizeWaits
from berth.engine.mechanisms import Core
from berth.model.api.server import version_of
from berth.model.pods.pod import Pod
from berth.model.pods.rank import may_displace
from berth.model.record import Record


def check_resize(old: Record | None, pod: Pod, core: Core) -> None:
    """For a running pod of Berth's that the watch has just shown."""
    cluster = core.cluster
    is_news = _is_deferred(pod) and not (isinstance(old, Pod) and _is_deferred(old))
    if (
        is_news
        and version_of(cluster.objects.get) >= (1, 37)
        and any(may_displace(pod, other) for other in cluster.pods.on(pod.node_name))
    ):
        core.outbox.append(ResizeWaits(pod))


def _is_deferred(pod: Pod) -> bool:
    condition = pod.condition("PodResizePending")
    return condition is not None and condition.reason == "Deferred"
