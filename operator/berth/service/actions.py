"""Carries out the engine's decisions. A new kind of decision takes one method and one line in the table."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import structlog

from berth.engine.decisions import (
    NOT_SERVED,
    AskAboutNodes,
    AskAboutVictims,
    Bind,
    BindVolumes,
    Decision,
    DrainNews,
    Evict,
    EvictionNews,
    Fault,
    HeldBack,
    KeepClock,
    NodeAdvice,
    Overcommitted,
    Preempt,
    Report,
    VictimAdvice,
)
from berth.engine.decisions import PREEMPTED as PREEMPTION_REASON
from berth.engine.scheduler import Scheduler
from berth.kube.errors import ApiError, Unreachable
from berth.kube.events import FAILED_SCHEDULING, PREEMPTED, SCHEDULED, Recorder, Subject, Topic
from berth.kube.eviction import ClockWrite, Eviction
from berth.kube.extender_binding import ExtenderBinding
from berth.kube.extenders import ExtenderCalls
from berth.kube.pods import PodWriter
from berth.kube.removal import Deletion
from berth.kube.volumes import VolumeChoices
from berth.kube.writer import Writer
from berth.model.errors import BerthError
from berth.model.quantity import spelled
from berth.service.dry_run import log_instead
from berth.service.feed import Feed
from berth.service.metrics import Metrics

log = structlog.get_logger(__name__)


class Actions:
    """No method waits for the API server. What comes of a write goes back to the engine through the feed."""

    def __init__(
        self,
        writer: Writer,
        pods: PodWriter,
        events: Recorder,
        feed: Feed,
        extenders: ExtenderCalls,
        metrics: Metrics,
    ) -> None:
        self._writer = writer
        self._pods = pods
        self._events = events
        self._extenders = extenders
        self.consulting: set[asyncio.Task[None]] = set()
        self._feed = feed
        self._metrics = metrics
        self.dry_run = False
        self.on_drain_progress: Callable[[], None] = lambda: None
        self._by_type: dict[type[Decision], Callable[[Any], None]] = {
            Bind: self._bind,
            Report: self._report,
            Preempt: self._preempt,
            BindVolumes: self._bind_volumes,
            AskAboutNodes: self._ask,
            AskAboutVictims: self._ask,
            Fault: self._fault,
            HeldBack: self._held_back,
            Overcommitted: self._overcommitted,
            Evict: self._evict,
            KeepClock: lambda keep: writer.submit(ClockWrite(keep.pod, keep.message)),
            EvictionNews: self._eviction_news,
            DrainNews: self._drain_news,
        }

    def carry_out(self, decision: Decision) -> None:
        self._metrics.decided(decision)
        if self.dry_run and not isinstance(decision, AskAboutNodes | AskAboutVictims | Fault):
            log_instead(decision, self._feed)
        else:
            self._by_type[type(decision)](decision)

    def _bind(self, bind: Bind) -> None:
        bound, failed = partial(self._bound, bind), partial(self._not_bound, bind)
        if bind.extender is None:
            self._pods.bind(bind.pod, bind.node, bound, failed)
        else:
            self._pods.submit_binding(bind.pod.uid, ExtenderBinding(bind, self._extenders, bound, failed))

    def _bound(self, bind: Bind) -> None:
        log.debug(
            "Bound a pod", pod=f"{bind.pod.namespace}/{bind.pod.name}", node=bind.node, scores=bind.scores
        )
        self._metrics.bound(bind)
        self._events.on_pod(bind.pod, SCHEDULED, bind.note)

    def _not_bound(self, bind: Bind, message: str) -> None:
        pod = bind.pod
        log.warning("Cannot bind a pod", pod=f"{pod.namespace}/{pod.name}", node=bind.node, error=message)
        self._feed.tell(Scheduler.bind_failed, pod.uid, message)

    def _report(self, report: Report) -> None:
        pod = report.pod
        log.debug("A pod waits", pod=f"{pod.namespace}/{pod.name}", reason=report.reason, why=report.message)
        if report.reason == NOT_SERVED:
            name = pod.spec.scheduler_name
            log.warning(
                "A pod waits for a name that is no longer served",
                pod=f"{pod.namespace}/{pod.name}",
                name=name,
            )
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
                on_failed=partial(self._not_preempted, preempt, victim.uid),
            )
            self._writer.submit(deletion)

    def _not_preempted(self, preempt: Preempt, victim_uid: str, cause: str) -> None:
        pod = preempt.pod
        log.warning("Cannot preempt", pod=f"{pod.namespace}/{pod.name}", node=preempt.node, error=cause)
        # The cause may name a pod of another namespace, so only the log has it.
        message = f"A pod of lower priority could not be removed from {preempt.node}; Berth's log says why."
        self._feed.tell(Scheduler.preemption_failed, pod.uid, victim_uid, message)

    def _bind_volumes(self, request: BindVolumes) -> None:
        failed = partial(self._feed.tell, Scheduler.volumes_failed, request.pod.uid)
        self._writer.submit(VolumeChoices(request.node, request.volumes, request.claims, failed))

    def _ask(self, question: AskAboutNodes | AskAboutVictims) -> None:
        task = asyncio.create_task(self._consult(question))
        self.consulting.add(task)
        task.add_done_callback(self.consulting.discard)

    async def _consult(self, question: AskAboutNodes | AskAboutVictims) -> None:
        answer: NodeAdvice | VictimAdvice | str
        try:
            if isinstance(question, AskAboutNodes):
                answer = await self._extenders.about_nodes(question)
            else:
                answer = await self._extenders.about_victims(question)
        except Exception as error:  # With no answer, the pods behind this one would never get their turn.
            self._fault(Fault(question.pod, error))
            answer = str(error)
        self._feed.tell(Scheduler.extenders_answered, question, answer)

    def _fault(self, fault: Fault) -> None:
        pod, error = fault.pod, fault.error
        cause = error.__cause__ if isinstance(error, BerthError) else error
        traceback = None if isinstance(cause, ApiError | Unreachable) else cause
        log.error(
            "Cannot decide for a pod", pod=f"{pod.namespace}/{pod.name}", error=str(error), exc_info=traceback
        )

    def _evict(self, evict: Evict) -> None:
        def ended(refusal: str | None, in_doubt: bool) -> None:
            if refusal is None:
                log.info("Evicted a pod", pod=f"{evict.pod.namespace}/{evict.pod.name}", why=evict.message)
            self._metrics.eviction_ended(evict, refusal is None)
            self._feed.tell(Scheduler.eviction_ended, evict, refusal, in_doubt)

        evictor = self._feed.scheduler.evictor
        self._writer.submit(Eviction(evict, lambda: evictor.is_wanted(evict, time.time()), ended))

    def _eviction_news(self, news: EvictionNews) -> None:
        kind = "Warning" if news.reason in ("EvictionBlocked", "EvictionSkipped") else "Normal"
        self._events.on_pod(news.pod, Topic(kind, news.reason, "Evicting"), news.message)

    def _drain_news(self, news: DrainNews) -> None:
        node = Subject("v1", "Node", "", news.node.name, news.node.uid)
        self._events.record(node, Topic("Normal", "Draining", "Evicting"), news.message, "berth")
        self.on_drain_progress()

    def _held_back(self, held: HeldBack) -> None:
        log.debug(
            "Giving way to another scheduler", pod=f"{held.pod.namespace}/{held.pod.name}", node=held.node
        )

    def _overcommitted(self, news: Overcommitted) -> None:
        excess = f"{spelled(news.resource, news.excess)} {news.resource}"
        log.warning("A node is overcommitted", node=news.node.name, by=excess)
        message = f"Its pods request {excess} more than it has, so the kubelet may fail one. "
        message += "Two schedulers may have given out the same room; a dedicated pool rules that out."
        node = Subject("v1", "Node", "", news.node.name, news.node.uid)
        self._events.record(node, Topic("Warning", "Overcommitted", "Scheduling"), message, "berth")
