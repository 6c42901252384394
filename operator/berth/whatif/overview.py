"""The whole cluster at a glance, and what in it needs attention."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from berth.engine.drains.progress import remainder_of
from berth.model.policies.eviction import DrainRule
from berth.model.policies.policy import StoredPolicy, parse_policy
from berth.model.policies.queue import TeamQueue
from berth.model.policies.rebalance import RecordedMove, recorded_moves
from berth.whatif.attendance import PATIENCE, Leadership
from berth.whatif.backlog import Cause, backlog
from berth.whatif.broken_gangs import BrokenGang, broken_gangs
from berth.whatif.pools import Pool, pool_label, pools
from berth.whatif.queue_use import QueueUse, uses
from berth.whatif.world import Stage


class NotReady(NamedTuple):
    kind: str
    name: str
    message: str


class Draining(NamedTuple):
    policy: str
    nodes: list[str]
    """Those with one of its taints that still have pods."""
    waiting: int
    blocked: int
    unreplaced: int
    stranded: int
    """Those of the blocked pods that are other schedulers'."""
    message: str
    """That of its condition `Drained`."""


class Moving(NamedTuple):
    policy: str
    dry_run: bool
    planned: int
    moved: int
    under_way: list[RecordedMove]


@dataclass
class Overview:
    leadership: Leadership | None
    """None for a file."""
    not_ready: list[NotReady]
    waiting: list[Cause]
    broken_gangs: list[BrokenGang]
    """Only those that have been broken for a while, and are not about to be mended."""
    queues: list[QueueUse]
    waiting_by_queue: Counter[str]
    drains: list[Draining]
    moves: list[Moving]
    pool_label: str | None
    pools: list[Pool]

    def attention(self) -> Iterator[str]:
        if self.leadership and self.leadership.readable and not self.leadership.held:
            yield "no Berth leads"
        yield from (f"{each.kind} {each.name} is not ready" for each in self.not_ready)
        for queue, pods in self._too_large().items():
            yield f"{pods:,} pod{'' if pods == 1 else 's'} can never run under the limit of Queue {queue}"
        for gang in (each.gang for each in self.broken_gangs):
            yield f"{gang.title} in {gang.namespace} holds room without its quorum"
        if stuck := sum(
            len(each.pods) for each in self.waiting if each.is_trouble and not each.too_large_for
        ):
            yield f"{stuck:,} pod{' is' if stuck == 1 else 's are'} stuck"
        for each in self.drains:
            if each.blocked:
                yield f"EvictionPolicy {each.policy} is blocked"
            if each.unreplaced:
                yield f"EvictionPolicy {each.policy} has evicted a pod that is not replaced"

    def _too_large(self) -> Counter[str]:
        """By Queue, how many pods ask for more than its whole limit, alone or with their gang."""
        pods = Counter[str]()
        for cause in self.waiting:
            if cause.is_trouble and cause.too_large_for:
                pods[cause.too_large_for] += len(cause.pods)
        return pods


def overview(stage: Stage, leadership: Leadership | None, label: str | None, now: float) -> Overview:
    cluster, waiting = stage.cluster, backlog(stage, now)
    queued = (pod for cause in waiting for pod in cause.pods if cluster.quotas.active)
    label = label or pool_label(cluster)
    return Overview(
        leadership,
        list(_not_ready(stage)),
        waiting,
        [each for each in broken_gangs(stage) if _stays_broken(each, now)],
        uses(cluster),
        Counter(cluster.quotas.queue_of(pod).name for pod in queued),
        [each for each in _drains(stage) if each.nodes or each.waiting or each.blocked or each.unreplaced],
        list(_moves(stage)),
        label,
        pools(cluster, label),
    )


def _stays_broken(gang: BrokenGang, now: float) -> bool:
    return not gang.is_being_mended and gang.since is not None and now - gang.since > PATIENCE


def _stored(stage: Stage, kind: str) -> dict[str, StoredPolicy]:
    return {
        each.name: each for each in sorted(map(parse_policy, stage.world.all(kind)), key=lambda p: p.name)
    }


def _not_ready(stage: Stage) -> Iterator[NotReady]:
    """The operator's verdict counts where there is one, since it may have plugins that this machine lacks."""
    objects = stage.cluster.objects
    problems: dict[str, dict[str, object]] = {
        "SchedulingPolicy": {name: policy.problem for name, policy in stage.policies.items()},
        "EvictionPolicy": {rule.name: rule.problem for rule in objects.all(DrainRule)},
        "RebalancePolicy": {rule.name: rule.problem for rule in stage.rebalancing},
        "Queue": {queue.name: queue.problem for queue in objects.all(TeamQueue)},
    }
    for kind, found in problems.items():
        for name, stored in _stored(stage, kind).items():
            ready, problem = stored.ready, found.get(name)
            if ready.get("status") == "False" or (problem and not ready):
                yield NotReady(kind, name, str(ready.get("message") or problem or ready.get("reason")))


def _drains(stage: Stage) -> Iterator[Draining]:
    cluster, stored = stage.cluster, _stored(stage, "EvictionPolicy")
    for rule in (rule for rule in cluster.objects.all(DrainRule) if not rule.spec.dry_run):
        remainder = remainder_of(rule, cluster, lambda pod: stage.serves(pod.spec.scheduler_name))
        nodes = sorted(name for name, pods in remainder.by_node.items() if pods)
        status, stranded = stored[rule.name].status, remainder.stranded.total()
        # The status has the stranded pods too, but a moment later.
        blocked = max(_count(status, "blocked"), stranded)
        waiting, unreplaced = _count(status, "waiting"), _count(status, "unreplaced")
        message = str(stored[rule.name].condition("Drained").get("message", ""))
        yield Draining(rule.name, nodes, waiting, blocked, unreplaced, stranded, message)


def _moves(stage: Stage) -> Iterator[Moving]:
    for name, stored in _stored(stage, "RebalancePolicy").items():
        dry_run, status = stored.spec.get("dryRun") is True, stored.status
        yield Moving(
            name, dry_run, _count(status, "planned"), _count(status, "moved"), recorded_moves(status)
        )


def _count(status: dict[str, Any], key: str) -> int:
    return value if isinstance(value := status.get(key), int) else 0
