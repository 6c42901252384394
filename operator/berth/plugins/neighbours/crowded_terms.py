from collections.abc import Hashable

from berth.plugins import Change, Cluster, Event, Plugin, Pod
from berth.state.running_terms import MOST_WORK


class CrowdedTerms(Plugin):
    """Holds a pod back while the running pods of its namespace have too many affinity terms."""

    wakes_on = Change.POD_REMOVED

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        return pod.labels

    def admit(self, pod: Pod, cluster: Cluster) -> str | None:
        terms = cluster.pods.terms
        if terms and terms.about(pod, cluster.objects.namespace_labels(pod.namespace)).is_crowded:
            return (
                f"The running pods of the namespace {pod.namespace} have too many different affinity terms "
                f"that could concern it. The limit is {MOST_WORK:,}, "
                "counting 4 for a term and 1 for a condition."
            )
        return None

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        return any(other.namespace == pod.namespace and other.spec.pod_terms for other in event.pods)
