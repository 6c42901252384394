"""Carries out the engine's decisions. A new kind of decision takes one method and one line in the table."""

from collections.abc import Callable
from functools import partial
from typing import Any

import structlog

from berth.engine.decisions import PREEMPTED as PREEMPTION_REASON
from berth.engine.decisions import Bind, BindVolumes, Decision, Preempt, Report
from berth.engine.scheduler import Scheduler
from berth.kube.events import FAILED_SCHEDULING, PREEMPTED, SCHEDULED, Recorder
from berth.kube.pods import PodWriter
from berth.kube.removal import Deletion
from berth.kube.volumes import VolumeChoices
from berth.kube.writer import Writer
from berth.service.feed import Feed

log = structlog.get_logger(__name__)


class Actions:
    """No method waits for the API server. What comes of a write goes back to the engine through the feed."""

    def __init__(self, writer: Writer, pods: PodWriter, feed: Feed) -> None:
        self._writer = writer
        self._pods = pods
        self._events = Recorder(writer)
        self._feed = feed
        self._by_type: dict[type[Decision], Callable[[Any], None]] = {
            Bind: self._bind,
            Report: self._report,
            Preempt: self._preempt,
            BindVolumes: self._bind_volumes,
        }

    def carry_out(self, decision: Decision) -> None:
        self._by_type[type(decision)](decision)

    def _bind(self, bind: Bind) -> None:
        self._pods.bind(bind.pod, bind.node, partial(self._bound, bind), partial(self._not_bound, bind))

    def _bound(self, bind: Bind) -> None:
        log.debug("Bound a pod", pod=f"{bind.pod.namespace}/{bind.pod.name}", node=bind.node)
        self._events.on_pod(bind.pod, SCHEDULED, bind.note)

    def _not_bound(self, bind: Bind, message: str) -> None:
        pod = bind.pod
        log.warning("Cannot bind a pod", pod=f"{pod.namespace}/{pod.name}", node=bind.node, error=message)
        self._feed.tell(Scheduler.bind_failed, pod.uid, message)

    def _report(self, report: Report) -> None:
        pod = report.pod
        log.debug("A pod waits", pod=f"{pod.namespace}/{pod.name}", reason=report.reason, why=report.message)
        self._pods.mark_waiting(pod, report.reason, report.message, report.nominated_node)
        self._events.on_pod(pod, FAILED_SCHEDULING, report.message)

    def _preempt(self, preempt: Preempt) -> None:
        pod, scheduler = preempt.pod, preempt.pod.spec.scheduler_name
        victims = [f"{victim.namespace}/{victim.name}" for victim in preempt.victims]
        log.info("Preempting", pod=f"{pod.namespace}/{pod.name}", node=preempt.node, victims=victims)
        note = f"Preempted by pod {pod.uid} on node {preempt.node}"
        for victim in preempt.victims:
            deletion = Deletion(
                victim,
                PREEMPTION_REASON,
                f"{scheduler}: preempting to accommodate a higher priority pod",
                on_deleted=partial(self._events.on_pod, victim, PREEMPTED, note, scheduler),
                on_failed=partial(self._not_preempted, preempt),
            )
            self._writer.submit(deletion)

    def _not_preempted(self, preempt: Preempt, cause: str) -> None:
        pod = preempt.pod
        log.warning("Cannot preempt", pod=f"{pod.namespace}/{pod.name}", node=preempt.node, error=cause)
        # The cause may name a pod of another namespace, so only the log has it.
        message = f"A pod of lower priority could not be removed from {preempt.node}; Berth's log says why."
        self._feed.tell(Scheduler.preemption_failed, pod.uid, message)

    def _bind_volumes(self, request: BindVolumes) -> None:
        failed = partial(self._feed.tell, Scheduler.volumes_failed, request.pod.uid)
        self._writer.submit(VolumeChoices(request.node, request.volumes, request.claims, failed))
