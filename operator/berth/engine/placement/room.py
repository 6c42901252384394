"""Arithmetic on the room that a gang needs. It only rules plans out or orders them; the filters decide."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from berth.engine.hooks.filtering import run_filters
from berth.engine.policies.profile import Profile
from berth.model.nodes.node import HOSTNAME
from berth.model.pods.pod import Pod
from berth.model.pods.spec import Spec
from berth.model.values.quantity import PODS
from berth.plugins import Cluster, Ints, Mask

_MOST_SIZES = 8
Levels = tuple[str, ...]
"""Keys of node labels. Nodes that agree in them all are one domain."""
Sizes = frozenset[tuple[tuple[tuple[str, int], ...], int]]
"""What members need free, each with how many need that."""


class Member(NamedTuple):
    pod: Pod
    profile: Profile
    promised: str = ""
    """The node that it is nominated to."""


def demand(pods: Iterable[Pod]) -> Counter[str]:
    total: Counter[str] = Counter()
    for requests, count in Counter(pod.requests for pod in pods).items():
        total.update({name: amount * count for name, amount in requests.items() if amount} | {PODS: count})
    return total


def free(cluster: Cluster, resource: str) -> Ints:
    left: Ints = np.maximum(cluster.nodes.allocatable(resource) - cluster.pods.requested(resource), 0)
    return left


def shares(pod: Pod, cluster: Cluster) -> float:
    """The pod's size: its largest share of the largest node."""
    largest = (
        amount / (cluster.nodes.allocatable(name).max(initial=0) or 1)
        for name, amount in pod.requests.items()
    )
    return float(max(largest, default=0))


def slack(pod: Pod, cluster: Cluster) -> NDArray[np.float64]:
    """How many such pods each node has room for, as a fraction."""
    return np.minimum.reduce([free(cluster, name) / amount for name, amount in demand([pod]).items()])  # type: ignore[no-any-return]


def suitable(pod: Pod, profile: Profile, cluster: Cluster) -> Mask:
    """The nodes that could take the pod if they were empty."""
    mask = np.ones(len(cluster.nodes), np.bool_)
    for _, rejections in run_filters(pod, profile.trimmed_for(pod).filters, cluster):
        for rejection in rejections:
            mask &= ~rejection.nodes | rejection.preemption_helps
    return mask


def domains_by_tightness(levels: Levels, pods: Sequence[Pod], cluster: Cluster) -> list[tuple[int, int]]:
    """Each domain's code after the most of these pods that it could hold, the least roomy first."""
    domains = cluster.nodes.labelled(levels)
    slots = slots_by_domain(domains.codes, pods, ~cluster.nodes.cordoned, cluster)
    found = ((int(slots[code]), int(code)) for code in np.unique(domains.codes) if code)
    return sorted(found, key=lambda pair: (pair[0], domains.values[pair[1]]))


def slots_by_domain(codes: Ints, pods: Sequence[Pod], open_nodes: Mask, cluster: Cluster) -> Ints:
    smallest = min({pod.spec: pod for pod in pods}.values(), key=lambda pod: shares(pod, cluster))
    slots = np.bincount(codes, slack(smallest, cluster).astype(np.int64) * open_nodes).astype(np.int64)
    for name in demand(pods).keys() - {PODS}:
        totals = np.bincount(codes, free(cluster, name) * open_nodes)
        smallest_first = np.sort([pod.requests.get(name, 0) for pod in pods]).cumsum(dtype=float)
        held = np.searchsorted(smallest_first, totals, side="right")
        slots = np.where(held < len(pods), np.minimum(slots, held), slots)
    return slots


def one_to_a_node(spec: Spec) -> bool:
    shy = any(t.weight is None and not t.attracts and t.topology_key == HOSTNAME for t in spec.pod_terms)
    return shy or bool(spec.host_ports)


def lacking(wanted: Mapping[str, int], nodes: Mask, cluster: Cluster) -> dict[str, int]:
    """How much more of each resource these nodes would need between them."""
    short = {name: amount - sum(free(cluster, name)[nodes].tolist()) for name, amount in wanted.items()}
    return {name: amount for name, amount in short.items() if amount > 0}


def sizes_of(members: Iterable[Member], cluster: Cluster) -> Sizes:
    sizes = Counter(tuple(member.profile.fit.demands(member.pod, cluster)) for member in members)
    if len(sizes) <= _MOST_SIZES:
        return frozenset(sizes.items())
    each = list(map(dict, sizes))
    least = tuple((name, n) for name in each[0] if (n := min(size.get(name, 0) for size in each)))
    return frozenset([(least, sizes.total())])


def most_that_fit(sizes: Sizes, room: Callable[[str], Ints], levels: Levels, cluster: Cluster) -> Ints:
    """By each domain's code, a number of members that no layout there exceeds."""
    domains = cluster.nodes.labelled(levels)
    total = np.zeros(len(domains.values), np.int64)
    for size, count in sizes:
        slots = reduce(np.minimum, (room(name) // amount for name, amount in size))
        total += np.minimum(domains.totals(np.minimum(np.maximum(slots, 0), count)), count)
    return total
