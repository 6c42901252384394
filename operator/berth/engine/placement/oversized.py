"""Tells a running pod that is over a limit that Berth does not heed all of it."""

from berth.engine.decisions import Oversized
from berth.engine.mechanisms import Core
from berth.model.pods.pod import Pod
from berth.state.running_terms import MOST_WORK


def check_size(pod: Pod, core: Core) -> None:
    """For a pod of any scheduler that the watch has just shown on its node."""
    if not core.settings.covers(pod.namespace):
        return
    if pod.spec.oversized:
        excess = " or ".join(pod.spec.oversized)
        message = (
            f"Berth does not implement {excess}, so it heeds only part of this pod when it places others."
        )
        core.outbox.append(Oversized(pod, message))
    elif pod.spec.pod_terms and core.cluster.pods.terms.may_go_unheeded(pod.namespace):
        message = (
            f"The running pods of the namespace {pod.namespace} have too many different affinity terms about "
            "other namespaces, so Berth may not heed those in this pod's spec.affinity there. "
            f"The limit is {MOST_WORK:,}, counting 4 for a term and 1 for a condition."
        )
        core.outbox.append(Oversized(pod, message))
