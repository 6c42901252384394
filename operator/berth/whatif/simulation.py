"""Runs the operator's own scheduler on a copy of the cluster, and grants all that it asks for at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from berth.engine.decisions import Bind, Fault, MoveOut, PreBind, Preempt, Report
from berth.engine.hooks.filtering import assess
from berth.engine.policies.policy import Policy
from berth.engine.queues.line import PLACE_IN_LINE
from berth.engine.scheduler import Scheduler
from berth.engine.transactions.transaction import Transaction
from berth.model.checking import nearest
from berth.model.errors import BerthError
from berth.model.eviction import belongs_to_node
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.quantity import CPU, MEMORY, PODS, is_extended
from berth.model.rebalance import RebalanceRule
from berth.model.storage import Claim
from berth.model.successor import replacement_of
from berth.plugins import Cluster
from berth.whatif.capacities import Capacities
from berth.whatif.copies import add_copies
from berth.whatif.daemons import daemon_pods, superseded
from berth.whatif.devices import claims_after
from berth.whatif.drains import Drain, created, staying
from berth.whatif.moves import groundwork, in_earnest, making_room
from berth.whatif.queue_use import QueueUse, is_reclaimed, uses
from berth.whatif.rollouts import Rolling, Rollout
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
class Plan:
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
    """Their new pods are among `pods`, and their old ones among `removed`, but come and go in rounds."""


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


Progress = Callable[[int, int], None]
"""Told how many pods have been decided, and of how many."""


def simulate(plan: Plan, stage: Stage, now: float, progress: Progress = lambda *_: None) -> Outcome:
    cluster = stage.cluster
    # A scheduler tells the cluster whose pods count toward Queues.
    stage.scheduler(policies=plan.policies)
    before = usage(cluster)
    rollouts = [each for each in plan.rollouts if each.is_certain]
    in_rounds = {pod.uid for each in rollouts for pod in (*each.old, *each.new)}
    with Transaction(cluster):
        removed = [pod for pod in plan.removed if pod.uid not in in_rounds]
        for pod in (*removed, *superseded(plan.daemons, cluster)):
            cluster.delete(pod.uid)
            for claim in claims_after(pod, cluster):
                cluster.put(claim)
        capacities = Capacities(stage)
        added = [
            name
            for number, like in plan.added
            for name in add_copies(number, node_named(like, cluster), stage, capacities)
        ]
        drain = Drain([node_named(name, cluster) for name in dict.fromkeys(plan.drained)], stage)
        daemons = _daemons(plan, stage)
        names = {pod.spec.scheduler_name for pod in (*drain.successors.values(), *plan.daemons, *plan.pods)}
        rules = making_room(stage, plan.rebalancing) if plan.preempts else []
        for record in [*groundwork(stage, plan.rebalancing), *rules] if rules else ():
            cluster.put(record)
        scheduler = stage.scheduler(names, plan.policies, plan.preempts)
        left = list(staying(drain.pods, stage, scheduler.policies.served, now))
        expected = len(daemons) + len(drain.pods) + len(plan.pods)
        run = _Run(scheduler, stage, capacities, now, progress, expected)
        run.submit(daemons)
        while going := drain.next_round():
            for pod in going:
                run.end(pod)
            run.submit([drain.replacement(pod) for pod in going])
            if drain.unfinished:
                run.settle()
        run.submit([pod for pod in plan.pods if pod.uid not in in_rounds])
        run.roll_out(rollouts)
        _note_possible_rollouts(plan, scheduler, stage)
        for rule in in_earnest(plan.rebalancing):
            scheduler.put(rule, now)
        run.settle()
        outcome = Outcome(before, usage(cluster), [], list(drain.blocked()), run.preempted, added, left)
        outcome.reclaimed, outcome.reasons, outcome.moved = run.reclaimed, run.reasons, run.moved
        outcome.replaced = plan.removed
        for pod in (*run.pods, *run.replacements.values()):
            if isinstance(placed := cluster.get(pod.uid), Pod):
                outcome.placed.append(placed)
            else:
                why = run.messages.get(pod.uid, "It waits for its scheduling gates to be lifted.")
                outcome.pending.append((pod, why + run.stuck.get(pod.uid, "")))
    return outcome


def _note_possible_rollouts(plan: Plan, scheduler: Scheduler, stage: Stage) -> None:
    """Notes each workload that looks unchanged, and whose rollout could not start if it had changed."""
    for rollout in plan.rollouts:
        if rollout.is_certain or rollout.pace.unavailable:
            continue
        extra, cluster = replace(rollout.new[0], uid="one more", nominated_node=""), scheduler.cluster
        policy = scheduler.policies.choose(extra, cluster)
        profile = policy.profile if policy else None
        if profile and (
            profile.refusal(extra, cluster) or not assess(extra, profile, cluster).feasible.any()
        ):
            stage.world.note(
                f"whether {rollout.title} changes in a field that Berth does not read, such as env. "
                "If so, its rollout needs room for one more pod, and there is none"
            )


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


@dataclass
class _Run:
    """Plays the API server to a scheduler."""

    scheduler: Scheduler
    stage: Stage
    capacities: Capacities
    now: float
    progress: Progress
    expected: int
    pods: list[Pod] = field(default_factory=list)
    messages: dict[str, str] = field(default_factory=dict)
    preempted: list[Pod] = field(default_factory=list)
    reclaimed: list[Pod] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)
    decided: set[str] = field(default_factory=set)
    moved: list[MoveOut] = field(default_factory=list)
    replacements: dict[str, Pod] = field(default_factory=dict)
    """Of moved pods, by UID, until they have a node."""
    stuck: dict[str, str] = field(default_factory=dict)
    """By UID, the end of the message of each pod whose rollout has stopped."""

    def submit(self, pods: Sequence[Pod]) -> None:
        self.pods += pods
        for pod in pods:
            self.scheduler.put(pod, self.now)

    def end(self, pod: Pod) -> None:
        self.scheduler.delete(pod.uid, self.now)
        for claim in claims_after(pod, self.scheduler.cluster):
            self.scheduler.put(claim, self.now)

    def roll_out(self, rollouts: Sequence[Rollout]) -> None:
        """Settles, and takes each rollout as far as it gets."""
        cluster = self.scheduler.cluster
        rolling = [
            Rolling(self._scaled_up(each), lambda pod: cluster.get(pod.uid) is not None) for each in rollouts
        ]
        changed = True
        while changed:
            rounds = [each.next_round() for each in rolling]
            for going, coming in rounds:
                for pod in going:
                    self.end(pod)
                self.submit(coming)
            self.settle()
            changed = any(going or coming for going, coming in rounds)
        for each in rolling:
            if why := each.why_stuck():
                self.pods += each.not_created
                self.messages |= {pod.uid: "It would not be created." for pod in each.not_created}
                self.stuck |= {pod.uid: f" {why}" for pod in (*each.waiting, *each.not_created)}

    def settle(self) -> None:
        while (decisions := self.scheduler.step(self.now)) is not None:
            for decision in decisions:
                if isinstance(decision, Preempt):
                    self.preempted += decision.victims
                    for victim in decision.victims:
                        if is_reclaimed(victim, decision.pod, self.scheduler.cluster):
                            self.reclaimed.append(victim)
                        self.messages[victim.uid] = "It was placed, and then preempted."
                        self.end(victim)
                elif isinstance(decision, MoveOut):
                    self._move(decision)
                elif isinstance(decision, Bind) and decision.pod.uid in self.replacements:
                    del self.replacements[decision.pod.uid]
                    self.scheduler.put(replace(decision.pod.on(decision.node), ready=True), self.now)
                elif isinstance(decision, Fault) and decision.pod is None:
                    raise decision.error
                elif isinstance(decision, Bind | PreBind | Report):
                    self.decided.add(decision.pod.uid)
                if isinstance(decision, Report):
                    self.reasons[decision.pod.uid] = decision.reason
                    # The line here lacks the cluster's own pending pods, so a place in it means nothing.
                    self.messages[decision.pod.uid] = decision.message.partition(f" {PLACE_IN_LINE}")[0]
                elif isinstance(decision, PreBind):
                    self.scheduler.pre_bind_skipped(decision, self.now)
                    for claim in (p.target for p in decision.patches if isinstance(p.target, Claim)):
                        self.capacities.spend(claim, node_named(decision.node, self.scheduler.cluster))
            self.progress(min(len(self.decided), self.expected), self.expected)

    def _scaled_up(self, rollout: Rollout) -> Rollout:
        """If the replicas rise too, the controller first makes the missing pods from the old template."""
        cluster, missing = self.scheduler.cluster, range(len(rollout.old), len(rollout.new))
        if not missing:
            return rollout
        like = self.stage.adopted(replacement_of(rollout.old[0], cluster.objects.get))
        added = [replace(like, uid=f"{index} like {like.uid}") for index in missing]
        for pod in added:
            self.scheduler.put(pod, self.now)
        self.settle()
        placed = [found for pod in added if isinstance(found := cluster.get(pod.uid), Pod)]
        for pod in added:
            if cluster.get(pod.uid) is None:
                self.scheduler.delete(pod.uid, self.now)
        return rollout._replace(old=[*rollout.old, *placed])

    def _move(self, move: MoveOut) -> None:
        pod = move.pod
        coming = replace(replacement_of(pod, self.stage.cluster.objects.get), uid=f"next {pod.uid}")
        self.moved.append(move)
        self.scheduler.removal_ended(move, pod.uid, None, False, self.now)
        self.end(pod)
        if pod.owner is None:
            self.stage.world.note("that moved pods with no controller would not be recreated")
        self.replacements[coming.uid] = created(coming, pod, self.stage)
        self.scheduler.put(self.replacements[coming.uid], self.now)


def _daemons(plan: Plan, stage: Stage) -> list[Pod]:
    pods = (pod for pattern in plan.daemons for pod in daemon_pods(pattern, stage))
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
