"""The part of a pod's spec that the pods of one workload have in common, parsed once for all of them."""

from collections.abc import Iterator

from msgspec.structs import replace

from berth.model import wire
from berth.model.gangs.gang import Gang, gang_in
from berth.model.nodes.taint import Toleration
from berth.model.pods import requests
from berth.model.pods.constraints import (
    NodeConstraint,
    NodePreferences,
    PodTerm,
    Spread,
    parse_node_affinity,
    parse_pod_terms,
    parse_spread,
)
from berth.model.record import Value
from berth.model.storage.volumes import tagged
from berth.model.values.quantity import Resources
from berth.model.values.selector import EVERYTHING, OPERATORS, Selector

ALL_ADDRESSES = "0.0.0.0"
DEFAULT_GRACE_SECONDS = 30
USERS_WITH_HOST_NETWORK = "UserNamespacesHostNetworkSupport"


class HostPort(Value, frozen=True):
    """A port that a pod takes on its node."""

    protocol: str
    port: int
    ip: str | None
    """None stands for "on some address", which is what a pod that binds all addresses must avoid."""


class Spec(Value, frozen=True):
    """The parsed part of a pod's spec that scheduling reads. The pods of one workload share it."""

    scheduler_name: str
    priority: int
    may_preempt: bool
    deadline: int
    """`activeDeadlineSeconds`, or 0."""
    requests: Resources
    scored_requests: Resources
    """`requests`, as NodeResourcesFit scores them: with defaults where cpu or memory is missing."""
    resource_names: frozenset[str]
    """Every resource that a container requests or limits."""
    tolerations: tuple[Toleration, ...]
    required_nodes: NodeConstraint
    preferred_nodes: NodePreferences
    pod_terms: tuple[PodTerm, ...]
    spread: tuple[Spread, ...]
    host_ports: tuple[HostPort, ...]
    images: tuple[str, ...]
    """One for each container, init containers included."""
    unsupported: tuple[str, ...]
    """The constraints that Berth does not implement. Such a pod is never bound."""
    node_features: frozenset[str] = frozenset()
    """What its node must declare."""
    has_eviction_responders: bool = False
    gang: Gang | None = None
    oversized: tuple[str, ...] = ()
    """Those of `unsupported` that are limits on size. The other fields then have stand-ins."""
    grace: int = DEFAULT_GRACE_SECONDS
    """`terminationGracePeriodSeconds`."""

    def over(self, *excesses: str) -> "Spec":
        """The spec of a pod that exceeds these limits."""
        return replace(self, unsupported=self.unsupported + excesses, oversized=self.oversized + excesses)


def parse_spec(spec: wire.PodSpec, namespace: str) -> Spec:
    affinity = spec.affinity or wire.Affinity()
    required_nodes, preferred_nodes = parse_node_affinity(affinity.node_affinity, spec.node_selector)
    pod_terms = tuple(parse_pod_terms(affinity, namespace))
    spread = tuple(map(parse_spread, spec.topology_spread_constraints))
    containers, grace = spec.init_containers + spec.containers, spec.termination_grace_period_seconds
    tolerations = tuple(
        Toleration(t.key, t.operator or "Equal", t.value, t.effect, t.toleration_seconds)
        for t in spec.tolerations
    )
    selectors = [
        *(term.labels & term.fields for term in required_nodes.terms or ()),
        *(term.pods.selector & (term.pods.namespace_selector or EVERYTHING) for term in pod_terms),
        *(constraint.selector for constraint in spread),
    ]
    return Spec(
        scheduler_name=spec.scheduler_name,
        priority=spec.priority,
        may_preempt=spec.preemption_policy != "Never",
        deadline=spec.active_deadline_seconds,
        requests=requests.load(spec).held,
        scored_requests=requests.scored_on_arrival(spec),
        resource_names=frozenset(
            name
            for container in containers
            if container.resources
            for name in (*(container.resources.requests or ()), *(container.resources.limits or ()))
        ),
        tolerations=tolerations,
        required_nodes=required_nodes,
        preferred_nodes=preferred_nodes,
        pod_terms=pod_terms,
        spread=spread,
        host_ports=tuple(_host_ports(spec)),
        images=tuple(tagged(container.image) for container in containers),
        unsupported=tuple(dict.fromkeys(_unsupported(spec, tolerations, selectors))),
        node_features=frozenset(_node_features(spec)),
        has_eviction_responders=bool(spec.eviction_responders),
        gang=gang_in(spec, namespace),
        grace=DEFAULT_GRACE_SECONDS if grace is None else grace,
    )


def _host_ports(spec: wire.PodSpec) -> Iterator[HostPort]:
    for container in (*filter(requests.is_sidecar, spec.init_containers), *spec.containers):
        for port in container.ports:
            if port.host_port > 0:
                yield HostPort(port.protocol or "TCP", port.host_port, port.host_ip or ALL_ADDRESSES)


def _node_features(spec: wire.PodSpec) -> Iterator[str]:
    for container in spec.init_containers + spec.containers:
        if any(rule.action == "RestartAllContainers" for rule in container.restart_policy_rules):
            yield "RestartAllContainersOnContainerExits"
        if any(mount.bind_mount_options for mount in container.volume_mounts):
            yield "VolumeBindMountOptions"
    if spec.host_network and spec.host_users is False:
        yield USERS_WITH_HOST_NETWORK


def _unsupported(
    spec: wire.PodSpec, tolerations: tuple[Toleration, ...], selectors: list[Selector]
) -> Iterator[str]:
    if spec.scheduling_group is not None and not spec.scheduling_group.pod_group_name:
        yield "a spec.schedulingGroup with no podGroupName"
    for toleration in tolerations:
        if not toleration.readable:
            yield f"the toleration operator {toleration.operator!r}"
    for container in spec.init_containers + spec.containers:
        for rule in container.restart_policy_rules:
            if rule.action not in ("Restart", "RestartAllContainers"):
                yield f"the restart action {rule.action!r}"
    for selector in selectors:
        for requirement in selector.requirements:
            if requirement.operator not in OPERATORS:
                yield f"the selector operator {requirement.operator!r}"
    for constraint in spec.topology_spread_constraints:
        if constraint.when_unsatisfiable not in ("DoNotSchedule", "ScheduleAnyway"):
            yield f"whenUnsatisfiable {constraint.when_unsatisfiable!r}"
        for policy in (constraint.node_affinity_policy, constraint.node_taints_policy):
            if policy not in ("Honor", "Ignore"):
                yield f"the node inclusion policy {policy!r}"
