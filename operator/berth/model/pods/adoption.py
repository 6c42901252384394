"""The label with which a namespace gives its new pods to Berth, and with which a pod opts out."""

from collections.abc import Mapping

LABEL = "berth.dev/scheduler"
OPT_OUT = "none"


def adopter(pod_labels: Mapping[str, str], namespace_labels: Mapping[str, str]) -> str | None:
    """The scheduler name that these labels ask for, for a pod that names none."""
    name = namespace_labels.get(LABEL, OPT_OUT)
    return None if OPT_OUT in (name, pod_labels.get(LABEL)) else name
