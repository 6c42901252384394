"""What `--dry-run` does with decisions: it logs them."""

import msgspec
import structlog

from berth.engine.decisions import Bind, BindVolumes, Decision, Evict, Preempt, Report
from berth.engine.scheduler import Scheduler
from berth.model.pod import Pod
from berth.service.feed import Feed

log = structlog.get_logger(__name__)


def log_instead(decision: Decision, feed: Feed) -> None:
    """A pod that would be bound keeps its room, so that later decisions are the ones Berth would make."""
    match decision:
        case Bind() | BindVolumes():
            log.info("Would bind", pod=_name(decision.pod), node=decision.node)
        case Report():
            log.info(
                "Would leave pending", pod=_name(decision.pod), reason=decision.reason, why=decision.message
            )
        case Preempt():
            victims = [_name(victim) for victim in decision.victims]
            log.info("Would preempt", pod=_name(decision.pod), node=decision.node, victims=victims)
        case Evict():
            log.info("Would evict", pod=_name(decision.pod), why=decision.message)
            feed.tell(Scheduler.eviction_ended, decision, None, False)
        case _:
            log.debug(
                "Would write", what=type(decision).__name__, about=msgspec.structs.astuple(decision)[0].name
            )


def _name(pod: Pod) -> str:
    return f"{pod.namespace}/{pod.name}"
