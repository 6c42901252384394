"""A copy of a cluster, from wherever it came, and the engine set up on it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from msgspec import structs

from berth.engine.policies.policy import Policy, in_force
from berth.engine.scheduler import Scheduler
from berth.engine.settings import Settings
from berth.engine.sharing.charges import Charges
from berth.engine.stored_reasons import reservation_shown_by
from berth.model import wire
from berth.model.api.kind import Kind, Source, unavailable
from berth.model.api.kinds import KINDS
from berth.model.api.server import ORACLE, server
from berth.model.devices import devices, devices_wire
from berth.model.nodes.load import NODE_SAMPLES, NodeSample
from berth.model.pods import admission
from berth.model.pods.pod import Pod, as_counted_by
from berth.model.policies.eviction import DrainRule, drain_rule
from berth.model.policies.policy import API_VERSION, LastGood, StoredPolicy, WirePolicy, parse_policy
from berth.model.policies.queue import TeamQueue, team_queue
from berth.model.policies.rebalance import RebalanceRule, rebalance_rule
from berth.model.storage.storage import Claim
from berth.model.values.frozen import FrozenMap
from berth.model.workloads.groupings import NAME_LABEL, Namespace
from berth.model.workloads.resource_quota import as_first_counted
from berth.plugins.catalog import Catalog
from berth.simulated.controllers.budgets import WireBudget
from berth.simulated.controllers.volumes import as_first_seen
from berth.state.store import Store

AnyPolicy = Policy | DrainRule | TeamQueue | RebalanceRule

_ONLY_HERE = (
    Source("SchedulingPolicy", API_VERSION, "schedulingpolicies", WirePolicy, namespaced=False),
    Source("EvictionPolicy", API_VERSION, "evictionpolicies", WirePolicy, namespaced=False),
    Source("RebalancePolicy", API_VERSION, "rebalancepolicies", WirePolicy, namespaced=False, optional=True),
    Source("Queue", API_VERSION, "queues", WirePolicy, namespaced=False, optional=True),
    Source(
        "PriorityClass", "scheduling.k8s.io/v1", "priorityclasses", admission.PriorityClass, namespaced=False
    ),
    Source("RuntimeClass", "node.k8s.io/v1", "runtimeclasses", admission.RuntimeClass, namespaced=False),
    Source(
        "ResourceClaimTemplate",
        devices.API_VERSION,
        "resourceclaimtemplates",
        devices_wire.ResourceClaimTemplate,
        optional=True,
    ),
)
SOURCES: dict[str, Source] = {source.key: source for source in (*KINDS, *_ONLY_HERE)}
"""What every what-if reads."""
# A what-if also works out what a budget would allow, which takes its spec.
SOURCES["PodDisruptionBudget"] = replace(SOURCES["PodDisruptionBudget"], wire=WireBudget)


@dataclass
class World:
    sources: dict[str, Source] = field(default_factory=SOURCES.copy)
    """By key, which is what "kind" means below."""
    objects: dict[str, dict[tuple[str, str], Any]] = field(init=False)
    """Wire objects by kind, and then by namespace and name."""
    unread: list[str] = field(default_factory=list)
    """The kinds that could not be listed."""
    missing: dict[str, str] = field(default_factory=dict)
    """Why a plugin's kind is not there at all, which is not the same as having no objects."""
    absent: list[str] = field(default_factory=list)
    """The kinds of which the cluster's files have no object. The cluster itself may have some."""
    is_exported: bool = False
    """Whether the files are kubectl's output from a real cluster."""
    warnings: list[str] = field(default_factory=list)
    """About values in the manifests that are valid, but probably not what was meant."""
    notes: list[str] = field(default_factory=list)
    """Whatever else an answer leaves out or takes for granted."""
    new_claims: dict[tuple[str, str], None] = field(default_factory=dict)
    """Those that the PV controller has not seen, by namespace and name."""

    version: tuple[int, int] | None = None
    """Of the API server, if that is known."""

    taken: float | None = None
    """When, if it is a snapshot."""

    def __post_init__(self) -> None:
        self.objects = {kind: {} for kind in self.sources}

    @classmethod
    def reading(cls, kinds: Iterable[Kind]) -> "World":
        """An empty one that also takes these kinds of plugins."""
        return cls(SOURCES | {kind.key: kind for kind in kinds})

    def add(self, kind: str, item: wire.Object, namespace: str = "default") -> None:
        """Fills in what an API server would have, and replaces any namesake."""
        metadata = item.metadata
        metadata.namespace = (metadata.namespace or namespace) if self.sources[kind].namespaced else ""
        metadata.uid = metadata.uid or f"{kind}/{metadata.namespace}/{metadata.name}"
        if kind == "Namespace":
            metadata.labels = {**(metadata.labels or {}), NAME_LABEL: metadata.name}
        self.objects[kind][metadata.namespace, metadata.name] = item
        self.missing.pop(kind, None)

    def all(self, kind: str) -> Iterable[Any]:
        return self.objects[kind].values()

    def get(self, kind: str, name: str, namespace: str = "") -> Any:
        return self.objects[kind].get((namespace, name))

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def left_out(self) -> list[str]:
        return [
            *(f"{self.sources[kind].resource}, which could not be listed" for kind in self.unread),
            *self.notes,
        ]


class Stage:
    """The world's state in the engine. Each question leaves it as it was, so one stage serves many."""

    def __init__(
        self, world: World, catalog: Catalog, settings: Settings, newcomers: Iterable[Pod] = ()
    ) -> None:
        self.world, self._catalog = world, catalog
        self.settings = replace(settings, evicts=False)
        self.cluster = Store()
        self.cluster.quotas.pricing = Charges(self.cluster)
        self.pending: list[Pod] = []
        """The cluster's own, oldest first."""
        self.cluster.put(server(version := world.version or ORACLE))
        for kind in (source for source in world.sources.values() if isinstance(source, Kind)):
            if kind.key in world.unread:
                self.cluster.put(unavailable(kind, "they could not be listed"))
            elif kind.key in world.missing:
                self.cluster.put(unavailable(kind, world.missing[kind.key]))
            for record in map(kind.read, world.all(kind.key)):
                if not isinstance(record, Pod):
                    self.cluster.put(record)
                elif record.node_name and not record.finished:
                    self.cluster.put(as_counted_by(version, record))
                elif not record.finished and not record.terminating:
                    self.pending.append(record)
        self._count_new_quotas()
        self._drop_stale_samples()
        self._why_no_samples = self.cluster.objects.unavailable(NodeSample)
        # The operator may be able to read what this command cannot, so moves go by requests and do not wait.
        self.cluster.delete(unavailable(NODE_SAMPLES, "").uid)
        for namespace, name in world.new_claims:
            if claim := self.cluster.objects.get(Claim, name, namespace):
                for settled in as_first_seen(claim, self.cluster, world.note):
                    self.cluster.put(settled)
        self.pending.sort(key=lambda pod: pod.created or 0)
        for name in {name for name, _ in world.objects["Pod"]}.union(pod.namespace for pod in newcomers):
            if world.get("Namespace", name) is None:
                labels = FrozenMap({NAME_LABEL: name})
                self.cluster.put(Namespace(f"Namespace//{name}", "", name, labels))
        for stored in map(parse_policy, world.all("EvictionPolicy")):
            self.cluster.put(drain_rule(stored))
        for stored in map(parse_policy, world.all("Queue")):
            self.cluster.put(team_queue(stored))
        self.rebalancing = [rebalance_rule(parse_policy(each)) for each in world.all("RebalancePolicy")]
        for rule in self.rebalancing:
            # Most questions move nothing, but Consolidate also bears on where new pods go.
            if any(each.packs for each in self.rebalancing):
                self.cluster.put(structs.replace(rule, spec=structs.replace(rule.spec, goals=())))
        self.policies = {policy.name: policy for policy in self._stored_policies()}

    def use(self, policies: Iterable[Policy]) -> dict[str, Policy]:
        """The policies as they would be with these applied."""
        return self.policies | {policy.name: self._offline(policy) for policy in policies}

    def apply(self, policies: Sequence[AnyPolicy]) -> None:
        self.policies = self.use(policy for policy in policies if isinstance(policy, Policy))
        for rule in (policy for policy in policies if not isinstance(policy, Policy | RebalanceRule)):
            self.cluster.put(rule)

    def relabelled(self, labels: Mapping[str, Mapping[str, str]]) -> Iterator[Namespace]:
        """The cluster's namespaces of these names, with the labels that `kubectl apply` would add."""
        for name, added in labels.items():
            if present := self.cluster.objects.get(Namespace, name):
                yield structs.replace(present, labels=FrozenMap({**present.labels, **added}))

    def adopted(self, pod: Pod) -> Pod:
        """A new pod is placed as Berth's, whatever scheduler it names."""
        if self.serves(pod.spec.scheduler_name):
            return pod
        name = min(self.settings.scheduler_names)
        return structs.replace(pod, spec=structs.replace(pod.spec, scheduler_name=name))

    def serves(self, name: str) -> bool:
        """Whether a scheduler name is Berth's own, or that of one of the policies."""
        named_by_policies = (policy.scheduler_names or () for policy in self.policies.values())
        return name in self.settings.scheduler_names or any(name in names for names in named_by_policies)

    def rivals(self) -> list[Pod]:
        """The pending pods that are known to wait for room, and will take what they can."""
        tried = [pod for pod in self.pending if pod.scheduled or pod.nominated_node]
        if untried := len(self.pending) - len(tried):
            self.world.note(f"{untried:,} pending pod(s) that no scheduler has tried; see --include-pending")
        # A third scheduler may be holding its pods back for reasons of its own.
        names = {pod.spec.scheduler_name for pod in tried} - {admission.DEFAULT_SCHEDULER}
        unknown = {name for name in names if not self.serves(name)}
        for name in sorted(unknown):
            self.world.note(f"any room that the scheduler {name} gives to its pending pods")
        return [pod for pod in tried if pod.spec.scheduler_name not in unknown]

    def adopt_if_unused(self) -> bool:
        """On a cluster where no pod is Berth's yet, takes the default scheduler's to be."""
        served = self.scheduler().policies.served
        if any(pod.spec.scheduler_name in served for pod in (*self.cluster.pods, *self.pending)):
            return False
        names = self.settings.scheduler_names | {wire.PodSpec().scheduler_name}
        self.settings = replace(self.settings, scheduler_names=names)
        return True

    def scheduler(
        self, guests: Iterable[str] = (), policies: dict[str, Policy] | None = None, preempts: bool = True
    ) -> Scheduler:
        """A fresh one. Pods of the `guests`, which are other schedulers, are placed with the defaults."""
        scheduler = Scheduler(
            replace(self.settings, guests=frozenset(guests), preempts=preempts), cluster=self.cluster
        )
        scheduler.set_policies((self.policies if policies is None else policies).values(), 0)
        for row in list(self.cluster.reservations):
            self.cluster.reserve(row.uid, None)
        for row in filter(None, map(reservation_shown_by, self.pending)):
            self.cluster.reserve(row.uid, row)
        return scheduler

    def _count_new_quotas(self) -> None:
        new = [each for each in self.world.all("ResourceQuota") if not each.status.hard]
        by_namespace: defaultdict[str, list[Pod]] = defaultdict(list)
        for pod in (*self.cluster.pods, *self.pending) if new else ():
            by_namespace[pod.namespace].append(pod)
        for each in new:
            self.cluster.put(as_first_counted(each, by_namespace[each.metadata.namespace]))

    def _drop_stale_samples(self) -> None:
        """A file may be of any age, so its present is the time of its newest sample."""
        samples = list(self.cluster.objects.all(NodeSample))
        present = max((sample.taken for sample in samples), default=0)
        for sample in samples:
            if sample.is_stale(present):
                self.cluster.delete(sample.uid)

    def _stored_policies(self) -> Iterator[Policy]:
        for stored in map(parse_policy, self.world.all("SchedulingPolicy")):
            last_good = stored.last_good
            if last_good is not None:
                last_good = LastGood(
                    generation=last_good.generation, spec=self._runnable(stored, last_good.spec)
                )
            elif not stored.status:
                last_good = LastGood(generation=stored.generation, spec=self._runnable(stored, stored.spec))
            yield self._offline(in_force(stored, last_good, self._catalog))

    def _runnable(self, stored: StoredPolicy, spec: dict[str, Any]) -> dict[str, Any]:
        """Without the plugins that the operator has and this machine does not."""
        plugins = spec.get("plugins")
        if not isinstance(plugins, list) or not all(isinstance(each, dict) for each in plugins):
            return spec
        missing = [
            str(each.get("name")) for each in plugins if not self._catalog.knows(str(each.get("name")))
        ]
        for name in missing:
            self.world.note(
                f"the plugin {name} of SchedulingPolicy {stored.name}, which is not installed here"
            )
        return spec | {"plugins": [each for each in plugins if each.get("name") not in missing]}

    def _offline(self, policy: Policy) -> Policy:
        if policy.profile and NODE_SAMPLES in policy.profile.reads and not self.cluster.usage.sampled.any():
            why = self._why_no_samples or "there is no fresh sample of any node"
            self.world.note(f"the score NodeLoad of SchedulingPolicy {policy.name}: {why}")
        if policy.profile is None or not policy.profile.extenders:
            return policy
        self.world.note(f"the extenders of SchedulingPolicy {policy.name}, which were not asked")
        return replace(policy, profile=replace(policy.profile, extenders=()))
