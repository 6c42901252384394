"""Carries out the engine's decisions. A new kind of decision takes one method and one line in the table."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import structlog

from berth.engine.core.spared_losses import is_spared
from berth.engine.decisions import (
    AddPlaceholder,
    AskAboutNodes,
    AskAboutVictims,
    Bind,
    Decision,
    DrainNews,
    Evict,
    EvictionNews,
    Fault,
    GiveBack,
    Ground,
    HeldBack,
    KeepClock,
    MoveOut,
    MovesChanged,
    NodeAdvice,
    Nominate,
    Overcommitted,
    Oversized,
    PreBind,
    Preempt,
    Removal,
    RemovePlaceholder,
    Report,
    ResizeWaits,
    RestartGang,
    VictimAdvice,
    WriteRefused,
)
from berth.engine.reasons import NOT_SERVED
from berth.engine.scheduler import Scheduler
from berth.kube.connection.errors import ApiError, Unreachable
from berth.kube.extenders.binding import ExtenderBinding
from berth.kube.extenders.calls import ExtenderCalls
from berth.kube.writes.events import (
    FAILED_SCHEDULING,
    GANG_RESTARTED,
    PREEMPTED,
    SCHEDULED,
    Recorder,
    Subject,
    Topic,
)
from berth.kube.writes.patches import PatchWriter
from berth.kube.writes.pods import PodWriter
from berth.kube.writes.removal import OnEnd, RemovalWriter, Victim
from berth.kube.writes.taint_clock import ClockWrite
from berth.kube.writes.writer import Writer
from berth.model.errors import BerthError
from berth.model.pods.pod import Pod
from berth.model.values.quantity import spelled
from berth.service.dry_run import about_preemption, about_restart, log_instead
from berth.service.feed import Feed
from berth.service.metrics import Metrics
from berth.service.placeholders import PlaceholderPods
from berth.service.preemption_notes import notes_for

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
        self._removals, self._patches = RemovalWriter(writer), PatchWriter(writer)
        self.placeholders = PlaceholderPods(writer, feed, metrics)
        self._events = events
        self._extenders = extenders
        self.consulting: set[asyncio.Task[None]] = set()
        self._feed = feed
        self._metrics = metrics
        self.dry_run = False
        self.on_drain_progress: Callable[[], None] = lambda: None
        self.on_moves_changed: Callable[[], None] = lambda: None
        self.on_preempted: Callable[[Pod], None] = lambda victim: None
        self._by_type: dict[type[Decision], Callable[[Any], None]] = {
            Bind: self._bind,
            Report: self._report,
            Nominate: lambda nominee: pods.nominate(nominee.pod, nominee.node),
            Preempt: self._preempt,
            RestartGang: self._restart_gang,
            PreBind: self._pre_bind,
            GiveBack: self._give_back,
            AskAboutNodes: self._ask,
            AskAboutVictims: self._ask,
            Fault: self._fault,
            HeldBack: self._held_back,
            AddPlaceholder: self.placeholders.add,
            RemovePlaceholder: lambda placeholder: self.placeholders.remove(placeholder.name),
            ResizeWaits: self._resize_waits,
            Oversized: lambda news: self._events.on_pod(news.pod, FAILED_SCHEDULING, news.message),
            Overcommitted: self._overcommitted,
            Evict: self._evict,
            MoveOut: self._move_out,
            MovesChanged: lambda _: self.on_moves_changed(),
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
        self._pods.mark_waiting(pod, report.why, report.nominated_node)
        self._events.on_pod(pod, FAILED_SCHEDULING, report.message)

    def _remove(
        self, removal: Removal, pod: Pod, message: str, is_wanted: Callable[[], bool], on_end: OnEnd
    ) -> None:
        """kube-scheduler must learn whose room it is before it learns that the room is free."""
        victim = Victim(pod, message, is_spared(removal, pod, self._feed.scheduler.cluster.objects))
        self.placeholders.after_creations(partial(self._removals.submit, removal, victim, is_wanted, on_end))

    def _preempt(self, preempt: Preempt) -> None:
        cluster = self._feed.scheduler.cluster
        log.info("Preempting", **about_preemption(preempt, cluster))
        for victim in preempt.victims:
            notes = notes_for(victim, preempt, cluster)
            ended = partial(self._preempted, preempt, victim, notes.event)
            self._remove(preempt, victim, notes.condition, lambda: True, ended)

    def _preempted(
        self, preempt: Preempt, victim: Pod, note: str, refusal: str | None, in_doubt: bool
    ) -> None:
        pod = preempt.pod
        if refusal is None:
            self._events.on_pod(victim, PREEMPTED, note, pod.spec.scheduler_name)
            if preempt.grounds.get(victim.uid) is Ground.RECLAIM:
                self._metrics.reclaimed.inc()
            self.on_preempted(victim)
        elif refusal:
            log.warning("Cannot preempt", pod=f"{pod.namespace}/{pod.name}", node=preempt.node, error=refusal)
        self._feed.tell(Scheduler.removal_ended, preempt, victim.uid, refusal, in_doubt)

    def _restart_gang(self, restart: RestartGang) -> None:
        log.info("Restarting a gang", **about_restart(restart))
        for victim in restart.victims:
            ended = partial(self._restarted, restart, victim)
            self._remove(restart, victim, restart.message, lambda: True, ended)

    def _restarted(self, restart: RestartGang, victim: Pod, refusal: str | None, in_doubt: bool) -> None:
        if refusal is None:
            self._events.on_pod(victim, GANG_RESTARTED, restart.message)
            self.on_preempted(victim)
        elif refusal:
            log.warning("Cannot restart a gang", pod=f"{victim.namespace}/{victim.name}", error=refusal)
        self._feed.tell(Scheduler.removal_ended, restart, victim.uid, refusal, in_doubt)

    def _pre_bind(self, writes: PreBind) -> None:
        self._patches.submit(
            writes.pod.uid, writes.patches, partial(self._feed.tell, Scheduler.pre_bind_ended, writes)
        )

    def _give_back(self, writes: GiveBack) -> None:
        def ended(refusal: WriteRefused | None) -> None:
            pod = f"{writes.pod.namespace}/{writes.pod.name}"
            claims = [p.target.name for p in writes.patches if p.target.uid != writes.pod.uid]
            if refusal is None:
                log.info("Freed the claims of a pod that has no node", pod=pod, claims=claims)
            else:
                log.warning("Cannot free a pod's claims", pod=pod, claims=claims, error=refusal.why)

        self._patches.submit(writes.pod.uid, writes.patches, ended)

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
        if pod is None:
            log.error("Cannot plan moves", error=str(error), exc_info=traceback)
        else:
            name = f"{pod.namespace}/{pod.name}"
            log.error("Cannot decide for a pod", pod=name, error=str(error), exc_info=traceback)

    def _evict(self, evict: Evict) -> None:
        def ended(refusal: str | None, in_doubt: bool) -> None:
            if refusal is None:
                log.info("Evicted a pod", pod=f"{evict.pod.namespace}/{evict.pod.name}", why=evict.message)
            self._metrics.eviction_ended(evict, refusal is None)
            self._feed.tell(Scheduler.removal_ended, evict, evict.pod.uid, refusal, in_doubt)

        evictor = self._feed.scheduler.evictor
        self._remove(evict, evict.pod, evict.message, lambda: evictor.is_wanted(evict, time.time()), ended)

    def _move_out(self, move: MoveOut) -> None:
        def ended(refusal: str | None, in_doubt: bool) -> None:
            if refusal is None:
                log.info("Moved a pod", pod=f"{move.pod.namespace}/{move.pod.name}", how=move.message)
                self._metrics.moves.labels(move.goal).inc()
            self._feed.tell(Scheduler.removal_ended, move, move.pod.uid, refusal, in_doubt)

        mover = self._feed.scheduler.rebalancer.mover
        self._remove(move, move.pod, move.message, partial(mover.is_wanted, move), ended)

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

    def _resize_waits(self, news: ResizeWaits) -> None:
        message = "Berth does not preempt for a resize, so this one waits until its node has room."
        self._events.on_pod(news.pod, FAILED_SCHEDULING, message)

    def _overcommitted(self, news: Overcommitted) -> None:
        excess = f"{spelled(news.resource, news.excess)} {news.resource}"
        log.warning("A node is overcommitted", node=news.node.name, by=excess)
        message = f"Its pods request {excess} more than it has, so the kubelet may fail one. "
        message += "Two schedulers may have given out the same room; a dedicated pool rules that out."
        node = Subject("v1", "Node", "", news.node.name, news.node.uid)
        self._events.record(node, Topic("Warning", "Overcommitted", "Scheduling"), message, "berth")
