"""Quirks of kube-scheduler's filters, in a form that Berth's engine can be given."""

from collections import Counter
from collections.abc import Iterator
from unittest import mock

import msgspec
import numpy as np

from berth.plugins import Cluster, Ints, Plugin, Pod, PodMatcher, Rejection
from berth.plugins import node_volume_limits as limits
from berth.plugins import pod_topology_spread as spread
from berth.testing.builders import Manifest
from tests.conformance.storage import MIGRATED
from tests.parts import expression

Objects = dict[str, Manifest]
Plugins = dict[str, Plugin]


def misses_nominees_anti_affinity(plugins: Plugins, objects: Objects) -> None:
    class Skipping(_SkippedUnlessInPlay):
        def always_runs_for(self, pod: Pod) -> bool:
            return any(term.weight is None for term in pod.spec.pod_terms)

    _mix(plugins, "InterPodAffinity", Skipping)


def misses_nominees_claims(plugins: Plugins, objects: Objects) -> None:
    class Skipping(_SkippedUnlessInPlay):
        def always_runs_for(self, pod: Pod) -> bool:
            return bool(pod.volumes.disks)

    _mix(plugins, "VolumeRestrictions", Skipping)


def miscounts_spread_in_trials(plugins: Plugins, objects: Objects) -> None:
    """A victim or a nominee moves the count even if it terminates, or if the selector is empty."""
    counted, offsets = spread._matching, {}

    def miscounted(pod: Pod, constraint, cluster: Cluster) -> Ints:
        everyone = cluster.pods.matching(PodMatcher(constraint.selector, frozenset([pod.namespace])))
        # The first call sees the cluster as it is.
        return everyone + offsets.setdefault(constraint, counted(pod, constraint, cluster) - everyone)

    class Miscounting:
        def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
            with mock.patch.object(spread, "_matching", miscounted):
                return iter(list(super().filter(pod, cluster)))

    _mix(plugins, "PodTopologySpread", Miscounting)


def counts_attachments_twice(plugins: Plugins, objects: Objects) -> None:
    class Twice:
        def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
            def over(node: str) -> bool:
                new = limits._handles(pod, cluster) - limits._mounted(node, cluster)
                counts = Counter(handle.driver for handle in new)
                return any(count > limits._slots(node, driver, cluster) for driver, count in counts.items())

            nodes = np.array([over(node.name) for node in cluster.nodes])
            yield Rejection(nodes, limits.TOO_MANY, preemption_helps=True)

    _mix(plugins, "NodeVolumeLimits", Twice)


def skips_ephemeral_volumes(plugins: Plugins, objects: Objects) -> None:
    class Skipping:
        def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
            claims = tuple(use for use in pod.volumes.claims if not use.ephemeral)
            volumes = msgspec.structs.replace(pod.volumes, claims=claims)
            return super().filter(msgspec.structs.replace(pod, volumes=volumes), cluster)

    _mix(plugins, "VolumeZone", Skipping)
    _mix(plugins, "VolumeRestrictions", Skipping)
    # Nor does it see that another pod holds its ephemeral ReadWriteOncePod claim. A copy of the claim, under
    # another name, still counts against the node's attach limit.
    for key, claim in list(objects.items()):
        owners = (
            claim["metadata"].get("ownerReferences") if claim["kind"] == "PersistentVolumeClaim" else None
        )
        pod_key = owners and f"{key.rpartition('/persistentvolumeclaims/')[0]}/pods/{owners[0]['name']}"
        if pod_key in objects and claim["spec"]["accessModes"] == ["ReadWriteOncePod"]:
            pod, name = objects[pod_key], f"copy-{claim['metadata']['name']}"
            objects[name] = claim | {"metadata": claim["metadata"] | {"name": name, "uid": name}}
            mount = {"name": name, "persistentVolumeClaim": {"claimName": name}}
            volumes = [mount if "ephemeral" in volume else volume for volume in pod["spec"]["volumes"]]
            objects[pod_key] = pod | {"spec": pod["spec"] | {"volumes": volumes}}


def ignores_fields_of_volumes(plugins: Plugins, objects: Objects) -> None:
    anywhere = [expression("example.com/absent", "DoesNotExist")]
    for key, made in objects.items():
        if made["kind"] == "PersistentVolume" and "nodeAffinity" in made["spec"]:
            terms = [{"matchExpressions": term.get("matchExpressions", anywhere)} for term in _terms(made)]
            objects[key] = _with_terms(made, terms)


def translates_zones(plugins: Plugins, objects: Objects) -> None:
    # No generated node has the driver's own zone label, so a translated volume suits no migrated node.
    migrated = [
        expression("metadata.name", "NotIn", made["metadata"]["name"])
        for made in objects.values()
        if made["kind"] == "CSINode" and MIGRATED in made["metadata"].get("annotations", ())
    ]
    for key, made in objects.items():
        in_tree = made["kind"] == "PersistentVolume" and "awsElasticBlockStore" in made["spec"]
        if (
            in_tree
            and migrated
            and "kubernetes.io/zone" in str([_terms(made), made["metadata"].get("labels")])
        ):
            terms = [term | {"matchFields": term.get("matchFields", []) + migrated} for term in _terms(made)]
            objects[key] = _with_terms(made, terms)


class _SkippedUnlessInPlay:
    """kube-scheduler decides whether a filter is needed before it adds the nominees."""

    in_play: bool | None = None

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        rejections = list(super().filter(pod, cluster))
        if self.in_play is None:
            self.in_play = self.always_runs_for(pod) or any(rejection.nodes.any() for rejection in rejections)
        yield from rejections if self.in_play else ()


def _mix(plugins: Plugins, name: str, mixin: type) -> None:
    plugins[name] = type(name, (mixin, type(plugins[name])), {})(plugins[name].args)


def _terms(volume: Manifest) -> list[Manifest]:
    return volume["spec"].get("nodeAffinity", {}).get("required", {}).get("nodeSelectorTerms", [{}])


def _with_terms(volume: Manifest, terms: list[Manifest]) -> Manifest:
    return volume | {"spec": volume["spec"] | {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}}
