"""How one pod stands in its Queue."""

from dataclasses import dataclass, field

from berth.engine import reasons
from berth.model.pods.pod import Pod
from berth.whatif.line import place_in_line
from berth.whatif.queue_use import QueueUse, use_of
from berth.whatif.simulation import Scenario, simulate
from berth.whatif.world import Stage


@dataclass
class QueueStanding:
    use: QueueUse
    place: str | None = None
    reclaims: list[tuple[Pod, str]] = field(default_factory=list)
    """Each with its Queue's name."""
    held: str | None = None
    """How its gang is over the limit, which each member alone may be within."""


def standing_of(pod: Pod, victims: list[Pod], stage: Stage, now: float) -> QueueStanding:
    """`victims` are those that a lone pod would reclaim."""
    cluster, served = stage.cluster, stage.scheduler().policies.served
    standing = QueueStanding(use_of(cluster.quotas.queue_of(pod), cluster))
    if not pod.node_name and not pod.gated:
        waiting = [each for each in stage.pending if each.spec.scheduler_name in served]
        standing.place = place_in_line(pod, waiting, cluster)
        if pod.gang is not None:
            peers = [each for each in waiting if each.gang == pod.gang and each.name != pod.name]
            outcome = simulate(Scenario([pod, *peers]), stage, now)
            victims = outcome.reclaimed
            if outcome.reasons.get(pod.uid) == reasons.OVER_QUOTA:
                standing.held = next((why for each, why in outcome.pending if each.uid == pod.uid), None)
    standing.reclaims = [(victim, cluster.quotas.queue_of(victim).name) for victim in victims]
    return standing
