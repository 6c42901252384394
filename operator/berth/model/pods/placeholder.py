"""How a placeholder is known. That is a pod that never runs, and shows kube-scheduler what Berth keeps."""

from berth.model.pods.pod import Pod

DEFAULT_SCHEDULER = "default-scheduler"
PLACEHOLDER = "berth.dev/placeholder"
"""A placeholder's label, and its scheduling gate."""
ACCOUNT = "berth-placeholder"
"""The ServiceAccount that owns every placeholder, so that an uninstall removes them."""
TOP_CLASS = "berth"
"""The PriorityClass that only system pods outrank."""


def is_placeholder(pod: Pod, namespace: str) -> bool:
    """Whether the pod is one of Berth's placeholders.

    `namespace` is Berth's own. A tenant's pod with the same label is not a placeholder.
    """
    return pod.namespace == namespace and PLACEHOLDER in pod.labels
