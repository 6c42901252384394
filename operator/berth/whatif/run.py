"""A copy of a cluster as a simulated one, and what becomes of the pods that a question is about."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from berth.engine.decisions import Bind, Decision, Fault, Ground, MoveOut, Preempt, Removal, Report
from berth.engine.scheduler import Scheduler
from berth.engine.stored_reasons import last_wait
from berth.model.nodes.load import NodeSample
from berth.model.nodes.node import Node
from berth.model.pods.pod import Pod
from berth.model.policies.rebalance import RebalanceRule
from berth.model.storage.storage import Claim
from berth.simulated import SimulatedCluster, Timing
from berth.simulated.controllers.capacities import Capacities
from berth.whatif.adoption import as_admitted
from berth.whatif.drains import Drain
from berth.whatif.moves import seconds_to_rest
from berth.whatif.quota_admission import QuotaAdmission
from berth.whatif.rollouts import Rolling, Rollout
from berth.whatif.world import Stage

Progress = Callable[[int, int], None]
"""Told how many pods have been decided, and of how many."""

_JOB_FAILS = "Its Job would fail, since it allows no more failures."
_QUIET_SECONDS = 30.0
"""Longer than any backoff. What would happen only after a longer wait is no part of the answer."""
_PUNCTUAL_SECONDS = 1000.0
_MOST_REMOVALS_EACH = 10
"""With so many for each object in the cluster, the pods are going round in circles."""


class Run:
    def __init__(self, stage: Stage, scheduler: Scheduler, capacities: Capacities, now: float) -> None:
        self.preempted: list[Pod] = []
        self.reclaimed: list[Pod] = []
        self.moved: list[MoveOut] = []
        self.moving_seconds = 0.0
        """Until the last move begins."""
        self.reasons: dict[str, str] = {}
        """By UID, the reason with which a pod last waited."""
        self._stage, self._capacities = stage, capacities
        self._asked_about: dict[str, Pod] = {}
        self._brought_in: set[str] = set()
        self._rollouts: list[tuple[Rollout, Rolling]] = []
        self._decided: set[str] = set()
        self._progress: Callable[[], None] = lambda: None
        # A sample covers the pods that started before it, so no new pod may seem to have.
        began = max([now, *(sample.taken for sample in stage.cluster.objects.all(NodeSample))])
        self.cluster = cluster = SimulatedCluster(
            lambda: scheduler, Timing(controller=0, start=1, stop=0), began
        )
        self._drain, self._began = Drain(cluster), began
        cluster.punctual_seconds = _PUNCTUAL_SECONDS
        cluster.other_controllers.jobs.follow(stage.world.all("Job.batch"))
        cluster.budgets.follow(stage.world.all("PodDisruptionBudget"), unseen=stage.pending)
        cluster.api.admission.append(self._admitted)
        self.quotas = QuotaAdmission(cluster, stage.cluster.objects)
        cluster.writes.on_removal.append(self._removed)
        cluster.volumes.note, cluster.volumes.on_provisioned = stage.world.note, self._provisioned
        cluster.on_decision, cluster.on_fault = self._decide, _raise_unless_a_pod_is_told

    def show_progress(self, progress: Progress, expected: int) -> None:
        self._progress = lambda: progress(min(len(self._decided), expected), expected)

    def submit(self, pods: Sequence[Pod]) -> None:
        self._asked_about |= {pod.uid: pod for pod in pods}
        self._bring_in(pods)

    def let_in(self, waiting: Sequence[Pod]) -> None:
        """They have their turn after what was submitted so far, and before anything else happens."""
        self._settle(0)
        self._bring_in(waiting)
        self._settle(_QUIET_SECONDS)

    def cordon(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            self.cluster.api.put(replace(node, cordoned=True))

    def drain(self, pods: Sequence[Pod]) -> None:
        leaving = [pod for pod in pods if not pod.terminating]
        self._asked_about |= {pod.uid: pod for pod in leaving}
        if any(pod.owner is None for pod in leaving):
            self._stage.world.note("that drained pods with no controller would not be recreated")
        self._drain.begin(pods)
        self.cluster.clock.catch_up()
        if self._drain.is_waiting:
            self._settle(_QUIET_SECONDS)

    def roll_out(self, rollouts: Sequence[Rollout]) -> None:
        """Takes each rollout as far as it gets, and lets all that was submitted find its place."""
        for rollout in rollouts:
            self._asked_about |= {pod.uid: pod for pod in rollout.new}
            self._rollouts.append((rollout, Rolling(rollout, self.cluster, self._stage.adopted)))
        self._settle(_QUIET_SECONDS)

    def rebalance(self, rules: Sequence[RebalanceRule]) -> None:
        if not self.moved:
            # The quiet that has been waited out so far is no part of `moving_seconds`.
            self._began = self.cluster.now
        for rule in rules:
            self.cluster.api.put(rule)
        self._settle(seconds_to_rest(rules))

    def results(self) -> tuple[list[Pod], list[tuple[Pod, str]]]:
        """The pods that have a node, and the others with why not. A replacement stands for the old pod."""
        blocked = {pod.uid: (pod, why) for pod, why in self._drain.blocked()}
        placed, pending, endings = [], list(blocked.values()), self._why_rollouts_stopped()
        not_created = {pod.uid for _, rolling in self._rollouts for pod in rolling.not_created}
        stranded = {each.pod.uid: each.pod for each in self.moved if not self._has_a_node(each.pod)}
        latest = {self._latest_uid(pod): pod for pod in (*stranded.values(), *self._asked_about.values())}
        for uid, pod in latest.items():
            if pod.uid in blocked:
                continue
            if (present := self.cluster.api.pod(uid)) and present.node_name:
                placed.append(replace(present, uid=pod.uid))
            elif self.cluster.other_controllers.jobs.has_failed(pod):
                pending.append((pod, _JOB_FAILS))
            elif present is None and uid in self.quotas.refusals:
                pending.append((pod, self.quotas.refusals[uid]))
            else:
                why = "It would not be created." if uid in not_created else _why_it_waits(present)
                pending.append((replace(present or pod, uid=pod.uid), why + endings.get(pod.uid, "")))
        return placed, pending

    def started(self, waiting: Sequence[Pod]) -> list[Pod]:
        unasked = (pod for pod in waiting if pod.uid not in self._asked_about)
        present = (self.cluster.api.pod(self._latest_uid(pod)) for pod in unasked)
        return [pod for pod in present if pod and pod.node_name]

    def fate_of(self, victim: Pod) -> str:
        if self.cluster.other_controllers.jobs.has_failed(victim):
            return _JOB_FAILS
        latest = self._latest_uid(victim)
        if (present := self.cluster.api.pod(latest)) is None or present.uid == victim.uid:
            return self.quotas.refusals.get(latest, "It would not be replaced.")
        return (
            f"Its replacement would {f'run on {present.node_name}' if present.node_name else 'be pending'}."
        )

    def _bring_in(self, pods: Sequence[Pod]) -> None:
        for pod in (pod for pod in pods if pod.uid not in self._brought_in):
            self._brought_in.add(pod.uid)
            if pod.created is None:
                self.cluster.api.create_pod(pod)
            else:
                self.cluster.api.put(pod)

    def _latest_uid(self, pod: Pod) -> str:
        return self.cluster.other_controllers.latest_uid(pod.uid)

    def _has_a_node(self, pod: Pod) -> bool:
        present = self.cluster.api.pod(self._latest_uid(pod))
        return present is not None and bool(present.node_name)

    def _why_rollouts_stopped(self) -> dict[str, str]:
        """By UID, the end of the message of each of their new pods."""
        stuck = ((rollout, rolling.why_stuck()) for rollout, rolling in self._rollouts)
        return {pod.uid: f" {why}" for rollout, why in stuck if why for pod in rollout.new}

    def _settle(self, quiet: float) -> None:
        most = _MOST_REMOVALS_EACH * len(self.cluster.api.objects)

        def is_restless() -> bool:
            return len(self.preempted) + len(self.moved) > most

        self.cluster.settle(quiet, until=is_restless)
        # A plan that waits for a budget or for `minReadySeconds` goes on, or is given up, in five minutes.
        while self.cluster.scheduler.rebalancer.mover.plans and not is_restless():
            self.cluster.settle(quiet, until=is_restless)
        if is_restless():
            self._stage.world.note("how it ends, since pods go on displacing one another")

    def _admitted(self, pod: Pod) -> Pod:
        """The pods that were submitted have their defaults already."""
        was_submitted = pod.uid in self._asked_about or pod.uid in self._brought_in
        return pod if was_submitted else as_admitted(pod, self._stage)

    def _decide(self, decision: Decision) -> None:
        self.cluster.writes.send(decision)
        if isinstance(decision, Report):
            self.reasons[decision.pod.uid] = decision.reason
        if isinstance(decision, Bind | Report):
            self._decided.add(decision.pod.uid)
            self._progress()

    def _removed(self, removal: Removal, pod: Pod) -> None:
        if isinstance(removal, Preempt):
            self.preempted.append(pod)
            if removal.grounds.get(pod.uid) is Ground.RECLAIM:
                self.reclaimed.append(pod)
        elif isinstance(removal, MoveOut):
            self.moved.append(removal)
            self.moving_seconds = self.cluster.now - self._began
            if pod.owner is None:
                self._stage.world.note("that moved pods with no controller would not be recreated")
                self.cluster.other_controllers.also_replaced.add(pod.uid)

    def _provisioned(self, claim: Claim, node: Node) -> None:
        for report in self._capacities.spend(claim, node):
            self.cluster.api.put(report)


def _why_it_waits(pod: Pod | None) -> str:
    if pod is None:
        return "It was placed, and then preempted."
    if pod.gated or (why := last_wait(pod)) is None:
        return "It waits for its scheduling gates to be lifted."
    # The line here may lack some of the cluster's own pending pods, so a place in it could mislead.
    return replace(why, place=None).message


def _raise_unless_a_pod_is_told(fault: Fault) -> None:
    if fault.pod is None:
        raise fault.error
