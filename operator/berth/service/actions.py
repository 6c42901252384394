"""Carries out the engine's decisions. A new kind of decision takes one method and one line in the table."""

from collections.abc import Callable
from functools import partial
from typing import Any

import structlog

from berth.engine.decisions import Bind, Decision, Report
from berth.kube.events import FAILED_SCHEDULING, SCHEDULED, Recorder
from berth.kube.pods import PodWriter
from berth.kube.writer import Writer
from berth.service.feed import Feed

log = structlog.get_logger(__name__)


class Actions:
    """No method waits for the API server. What comes of a write goes back to the engine through the feed."""

    def __init__(self, writer: Writer, pods: PodWriter, feed: Feed) -> None:
        self._pods = pods
        self._events = Recorder(writer)
        self._feed = feed
        self._by_type: dict[type[Decision], Callable[[Any], None]] = {
            Bind: self._bind,
            Report: self._report,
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
        self._feed.bind_failed(pod.uid, message)

    def _report(self, report: Report) -> None:
        pod = report.pod
        log.debug("A pod waits", pod=f"{pod.namespace}/{pod.name}", reason=report.reason, why=report.message)
        self._pods.mark_waiting(pod, report.reason, report.message, report.nominated_node)
        self._events.on_pod(pod, FAILED_SCHEDULING, report.message)
