"""Prometheus metrics, under kube-scheduler's names where it has one. No label grows with the cluster."""

import time
from collections import Counter as Tally
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version
from typing import get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from berth.engine.decisions import (
    Bind,
    Decision,
    Evict,
    HeldBack,
    Overcommitted,
    Preempt,
    Report,
    RestartGang,
)
from berth.engine.drains.cases import State
from berth.engine.reasons import NOT_ADMITTED, OVER_QUOTA, UNSCHEDULABLE, UNSUPPORTED, WAITING_FOR_GANG
from berth.kube.connection.client import Client
from berth.kube.writes.events import Recorder
from berth.kube.writes.writer import Rank, Writer
from berth.model.policies.rebalance import Goal
from berth.service.feed import Feed
from berth.service.queue_metrics import queue_metrics
from berth.service.reconciler import Reconciler


class Metrics:
    """Counts of what has happened."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        Gauge("berth_build_info", "Always 1.", ["version"], registry=registry).labels(
            version("berth-scheduler")
        ).set(1)
        self._attempts = Counter(
            "scheduler_schedule_attempts",
            "Attempts to place a pod.",
            ["profile", "result"],
            registry=registry,
        )
        self.deciding = Histogram(
            "scheduler_scheduling_algorithm_duration_seconds",
            "Time for one step of the engine.",
            buckets=[0.000125 * 2**power for power in range(15)],
            registry=registry,
        )
        self._waiting = Histogram(
            "scheduler_pod_scheduling_sli_duration_seconds",
            "Time from when a pod could first be scheduled until it was bound.",
            buckets=[0.01 * 2**power for power in range(20)],
            registry=registry,
        )
        self._preemptions = Counter("scheduler_preemption_attempts", "Preemptions begun.", registry=registry)
        self._victims = Histogram(
            "scheduler_preemption_victims",
            "Victims of each.",
            buckets=[1, 2, 4, 8, 16, 32, 64],
            registry=registry,
        )
        self.reclaimed = Counter(
            "berth_reclaimed_pods", "Pods removed because their Queue borrowed.", registry=registry
        )
        self._gang_restarts = Counter(
            "berth_gang_restarts", "Restarts begun of gangs that had lost their quorum.", registry=registry
        )
        self._evictions = Counter(
            "berth_evictions", "Evictions for taints.", ["cause", "result"], registry=registry
        )
        self.moves = Counter("berth_moves", "Pods moved by a RebalancePolicy.", ["goal"], registry=registry)
        for goal in get_args(Goal):
            self.moves.labels(goal)
        self._held = Counter(
            "berth_held_back", "Pods that gave way to another scheduler's.", registry=registry
        )
        self.placeholders = Gauge(
            "berth_placeholders",
            "Pods that show kube-scheduler the room that Berth keeps.",
            registry=registry,
        )
        self.placeholders_refused = Counter(
            "berth_placeholders_refused", "Placeholders that could not be made.", registry=registry
        )
        self._overcommits = Counter(
            "berth_overcommits", "Times a node was seen to be overfilled.", registry=registry
        )
        self.untested_server = Gauge(
            "berth_untested_server_version",
            "1 if the API server is newer than any tested.",
            registry=registry,
        )
        self.leading = Gauge(
            "leader_election_master_status", "1 on the replica that may write.", ["name"], registry=registry
        )
        for cause in ("no_execute", "policy"):
            for result in ("evicted", "refused"):
                self._evictions.labels(cause, result)

    def serving(self, names: Iterable[str]) -> None:
        """A counter that starts at zero shows its first increase."""
        for name in names:
            for result in ("scheduled", "unschedulable", "error"):
                self._attempts.labels(name, result)

    def decided(self, decision: Decision) -> None:
        if isinstance(decision, Report):
            result = (
                "unschedulable"
                if decision.reason in (UNSCHEDULABLE, WAITING_FOR_GANG, NOT_ADMITTED, OVER_QUOTA)
                else "error"
            )
            self._attempts.labels(decision.pod.spec.scheduler_name, result).inc()
        elif isinstance(decision, Preempt):
            self._preemptions.inc()
            self._victims.observe(len(decision.victims))
        elif isinstance(decision, RestartGang):
            self._gang_restarts.inc()
        elif isinstance(decision, HeldBack):
            self._held.inc()
        elif isinstance(decision, Overcommitted):
            self._overcommits.inc()

    def bound(self, bind: Bind) -> None:
        self._attempts.labels(bind.pod.spec.scheduler_name, "scheduled").inc()
        self._waiting.observe(time.time() - bind.waiting_since)

    def eviction_ended(self, evict: Evict, evicted: bool) -> None:
        self._evictions.labels(
            "policy" if evict.policy else "no_execute", "evicted" if evicted else "refused"
        ).inc()


class Standing(Collector):
    """How things stand, read only when someone asks."""

    def __init__(
        self, client: Client, feed: Feed, writer: Writer, events: Recorder, reconcilers: Sequence[Reconciler]
    ) -> None:
        self._client, self._feed, self._writer = client, feed, writer
        self._events, self._reconcilers = events, reconcilers

    def collect(self) -> Iterator[Metric]:
        scheduler, now = self._feed.scheduler, time.monotonic()
        yield _gauge("scheduler_pending_pods", "Pods that wait.", "queue", scheduler.pending())
        gangs = scheduler.waiting_gangs()
        reasons = Tally(
            dict.fromkeys((UNSCHEDULABLE, WAITING_FOR_GANG, NOT_ADMITTED, UNSUPPORTED, OVER_QUOTA), 0)
        )
        reasons.update(gang.reason for gang in gangs)
        yield _gauge("berth_pending_gangs", "Gangs that wait for their quorum.", "reason", reasons)
        longest = max((time.time() - gang.since for gang in gangs), default=0)
        yield GaugeMetricFamily("berth_gang_longest_wait_seconds", "The age of the oldest of them.", longest)
        states: Tally[str] = Tally(waiting=0, blocked=0)
        for state in (state for state in State if state is not State.DONE):
            states["waiting" if state.waiting else "blocked"] += scheduler.evictor.cases.count(state)
        yield _gauge(
            "berth_pending_evictions", "Pods that have a reason to leave their node.", "state", states
        )
        ages = {plural: now - informer.heard_at for plural, informer in self._feed.informers.items()}
        yield _gauge(
            "berth_watch_age_seconds", "Time since the server was last heard from.", "resource", ages
        )
        backlog = {rank.name.lower(): self._writer.backlog(rank) for rank in Rank}
        yield _gauge("berth_pending_writes", "Writes that are queued or in flight.", "rank", backlog)
        yield CounterMetricFamily(
            "berth_events_dropped", "Events that were given up on.", self._events.dropped
        )
        policies = GaugeMetricFamily(
            "berth_policies", "Policies, by their Ready condition.", labels=["kind", "ready"]
        )
        for reconciler in self._reconcilers:
            ready = Tally(standing.conditions[0].holds for standing in reconciler.standings.values())
            for holds in (True, False):
                policies.add_metric([reconciler.kind, str(holds).lower()], ready[holds])
        yield policies
        yield from queue_metrics(scheduler)
        requests = CounterMetricFamily(
            "rest_client_requests", "Requests to the API server.", labels=["method", "code"]
        )
        for (method, status), count in self._client.outcomes.items():
            requests.add_metric([method, str(status or "<error>")], count)
        yield requests
        yield CounterMetricFamily(
            "berth_throttled_requests",
            "Requests that the server turned away as too many.",
            self._client.throttled,
        )


def _gauge(name: str, about: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(name, about, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
