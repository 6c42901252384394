"""Which of two pods gives way to the other."""

from berth.model.pods.pod import Pod

SYSTEM_PRIORITY = 2_000_000_000
"""That of `system-cluster-critical`."""


def outranks(pod: Pod, other: Pod | int) -> bool:
    """Whether the pod may take the other's room, or room that is summed under this priority."""
    return pod.spec.priority > (other if isinstance(other, int) else other.spec.priority)


def may_displace(pod: Pod, other: Pod | int) -> bool:
    return pod.spec.may_preempt and outranks(pod, other)


def is_system(pod: Pod) -> bool:
    return pod.spec.priority >= SYSTEM_PRIORITY
