"""Whether pods fit.

Berth's view trails the truth, so there are two measures. `may_fit` counts only what never changes, and the
pods that Berth itself bound: Berth is wrong to count on room that fails it. `surely_fits` counts everything:
in the end, Berth is wrong to leave room that passes it.
"""

from tests.soak.checker import fields as f
from tests.soak.checker.checks import Check
from tests.soak.checker.devices import has_devices
from tests.soak.checker.view import Quorum

PERMANENT_TAINT, SPARE_TAINT = "dedicated", "spare"
LASTING_TAINTS = (PERMANENT_TAINT, SPARE_TAINT)
"""A node has these from its start, and never loses them."""


def obstacles(pod, node, neighbours):
    if not pod["spec"].get("nodeSelector", {}).items() <= f.labels(node).items():
        yield Check.NODE_SELECTOR
    if any(t["key"] in LASTING_TAINTS and f.tolerated_for(pod, t) is None for t in f.taints(node)):
        yield Check.TAINT
    if f.cpu(pod) + sum(map(f.cpu, neighbours)) > f.capacity(node):
        yield Check.OVERCOMMIT
    if any(f.ports(pod) & f.ports(other) for other in neighbours):
        yield Check.PORT
    if any(f.shuns(pod, other) or f.shuns(other, pod) for other in neighbours):
        yield Check.ANTI_AFFINITY


def is_open_to(view, pod, node):
    """By the taints, the label and the policy that come and go."""
    return (
        all(f.tolerated_for(pod, taint) is not None for taint in f.taints(node))
        and not (f.has_node_affinity(pod) and f.OUTDATED in f.labels(node))
        and f.selects(view.policy_of(pod).get("nodeSelector"), node)
    )


def count_places(pod, node, neighbours):
    """For pods like this one, which asks for CPU."""
    beside = list(neighbours)
    while not any(obstacles(pod, node, beside)):
        beside.append(pod)
    return len(beside) - len(neighbours)


def alone(pod):
    return Quorum(f.name(pod), [pod], 1)


def may_fit(view, quorum, nodes=None, without=lambda other: False):
    return _fits(view, quorum, nodes, without, lambda pod, node, neighbours: True)


def surely_fits(view, quorum, nodes=None, without=lambda other: False):
    def admits(pod, node, neighbours):
        return (
            is_open_to(view, pod, node)
            and _has_volume(view, pod, f.name(node))
            and has_devices(view, pod, f.name(node), neighbours)
        )

    return _fits(view, quorum, nodes, without, admits)


def _fits(view, quorum, nodes, without, admits):
    if len(quorum.pods) < quorum.need:
        return False
    # Members differ only in size, and the sizes divide one another, so this order misses no packing.
    pods = sorted(quorum.pods, key=f.cpu)[: quorum.need][::-1]

    def packs(domain):
        rooms = [(node, [p for p in view.on[f.name(node)].values() if not without(p)]) for node in domain]
        for pod in pods:
            free = (on for node, on in rooms if not any(obstacles(pod, node, on)) and admits(pod, node, on))
            if (neighbours := next(free, None)) is None:
                return False
            neighbours.append(pod)
        return True

    return any(map(packs, _domains(view, quorum, view.every("Node") if nodes is None else nodes)))


def _domains(view, quorum, nodes):
    key = quorum.topology_key
    if key is None:
        return [nodes]
    begun = [view.all["Node"][f.node_of(peer)] for peer in quorum.peers]
    values = {f.labels(node)[key] for node in begun or nodes}
    return [[node for node in nodes if f.labels(node)[key] == value] for value in values]


def _has_volume(view, pod, node):
    if f.claim_of(pod) is None:
        return True
    claim = view.all["Claim"].get(f.claim_of(pod))
    if claim is None or f.is_leaving(claim):
        return False
    if own := [volume for volume in view.every("Volume") if f.holder(volume) == f.uid(claim)]:
        return f.host_of(own[0]) == node
    if claim["spec"]["storageClassName"] == "local":
        return any(f.host_of(volume) == node for volume in free_volumes(view))
    return f.annotations(claim).get(f.SELECTED_NODE, node) == node


def free_volumes(view):
    return [
        volume
        for volume in view.every("Volume")
        if volume["status"]["phase"] == "Available" and not f.holder(volume) and not f.is_leaving(volume)
    ]
