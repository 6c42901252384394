"""What `--dry-run` does with decisions: it logs them."""

import msgspec
import structlog

from berth.engine.decisions import (
    Bind,
    Decision,
    Evict,
    EvictionNews,
    MovesChanged,
    PreBind,
    Preempt,
    Report,
    RestartGang,
)
from berth.engine.scheduler import Scheduler
from berth.model.pods.pod import Pod
from berth.plugins import Cluster
from berth.service.feed import Feed

log = structlog.get_logger(__name__)


def log_instead(decision: Decision, feed: Feed) -> None:
    """A pod that would be bound keeps its room, so that later decisions are the ones Berth would make."""
    match decision:
        case Bind() | PreBind():
            log.info("Would bind", pod=_name(decision.pod), node=decision.node)
            if isinstance(decision, PreBind):
                feed.tell(Scheduler.pre_bind_skipped, decision)
        case Report():
            log.info(
                "Would leave pending", pod=_name(decision.pod), reason=decision.reason, why=decision.message
            )
        case Preempt():
            log.info("Would preempt", **about_preemption(decision, feed.scheduler.cluster))
        case RestartGang():
            log.info("Would restart a gang", **about_restart(decision))
            for victim in decision.victims:
                feed.tell(Scheduler.removal_ended, decision, victim.uid, None, False)
        case Evict():
            log.info("Would evict", pod=_name(decision.pod), why=decision.message)
            feed.tell(Scheduler.removal_ended, decision, decision.pod.uid, None, False)
        case EvictionNews(reason="MoveDryRun"):
            log.info("Would move", pod=_name(decision.pod), how=decision.message)
        case MovesChanged():
            pass
        case _:
            log.debug(
                "Would write", what=type(decision).__name__, about=msgspec.structs.astuple(decision)[0].name
            )


def about_preemption(preempt: Preempt, cluster: Cluster) -> dict[str, object]:
    """The fields of its log line, in a dry run or not."""
    victims = [_name(victim) for victim in preempt.victims]
    fields: dict[str, object] = {"pod": _name(preempt.pod), "node": preempt.node, "victims": victims}
    if preempt.reclaims:
        fields |= {"reclaims": True, "queue": cluster.quotas.queue_of(preempt.pod).name}
    return fields


def about_restart(restart: RestartGang) -> dict[str, object]:
    """The fields of its log line, in a dry run or not."""
    return {"victims": [_name(victim) for victim in restart.victims], "why": restart.message}


def _name(pod: Pod) -> str:
    return f"{pod.namespace}/{pod.name}"
