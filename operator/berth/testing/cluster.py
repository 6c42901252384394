"""The real engine on a virtual clock, fed with manifests."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from berth.engine.decisions import Bind, Decision, Fault, Report
from berth.engine.filtering import assess
from berth.engine.policy import Policy, compile_policy
from berth.engine.profile import default_profile
from berth.engine.scheduler import Scheduler
from berth.engine.scoring import Ranking
from berth.engine.settings import Settings
from berth.model.eviction import drain_rule
from berth.model.kinds import KINDS, parse_object
from berth.model.pod import Pod
from berth.model.policy import StoredPolicy
from berth.model.record import Record
from berth.plugins import Plugin
from berth.plugins.catalog import Catalog
from berth.testing.builders import Manifest

_NAMESPACED = {kind.name for kind in KINDS if kind.namespaced}
_SETTINGS = Settings(seed=0)


@dataclass
class Outcome:
    """What became of one pod."""

    node: str | None = None
    message: str | None = None
    """Why it waits."""
    reasons: dict[str, list[str]] = field(default_factory=dict)
    """For each node that was rejected."""
    scores: dict[str, dict[str, int]] = field(default_factory=dict)
    """Weighted, by plugin and then by feasible node."""


class MemoryCluster:
    def __init__(self, scheduler: Scheduler, catalog: Catalog) -> None:
        self._catalog = catalog
        self._policies: dict[str, Policy] = {}
        self.scheduler = scheduler
        self.now = 0.0

    def put(self, *manifests: Manifest) -> None:
        """Adds or updates objects."""
        for manifest in manifests:
            if manifest["kind"] == "SchedulingPolicy":
                name = manifest["metadata"]["name"]
                self._policies[name] = compile_policy(name, manifest.get("spec", {}), self._catalog)
                self.scheduler.set_policies(self._policies.values(), self.now)
            else:
                self.scheduler.put(record(manifest, self.now), self.now)

    def delete(self, *manifests: Manifest) -> None:
        for manifest in manifests:
            if manifest["kind"] == "SchedulingPolicy":
                del self._policies[manifest["metadata"]["name"]]
                self.scheduler.set_policies(self._policies.values(), self.now)
            else:
                self.scheduler.delete(record(manifest).uid, self.now)

    def run(self, after: float = 0.0) -> list[Decision]:
        """Moves the clock on by `after` seconds, and returns all that the engine then decides."""
        self.now += after
        decisions: list[Decision] = []
        while (step := self.scheduler.step(self.now)) is not None:
            decisions += step
            # The operator logs these and goes on. A test must see them.
            for fault in (decision for decision in step if isinstance(decision, Fault)):
                raise fault.error
        return decisions

    def binds(self, after: float = 0.0) -> dict[str, str]:
        """Like `run`, but gives only the node of each pod that was placed, in order."""
        return {d.pod.name: d.node for d in self.run(after) if isinstance(d, Bind)}

    def assess(self, manifest: Manifest) -> Outcome:
        """The reasons and scores for a pod, without placing it."""
        pod, cluster = record(manifest), self.scheduler.cluster
        assert isinstance(pod, Pod), "only a pod can be scheduled"
        policy = self.scheduler.policies.choose(pod, cluster)
        assert policy is not None, f"a policy selects by namespace, so add the Namespace {pod.namespace}"
        profile = policy.profile or self.scheduler.profile
        verdict = assess(pod, profile, cluster)
        outcome = Outcome()
        ranking = Ranking(pod, profile, cluster, verdict.feasible) if np.any(verdict.feasible) else None
        for row, node in enumerate(cluster.nodes):
            if ranking is None or not verdict.feasible[row]:
                outcome.reasons[node.name] = verdict.reasons(row)
            else:
                for plugin, score in ranking.of(row).items():
                    outcome.scores.setdefault(plugin, {})[node.name] = score
        return outcome

    def schedule(self, manifest: Manifest) -> Outcome:
        """Submits a pod. If it fits, it holds its room from then on."""
        outcome, uid = self.assess(manifest), record(manifest).uid
        self.put(manifest)
        for decision in self.run():
            if isinstance(decision, Bind) and decision.pod.uid == uid:
                outcome.node, outcome.message = decision.node, None
            elif isinstance(decision, Report) and decision.pod.uid == uid:
                outcome.message = decision.message
        return outcome


def make_cluster(
    *manifests: Manifest, plugins: Sequence[Plugin | type[Plugin]] = (), settings: Settings = _SETTINGS
) -> MemoryCluster:
    """A cluster with these objects, policies included.

    A plugin that is an instance runs for pods with no policy, beside the built-in ones or in place of its
    namesake. A class is installed, for policies to name.
    """
    profile = default_profile(*(plugin for plugin in plugins if isinstance(plugin, Plugin)))
    catalog = Catalog({plugin.__name__: plugin for plugin in plugins if isinstance(plugin, type)})
    cluster = MemoryCluster(Scheduler(settings, profile), catalog)
    cluster.put(*manifests)
    return cluster


def record(manifest: Manifest, now: float = 0.0) -> Record:
    """Parses a manifest, with the namespace and UID that an API server would have filled in."""
    metadata = dict(manifest["metadata"])
    if manifest["kind"] in _NAMESPACED:
        metadata.setdefault("namespace", "default")
    metadata.setdefault("uid", f"{manifest['kind']}/{metadata.get('namespace', '')}/{metadata['name']}")
    if manifest["kind"] == "EvictionPolicy":
        return drain_rule(StoredPolicy(metadata["uid"], "", metadata["name"], 1, manifest["spec"], {}), now)
    return parse_object({**manifest, "metadata": metadata})
