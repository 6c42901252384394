"""Events on `events.k8s.io/v1`. A repeat becomes a series on the first event, as upstream's do."""

import socket
import time
from collections import OrderedDict
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

import structlog

from berth.kube.connection.client import MERGE_PATCH, Client
from berth.kube.connection.errors import ApiError
from berth.kube.connection.replies import namespace_is_going
from berth.kube.writes.writer import Failure, Rank, Write, Writer
from berth.model.pods.pod import Pod
from berth.model.values.text import capped

_MOST_QUEUED = 200_000
"""One for each pod of Kubernetes' largest supported cluster, and some to spare."""
_MOST_REMEMBERED = 16_384
_WARNING_SECONDS = 10.0

log = structlog.get_logger(__name__)


class Topic(NamedTuple):
    type: str
    reason: str
    action: str
    repeats: bool = True
    """False for what happens to an object only once, which is then not worth remembering."""


SCHEDULED = Topic("Normal", "Scheduled", "Binding", repeats=False)
FAILED_SCHEDULING = Topic("Warning", "FailedScheduling", "Scheduling")
PREEMPTED = Topic("Normal", "Preempted", "Preempting", repeats=False)
GANG_RESTARTED = Topic("Normal", "GangRestarted", "Restarting", repeats=False)


class Subject(NamedTuple):
    """The object that an event is about."""

    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str


def event_name(subject: str, nanoseconds: int) -> str:
    suffix = f".{nanoseconds:x}"
    return subject[: 253 - len(suffix)].rstrip(".-") + suffix


def _micro_time(nanoseconds: int) -> str:
    return datetime.fromtimestamp(nanoseconds / 1e9, UTC).isoformat(timespec="microseconds")[:-6] + "Z"


class News(NamedTuple):
    """What makes two events the same."""

    subject: Subject
    topic: Topic
    note: str
    controller: str


class _Event(Write):
    """One Event object. Repeats that come while it is queued cost no further request."""

    __slots__ = ("_count", "_exists", "_first", "_key", "_last", "_recorder", "_sent", "_submitted")

    rank = Rank.EVENT
    attempts = 30

    def __init__(self, recorder: "Recorder", key: News, moment: int) -> None:
        self._recorder = recorder
        self._key = key
        self._first = self._last = moment
        self._count = self._sent = 0
        self._exists = self._submitted = False

    def happened(self, moment: int) -> None:
        self._count += 1
        self._last = moment
        self._submit()

    def _submit(self) -> None:
        if not self._submitted:
            self._submitted = self._recorder.submit(self)

    async def attempt(self, client: Client) -> None:
        subject = self._key.subject
        path = f"/apis/events.k8s.io/v1/namespaces/{subject.namespace or 'default'}/events"
        name = event_name(subject.name, self._first)
        self._sent = self._count
        series = (
            {"count": self._count, "lastObservedTime": _micro_time(self._last)} if self._count > 1 else None
        )
        if self._exists:
            try:
                patch = {"series": series}
                await client.request("PATCH", f"{path}/{name}", patch, content_type=MERGE_PATCH, attempts=1)
                return
            except ApiError as error:
                if error.status != 404:  # Events expire after an hour.
                    raise
        try:
            await client.create(path, self._body(name, series))
        except ApiError as error:
            if error.status != 409:
                raise
            self._sent = 1  # An attempt whose reply was lost made it, perhaps with a lower count.
        self._exists = True

    def _body(self, name: str, series: dict[str, Any] | None) -> dict[str, Any]:
        subject, topic, note, controller = self._key
        return {
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": name},
            "eventTime": _micro_time(self._first),
            "series": series,
            "reportingController": controller,
            "reportingInstance": f"{controller}-{self._recorder.host}"[:128],
            "type": topic.type,
            "reason": topic.reason,
            "action": topic.action,
            "note": capped(note),
            "regarding": {
                "apiVersion": subject.api_version,
                "kind": subject.kind,
                "namespace": subject.namespace,
                "name": subject.name,
                "uid": subject.uid,
            },
        }

    def finished(self, failure: Failure | None) -> None:
        self._submitted = False
        if failure is None:
            if self._count > self._sent:
                self._submit()
        elif not namespace_is_going(failure):
            self._recorder.lost(str(failure))


class Recorder:
    def __init__(self, writer: Writer) -> None:
        self.host = socket.gethostname()
        self.dropped = 0
        """Events that were given up on."""
        self.on_record: Callable[[News], None] = lambda _: None
        self._writer = writer
        self._recent: OrderedDict[News, _Event] = OrderedDict()
        self._about: dict[str, set[News]] = {}
        """The keys of the recent events, by their subject's UID."""
        self._moment = 0
        self._warned = float("-inf")

    def on_pod(self, pod: Pod, topic: Topic, note: str, controller: str | None = None) -> None:
        subject = Subject("v1", "Pod", pod.namespace, pod.name, pod.uid)
        self.record(subject, topic, note, controller or pod.spec.scheduler_name)

    def record(self, subject: Subject, topic: Topic, note: str, controller: str) -> None:
        # The moment is part of the event's name, so no two are equal.
        self._moment = max(time.time_ns(), self._moment + 1)
        key = News(subject, topic, note, controller)
        event = self._recent.pop(key, None) or _Event(self, key, self._moment)
        if topic.repeats:
            self._recent[key] = event
            self._about.setdefault(subject.uid, set()).add(key)
            if len(self._recent) > _MOST_REMEMBERED:
                oldest, _ = self._recent.popitem(last=False)
                self._about[oldest.subject.uid].remove(oldest)
                if not self._about[oldest.subject.uid]:
                    del self._about[oldest.subject.uid]
        event.happened(self._moment)
        self.on_record(key)

    def forget(self, uid: str) -> None:
        """For an object that has gone. Its events that are queued are still written."""
        for key in self._about.pop(uid, ()):
            del self._recent[key]

    def submit(self, event: Write) -> bool:
        if self._writer.backlog(Rank.EVENT) >= _MOST_QUEUED:
            self.lost("too many are queued")
            return False
        self._writer.submit(event)
        return True

    def lost(self, why: str) -> None:
        self.dropped += 1
        if time.monotonic() - self._warned > _WARNING_SECONDS:
            self._warned = time.monotonic()
            log.warning("Dropping events", error=why, dropped_so_far=self.dropped)
