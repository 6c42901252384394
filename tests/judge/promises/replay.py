"""Goes through a history, keeps the cluster as it was at each moment, and asks the checks."""

from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from tests.judge import scenes
from tests.judge.history import Cause, Change, Crash, History, PodEvent, Removal
from tests.judge.promises.checks import CHECKS, Occasion
from tests.judge.promises.cluster import PATIENCE_SECONDS, Cluster, Pod
from tests.judge.promises.preemption import Preemption
from tests.judge.promises.waiting import job_of

_PLAN_SECONDS = 360
"""A plan of moves may keep room for five minutes while it waits."""


class Breach(NamedTuple):
    check: str
    at: float
    what: str


@dataclass
class Verdict:
    tested: set[str] = field(default_factory=set)
    """The checks that had something to say."""
    breaches: dict[str, Breach] = field(default_factory=dict)
    """The first of each check."""
    crashes: list[str] = field(default_factory=list)


def judge(history: History) -> Verdict:
    return _Replay(history).verdict()


class _Replay:
    def __init__(self, history: History) -> None:
        self._history, self._cluster, self._verdict = history, Cluster(), Verdict()
        self._by_occasion = {each: [c for c in CHECKS.values() if c.occasion is each] for each in Occasion}
        self._every_pod: dict[str, Pod] = {}
        self._changed_at, self._number = 0.0, 0

    def verdict(self) -> Verdict:
        for self._number, event in enumerate(self._history):  # noqa: B020
            if event.at > self._cluster.now:
                self._pass_time(until=event.at)
            if isinstance(event, PodEvent):
                self._change_pod(event)
            elif isinstance(event, Removal):
                self._remove(event)
            elif isinstance(event, scenes.Step):
                self._take(event)
            elif isinstance(event, Crash):
                self._verdict.crashes.append(event.error)
            self._cluster.remembered.clear()
        return self._verdict

    def _ask(self, occasion: Occasion, *details) -> None:
        cluster, verdict = self._cluster, self._verdict
        is_plain = cluster.has_plain_jobs()
        for check in self._by_occasion[occasion]:
            if check.name in verdict.breaches or (check.needs_plain_jobs and not is_plain):
                continue
            for finding in check.ask(cluster, *details):
                verdict.tested.add(check.name)
                if finding:
                    verdict.breaches.setdefault(check.name, Breach(check.name, cluster.now, finding))

    def _end_instant(self) -> None:
        cluster = self._cluster
        if cluster.bound_now or cluster.removed_now:
            self._ask(Occasion.AFTER_INSTANT)
            cluster.bound_now, cluster.removed_now = [], []

    def _pass_time(self, until: float) -> None:
        cluster = self._cluster
        self._end_instant()
        # Whatever was due by this moment, Berth has since had time to do.
        moment = until - PATIENCE_SECONDS - _PLAN_SECONDS * cluster.is_rebalanced
        if moment >= self._changed_at and moment > cluster.now - PATIENCE_SECONDS:
            cluster.now = moment
            cluster.remembered.clear()
            if all(pod.has_long_grace or cluster.is_overdue(pod) for pod in cluster.leaving()):
                self._ask(Occasion.AT_REST)
        cluster.now = until
        cluster.remembered.clear()

    def _take(self, step: scenes.Step) -> None:
        cluster = self._cluster
        self._end_instant()
        self._changed_at, cluster.last_step, cluster.followed = step.at, self._number, []
        match step:
            case scenes.Node():
                cluster.nodes[step.name] = cluster.every_node[step.name] = step
            case scenes.Queue() if step.is_valid:
                cluster.queues[step.name] = step
                cluster.invalid_queues.discard(step.name)
            case scenes.Queue():
                cluster.invalid_queues.add(step.name)
            case scenes.Work():
                cluster.works[step.name] = step
            case scenes.FailNode() | scenes.RemoveNode():
                del cluster.nodes[step.node]
            case scenes.Drain():
                del cluster.nodes[step.node]
                cluster.drained.add(step.node)
            case scenes.Rebalance():
                cluster.is_rebalanced = True
            case scenes.Devices():
                cluster.has_devices = True
            case scenes.Metrics():
                cluster.is_measured = True

    def _change_pod(self, event: PodEvent) -> None:
        cluster = self._cluster
        pod = self._create(event) if event.change is Change.CREATED else self._every_pod[event.uid]
        match event.change:
            case Change.TOLD:
                pod.nominated, pod.reason = event.node, event.reason
                return
            case Change.COUNTED_AS_FAILURE:
                self._ask(Occasion.FAILURE_COUNTED, pod)
                return
            case Change.BOUND:
                pod.node_gpus = cluster.every_node[event.node].gpus
                self._ask(Occasion.BEFORE_BINDING, pod, event.node)
                pod.node, pod.nominated, pod.bound, pod.bound_number = event.node, "", event.at, self._number
                cluster.bound_now.append(pod)
            case Change.READY | Change.UNREADY:
                pod.is_ready = event.change is Change.READY
            case Change.LEAVING:
                pod.leaving_since, pod.is_ready = event.at, False
            case Change.SUCCEEDED:
                cluster.succeeded[pod.work.name] += 1
                cluster.last_end = self._number
            case Change.GONE:
                pod.gone_since = event.at
                del cluster.pods[event.uid]
        is_going = event.change in (Change.LEAVING, Change.GONE)
        if is_going and pod.node and pod.node not in cluster.nodes and pod.removal is None:
            cluster.last_end = self._number
        self._changed_at = event.at
        if pod.work.quorum:
            self._note_if_broken(pod.work)

    def _create(self, event: PodEvent) -> Pod:
        cluster = self._cluster
        pod = Pod(event.name, cluster.works[event.work], event.queue, event.revision, event.at, self._number)
        evicted = (old for old in cluster.every_pod if old.was_removed_by(Cause.MOVE, Cause.DRAIN))
        for old in evicted:
            is_its_turn = old.name == pod.name or pod.work.kind != "StatefulSet"
            if old.work is pod.work and old.replacement is None and is_its_turn:
                old.replacement, pod.replaces = pod, old
                break
        cluster.pods[event.uid] = self._every_pod[event.uid] = pod
        cluster.every_pod.append(pod)
        return pod

    def _note_if_broken(self, gang: scenes.Work) -> None:
        cluster = self._cluster
        if cluster.running_of(gang) and cluster.members_lacking(gang):
            cluster.broken_since.setdefault(gang.name, cluster.now)
        else:
            cluster.broken_since.pop(gang.name, None)

    def _remove(self, removal: Removal) -> None:
        cluster, pod = self._cluster, self._every_pod[removal.uid]
        if removal.cause is Cause.PREEMPTION and pod.taker is None:
            self._preempt(removal)
        elif removal.cause is Cause.MOVE:
            self._ask(Occasion.BEFORE_MOVE, pod, removal)
        elif removal.cause is Cause.DRAIN:
            self._ask(Occasion.BEFORE_DRAIN, pod)
        elif removal.cause is Cause.RESTART:
            self._ask(Occasion.BEFORE_RESTART, pod)
        pod.removal = removal
        cluster.removed_now.append(pod)
        if removal.cause in (Cause.MOVE, Cause.DRAIN):
            cluster.followed.append(pod)

    def _preempt(self, first: Removal) -> None:
        """Gathers the victims of the whole job, which a gang's members remove one after another."""
        cluster, asker = self._cluster, self._every_pod[first.for_uid]
        lacking = cluster.members_lacking(asker.work)
        peers = [pod for pod in cluster.waiting() if pod.work is asker.work] if lacking else [asker]
        now = takewhile(lambda event: event.at == first.at, self._history[self._number :])
        # A job that loses its room to another in the same instant makes a second, separate plan.
        removals = [each for each in now if isinstance(each, Removal)]
        removals = list(takewhile(lambda each: self._every_pod.get(each.for_uid) in peers, removals))
        takers = list(dict.fromkeys([*(self._every_pod[each.for_uid] for each in removals), *peers]))
        taker = job_of(sorted(takers[: lacking or 1], key=lambda pod: pod.number), cluster, first.node)
        # A pod that is bound later in this same instant is judged when its own turn to be removed comes.
        victims = [pod for each in removals if (pod := self._every_pod.get(each.uid)) and pod.node]
        preemption = Preemption(taker, victims, cluster, self._number)
        self._ask(Occasion.BEFORE_PREEMPTION, preemption)
        cluster.followed.append(preemption)
        asker.nominated = first.node
        for victim in victims:
            victim.taker = asker
