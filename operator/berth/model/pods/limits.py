"""How large a pod or a gang may be.

The API server limits an object's bytes, and not its parts. One pod can have ten thousand affinity terms, and
Berth would check each against every node. So a pod that is over a limit is never placed. It may be running
all the same, put there by another scheduler, and so each part that is too large gets a small stand-in.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from msgspec.structs import replace

from berth.model import wire
from berth.model.values.quantity import CPU, MEMORY, STORAGE, nanos

MOST_CONTAINERS, MOST_RESOURCES, MOST_AMOUNTS = 256, 64, 1024
MOST_NODE_TERMS, MOST_POD_TERMS, MOST_SPREADS = 128, 32, 16
MOST_CONDITIONS, MOST_VALUES, MOST_NODE_LABELS = 256, 20_000, 32
MOST_TOLERATIONS, MOST_HOST_PORTS, MOST_VOLUMES, MOST_DEVICE_CLAIMS = 128, 1024, 256, 32
MOST_MEMBERS = 10_000
"""In the quorum of a gang."""
ALL_PORTS = 2**16
"""No real port. A pod that has it is taken to hold every host port of its node."""


class Measure(NamedTuple):
    """The size of one part of an object, its limit, and the words for an error about it."""

    size: int
    limit: int
    what: str
    place: str


def first_excess(measures: Iterable[Measure]) -> str:
    """Describes the first measure that is over its limit, or is empty if none is.

    The words can follow "Berth does not implement".
    """
    for size, limit, what, place in measures:
        if size > limit:
            return f"more than {limit:,} {what} (there are {size:,} in {place})"
    return ""


def within_limits(spec: wire.PodSpec) -> tuple[wire.PodSpec, tuple[str, ...]]:
    """The spec with stand-ins for the parts that are too large, and the limits that those exceed."""
    excesses = []
    for measures, stand_in in _PARTS:
        if excess := first_excess(measures(spec)):
            spec = stand_in(spec)
            excesses.append(excess)
    return spec, tuple(excesses)


def _ports(spec: wire.PodSpec) -> Iterator[Measure]:
    ports = (port for each in spec.init_containers + spec.containers for port in each.ports)
    yield Measure(sum(port.host_port > 0 for port in ports), MOST_HOST_PORTS, "host ports", "its containers")


def _holding_all_ports(spec: wire.PodSpec) -> wire.PodSpec:
    first, *others = (replace(each, ports=()) for each in spec.containers)
    return replace(
        spec,
        containers=(replace(first, ports=(wire.Port(ALL_PORTS),)), *others),
        init_containers=tuple(replace(each, ports=()) for each in spec.init_containers),
    )


def _containers(spec: wire.PodSpec) -> Iterator[Measure]:
    containers = spec.init_containers + spec.containers
    yield Measure(len(containers), MOST_CONTAINERS, "containers", "spec.containers and spec.initContainers")
    amounts = [
        part or {} for c in containers if c.resources for part in (c.resources.requests, c.resources.limits)
    ]
    if spec.resources:
        amounts.append(spec.resources.requests or {})
    yield Measure(sum(map(len, amounts)), MOST_AMOUNTS, "requests and limits", "its containers")
    yield Measure(len(set().union(*amounts)), MOST_RESOURCES, "different resources", "its containers")


def _as_one_container(spec: wire.PodSpec) -> wire.PodSpec:
    """The spec with one container that requests the sum of them all.

    The sum includes init containers, which errs on the safe side.
    """
    containers = spec.init_containers + spec.containers
    asked = [each.resources.requests for each in containers if each.resources and each.resources.requests]
    names = dict.fromkeys((CPU, MEMORY, STORAGE, *islice(chain(*asked), MOST_AMOUNTS)))
    amounts = Counter(pair for each in asked for pair in each.items() if pair[0] in names)
    totals: Counter[str] = Counter()
    for (name, amount), times in amounts.items():
        totals[name] += nanos(amount) * times
    own = spec.resources and spec.resources.requests
    return replace(
        spec,
        containers=(
            wire.Container(
                resources=wire.Requirements({name: f"{total}n" for name, total in totals.items()}),
                ports=tuple(port for each in containers for port in each.ports if port.host_port > 0),
            ),
        ),
        init_containers=(),
        resources=wire.Requirements({n: own[n] for n in (CPU, MEMORY) if n in own}) if own else None,
    )


def _node_affinity(spec: wire.PodSpec) -> Iterator[Measure]:
    affinity = (spec.affinity and spec.affinity.node_affinity) or wire.NodeAffinity()
    if not (affinity.required or affinity.preferred or spec.node_selector):
        return
    required = (affinity.required and affinity.required.node_selector_terms) or ()
    terms = *required, *(each.preference for each in affinity.preferred)
    place, selector = "spec.nodeSelector and spec.affinity.nodeAffinity", spec.node_selector or {}
    yield Measure(len(terms), MOST_NODE_TERMS, "node affinity terms", "spec.affinity.nodeAffinity")
    conditions = [each for term in terms for each in term.match_expressions + term.match_fields]
    yield Measure(len(selector) + len(conditions), MOST_CONDITIONS, "conditions on nodes", place)
    yield Measure(sum(len(each.values or ()) for each in conditions), MOST_VALUES, "values", place)
    yield Measure(len({*selector, *(c.key for c in conditions)}), MOST_NODE_LABELS, "different labels", place)


def _on_any_node(spec: wire.PodSpec) -> wire.PodSpec:
    affinity = spec.affinity and replace(spec.affinity, node_affinity=None)
    return replace(spec, node_selector=None, affinity=affinity)


def _pod_affinity(spec: wire.PodSpec) -> Iterator[Measure]:
    if spec.affinity is not None:
        kinds = [kind for kind in (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity) if kind]
        preferred = (each.pod_affinity_term for kind in kinds for each in kind.preferred)
        yield from _pod_terms([*(term for kind in kinds for term in kind.required), *preferred])


def _pod_terms(terms: Sequence[wire.PodAffinityTerm]) -> Iterator[Measure]:
    yield Measure(len(terms), MOST_POD_TERMS, "pod affinity and anti-affinity terms", "spec.affinity")
    selectors = [each for term in terms for each in (term.label_selector, term.namespace_selector)]
    yield from _selectors(selectors, 0, sum(len(term.namespaces) for term in terms), "spec.affinity")


def _with_some_anti_affinity(spec: wire.PodSpec) -> wire.PodSpec:
    """The spec with no pod affinity except as much required anti-affinity as fits the limits.

    That is the only kind that constrains other pods.
    """
    affinity, kept = spec.affinity or wire.Affinity(), list[wire.PodAffinityTerm]()
    for term in (affinity.pod_anti_affinity or wire.PodAffinity()).required:
        if first_excess(_pod_terms([*kept, term])):
            break
        kept.append(term)
    return replace(spec, affinity=wire.Affinity(affinity.node_affinity, None, wire.PodAffinity(tuple(kept))))


def _spread(spec: wire.PodSpec) -> Iterator[Measure]:
    if constraints := spec.topology_spread_constraints:
        place = "spec.topologySpreadConstraints"
        yield Measure(len(constraints), MOST_SPREADS, "spread constraints", place)
        keys = sum(len(each.match_label_keys) for each in constraints)
        yield from _selectors([each.label_selector for each in constraints], keys, 0, place)


def _selectors(
    selectors: Iterable[wire.LabelSelector | None], conditions: int, values: int, place: str
) -> Iterator[Measure]:
    """Measures the selectors. `conditions` and `values` are added to their own counts."""
    present = [each for each in selectors if each is not None]
    conditions += sum(len(each.match_labels or ()) + len(each.match_expressions) for each in present)
    yield Measure(conditions, MOST_CONDITIONS, "conditions on pods", place)
    values += sum(len(expression.values or ()) for each in present for expression in each.match_expressions)
    yield Measure(values, MOST_VALUES, "values", place)


def _tolerations(spec: wire.PodSpec) -> Iterator[Measure]:
    yield Measure(len(spec.tolerations), MOST_TOLERATIONS, "tolerations", "spec.tolerations")


def _tolerating_all(spec: wire.PodSpec) -> wire.PodSpec:
    """The spec with one toleration for every taint, so that Berth evicts it for none that it tolerates."""
    return replace(spec, tolerations=(wire.Toleration(operator="Exists"),))


def _device_claims(spec: wire.PodSpec) -> Iterator[Measure]:
    yield Measure(len(spec.resource_claims), MOST_DEVICE_CLAIMS, "ResourceClaims", "spec.resourceClaims")


_PARTS = (
    (_containers, _as_one_container),
    (_ports, _holding_all_ports),
    (_node_affinity, _on_any_node),
    (_pod_affinity, _with_some_anti_affinity),
    (_spread, lambda spec: replace(spec, topology_spread_constraints=())),
    (_tolerations, _tolerating_all),
    (_device_claims, lambda spec: replace(spec, resource_claims=())),
)
