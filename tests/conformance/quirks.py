"""Quirks of kube-scheduler's filters, as changes to what Berth is asked.

Each changes only the objects that the quirk is about, and leaves Berth's own filters to judge the result. It
yields nothing if there are no such objects.
"""

from collections.abc import Iterator
from unittest import mock

from berth.plugins import Cluster, Ints, Pod, PodMatcher, Rejection
from berth.plugins.neighbours import pod_topology_spread as spread
from berth.testing.builders import Manifest
from tests.conformance.question import (
    Question,
    claim_name,
    named,
    renamed,
    selects,
    terms,
    with_spec,
    with_terms,
)
from tests.conformance.storage import MIGRATED, mount
from tests.support.parts import REQUIRED, expression

_DISKS = {"awsElasticBlockStore", "gcePersistentDisk", "iscsi", "rbd"}


def misses_nominees_anti_affinity(question: Question) -> Iterator[Question]:
    """kube-scheduler decides whether a filter is needed before it adds the nominees."""
    if _required(question.pod, "podAffinity") or _required(question.pod, "podAntiAffinity"):
        return
    changed = []
    for nominee in question.nominees():
        node = question.get("Node", nominee["status"]["nominatedNodeName"])
        own = _required(nominee, "podAntiAffinity")
        kept = [
            term
            for term in own
            if term["topologyKey"] not in node["metadata"]["labels"] or not _is_about(term, nominee, question)
        ]
        if kept != own:
            affinity = nominee["spec"]["affinity"]
            anti = affinity["podAntiAffinity"] | {REQUIRED: kept}
            changed.append(with_spec(nominee, affinity=affinity | {"podAntiAffinity": anti}))
    yield from question.having(changed)


def misses_nominees_claims(question: Question) -> Iterator[Question]:
    if not any(_DISKS & volume.keys() for volume in question.pod["spec"].get("volumes", ())):
        yield from question.having(_unshared(question, question.nominees(), lambda ours, theirs: True))


def miscounts_spread_in_trials(question: Question) -> Iterator[Question]:
    """A victim or a nominee moves the count even if it terminates, or if the selector is empty.

    No object has that effect, so this one quirk reaches into the plugin, and adds to its counts.
    """
    counted, at_first = spread._matching, {}

    def miscounted(namespace: str, constraint, cluster: Cluster) -> Ints:
        matcher = PodMatcher(constraint.selector, frozenset([namespace]))
        uncounted = cluster.pods.matching(matcher).copy()
        if constraint.selector.requirements:
            uncounted -= cluster.pods.matching(matcher, terminating=False)
        # The first call sees the cluster as it is.
        return (
            counted(namespace, constraint, cluster) + uncounted - at_first.setdefault(constraint, uncounted)
        )

    class PodTopologySpread(spread.PodTopologySpread):
        def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
            with mock.patch.object(spread, "_matching", miscounted):
                return iter(list(super().filter(pod, cluster)))

    [args] = [p.args for p in question.setup.plugins() if p.name == "PodTopologySpread"] or [None]
    yield question._replace(plugins=(PodTopologySpread(args),))


def counts_attachments_twice(question: Question) -> Iterator[Question]:
    """An attachment counts beside the new pod's mount, but not beside that of a pod on the node."""
    alone, shared = [], []
    for attachment, volume in question.attachments():
        handle = volume["spec"]["csi"] | {"volumeHandle": f"other-{named(volume)}"}
        other = with_spec(renamed(volume), csi=handle, storageClassName="none")
        residents = [
            pod
            for pod in question.all("Pod")
            if pod["spec"].get("nodeName") == attachment["spec"]["nodeName"]
        ]
        mounted = any(volume in question.volumes(pod) for pod in residents)
        moved = with_spec(attachment, source={"persistentVolumeName": named(other)})
        (shared if mounted else alone).extend([other, moved])
    yield from question.having(alone)
    if shared:
        # That pod may be a victim.
        yield from question.having(alone + shared)


def skips_ephemeral_volumes(question: Question) -> Iterator[Question]:
    """VolumeZone and VolumeRestrictions see neither the new pod's ephemeral volumes nor another pod's."""
    changed = _unshared(question, question.all("Pod"), lambda ours, theirs: "ephemeral" in ours | theirs)
    for volume in question.volumes(question.pod, lambda volume: "ephemeral" in volume):
        if labels := volume["metadata"].get("labels"):
            kept = {key: value for key, value in labels.items() if not key.endswith(("/zone", "/region"))}
            changed.append(volume | {"metadata": volume["metadata"] | {"labels": kept}})
    yield from question.having(changed)


def ignores_fields_of_volumes(question: Question) -> Iterator[Question]:
    anywhere = [expression("example.com/absent", "DoesNotExist")]
    yield from question.having(
        with_terms(
            volume, [{"matchExpressions": term.get("matchExpressions", anywhere)} for term in terms(volume)]
        )
        for volume in question.all("PersistentVolume")
        if question.pod["spec"].get("volumes") and any("matchFields" in term for term in terms(volume))
    )


def translates_zones(question: Question) -> Iterator[Question]:
    # No generated node has the driver's own zone label, so a translated volume suits no migrated node.
    migrated = [
        expression("metadata.name", "NotIn", named(made))
        for made in question.all("CSINode")
        if MIGRATED in made["metadata"].get("annotations", ())
    ]
    yield from question.having(
        with_terms(
            volume, [term | {"matchFields": term.get("matchFields", []) + migrated} for term in terms(volume)]
        )
        for volume in question.volumes(question.pod)
        if migrated
        and "awsElasticBlockStore" in volume["spec"]
        and "kubernetes.io/zone" in str([terms(volume), volume["metadata"].get("labels")])
    )


def _required(pod: Manifest, kind: str) -> list[Manifest]:
    return pod["spec"].get("affinity", {}).get(kind, {}).get(REQUIRED, [])


def _is_about(term: Manifest, owner: Manifest, question: Question) -> bool:
    metadata = question.pod["metadata"]
    namespace = question.get("Namespace", metadata["namespace"])
    listed = term.get("namespaces") or (
        [] if "namespaceSelector" in term else [owner["metadata"]["namespace"]]
    )
    inside = metadata["namespace"] in listed or selects(term.get("namespaceSelector"), namespace)
    return inside and selects(term.get("labelSelector"), question.pod)


def _unshared(question: Question, others: list[Manifest], unseen) -> list[Manifest]:
    """Gives others a copy of each ReadWriteOncePod claim that they share with the pod in an unseen way.

    The copy has the same volume, so it still counts against the node's attach limit.
    """
    pod, changed = question.pod, []
    exclusive = {
        named(claim): (ours, claim)
        for ours, claim in question.claims(pod)
        if claim["spec"]["accessModes"] == ["ReadWriteOncePod"]
    }
    for other in (
        other for other in others if other["metadata"]["namespace"] == pod["metadata"]["namespace"]
    ):
        volumes, copies = [], []
        for theirs in other["spec"].get("volumes", ()):
            ours, claim = exclusive.get(claim_name(other, theirs), (None, None))
            if claim and unseen(ours, theirs):
                copies.append(renamed(claim))
                theirs = mount(named(copies[-1]))
            volumes.append(theirs)
        if copies:
            changed += [*copies, with_spec(other, volumes=volumes)]
    return changed
