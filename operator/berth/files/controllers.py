"""Which of the objects in some files make pods, and which were made by others among them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from berth.files.documents import Document
from berth.whatif.updates import REVISIONED

Identity = tuple[str, str, str]
"""Kind, namespace and name."""

_KUBERNETES_GROUPS = (
    "admissionregistration apiextensions apiregistration certificates coordination discovery events "
    "flowcontrol.apiserver gateway.networking kustomize.config networking node rbac.authorization resource "
    "scheduling snapshot.storage storage autoscaling"
)
_PODLESS_GROUPS = {
    *(f"{group}.k8s.io" for group in _KUBERNETES_GROUPS.split()),
    *("autoscaling", "policy", "cert-manager.io", "external-secrets.io", "kyverno.io"),
    *("networking.istio.io", "security.istio.io"),
}
PODLESS_KINDS = {
    *("ConfigMap", "ControllerRevision", "Endpoints", "Event", "Ingress", "Kustomization", "PodTemplate"),
    *("Secret", "ServiceAccount", "PodMonitor", "Probe", "PrometheusRule", "ServiceMonitor"),
}
_SIGNS_OF_PODS = {"containers", "replicas", "instances", "image"}


def identity_of(document: Document, namespace: str) -> Identity:
    return document.kind, str(field_at(document.value, "metadata", "namespace") or namespace), document.name


def controllers_of(document: Document, namespace: str) -> Iterator[Identity]:
    """The controllers that own the object.

    They include a pod's Deployment, since the ReplicaSet between the two may not be in the files.
    """
    _, namespace, _ = identity_of(document, namespace)
    owners = field_at(document.value, "metadata", "ownerReferences")
    if not isinstance(owners, list):
        return
    for owner in owners:
        if field_at(owner, "controller"):
            kind, name = str(owner.get("kind")), str(owner.get("name"))
            if (kind, name) != (document.kind, document.name):
                yield kind, namespace, name
            if kind != "ReplicaSet":
                continue
            for outer, key in REVISIONED.items():
                if revision := field_at(document.value, "metadata", "labels", key):
                    yield outer, namespace, name.removesuffix(f"-{revision}")


def may_make_pods(document: Document) -> bool:
    """Whether the object may lead to pods. An unknown kind may have an operator that makes some."""
    group = str(document.value.get("apiVersion") or "").rpartition("/")[0]
    return group not in _PODLESS_GROUPS and document.kind not in PODLESS_KINDS


def counted_by_kind(documents: Iterable[Document]) -> tuple[Counter[str], Counter[str]]:
    """Two counts by kind: of the documents whose spec speaks of pods, and of the others."""
    likely, others = Counter[str](), Counter[str]()
    for document in documents:
        (likely if _speaks_of_pods(document.value.get("spec")) else others)[document.kind[:60]] += 1
    return likely, others


def _speaks_of_pods(value: Any) -> bool:
    if isinstance(value, dict):
        return not _SIGNS_OF_PODS.isdisjoint(value) or any(map(_speaks_of_pods, value.values()))
    return isinstance(value, list) and any(map(_speaks_of_pods, value))


def field_at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
