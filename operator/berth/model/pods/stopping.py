"""How long a pod may take to go, once it has been deleted."""

from math import inf

from berth.model.pods.pod import Pod

LONG_GRACE_SECONDS = 600
"""A pod with more grace than this is removed, or waited for, only as a last resort."""
OVERDUE_SECONDS = 60
"""A pod that is still there this long after its grace period is no longer counted on to go."""


def is_slow_to_stop(pod: Pod) -> bool:
    return (pod.deletion.grace if pod.deletion else pod.spec.grace) > LONG_GRACE_SECONDS


def overdue_at(pod: Pod, deleted_at: float = inf) -> float:
    """`deleted_at` is for a pod that the watch does not show as terminating yet."""
    return (pod.deletion.deadline if pod.deletion else deleted_at + pod.spec.grace) + OVERDUE_SECONDS
