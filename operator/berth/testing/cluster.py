"""The real engine on a virtual clock, fed with manifests."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np
from msgspec.structs import replace

from berth.engine.decisions import Bind, Decision, Fault, PreBind, Report, WriteRefused
from berth.engine.hooks.filtering import assess
from berth.engine.hooks.scoring import Ranking
from berth.engine.policies.policy import Policy, compile_policy
from berth.engine.policies.profile import default_profile
from berth.engine.scheduler import Scheduler
from berth.engine.settings import Settings
from berth.model.api.custom import CustomObject
from berth.model.api.kind import Kind
from berth.model.api.kinds import KINDS
from berth.model.api.server import parse_version, server
from berth.model.devices.device_claims import DeviceClaim
from berth.model.errors import BerthError
from berth.model.pods.pod import Pod
from berth.model.policies.queue import TeamQueue
from berth.model.record import Record
from berth.plugins import Patch, Plugin
from berth.plugins.catalog import Catalog
from berth.plugins.custom.reads import disagreements, kinds_read_by
from berth.simulated.manifests import as_record
from berth.state.objects import Objects
from berth.testing.builders import Manifest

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
    def __init__(self, scheduler: Scheduler, catalog: Catalog, kinds: Sequence[Kind] = ()) -> None:
        self._kinds = (*KINDS, *kinds)
        self._custom: dict[str, CustomObject] = {}
        """As an API server would have them, which is without what is only reserved."""
        self._versions = count(1)
        self._catalog = catalog
        self._policies: dict[str, Policy] = {}
        self.scheduler = scheduler
        self.now = 0.0

    @property
    def objects(self) -> Objects:
        """What a plugin finds in `cluster.objects`."""
        return self.scheduler.cluster.objects

    def put(self, *manifests: Manifest) -> None:
        """Adds or updates objects."""
        for manifest in manifests:
            if manifest["kind"] == "SchedulingPolicy":
                name = manifest["metadata"]["name"]
                self._policies[name] = compile_policy(name, manifest.get("spec", {}), self._catalog)
                self.scheduler.set_policies(self._policies.values(), self.now)
            else:
                self._store(record(manifest, self.now, self._kinds))

    def delete(self, *manifests: Manifest) -> None:
        for manifest in manifests:
            if manifest["kind"] == "SchedulingPolicy":
                del self._policies[manifest["metadata"]["name"]]
                self.scheduler.set_policies(self._policies.values(), self.now)
            else:
                uid = record(manifest, kinds=self._kinds).uid
                self._custom.pop(uid, None)
                self.scheduler.delete(uid, self.now)

    def set_version(self, version: str) -> None:
        """Of Kubernetes, such as "1.36". Until it is set, the rules are those of 1.34."""
        self.scheduler.put(server(parse_version(version)), self.now)

    def run(self, after: float = 0.0) -> list[Decision]:
        """Moves the clock on by `after` seconds, and returns all that the engine then decides."""
        self.now += after
        decisions: list[Decision] = []
        while (step := self.scheduler.step(self.now)) is not None:
            decisions += step
            for decision in step:
                if isinstance(decision, PreBind):
                    self._grant(decision)
                elif isinstance(decision, Fault):
                    # The operator logs these and goes on. A test must see them.
                    raise decision.error
        return decisions

    def _grant(self, writes: PreBind) -> None:
        """No watch will show a ResourceClaim as written, so what is reserved stands for that."""
        scheduler, uid = self.scheduler, writes.pod.uid
        for target in (patch.target for patch in writes.patches):
            if isinstance(claim := scheduler.cluster.get(target.uid), DeviceClaim):
                scheduler.core.ledger.mark(uid, replace(claim, unwritten=claim.unwritten - {uid}))
        scheduler.pre_bind_skipped(writes, self.now)
        scheduler.pre_bind_ended(writes, self._write(writes.patches), self.now)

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

    def _store(self, new: Record) -> None:
        if isinstance(new, CustomObject):
            new = self._custom[new.uid] = replace(new, resource_version=str(next(self._versions)))
        self.scheduler.put(new, self.now)

    def _write(self, patches: Sequence[Patch]) -> WriteRefused | None:
        """Applies those to a plugin's own kinds. Returns why one was refused."""
        for made, patch in enumerate(patches):
            if not isinstance(patch.target, CustomObject):
                continue
            present = self._custom.get(patch.target.uid)
            if present is None or present.resource_version != patch.target.resource_version:
                return WriteRefused(f"{patch.target.name} has been modified", made)
            body = {key: part for key, part in patch.body.items() if patch.subresource in ("", key)}
            if (changed := present.patched(body)) != present:
                self._store(changed)
        return None


def make_cluster(
    *manifests: Manifest, plugins: Sequence[Plugin | type[Plugin]] = (), settings: Settings = _SETTINGS
) -> MemoryCluster:
    """A cluster with these objects, policies included.

    A plugin that is an instance runs for pods with no policy, beside the built-in ones or in place of its
    namesake. A class is installed, for policies to name.
    """
    classes = (plugin if isinstance(plugin, type) else type(plugin) for plugin in plugins)
    for name, trouble in disagreements({each.__name__: each for each in classes}).items():
        raise TypeError(f"the plugin {name} cannot be used: {trouble}")
    profile = default_profile(*(plugin for plugin in plugins if isinstance(plugin, Plugin)))
    catalog = Catalog({plugin.__name__: plugin for plugin in plugins if isinstance(plugin, type)})
    cluster = MemoryCluster(Scheduler(settings, profile), catalog, kinds_read_by(plugins))
    cluster.put(*manifests)
    return cluster


def record(manifest: Manifest, now: float = 0.0, kinds: Sequence[Kind] = KINDS) -> Record:
    """Parses a manifest. A Queue that is not valid is an error, since a test can hardly have meant that."""
    parsed = as_record(manifest, now, kinds)
    if isinstance(parsed, TeamQueue) and parsed.problem:
        raise BerthError(parsed.problem)
    return parsed
