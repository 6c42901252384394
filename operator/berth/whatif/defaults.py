"""Does to a pod's spec what the API server would on creating it."""

from collections.abc import Iterator

from berth.model import wire
from berth.model.errors import BerthError
from berth.model.pods import admission, requests
from berth.model.values.quantity import CPU, MEMORY
from berth.model.workloads.successor import merge_label_keys
from berth.whatif.world import World

_BUILT_IN_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_SICK_NODE_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


def admit(spec: wire.PodSpec, labels: dict[str, str], namespace: str, world: World) -> None:
    """Changes `spec` in place. Errors name fields from `spec` down."""
    ranges = [each for each in world.all("LimitRange") if each.metadata.namespace == namespace]
    for container in spec.init_containers + spec.containers:
        _default_resources(container, ranges)
        for port in container.ports if spec.host_network else ():
            port.host_port = port.host_port or port.container_port
    _default_pod_resources(spec)
    _resolve_priority(spec, world)
    _apply_runtime_class(spec, world)
    for term in _pod_terms(spec):
        merge_label_keys(term, labels)
    for key in _SICK_NODE_TAINTS:
        if not any(t.key in ("", key) and t.effect in ("", "NoExecute") for t in spec.tolerations):
            spec.tolerations += (wire.Toleration(key, "Exists", effect="NoExecute", toleration_seconds=300),)


def _default_resources(container: wire.Container, ranges: list[admission.LimitRange]) -> None:
    resources = container.resources = container.resources or wire.Requirements()
    resources.requests = (resources.limits or {}) | (resources.requests or {})
    for limit in (limit for each in ranges for limit in each.spec.limits if limit.type == "Container"):
        # As a LimitRange's own defaults fall back on each other.
        limits = (limit.max or {}) | (limit.default or {})
        resources.requests = (limit.min or {}) | limits | (limit.default_request or {}) | resources.requests
        resources.limits = limits | (resources.limits or {}) or None


def _default_pod_resources(spec: wire.PodSpec) -> None:
    """With pod-level limits, a missing request is the containers' sum, or else the limit."""
    if spec.resources is None or not spec.resources.limits:
        return
    own, spec.resources = spec.resources, None
    summed = requests.load(
        wire.PodSpec(containers=spec.containers, init_containers=spec.init_containers)
    ).held
    derived = {name: f"{summed[name]}{'m' * (name == CPU)}" for name in (CPU, MEMORY) if name in summed}
    spec.resources = wire.Requirements({**(own.limits or {}), **derived, **(own.requests or {})}, own.limits)


def _resolve_priority(spec: wire.PodSpec, world: World) -> None:
    name = spec.priority_class_name
    defaults = [each for each in world.all("PriorityClass") if each.global_default and not spec.priority]
    chosen = world.get("PriorityClass", name) if name else min(defaults, key=lambda c: c.value, default=None)
    if chosen is not None:
        spec.priority, spec.preemption_policy = chosen.value, chosen.preemption_policy
    elif name in _BUILT_IN_PRIORITIES:
        spec.priority = _BUILT_IN_PRIORITIES[name]
    elif name and not spec.priority:
        _missing("PriorityClass", name, "priorityClassName", world)


def _apply_runtime_class(spec: wire.PodSpec, world: World) -> None:
    if not spec.runtime_class_name:
        return
    runtime: admission.RuntimeClass | None = world.get("RuntimeClass", spec.runtime_class_name)
    if runtime is None:
        _missing("RuntimeClass", spec.runtime_class_name, "runtimeClassName", world)
        return
    spec.overhead = runtime.overhead.pod_fixed or spec.overhead
    spec.node_selector = (runtime.scheduling.node_selector or {}) | (spec.node_selector or {})
    spec.tolerations += runtime.scheduling.tolerations


def _missing(kind: str, name: str, field: str, world: World) -> None:
    """The API server would refuse the pod. But a copy with none of the kind may just not show them."""
    if world.objects[kind]:
        raise BerthError(f"{field}: the cluster has no {kind} {name!r}")
    world.note(f"the {kind} {name}, which was not found")


def _pod_terms(spec: wire.PodSpec) -> Iterator[wire.PodAffinityTerm]:
    for side in (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity) if spec.affinity else ():
        if side is not None:
            yield from side.required
            yield from (weighted.pod_affinity_term for weighted in side.preferred)
