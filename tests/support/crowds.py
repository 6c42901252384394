"""Clusters on which work that is repeated for everything that waits would show."""

from berth.model.gangs.gang import GANG_LABEL
from berth.testing import node, pod
from tests.support import parts

INDEX = "batch.kubernetes.io/job-completion-index"


def full_nodes(count, racks=1, **fields):
    """Each has one pod, `old<number>`, which takes all its cpu."""
    for number in range(count):
        yield node(f"n{number}", labels={"rack": f"r{number % racks}"})
        yield pod(f"old{number}", cpu=4, on=f"n{number}", **fields)


def gang_that_fits_no_rack(size, spread=False):
    """It may preempt, and each member needs a whole node."""
    spec = parts.spread({GANG_LABEL: "g"}) if spread else None
    yield parts.pod_group("g", size, topology="rack")
    yield from parts.members("g", *[4] * size, priority=10, spec=spec)


def gang_that_fails_late(size):
    """Sums say that preemption would make room, but no two members can share a node."""
    yield parts.pod_group("g", size)
    yield from parts.members("g", *[1] * size, priority=10, spec=parts.apart(parts.term({GANG_LABEL: "g"})))


def _gangs_of_four(count):
    for number in range(count // 4):
        yield parts.pod_group(f"g{number}-", 4)
        yield from parts.members(f"g{number}-", 4, 4, 4, 4)


WAITING = {
    "identical": lambda count: (pod(f"p{i}", cpu=4) for i in range(count)),
    "indexed": lambda count: (pod(f"p{i}", cpu=4, labels={INDEX: str(i)}) for i in range(count)),
    "differing in memory": lambda count: (pod(f"p{i}", cpu=4, memory=f"{i + 1}Mi") for i in range(count)),
    "gangs of four": _gangs_of_four,
}
"""Pods that each need a whole node."""


def local_volumes(count):
    yield parts.storage_class(provisioner="kubernetes.io/no-provisioner")
    for number in range(count):
        yield from (node(f"n{number}"), parts.volume(f"v{number}", on=f"n{number}"))
        yield from (parts.claim(f"c{number}"), pod(f"p{number}", spec=parts.mounting(f"c{number}")))


def preemptors_of_protected_pods(count):
    yield from full_nodes(count, labels={"app": "web"})
    yield parts.budget("web", {"app": "web"}, 0)
    yield from (pod(f"p{number}", cpu=4, priority=10) for number in range(count))
