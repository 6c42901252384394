"""Which waiting pods would get a node by waiting, and which need a person.

A pod only has to wait if it would be placed once the running work has ended. Work is taken to end if it is a
Job's, a gang's or a Queue's. Services outside Queues are taken to stay, and so are the nodes' own pods.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from copy import copy

from msgspec import structs

from berth.engine.hooks.filtering import assess
from berth.engine.policies.profile import Profile
from berth.model.errors import BerthError
from berth.model.gangs.gang import Gang
from berth.model.pods.pod import Pod
from berth.model.policies.eviction import belongs_to_node
from berth.model.policies.queue import NO_QUEUE
from berth.plugins import Cluster
from berth.state.gangs import present_group, strictest
from berth.state.store import Store
from berth.whatif.line import gang_of
from berth.whatif.simulation import Scenario, simulate, take_off, unplaced
from berth.whatif.world import Stage

_MOST_GANG_SHAPES = 20
"""Each takes a simulation."""


def waiting_in_vain(pods: Sequence[Pod], stage: Stage, now: float) -> set[str]:
    """The UIDs of those of these pending pods that would still wait when the running work has ended."""
    if not pods:
        return set()
    cluster = stage.cluster
    gangs, singles = defaultdict[Gang, list[Pod]](list), list[Pod]()
    for pod in pods:
        gang = gang_of(pod, cluster)
        if gang is None or cluster.pods.holders(gang):
            singles.append(pod)
        else:
            gangs[gang].append(pod)
    # No room is kept for other waiting pods there, and its notes are no part of the answer.
    later = copy(stage)
    later.pending, later.world = [], copy(stage.world)
    later.world.notes = []
    with cluster.restored_afterwards():
        companions = _companions(singles, cluster)
        take_off([pod for pod in cluster.pods if _ends(pod, cluster) and pod.uid not in companions], cluster)
        in_vain = {pod.uid for pod in _without_a_node(singles, later)}
        for number, alike in enumerate(_by_shape(gangs, stage)):
            if number == _MOST_GANG_SHAPES:
                stage.world.note(f"whether gangs can ever run, beyond the oldest {number} different ones")
                break
            if not simulate(Scenario(_members(alike[0], stage), preempts=False), later, now).placed:
                in_vain.update(pod.uid for gang in alike for pod in gangs[gang])
    return in_vain


def is_batch_work(pod: Pod, cluster: Cluster) -> bool:
    """Whether the pod is a Job's, a gang's or a Queue's."""
    if pod.gang is not None or (pod.owner is not None and pod.owner.kind == "Job"):
        return True
    return cluster.quotas.serves(pod) and cluster.quotas.queue_of(pod) is not NO_QUEUE


def _ends(pod: Pod, cluster: Cluster) -> bool:
    return pod.terminating or (is_batch_work(pod, cluster) and not belongs_to_node(pod))


def _companions(waiting: Sequence[Pod], cluster: Cluster) -> set[str]:
    """The UIDs of the running pods beside which a waiting pod must run. It is no help if those end."""
    terms = (term for pod in waiting for term in pod.spec.pod_terms)
    wanted = {term.pods for term in terms if term.attracts and term.weight is None}
    return {pod.uid for matcher in wanted for pod in cluster.pods if cluster.pods.matches(matcher, pod)}


def _without_a_node(pods: Sequence[Pod], stage: Stage) -> Iterator[Pod]:
    cluster, policies = stage.cluster, stage.scheduler().policies
    for pod in pods:
        policy = policies.choose(pod, cluster)
        if policy is None or policy.profile is None or not _fits(pod, policy.profile, cluster):
            yield pod


def _fits(pod: Pod, profile: Profile, cluster: Store) -> bool:
    try:
        return profile.why_not_admitted(pod, cluster) is None and bool(
            assess(pod, profile, cluster).feasible.any()
        )
    except BerthError:
        # A plugin or a rule that fails on this pod would fail in the operator too.
        return False


def _members(gang: Gang, stage: Stage) -> list[Pod]:
    return [unplaced(pod) for pod in stage.pending if pod.gang == gang and not pod.gated]


def _by_shape(gangs: dict[Gang, list[Pod]], stage: Stage) -> list[list[Gang]]:
    """Gangs with the same terms, Queue and members have the same prospects."""
    cluster, shapes = stage.cluster, defaultdict[Hashable, list[Gang]](list)
    for gang, members in gangs.items():
        group = present_group(strictest(gang, members), cluster)
        terms = group and (group.min_member, group.succeeded, group.min_resources, group.required_levels)
        kinds = Counter((structs.replace(pod.spec, gang=None), pod.volumes.claims) for pod in members)
        queue = cluster.quotas.queue_of(members[0]).name
        devices = frozenset(use.template or use.name for pod in members for use in pod.device_claims)
        shapes[gang.namespace, queue, terms, frozenset(kinds.items()), devices].append(gang)
    return list(shapes.values())
