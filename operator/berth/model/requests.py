"""How much a pod asks for.

Per resource: the larger of what runs for the pod's life (containers and sidecars) and the peak of its
start-up (each init container with the sidecars before it). Pod-level requests replace that, and the
overhead is added.
"""

from collections.abc import Callable, Mapping, Sequence

from berth.model import wire
from berth.model.quantity import CPU, MEMORY, Resources, exact, nanos, rounded
from berth.model.record import Value

Amounts = dict[str, int]

# Scoring charges these for a container that names no request, so that such pods do not pile up.
_DEFAULTS = {CPU: nanos("100m"), MEMORY: nanos("200Mi")}


class Load(Value, frozen=True):
    """What a placed pod costs its node."""

    held: Resources
    scored: Resources
    """The same, with defaults for missing cpu and memory requests."""


def is_sidecar(container: wire.Container) -> bool:
    return container.restart_policy == "Always"


def load(spec: wire.PodSpec, statuses: Sequence[wire.ContainerStatus] = (), infeasible: bool = False) -> Load:
    """During a resize a container holds the most of what it asks, was granted, and uses.

    A resize that the kubelet found `infeasible` will never happen, so what it asks drops out.
    """
    resized = {status.name: status for status in statuses}

    def running(container: wire.Container) -> Amounts:
        status = resized.get(container.name)
        if status is None or status.resources is None:
            return _asked(container)
        granted = _larger(exact(status.resources.requests), exact(status.allocated_resources))
        return granted if infeasible else _larger(granted, _asked(container))

    pod_level = _pod_level(spec)
    held = _total(spec, running, pod_level, {})
    defaults = {name: amount for name, amount in _DEFAULTS.items() if not (pod_level and name in held)}
    return Load(rounded(held), rounded(_total(spec, running, pod_level, defaults)))


def scored_on_arrival(spec: wire.PodSpec) -> Resources:
    """What NodeResourcesFit scores an incoming pod by. kube-scheduler leaves pod-level requests out here."""
    return rounded(_total(spec, _asked, {}, _DEFAULTS))


def _asked(container: wire.Container) -> Amounts:
    return exact(container.resources.requests) if container.resources else {}


def _pod_level(spec: wire.PodSpec) -> Amounts:
    asked = exact(spec.resources.requests) if spec.resources else {}
    return {name: n for name, n in asked.items() if name in (CPU, MEMORY) or name.startswith("hugepages-")}


def _total(
    spec: wire.PodSpec, running: Callable[[wire.Container], Amounts], pod_level: Amounts, defaults: Amounts
) -> Amounts:
    sidecars: Amounts = {}
    startup: Amounts = {}
    for container in spec.init_containers:
        if is_sidecar(container):
            sidecars = _sum(sidecars, defaults | running(container))
        else:
            startup = _larger(startup, _sum(sidecars, defaults | _asked(container)))
    steady = sidecars
    for container in spec.containers:
        steady = _sum(steady, defaults | running(container))
    return _sum(_larger(steady, startup) | pod_level, exact(spec.overhead))


def _sum(a: Amounts, b: Mapping[str, int]) -> Amounts:
    return a | {name: amount + a.get(name, 0) for name, amount in b.items()}


def _larger(a: Amounts, b: Mapping[str, int]) -> Amounts:
    return a | {name: max(amount, a.get(name, 0)) for name, amount in b.items()}
