"""Finds the pod that `berth explain` is asked about."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from berth.cli.output import note
from berth.cli.sources import Origin
from berth.files.documents import Document, read_documents
from berth.files.worlds import Manifests
from berth.model import wire
from berth.model.errors import BerthError
from berth.model.gangs.template_gangs import JOB_SET_NAME
from berth.model.pods.pod import Pod, parse_pod
from berth.model.values.checking import nearest, suggestion
from berth.plugins.catalog import Catalog
from berth.whatif.simulation import unplaced
from berth.whatif.workloads import WORKLOADS
from berth.whatif.world import SOURCES

_SHORT = {
    "po": "Pod",
    "deploy": "Deployment",
    "rs": "ReplicaSet",
    "sts": "StatefulSet",
    "cj": "CronJob",
    "ds": "DaemonSet",
    "pg": "PodGroup",
}
_KINDS = _SHORT | {
    kind.lower() + s: kind for kind in (*WORKLOADS, "DaemonSet", "JobSet", "PodGroup") for s in ("", "s")
}
_SCALED = ("Deployment", "ReplicaSet")
"""The kinds for which it is worth asking whether one more pod, just like the others, would fit."""


class Subject(NamedTuple):
    pod: Pod
    peers: tuple[Pod, ...] = ()
    """The members of its gang that would be submitted with it."""
    is_new: bool = False
    """True if the pod does not exist yet, and so has yet to pass admission."""
    running: int = 0
    """If a workload was named and none of its pods waits, how many of them have a node."""


def parse_target(target: str) -> tuple[str, str]:
    word, _, name = target.rpartition("/")
    kind = _KINDS.get(word.lower().partition(".")[0] or "pod")
    if kind is None:
        raise BerthError(f"unknown kind {word[:60]!r}{suggestion(word, _KINDS)}; give a namespace with -n")
    return kind, name


def pod_among(pods: Iterable[wire.Pod], kind: str, name: str, namespace: str) -> Pod | None:
    return _representative(_pods_of(pods, kind, name, namespace))


def _pods_of(pods: Iterable[wire.Pod], kind: str, name: str, namespace: str) -> list[Pod]:
    own = [parse_pod(p) for p in pods if p.metadata.namespace == namespace and _belongs(p, kind, name)]
    return [pod for pod in own if kind == "Pod" or not (pod.finished or pod.terminating)]


def _representative(pods: list[Pod]) -> Pod | None:
    """The first in line of the pods that wait, or else the newest."""
    if waiting := [pod for pod in pods if not pod.node_name]:
        return min(waiting, key=lambda pod: (pod.gated, -pod.priority, pod.created or 0))
    return max(pods, key=lambda pod: pod.created or 0, default=None)


def existing_subject(origin: Origin, target: str, namespace: str, catalog: Catalog) -> Subject:
    kind, name = parse_target(target)
    own = _pods_of(origin.world.all("Pod"), kind, name, namespace)
    pod = _representative(own)
    if pod is not None and (kind in ("Pod", "DaemonSet") or not pod.node_name):
        return Subject(pod)
    if pod is not None and kind in _SCALED and pod.gang is None:
        note(f"No pod of {kind} {name} waits, so this is about one more like {pod.name}.")
        one_more = replace(unplaced(pod), uid=f"new/{pod.uid}", name=f"{name}-next")
        return Subject(one_more, is_new=True, running=len(own))
    if pod is not None:
        note(f"No pod of {kind} {name} waits, so this is about {pod.name}, and not about one more.")
        return Subject(pod, running=len(own))
    if kind in ("PodGroup", "JobSet"):
        raise BerthError(f"found no unfinished pod of {kind} {name!r} in the namespace {namespace}")
    if kind != "Pod" and (document := _workload(origin, kind, name, namespace)):
        return new_subject([document], origin, namespace, catalog)
    names = (name for space, name in origin.world.objects["Pod"] if space == namespace and kind == "Pod")
    meant = nearest(name, list(names)[:2000])
    hint = f"; did you mean {meant!r}?" if meant else ""
    raise BerthError(
        f"found no {'unfinished pod' if kind == 'Pod' else kind} {name!r} in the namespace {namespace}{hint}"
    )


def new_subject(documents: Iterable[Document], origin: Origin, namespace: str, catalog: Catalog) -> Subject:
    manifests = Manifests(documents, origin.whole_world(), namespace, catalog)
    pods = manifests.pods(most_each=1)
    if not pods:
        raise BerthError(f"found none of these to explain: {', '.join(WORKLOADS)}")
    if len(pods) > 1:
        note(f"This is about the first of {len(pods)} workloads; `berth simulate` places them all.")
    if manifests.policies:
        origin.world.note("the policies among the manifests; `berth simulate` applies them")
    first = pods[0]
    everyone = manifests.pods() if first.gang else ()
    peers = tuple(pod for pod in everyone if pod.gang == first.gang and pod.uid != first.uid)
    return Subject(first, peers, is_new=True)


def file_subject(files: list[str], origin: Origin, namespace: str, catalog: Catalog) -> Subject:
    return new_subject(list(read_documents(files)), origin, namespace, catalog)


def visible_pods(origin: Origin, namespace: str) -> list[wire.Pod]:
    """With rights in one namespace only."""
    from berth.kube.reads.reading import list_all

    return origin.ask(lambda client: list_all(client, SOURCES["Pod"], namespace))


def _belongs(pod: wire.Pod, kind: str, name: str) -> bool:
    metadata = pod.metadata
    if kind == "PodGroup":
        gang = parse_pod(pod).gang
        return gang is not None and gang.template is None and gang.name == name
    if kind == "JobSet":
        return (metadata.labels or {}).get(JOB_SET_NAME) == name
    if kind == "Pod":
        return metadata.name == name
    for owner in metadata.owner_references:
        if kind == "Deployment" and owner.kind == "ReplicaSet":
            return owner.name == f"{name}-{(metadata.labels or {}).get('pod-template-hash')}"
        if kind == "CronJob" and owner.kind == "Job":
            return re.fullmatch(rf"{re.escape(name)}-\d+", owner.name) is not None
    return any((owner.kind, owner.name) == (kind, name) for owner in metadata.owner_references)


def _workload(origin: Origin, kind: str, name: str, namespace: str) -> Document | None:
    for document in origin.workloads:
        if (document.kind, document.name) == (kind, name) and document.value["metadata"].get(
            "namespace", "default"
        ) == namespace:
            return document
    if origin.files or kind not in WORKLOADS:
        return None
    from berth.kube.connection.errors import ApiError
    from berth.kube.reads.reading import path_of

    try:
        body = origin.ask(
            lambda c: c.request("GET", path_of(WORKLOADS[kind], f"{kind.lower()}s", namespace, name))
        )
    except ApiError as error:
        if error.status == 404:
            return None
        raise
    return Document(msgspec.json.decode(body), "the cluster", 1)
