"""Makes the changes of a scenario to a copy of the cluster, lets that run, and says what came of it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from berth.engine.decisions import MoveOut
from berth.engine.hooks.filtering import assess
from berth.engine.policies.policy import Policy
from berth.engine.scheduler import Scheduler
from berth.model.errors import BerthError
from berth.model.nodes.node import Node
from berth.model.pods.admission import DEFAULT_SCHEDULER
from berth.model.pods.pod import Pod
from berth.model.policies.eviction import belongs_to_node
from berth.model.policies.queue import NO_QUEUE
from berth.model.policies.rebalance import RebalanceRule
from berth.model.values.checking import nearest
from berth.model.values.quantity import CPU, MEMORY, PODS, is_extended, whole
from berth.model.workloads.successor import replacement_of
from berth.plugins import Cluster
from berth.simulated.controllers.capacities import Capacities
from berth.simulated.controllers.device_claims import without_consumer
from berth.state.store import Store
from berth.whatif.copies import add_copies
from berth.whatif.daemons import daemon_pods, superseded
from berth.whatif.drains import pods_to_drain, staying
from berth.whatif.moves import in_earnest, making_room, serve_metrics
from berth.whatif.queue_use import QueueUse, uses
from berth.whatif.rollouts import Rollout
from berth.whatif.run import Progress, Run
from berth.whatif.workloads import MOST_PODS
from berth.whatif.world import Stage

MOST_ADDED = 50_000


class Usage(NamedTuple):
    totals: dict[str, tuple[int, int]]
    """By resource: requested and allocatable, over the nodes that take pods."""
    nodes: dict[str, float]
    """For each node, the share of its fullest resource. A cordoned one has -1."""
    in_use: set[str]
    """The nodes with a pod that is not a DaemonSet's."""
    queues: Sequence[QueueUse] = ()


@dataclass
class Scenario:
    """What a what-if supposes: the pods to place, and the changes to the cluster around them."""

    pods: Sequence[Pod]
    drained: Sequence[str] = ()
    added: Sequence[tuple[int, str]] = ()
    """How many nodes, like which."""
    removed: Sequence[Pod] = ()
    """Running pods to take off before anything is placed."""
    policies: dict[str, Policy] | None = None
    preempts: bool = True
    daemons: Sequence[Pod] = ()
    """For each DaemonSet, the pattern of its pods."""
    rebalancing: Sequence[RebalanceRule] = ()
    """Policies to try. The cluster's own only make room."""
    rollouts: Sequence[Rollout] = ()
    """Their new pods are among `pods`, and their old ones among `removed`, but their controller says when."""
    waiting: Sequence[Pod] = ()
    """The cluster's own pending pods. They were there first, and are asked about only if among `pods`."""
    withdrawn: Sequence[Pod] = ()
    """Pending pods that some of `pods` take the place of."""
    undisturbed: Collection[str] = ()
    """The UIDs of those `pods` that stand for running ones of which nothing changes."""


@dataclass
class Outcome:
    before: Usage
    after: Usage
    placed: list[Pod] = field(default_factory=list)
    pending: list[tuple[Pod, str]] = field(default_factory=list)
    preempted: list[Pod] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    staying: list[tuple[Pod, str]] = field(default_factory=list)
    """Drained pods that a drain by an EvictionPolicy would not move, and why."""
    reclaimed: list[Pod] = field(default_factory=list)
    """The preempted pods that went because their Queue borrowed."""
    reasons: dict[str, str] = field(default_factory=dict)
    """By UID, the reason with which a pod last waited."""
    moved: list[MoveOut] = field(default_factory=list)
    replaced: Sequence[Pod] = ()
    moving_seconds: float = 0.0
    fates: dict[str, str] = field(default_factory=dict)
    """By UID, what becomes of a preempted pod's work."""
    started: list[Pod] = field(default_factory=list)
    """The waiting pods that got a node, and that nobody asked about."""


def simulate(scenario: Scenario, stage: Stage, now: float, progress: Progress = lambda *_: None) -> Outcome:
    store = stage.cluster
    # A scheduler tells the cluster whose pods count toward Queues.
    stage.scheduler(policies=scenario.policies)
    before = usage(store)
    rollouts = [each for each in scenario.rollouts if each.is_certain]
    in_rollouts = {pod.uid for each in rollouts for pod in (*each.old, *each.new)}
    with store.restored_afterwards():
        taken_off = [pod for pod in scenario.removed if pod.uid not in in_rollouts]
        taken_off += superseded(scenario.daemons, store)
        take_off(taken_off, store)
        capacities = _capacities(stage)
        added = [
            name
            for number, like in scenario.added
            for name in add_copies(number, node_named(like, store), stage, capacities)
        ]
        nodes = [node_named(name, store) for name in dict.fromkeys(scenario.drained)]
        on_those_nodes = pods_to_drain(nodes, store)
        drained = [pod for pod in on_those_nodes if not pod.terminating]
        daemons = _daemons(scenario, stage)
        rules = making_room(stage, scenario.rebalancing) if scenario.preempts else []
        for rule in rules:
            store.put(rule)
        guests = _scheduler_names(scenario, drained, stage)
        run = Run(stage, stage.scheduler(guests, scenario.policies, scenario.preempts), capacities, now)
        run.show_progress(progress, expected=len(daemons) + len(drained) + len(scenario.pods))
        if rules:
            serve_metrics(run.cluster, stage, scenario.rebalancing)
        left = list(staying(drained, stage, run.cluster.scheduler.policies.served, now))
        daemons = [run.cluster.volumes.with_own_ephemeral_volumes(pod, like=pod) for pod in daemons]
        others = [pod for pod in scenario.pods if pod.uid not in in_rollouts]
        undisturbed = [pod for pod in others if pod.uid in scenario.undisturbed]
        run.quotas.begin(
            [*taken_off, *scenario.withdrawn], undisturbed, existing=[*stage.pending, *taken_off]
        )
        run.cordon(nodes)
        run.submit(daemons)
        if scenario.waiting:
            run.submit(undisturbed)
            run.let_in(scenario.waiting)
        run.drain(on_those_nodes)
        run.submit(others)
        run.roll_out(rollouts)
        _note_possible_rollouts(scenario, run.cluster.scheduler, stage)
        if scenario.rebalancing:
            run.rebalance(in_earnest(scenario.rebalancing))
        placed, pending = run.results()
        _note_later_reclaims([pod for pod, _ in pending], stage, run.cluster.now)
        if (pending or scenario.rebalancing) and run.cluster.scheduler.rebalancer.may_move_more_later:
            stage.world.note("any move of a pod that is still too young, or protected for a time")
        return Outcome(
            before=before,
            after=usage(store),
            placed=placed,
            pending=pending,
            preempted=run.preempted,
            added=added,
            staying=left,
            reclaimed=run.reclaimed,
            reasons=run.reasons,
            moved=run.moved,
            replaced=scenario.removed,
            moving_seconds=run.moving_seconds,
            fates={pod.uid: run.fate_of(pod) for pod in run.preempted},
            started=run.started(scenario.waiting),
        )


def take_off(pods: Sequence[Pod], store: Store) -> None:
    """Before the cluster runs, so that no controller replaces them."""
    for pod in pods:
        store.delete(pod.uid)
        for claim in list(store.devices.used_by(pod.uid)):
            store.put(without_consumer(claim, pod.uid))


def _capacities(stage: Stage) -> Capacities:
    reports = (each for each in stage.world.all("CSIStorageCapacity") if each.capacity is not None)
    return Capacities(stage.cluster, {each.metadata.uid: whole(each.capacity) for each in reports})


def _scheduler_names(scenario: Scenario, drained: Sequence[Pod], stage: Stage) -> set[str]:
    """Of every pod that may need a node, since the engine stands in for all other schedulers."""
    successors = (replacement_of(pod, stage.cluster.objects.get) for pod in drained)
    pods = (*stage.cluster.pods, *successors, *scenario.daemons, *scenario.pods, *scenario.waiting)
    return {DEFAULT_SCHEDULER, *(pod.spec.scheduler_name for pod in pods)}


def _note_possible_rollouts(scenario: Scenario, scheduler: Scheduler, stage: Stage) -> None:
    """Notes each workload that looks unchanged, and whose rollout could not start if it had changed."""
    for rollout in scenario.rollouts:
        if rollout.is_certain or rollout.pace.unavailable:
            continue
        extra, cluster = replace(rollout.new[0], uid="one more", nominated_node=""), scheduler.cluster
        policy = scheduler.policies.choose(extra, cluster)
        profile = policy.profile if policy else None
        if profile and (
            profile.why_not_admitted(extra, cluster) or not assess(extra, profile, cluster).feasible.any()
        ):
            stage.world.note(
                f"whether {rollout.title} changes in a field that Berth does not read, such as env. "
                "If so, its rollout needs room for one more pod, and there is none"
            )


def _note_later_reclaims(pending: Sequence[Pod], stage: Stage, now: float) -> None:
    queue_of = stage.cluster.quotas.queue_of
    waiting = {queue_of(pod).name for pod in pending if queue_of(pod) is not NO_QUEUE}
    for pod in stage.cluster.pods if waiting else ():
        queue = queue_of(pod)
        is_young = queue.min_runtime and (pod.started is None or pod.started + queue.min_runtime > now)
        if is_young and waiting != {queue.name}:
            stage.world.note(f"any reclaim once the minRuntimeSeconds of Queue {queue.name} have passed")


def usage(cluster: Cluster) -> Usage:
    nodes, open_nodes = cluster.nodes, ~cluster.nodes.cordoned
    special = sorted(
        {name for node in nodes for name, n in node.allocatable.items() if n and is_extended(name)}
    )
    totals, fullest = {}, nodes.allocatable(PODS) * 0.0
    for resource in (CPU, MEMORY, *special, PODS):
        requested, allocatable = cluster.pods.requested(resource), nodes.allocatable(resource)
        totals[resource] = sum(requested[open_nodes].tolist()), sum(allocatable[open_nodes].tolist())
        fullest = fullest.clip(min=requested / allocatable.clip(min=1))
    shares = {
        node.name: -1 if node.cordoned else share for node, share in zip(nodes, fullest.tolist(), strict=True)
    }
    in_use = {node.name for node in nodes if not all(map(belongs_to_node, cluster.pods.on(node.name)))}
    return Usage(totals, shares, in_use, uses(cluster))


def _daemons(scenario: Scenario, stage: Stage) -> list[Pod]:
    pods = (pod for pattern in scenario.daemons for pod in daemon_pods(pattern, stage))
    made = list(islice(pods, MOST_PODS + 1))
    if len(made) > MOST_PODS:
        raise BerthError(f"the DaemonSets' pods add up to more than the limit of {MOST_PODS:,}")
    return made


def node_named(name: str, cluster: Cluster) -> Node:
    node = cluster.nodes.get(name)
    if node is None:
        meant = nearest(name, (node.name for node in cluster.nodes))
        raise BerthError(
            f"the cluster has no node {name!r}" + (f"; did you mean {meant!r}?" if meant else "")
        )
    return node


def unplaced(pod: Pod) -> Pod:
    return replace(pod, node_name="", nominated_node="", conditions=(), started=None)
