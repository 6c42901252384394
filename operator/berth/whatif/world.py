"""A copy of a cluster, from wherever it came, and the engine set up on it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from msgspec import structs

from berth.engine.policy import Policy, in_force
from berth.engine.scheduler import Scheduler
from berth.engine.settings import Settings
from berth.model import admission, wire
from berth.model.eviction import DrainRule, drain_rule
from berth.model.frozen import FrozenMap
from berth.model.groupings import Namespace
from berth.model.kinds import KINDS
from berth.model.pod import Pod
from berth.model.policy import API_VERSION, LastGood, StoredPolicy, WirePolicy, parse_policy
from berth.plugins import Cluster
from berth.plugins.catalog import Catalog


class Source(NamedTuple):
    """A kind that a what-if reads."""

    api_version: str
    plural: str
    wire: type[wire.Object]
    namespaced: bool = False
    field_selector: str | None = None


SOURCES = {
    **{k.name: Source(k.api_version, k.plural, k.wire, k.namespaced, k.field_selector) for k in KINDS},
    "SchedulingPolicy": Source(API_VERSION, "schedulingpolicies", WirePolicy),
    "EvictionPolicy": Source(API_VERSION, "evictionpolicies", WirePolicy),
    "PriorityClass": Source("scheduling.k8s.io/v1", "priorityclasses", admission.PriorityClass),
    "RuntimeClass": Source("node.k8s.io/v1", "runtimeclasses", admission.RuntimeClass),
    "LimitRange": Source("v1", "limitranges", admission.LimitRange, namespaced=True),
}


@dataclass
class World:
    objects: dict[str, dict[tuple[str, str], Any]] = field(
        default_factory=lambda: {kind: {} for kind in SOURCES}
    )
    """Wire objects by kind, and then by namespace and name."""
    unread: list[str] = field(default_factory=list)
    """The kinds that could not be listed."""
    notes: list[str] = field(default_factory=list)
    """Whatever else an answer leaves out or takes for granted."""

    def add(self, kind: str, item: wire.Object, namespace: str = "default") -> None:
        """Fills in what an API server would have, and replaces any namesake."""
        metadata = item.metadata
        metadata.namespace = (metadata.namespace or namespace) if SOURCES[kind].namespaced else ""
        metadata.uid = metadata.uid or f"{kind}/{metadata.namespace}/{metadata.name}"
        if kind == "Namespace":
            metadata.labels = {**(metadata.labels or {}), "kubernetes.io/metadata.name": metadata.name}
        self.objects[kind][metadata.namespace, metadata.name] = item

    def all(self, kind: str) -> Iterable[Any]:
        return self.objects[kind].values()

    def get(self, kind: str, name: str, namespace: str = "") -> Any:
        return self.objects[kind].get((namespace, name))

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def left_out(self) -> list[str]:
        return [*(f"{SOURCES[kind].plural}, which could not be listed" for kind in self.unread), *self.notes]


class Stage:
    """The world's state in the engine. Each question is asked in a trial, so one stage serves many."""

    def __init__(
        self, world: World, catalog: Catalog, settings: Settings, newcomers: Iterable[Pod] = ()
    ) -> None:
        self.world, self._catalog = world, catalog
        self.settings = replace(settings, evicts=False, unhurried=True, gang_wait=float("inf"))
        self.cluster = Cluster()
        self.pending: list[Pod] = []
        """The cluster's own, oldest first."""
        for kind in KINDS:
            for record in map(kind.parse, world.all(kind.name)):
                if not isinstance(record, Pod) or (record.node_name and not record.finished):
                    self.cluster.put(record)
                elif not record.finished and not record.terminating:
                    self.pending.append(record)
        self.pending.sort(key=lambda pod: pod.created or 0)
        for name in {name for name, _ in world.objects["Pod"]}.union(pod.namespace for pod in newcomers):
            if world.get("Namespace", name) is None:
                labels = FrozenMap({"kubernetes.io/metadata.name": name})
                self.cluster.put(Namespace(f"Namespace//{name}", "", name, labels))
        for stored in map(parse_policy, world.all("EvictionPolicy")):
            self.cluster.put(drain_rule(stored))
        self.policies = {policy.name: policy for policy in self._stored_policies()}

    def use(self, policies: Iterable[Policy]) -> dict[str, Policy]:
        """The policies as they would be with these applied."""
        return self.policies | {policy.name: self._offline(policy) for policy in policies}

    def apply(self, policies: Sequence[Policy | DrainRule]) -> None:
        self.policies = self.use(policy for policy in policies if isinstance(policy, Policy))
        for rule in (policy for policy in policies if isinstance(policy, DrainRule)):
            self.cluster.put(rule)

    def adopted(self, pod: Pod) -> Pod:
        """A new pod is placed as Berth's, whatever scheduler it names."""
        name, own = pod.spec.scheduler_name, self.settings.scheduler_names
        if name in own or any(name in (policy.scheduler_names or ()) for policy in self.policies.values()):
            return pod
        return structs.replace(pod, spec=structs.replace(pod.spec, scheduler_name=min(own)))

    def scheduler(
        self, guests: Iterable[str] = (), policies: dict[str, Policy] | None = None, preempts: bool = True
    ) -> Scheduler:
        """A fresh one. Pods of the `guests`, which are other schedulers, are placed with the defaults."""
        scheduler = Scheduler(
            replace(self.settings, guests=frozenset(guests), preempts=preempts), cluster=self.cluster
        )
        scheduler.set_policies((self.policies if policies is None else policies).values(), 0)
        for pod in list(self.cluster.nominations):
            self.cluster.nominations.drop(pod.uid)
        for pod in self.pending:
            if pod.nominated_node:
                self.cluster.nominations.add(pod, pod.nominated_node)
        return scheduler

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
        if policy.profile is None or not policy.profile.extenders:
            return policy
        self.world.note(f"the extenders of SchedulingPolicy {policy.name}, which were not asked")
        return replace(policy, profile=replace(policy.profile, extenders=()))
