"""What the leader remembers of events, so that a repeat counts toward the first."""

from berth.kube.writes import events
from berth.kube.writes.events import FAILED_SCHEDULING, Recorder
from berth.kube.writes.reminders import Reminders
from berth.testing import pod
from berth.testing.cluster import record


class Queued(list):
    """Takes the writer's place. An event that is remembered is not queued a second time."""

    submit = list.append

    def backlog(self, rank):
        return len(self)


def tell(recorder, *names):
    for name in names:
        recorder.on_pod(record(pod(name)), FAILED_SCHEDULING, "no room")


def test_nothing_is_remembered_of_a_pod_that_has_gone():
    recorder = Recorder(queued := Queued())
    reminders = Reminders(recorder, {FAILED_SCHEDULING.reason: lambda news: True})
    tell(recorder, "goes", "stays")
    reminders.forget(record(pod("goes")).uid)
    assert [news.subject.name for _, news in reminders._latest.values()] == ["stays"]
    tell(recorder, "stays")
    assert len(queued) == 2
    tell(recorder, "goes")
    assert len(queued) == 3


def test_a_pod_may_go_after_newer_events_have_pushed_its_own_out(monkeypatch):
    monkeypatch.setattr(events, "_MOST_REMEMBERED", 1)
    recorder = Recorder(queued := Queued())
    tell(recorder, "old", "new")
    recorder.forget(record(pod("old")).uid)
    tell(recorder, "new")
    assert len(queued) == 2
