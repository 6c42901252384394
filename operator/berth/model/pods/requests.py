"""How much a pod asks for.

Per resource: the larger of what runs for the pod's life (containers and sidecars) and the peak of its
start-up (each init container with the sidecars before it). Pod-level requests replace that, and the
overhead is added.

During a resize a pod holds the most of what it asks, was granted, and uses. Up to Kubernetes 1.36 that is
worked out for each container. From 1.37 it is the largest of the three totals, so that moving cpu from one
container to another takes no more room. What an infeasible resize asks drops out: it will never happen.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from berth.model import wire
from berth.model.record import Value
from berth.model.values.quantity import CPU, MEMORY, Resources, exact, nanos, rounded

Amounts = dict[str, int]

BY_TOTALS_FROM = (1, 37)
# Scoring charges these for a container that names no request, so that such pods do not pile up.
_DEFAULTS = {CPU: nanos("100m"), MEMORY: nanos("200Mi")}


class Load(Value, frozen=True):
    """What a placed pod costs its node."""

    held: Resources
    scored: Resources
    """The same, with defaults for missing cpu and memory requests."""
    other: "Load | None" = None
    """By the other rule for resizes, if that differs. A pod is parsed before its server is known."""
    by_totals: bool = False

    def by_the_other_rule(self) -> "Load":
        assert self.other is not None
        return Load(self.other.held, self.other.scored, Load(self.held, self.scored), not self.by_totals)


class Granted(NamedTuple):
    """What the kubelet says that a pod has."""

    containers: Sequence[wire.ContainerStatus] = ()
    whole: wire.ContainerStatus | None = None
    """The same for the pod as one, from Kubernetes 1.36."""
    infeasible: bool = False


_NOT_STARTED = Granted()


def is_sidecar(container: wire.Container) -> bool:
    return container.restart_policy == "Always"


def load(spec: wire.PodSpec, granted: Granted = _NOT_STARTED) -> Load:
    pod_level = _pod_level(spec, granted)

    def by(rule: Callable[[wire.PodSpec, Granted, Amounts], Amounts]) -> Load:
        def total(defaults: Amounts) -> Resources:
            return rounded(_sum(rule(spec, granted, defaults) | pod_level, exact(spec.overhead)))

        held = total({})
        return Load(
            held, total({name: n for name, n in _DEFAULTS.items() if not (pod_level and name in held)})
        )

    older = by(_by_container)
    newer = older if _is_settled(spec, granted) else by(_by_totals)
    return older if newer == older else Load(older.held, older.scored, newer)


def scored_on_arrival(spec: wire.PodSpec) -> Resources:
    """What NodeResourcesFit scores an incoming pod by. kube-scheduler leaves pod-level requests out here."""
    return rounded(_sum(_total(spec, _asked, _DEFAULTS), exact(spec.overhead)))


def _is_settled(spec: wire.PodSpec, granted: Granted) -> bool:
    """A quick test that the two rules agree, as they do for nearly every pod before Kubernetes 1.36."""
    if granted.whole is not None or granted.infeasible:
        return False
    asked = {c.name: c.resources and c.resources.requests for c in spec.init_containers + spec.containers}
    return all(
        not has or has == asked.get(status.name)
        for status in granted.containers
        for has in (status.allocated_resources, status.resources and status.resources.requests)
    )


def _by_container(spec: wire.PodSpec, granted: Granted, defaults: Amounts) -> Amounts:
    ended = {container.name for container in spec.init_containers if not is_sidecar(container)}
    statuses = {status.name: status for status in granted.containers if status.name not in ended}

    def held(container: wire.Container) -> Amounts:
        return _most(_asked(container), statuses.get(container.name), granted.infeasible)

    return _total(spec, held, defaults)


def _by_totals(spec: wire.PodSpec, granted: Granted, defaults: Amounts) -> Amounts:
    statuses, whole = {status.name: status for status in granted.containers}, granted.whole

    def allocated(container: wire.Container) -> Amounts:
        status = statuses.get(container.name)
        if status is not None and status.allocated_resources:
            return exact(status.allocated_resources)
        return {} if granted.infeasible else _asked(container)

    def actual(container: wire.Container) -> Amounts:
        return _actual(statuses.get(container.name)) or allocated(container)

    if whole is not None and whole.allocated_resources and _actual(whole):
        totals = [exact(whole.allocated_resources), _actual(whole)]
    else:
        totals = [_total(spec, allocated, defaults), _total(spec, actual, defaults)]
    return reduce(_larger, totals, {} if granted.infeasible else _total(spec, _asked, defaults))


def _most(asked: Amounts, status: wire.ContainerStatus | None, infeasible: bool) -> Amounts:
    if status is None or status.resources is None:
        return asked
    has = _larger(_actual(status), exact(status.allocated_resources))
    return has if infeasible else _larger(has, asked)


def _asked(container: wire.Container) -> Amounts:
    return exact(container.resources.requests) if container.resources else {}


def _actual(status: wire.ContainerStatus | None) -> Amounts:
    return exact(status.resources.requests) if status and status.resources else {}


def _pod_level(spec: wire.PodSpec, granted: Granted) -> Amounts:
    def shared(amounts: Amounts) -> Amounts:
        return {k: n for k, n in amounts.items() if k in (CPU, MEMORY) or k.startswith("hugepages-")}

    asked = shared(exact(spec.resources.requests)) if spec.resources else {}
    return asked and shared(_most(asked, granted.whole, granted.infeasible))


def _total(spec: wire.PodSpec, of: Callable[[wire.Container], Amounts], defaults: Amounts) -> Amounts:
    sidecars: Amounts = {}
    startup: Amounts = {}
    for container in spec.init_containers:
        with_sidecars = _sum(sidecars, defaults | of(container))
        if is_sidecar(container):
            sidecars = with_sidecars
        else:
            startup = _larger(startup, with_sidecars)
    steady = sidecars
    for container in spec.containers:
        steady = _sum(steady, defaults | of(container))
    return _larger(steady, startup)


def _sum(a: Amounts, b: Mapping[str, int]) -> Amounts:
    return a | {name: amount + a.get(name, 0) for name, amount in b.items()}


def _larger(a: Amounts, b: Mapping[str, int]) -> Amounts:
    return a | {name: max(amount, a.get(name, 0)) for name, amount in b.items()}
